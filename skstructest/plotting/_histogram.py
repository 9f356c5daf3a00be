"""Bars that stay true to rounded values and atoms."""

from typing import Any

import numpy as np
from scipy.stats import mode

from skstructest._typing import Array
from skstructest._validation import check_count
from skstructest.oracles._rounding import rounding_cells
from skstructest.plotting._density_values import from_axes, to_axes

# Bars across the view: more would be thinner than a line, and fewer show no shape.
MIN_BINS, MAX_BINS = 10, 100
# Steps finer than this share of a bar draw no comb.
FINEST_STEP = 1e-6
# A step is believed if this share of the rows lie within this share of it from its multiples.
ON_STEP, SLACK = 0.5, 0.1


def histogram(
    values: Array, shares: Array, limits: Array, bins: Any = None, is_log: bool = False
) -> tuple[Array, Array, float]:
    """Return bin edges, densities along the axis, and the greatest density without any atoms.

    The shares are of all the rows, drawn or not, so the bars are on the scale of the density.
    """
    seen = (values >= limits[0]) & (values <= limits[1])
    if not seen.any():
        return limits, np.zeros(1), 0.0
    widths, is_atom = rounding_cells(values[seen])
    smooth = np.ones(len(values), dtype=bool)
    smooth[seen] = ~is_atom
    if bins is None:
        edges = _own_edges(values[seen], widths, ~is_atom, limits, is_log)
    elif np.ndim(bins) == 0:
        places = to_axes(values[seen], is_log)
        edges = from_axes(np.histogram_bin_edges(places, bins), is_log)
        if np.ptp(places):  # a logarithm's round trip must not lose the first and last rows
            edges[[0, -1]] = values[seen].min(), values[seen].max()
    else:
        edges, seen = bins, np.ones_like(seen)
    # The outer bars of our own hold any row that rounding has put just past them.
    places = values.clip(*edges[[0, -1]]) if bins is None else values
    heights, body = (
        np.histogram(places, edges, weights=own * seen)[0] / np.diff(to_axes(edges, is_log))
        for own in (shares, shares * smooth)
    )
    return edges, heights, float(body.max())


def check_bins(bins: Any, is_log: bool) -> Any:
    """Return None, a count, the name of one of numpy's rules, or an array of edges."""
    if bins is None or isinstance(bins, str):
        return bins
    if np.ndim(bins) == 0:
        check_count("bins", bins)
        return bins
    edges = np.asarray(bins, dtype=float)
    places = to_axes(edges, is_log)
    if (
        edges.ndim > 1
        or len(edges) < 2
        or not np.isfinite(places).all()
        or min(np.diff(edges)) <= 0
    ):
        raise ValueError(
            "bins must be a count, or two or more finite edges that rise, and are positive on a "
            f"logarithmic axis; got {bins!r}."
        )
    return edges


def spaced_bars(centres: Array, width: float, heights: Array) -> tuple[Array, Array]:
    """Return the edges and heights of stairs that have a gap after each bar."""
    edges = np.ravel(centres[:, None] + [-width / 2, width / 2])
    return edges, np.c_[heights, np.zeros(len(heights))].ravel()[:-1]


def _own_edges(values: Array, widths: Array, smooth: Array, limits: Array, is_log: bool) -> Array:
    """Return bins that hold whole steps, or rounded data would draw a comb."""
    # Real data are often rounded only in part, so take the step of the typical row.
    step = np.median(widths[smooth]) if smooth.any() else 0
    rest = values[smooth] if smooth.any() else values
    anchor, count = mode(rest).mode, len(values)
    if step and np.mean(np.abs(((rest - anchor) / step + 0.5) % 1 - 0.5) < SLACK) < ON_STEP:
        # Ties on no grid have no step. They tell as much as their distinct values do.
        step, count = 0, len(np.unique(values))
    width = np.ptp(to_axes(limits, is_log)) / np.clip(3 * count**0.4, MIN_BINS, MAX_BINS)
    low, high = ends = np.array([values.min(), values.max()])
    if low == high:
        return from_axes(to_axes(ends, is_log) + width * np.array([-0.5, 0.5]), is_log)
    step = max(step, FINEST_STEP * width * (low if is_log else 1))
    start = anchor - step * (np.ceil((anchor - low) / step - 0.5) + 0.5)
    steps = (high - start) // step + 1
    if is_log:
        even = np.geomspace(low, high, int(np.ptp(np.log10(ends)) / width) + 2)[1:-1]
        inner = np.round((even - start) / step)
        return np.unique(np.maximum(start + step * np.r_[0, inner, steps], low / 2))
    bins = np.ceil(steps / max(1, round(width / step)))
    # Sharing the steps out evenly keeps the last bar from reaching past a hard edge.
    return np.unique(start + step * np.ceil(steps / bins) * np.arange(bins + 1))
