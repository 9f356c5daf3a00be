"""From a coded table to a sample with the design of a linear index."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np
from sklearn.utils import gen_batches

from skstructest._parallel import Workers
from skstructest._table.rows import count_rows
from skstructest._table.times import DATES, Clock
from skstructest._typing import Array
from skstructest.regression.index import remote
from skstructest.regression.index.design import Design
from skstructest.regression.index.losses import SquaredError
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.clustering import group_effect
from skstructest.regression.index.solver.descent import plain_fit
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import Basis, Reader
from skstructest.regression.index.terms.calendar import Cycle, time_blocks, with_cycles
from skstructest.regression.index.terms.levels import Gap, Levels, level_scores
from skstructest.regression.index.terms.linear import Linear

# Each step costs the cube of the smaller of the rows and the design's functions.
MAX_RANK = 2_000
# Rounds in which the scores of many levels and the other effects are fitted in turn.
BACKFITS = 3
# Categories of more than a few levels get dummies, the smallest first, if they have this many rows
# a level and up to this many in all. Any other enters through one score a level, at a linear cost.
FEW_LEVELS, ROWS_PER_LEVEL, MOST_DUMMIES = 20, 1.3, 300
# One category settles another if the second splits its levels into no more than this many each.
MOST_SPLITS = 1.1


def merge_rows(
    X: Array,
    categories: list[int],
    y: Array,
    sample_weight: Array | None,
    groups: Array | None,
    weight_type: str,
    workers: Workers,
) -> Sample:
    """Return the distinct rows with their weights, and as yet no design."""
    columns, labels = [y, *X.T], [1 + column for column in categories]
    if y.dtype.kind == "i":  # the places of classes; a response is always a float
        labels.append(0)
    if groups is not None:
        labels.append(len(columns))
        columns.append(groups)
    rows = count_rows(columns, sample_weight, weight_type, labels)
    X, values = np.ascontiguousarray(X), np.empty((X.shape[1], len(rows.first)))
    for run in gen_batches(len(rows.first), 2**14):  # short runs transpose within the cache
        values[:, run] = X.take(rows.first[run], axis=0).T
    groups = None if groups is None else np.unique(groups[rows.first], return_inverse=True)[1]
    blank = Design(Linear(*np.empty((3, 0), dtype=int)))
    fields = values, y[rows.first], rows.weights, rows.counts, groups, blank, workers
    return Sample(*fields, exposures=rows.exposures)


def with_calendar(
    samples: list[Sample], cycles: tuple[Cycle, ...], clocks: dict[int, Clock]
) -> list[Sample]:
    """Append the cycles to copies of the rows. Unless grouped, rows then share noise over time."""
    rows = samples[0]
    values, groups = with_cycles(rows.values, cycles) if cycles else rows.values, rows.groups
    if groups is None:
        blocks = [time_blocks(values[j]) for j, clock in clocks.items() if clock.kind == DATES]
        scores = rows.weights * (rows.y - np.average(rows.y, weights=rows.weights))
        scores /= np.abs(scores).max() or 1
        groups = max(
            (one for one in blocks if one is not None),
            key=lambda one: group_effect(replace(rows, groups=one), scores),
            default=None,
        )
    return [replace(one, values=values, groups=groups) for one in samples]


def with_linear_design(rows: Sample, levels: Sequence[Sized | None]) -> Sample:
    """Bound each row's leverage, and lay out a term for each number, its gaps and each category."""
    n_levels = [None if one is None else len(one) for one in levels]
    sample, codes = _bounded(rows, np.flatnonzero([count is None for count in n_levels]))
    large = sorted((count, j) for j, count in enumerate(n_levels) if count and count > FEW_LEVELS)
    totals = np.cumsum([count for count, _ in large])
    scored = {
        column: count
        for (count, column), total in zip(large, totals, strict=True)
        if count * ROWS_PER_LEVEL > rows.counts.sum() or total > MOST_DUMMIES
    }
    n_levels = [None if column in scored else count for column, count in enumerate(n_levels)]
    sample = _with_scores(sample, n_levels, scored) if scored else _laid_out(sample, n_levels)
    return replace(sample, design=replace(sample.design, gap_codes=codes))


