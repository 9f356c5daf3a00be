"""Draw observations, undo their rounding, and search for their density given their levels."""

from dataclasses import replace
from typing import Any

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.columns import FARTHEST, Number
from skstructest.density.joint.groups import scatter_repeats
from skstructest.density.joint.layout import Layout
from skstructest.density.joint.smooth.covariates import Covariates, fit_covariates
from skstructest.density.joint.smooth.fold import Sample
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.search import fit_flows
from skstructest.density.joint.smooth.stack import Flow
from skstructest.density.joint.smooth.subsample import draw_observations, remoteness
from skstructest.density.univariate.fit import worth_of_a_row

# One search takes this many observations. A larger table gets an even number of searches, each on
# its own draw, and their average.
SEARCH_ROWS, MAX_SEARCHES = 25_000, 4


def fit_smooth(
    layout: Layout,
    columns: Array,
    table: Array,
    rows: Rows,
    rng: np.random.Generator,
    converged: bool,
    workers: dict[str, Any],
) -> tuple[Covariates, tuple[Flow, ...]]:
    """Fit the smooth values of some columns, given their table of levels."""
    if not layout.smooth:
        return Covariates(), ()
    smooth = layout.split(columns)[1]
    draws = _draw(smooth, rows, rng)
    chosen, weights = (np.concatenate(parts) for parts in zip(*draws, strict=True))
    values, recorded = smooth.take(chosen, axis=1), columns[list(layout.smooth)][:, chosen]
    groups = np.arange(len(chosen)) if rows.groups is None else rows.groups[chosen]
    for out, x, number in zip(values, recorded, layout.smooth.values(), strict=True):
        present = ~np.isnan(out)
        if rows.groups is not None and present.any():
            out[present] = scatter_repeats(out[present], weights[present], groups[present], rng)
        else:
            out[present] = 0
        out[present] += number.spread(x[present], rng)
    # Several rows of one group would let its levels predict its own values.
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    covariates = fit_covariates(table[:, chosen[firsts]], layout.sizes, values[:, firsts])
    # Spreading hides the ties, so each curve must be told of them.
    worths = np.array([worth_of_a_row(x) for x in np.where(np.isnan(values), np.nan, recorded)])
    points, jobs, start = Points(values, covariates.design(table[:, chosen])), [], 0
    for (drawn, _), seed in zip(draws, rng.spawn(len(draws)), strict=True):
        own = slice(start, start + len(drawn))
        start = own.stop
        some, gaps = points[own], np.isnan(recorded[:, own])
        sample = Sample(some, weights[own], _as_they_come(groups[own]), gaps, some, worths)
        jobs.append((sample, seed))
    bounds = np.array([_bounds_on_axis(number) for number in layout.smooth.values()])
    flows = [
        flow for found in map_chunks(_search, jobs, bounds, converged, **workers) for flow in found
    ]
    return covariates, tuple(replace(flow, weights=flow.weights / len(jobs)) for flow in flows)


def _draw(smooth: Array, rows: Rows, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Return the rows of each search, with their weights. Remote rows are drawn more often."""
    measured = np.flatnonzero(~np.isnan(smooth).all(axis=0))
    weights, counts = rows.weights[measured], rows.counts[measured]
    importance = np.ones(len(measured))
    if counts.sum() > SEARCH_ROWS:
        # Past the cap a row is sure to be drawn. Remote rows never take over half of a draw.
        remote = remoteness(smooth, rows.weights, rng)[measured]
        remote = np.minimum(remote, 4 * counts.sum() / SEARCH_ROWS)
        importance += remote / max(np.average(remote, weights=weights), 1)
    searches = range(int(np.clip(counts.sum() // (2 * SEARCH_ROWS) * 2, 1, MAX_SEARCHES)))
    draws = (draw_observations(weights, counts, importance, SEARCH_ROWS, rng) for _ in searches)
    return [(measured[drawn], masses) for drawn, masses in draws]


def _as_they_come(groups: Array) -> Array:
    """Return a number for each group, in the order of their first rows."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]


def _bounds_on_axis(number: Number) -> Array:
    places = number.axis.place(np.array(number.law.bounds))
    return np.where(np.abs(places) < FARTHEST / 2, places, [-np.inf, np.inf])


def _search(
    job: tuple[Sample, np.random.Generator], bounds: Array, converged: bool
) -> tuple[Flow, ...]:
    return fit_flows(job[0], bounds, job[1], converged)
