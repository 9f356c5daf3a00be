"""Fit the joint density: read the columns, then model their levels, smooth values and gaps."""

from dataclasses import replace
from typing import Any

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.columns import FARTHEST, Number
from skstructest.density.joint.layout import Layout, fit_layout
from skstructest.density.joint.levels.gaps import fit_gaps
from skstructest.density.joint.levels.search import fit_conditionals
from skstructest.density.joint.model import JointDensity
from skstructest.density.joint.smooth.covariates import Covariates, fit_covariates
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.search import fit_flows
from skstructest.density.joint.smooth.stack import Flow
from skstructest.density.joint.smooth.subsample import draw_observations, remoteness

# One search for the smooth values takes this many observations. A larger table gets an even number
# of searches, each on its own draw, and their average.
SEARCH_ROWS, MAX_SEARCHES = 25_000, 4


def fit_joint(
    X: Array,
    rows: Rows,
    categories: list[int],
    bounds: Array,
    rng: np.random.Generator,
    **workers: Any,
) -> JointDensity:
    """Fit the distinct ``rows`` of a coded table, within one pair of ``bounds`` for each column."""
    columns = np.array(X[rows.first].T, dtype=float, order="C")
    layout = fit_layout(columns, rows, categories, bounds, **workers)
    table, smooth, _ = layout.split(columns)
    conditionals = fit_conditionals(table, layout.sizes, rows.weights, rows.counts)
    covariates, flows = _fit_smooth(layout, columns, table, smooth, rows, rng, workers)
    gaps = fit_gaps(columns, rows.weights, rows.counts)
    return JointDensity(layout, bounds, conditionals, covariates, flows, gaps)


def _fit_smooth(
    layout: Layout,
    columns: Array,
    table: Array,
    smooth: Array,
    rows: Rows,
    rng: np.random.Generator,
    workers: dict[str, Any],
) -> tuple[Covariates, tuple[Flow, ...]]:
    """Draw observations, undo their rounding, and search for their density given their levels."""
    if not layout.smooth:
        return Covariates(), ()
    draws = _draw(smooth, rows, rng)
    chosen = np.concatenate([drawn for drawn, _ in draws])
    values = np.ascontiguousarray(smooth[:, chosen])
    for out, (j, number) in zip(values, layout.smooth.items(), strict=True):
        present = ~np.isnan(out)
        out[present] = number.spread(columns[j, chosen[present]], rng)
    covariates, filled = fit_covariates(table[:, chosen], layout.sizes, values, rng)
    points, jobs, start = Points(values, covariates.design(filled)), [], 0
    for (_, weights), seed in zip(draws, rng.spawn(len(draws)), strict=True):
        jobs.append((points[start : start + len(weights)], weights, seed))
        start += len(weights)
    bounds = np.array([_bounds_on_axis(number) for number in layout.smooth.values()])
    flows = [flow for found in map_chunks(_search, jobs, bounds, **workers) for flow in found]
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


def _bounds_on_axis(number: Number) -> Array:
    places = number.axis.place(np.array(number.law.bounds))
    return np.where(np.abs(places) < FARTHEST / 2, places, [-np.inf, np.inf])


def _search(job: tuple[Points, Array, np.random.Generator], bounds: Array) -> tuple[Flow, ...]:
    points, weights, rng = job
    return fit_flows(points, weights, bounds, rng)