def _bounded(rows: Sample, numbers: Array) -> tuple[Sample, dict[int, Array]]:
    """Turn codes into gaps and down-weight far rows. Also return each column's codes."""
    values, kept, codes = rows.values, np.ones(len(rows.y)), {}
    centres, radii, reaches = remote.bulk(
        values if len(numbers) == len(values) else values[numbers]
    )
    # A row within this many radii cannot hold much of a column's sum of squares.
    for place in np.flatnonzero(reaches / np.sqrt(min(len(rows.y), 400)) > radii / 2):
        x = values[numbers[place]]
        found = remote.gap_codes(x, rows.counts, centres[place], radii[place])
        # Under a monotonic constraint, a gap would break the order.
        if np.isfinite(found).any() and numbers[place] not in rows.signs:
            codes[int(numbers[place])], x = found, remote.without_codes(x, found)
        kept = np.minimum(
            kept, remote.leverage_weights(x, rows.weights, rows.counts, centres[place])
        )
    values = replace(rows.design, gap_codes=codes).scored(values)
    return replace(rows, values=values, weights=rows.weights * kept), codes


def _laid_out(sample: Sample, n_levels: Sequence[int | None]) -> Sample:
    rows = sample.values, sample.weights
    others: list[Term] = []
    for column, has_gaps in enumerate(np.any(np.isnan(sample.values), axis=1)):
        if (count := n_levels[column]) is not None:
            others.append(Levels.of(*rows, column, count))
        elif has_gaps:
            others.append(Gap.of(*rows, column))
    linear = Linear.of(*rows, np.flatnonzero([count is None for count in n_levels]))
    design = Design(linear, tuple(term for term in others if term.size))
    if min(len(sample.y), design.width) > MAX_RANK:
        raise ValueError(
            f"X has {design.width:,} columns, counting each level, on {len(sample.y):,} rows. "
            f"The limit is {MAX_RANK:,} columns, or any number on at most {MAX_RANK:,} rows. "
            "Reduce the columns first, as with TruncatedSVD."
        )
    return replace(sample, design=design).keeping()


def _with_scores(rows: Sample, n_levels: Sequence[int | None], scored: dict[int, int]) -> Sample:
    """Replace each large category by its levels' scores, fitted in turn with the other effects."""
    values, scores = rows.values.copy(), {}
    values[list(scored)] = 0
    sample = _laid_out(replace(rows, values=values), n_levels)
    # A score leaves out the row's own y. Dummies for the same levels could read y off it.
    dummies = [rows.values[j] for j, count in enumerate(n_levels) if count and count > FEW_LEVELS]
    for column in [j for j in scored if any(_determines(x, rows.values[j]) for x in dummies)]:
        scores[column] = Basis(column, None, np.zeros((1, scored[column] + 2)))
    scored = {column: count for column, count in scored.items() if column not in scores}
    for _ in range(BACKFITS):
        fit, linear = plain_fit(sample, SquaredError.of(rows.y, rows.weights)), sample.design.linear
        residuals = fit.response - fit.smooth.values
        for column, count in scored.items():
            own = np.flatnonzero(linear.positions == column)
            residuals += linear.take(own).combine(Reader(values), fit.directions[own, 0])
            scores[column], values[column] = level_scores(
                column, rows.values[column], count, residuals, rows.weights, rows.counts
            )
            residuals -= values[column]
        sample = _laid_out(sample, n_levels)
    return replace(sample, design=replace(sample.design, level_scores=scores))


def _determines(first: Array, second: Array) -> bool:
    """Tell whether one column of levels nearly settles another, as a code does its name."""
    first, second = (np.nan_to_num(codes, nan=-1) + 1 for codes in (first, second))
    n_pairs = len(np.unique(first * (second.max() + 1) + second))
    return n_pairs <= MOST_SPLITS * len(np.unique(first))
