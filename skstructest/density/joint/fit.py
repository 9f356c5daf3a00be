"""Fit the joint density: read the columns, then model their levels, smooth values and gaps."""

from dataclasses import replace

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._table.rows import Rows, sort_rows
from skstructest._typing import Array
from skstructest.density.joint.columns import Number, Reading, read_category, read_number
from skstructest.density.joint.contexts import Levels, fit_conditionals
from skstructest.density.joint.covariates import Covariates, fit_covariates
from skstructest.density.joint.factors import find_factors
from skstructest.density.joint.gaps import fit_gaps
from skstructest.density.joint.model import FARTHEST, JointDensity, Layout
from skstructest.density.joint.points import Points
from skstructest.density.joint.search import fit_flows
from skstructest.density.joint.stack import Flow
from skstructest.density.joint.subsample import draw_observations, remoteness
from skstructest.density.joint.totals import find_totals

# One search for the smooth values takes this many observations. A larger table gets several
# searches, each on its own draw, and their average.
SEARCH_ROWS, MAX_SEARCHES = 25_000, 4


def fit_joint(
    X, rows: Rows, categories: list[int], bounds: Array, rng: np.random.Generator, **workers
) -> JointDensity:
    """Fit the distinct ``rows`` of a coded table, within one pair of ``bounds`` for each column."""
    columns = np.array(X[rows.first].T, dtype=float, order="C")
    numeric = ~np.isnan(columns).all(axis=1)
    numeric[categories] = False
    readings = map_chunks(_read, range(len(columns)), columns, numeric, rows, bounds, **workers)
    layout = Layout(tuple(readings), find_totals(columns, numeric), ())
    table, smooth, _ = layout.split(columns)
    if factors := find_factors(table, layout.sizes, rows.weights):
        own = np.array(layout.levelled)
        layout = replace(
            layout, factors=tuple(replace(one, columns=own[one.columns]) for one in factors)
        )
        table = layout.split(columns)[0]

    conditionals = fit_conditionals(_distinct(table, rows), layout.sizes) if len(table) else ()
    covariates, flows = Covariates(np.zeros(0, dtype=int), ()), ()
    if layout.smooth:
        covariates, flows = _fit_smooth(layout, columns, table, smooth, rows, bounds, rng, workers)
    ranges = bounds.copy()
    for total in layout.totals:
        x = columns[total.column]
        ranges[total.column, 0] = max(bounds[total.column, 0], 0 if np.nanmin(x) >= 0 else -np.inf)
    gaps = fit_gaps(columns, rows.weights, rows.counts)
    return JointDensity(layout, bounds, ranges, conditionals, covariates, flows, gaps)


def _read(column: int, columns: Array, numeric: Array, rows: Rows, bounds: Array) -> Reading:
    if numeric[column]:
        return read_number(columns[column], rows.weights, rows.counts, bounds[column])
    return read_category(columns[column], rows.weights, rows.counts)


def _distinct(table: Array, rows: Rows) -> Levels:
    order, starts = sort_rows(table)
    weights, counts = (np.add.reduceat(part[order], starts) for part in (rows.weights, rows.counts))
    return Levels(table[:, order[starts]], weights, counts)


def _fit_smooth(layout, columns, table, smooth, rows, bounds, rng, workers):
    measured = np.flatnonzero(~np.isnan(smooth).all(axis=0))
    weights, counts = rows.weights[measured], rows.counts[measured]
    n_searches = int(np.clip(counts.sum() // SEARCH_ROWS // 2 * 2, 1, MAX_SEARCHES))
    importance = (
        1 + remoteness(smooth[:, measured], weights, rng) if counts.sum() > SEARCH_ROWS else 1
    )
    draws = [
        draw_observations(weights, counts, importance, SEARCH_ROWS, rng) for _ in range(n_searches)
    ]
    chosen = measured[np.concatenate([drawn for drawn, _ in draws])]
    numbers = [layout.readings[j] for j in layout.smooth]
    values = np.array(
        [_spread(number, columns[j, chosen], rng) for number, j in zip(numbers, layout.smooth)]
    )
    values[np.isnan(smooth[:, chosen])] = np.nan
    covariates, filled = fit_covariates(table[:, chosen], layout.sizes, values, rng)
    points = Points(values, covariates.design(filled))
    limits = np.array([number.to_axis(bounds[j]) for number, j in zip(numbers, layout.smooth)])
    limits = np.where(np.abs(limits) < FARTHEST, limits, [-np.inf, np.inf])
    ends = np.cumsum([0] + [len(masses) for _, masses in draws])
    jobs = [
        (points[ends[k] : ends[k + 1]], masses, seed)
        for k, ((_, masses), seed) in enumerate(zip(draws, rng.spawn(n_searches)))
    ]
    found = map_chunks(_search, jobs, limits, **workers)
    return covariates, tuple(
        replace(flow, weights=flow.weights / n_searches) for flows in found for flow in flows
    )


def _search(job, bounds: Array) -> tuple[Flow, ...]:
    points, weights, rng = job
    return fit_flows(points, weights, bounds, rng)


def _spread(number: Number, x: Array, rng: np.random.Generator) -> Array:
    """Move each value to a random place in its cell, so that no spike on tied values can win."""
    values, present = np.full(len(x), np.nan), ~np.isnan(x)
    low, high = (
        number.to_axis(end.clip(*number.law.bounds)).clip(-FARTHEST, FARTHEST)
        for end in number.law.cells(x[present])
    )
    values[present] = rng.uniform(low, high)
    return values
