"""The curves and contours of a fitted density, as arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skstructest._pipelines import flattened
from skstructest._table.resolution import Atoms
from skstructest._table.template import Template
from skstructest._typing import Array
from skstructest.density.univariate.column import Column
from skstructest.plotting._view import views, weighted_sample, within

# Contours enclose these shares of the rows. Evenly spaced heights would all go to one spike.
SHARES = np.array([0.99, 0.95, 0.8, 0.5, 0.2])
# A curve that spills past the rows is followed until it falls to this share of its usual height,
# which is looked for at these multiples of the view's width.
FADED, SPILLS = 0.1, np.r_[0, np.geomspace(0.02, 50, 40)]
# Along a logarithmic axis it goes no further than this, or the values would overflow.
LOG_SPILL = 1
# There is room for this many levels along the axis, alone or in groups, and for this many groups.
MAX_LEVELS, MAX_GROUPED_LEVELS, MAX_GROUPS = 30, 12, 6

Scores = Callable[[Array], Array]


def to_axes(rows: Array, logs: Array | bool) -> Array:
    """Return rows as the axes place them, with minus infinity where a logarithm is lacking."""
    with np.errstate(divide="ignore"):
        return np.where(logs, np.log10(np.maximum(rows, 0)), rows)


def from_axes(points: Array, logs: Array | bool) -> Array:
    """Invert `to_axes`."""
    with np.errstate(over="ignore"):
        return np.where(logs, 10.0**points, points)


def per_decade(scores: Scores, logs: Array) -> Scores:
    """Return the log density of `to_axes`, so that areas in the picture stay probabilities."""

    def on_axes(points: Array) -> Array:
        stretch = np.log(10) * points[:, logs] + np.log(np.log(10))
        return scores(from_axes(points, logs)) + stretch.sum(axis=1)

    return on_axes


def split_atoms(estimator: Any, scores: Scores) -> tuple[dict[float, float], Scores]:
    """Return the atoms of a model of one column, and the log density of its other values."""
    *transformers, model = flattened(estimator)
    column = getattr(model, "density_", None)
    if transformers or not isinstance(column, Column):
        return {}, scores
    masses = dict(zip(column.atoms.values.tolist(), column.atoms.masses.tolist(), strict=True))
    smooth = replace(column, atoms=Atoms())
    return masses, lambda rows: smooth.log_pdf(rows[:, 0]) + np.log(column.smooth_share)


def drawn_levels(
    table: Template, order: Array
) -> tuple[Array, dict[int, Array], dict[int, list[str]]]:
    """Return rows with the commonest levels numbered, and those levels' codes and names."""
    rows, codes, names = table.values[:, order], {}, {}
    most = MAX_LEVELS if len(order) == 1 else MAX_GROUPED_LEVELS, MAX_GROUPS
    for j, column in enumerate(order.tolist()):
        if (levels := table.levels.get(column)) is None:
            continue
        kept = table.commonest(column, most[j])
        codes[j], names[j] = np.array(kept), [str(levels[code]) for code in kept]
        # A rarer level is out of view, and any other code is a gap.
        places = np.full(len(table.values), np.nan)
        places[list(levels)] = np.inf
        places[kept] = np.arange(len(kept))
        rows[:, j] = places[rows[:, j].astype(np.intp)]
    return rows, codes, names


def box(points: Array, weights: Array, limits: ArrayLike | None, logs: Array) -> Array:
    """Return the `views` of points on the axes, from any limits in the units of the data."""
    if limits is None:
        return views(points, None, weights, cells=True)
    pairs = to_axes(views(points, limits).T, logs).T
    if np.isinf(pairs).any():
        raise ValueError(f"limits must be positive on a logarithmic axis; got {limits!r}.")
    return pairs


def curves(scores: Scores, grid: Array, n_levels: int) -> Array:
    """Return the density along the first column, at each level of a second if there is one."""
    if not n_levels:
        return np.exp(scores(grid[:, None]))
    points = np.c_[np.tile(grid, n_levels), np.arange(n_levels).repeat(len(grid))]
    return np.exp(scores(points)).reshape(n_levels, -1)


def curve_grid(
    scores: Scores,
    rows: Array,
    weights: Array,
    box: Array,
    resolution: int,
    *,
    widen: bool,
    is_log: bool,
) -> Array:
    """Return even points along the first column, and points at the data to find any spikes."""
    rows, weights = weighted_sample(rows, weights, resolution)
    if widen and rows.shape[1] == 1:
        # Few rows, or a wide kernel, leave a curve that has not faded where the rows end.
        usual = np.quantile(scores(rows), 0.5, weights=weights, method="inverted_cdf")
        spills = SPILLS.clip(max=LOG_SPILL) if is_log else SPILLS
        ends = box.T + np.ptp(box) * np.outer([-1, 1], spills)
        faded = scores(ends.reshape(-1, 1)).reshape(ends.shape) <= usual + np.log(FADED)
        box = ends[[0, 1], faded.argmax(axis=1)][None]
    even = np.linspace(box[0, 0], box[0, 1], resolution)
    return np.union1d(even, rows[within(rows[:, :1], box), 0])


def contour_levels(scores: Scores, rows: Array, weights: Array) -> dict[float, float]:
    """Return rising contour heights, each with the share of the rows that reach it."""
    rows, weights = weighted_sample(rows, weights)
    heights = scores(rows)
    least, most = np.log([np.finfo(float).tiny, np.finfo(float).max])
    if not least < heights.max() < most:
        raise ValueError(
            f"The greatest density at these rows is exp({heights.max():.0f}), which a float cannot "
            "hold. Pass rows like those of the fit, or change the units of both."
        )
    logs = np.quantile(heights, 1 - SHARES, weights=weights, method="inverted_cdf")
    return {
        float(np.exp(log)): float(np.average(heights >= log, weights=weights))
        for log in np.maximum(logs, least)
    }
