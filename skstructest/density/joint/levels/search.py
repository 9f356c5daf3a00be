"""Choose each column's parents, and their strengths, by leaving rows out."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from skstructest._numerics.statistics import spaced_rows, weighted_quantiles
from skstructest._table.rows import sort_rows
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP, UNSEEN_ROWS
from skstructest.density.joint.levels.contexts import Conditional, Context, Counts, Index, pair

# The least strength stands for a rule without exceptions.
STRENGTHS = np.append(1e-6, np.geomspace(0.1, 1000, 9))
# A context has at most this many parents, among this many columns that say most on their own.
MAX_DEPTH, SHORTLIST = 4, 6
# An index sums this many such columns.
INDEX_COLUMNS = 24
# A parent joins a context if it gains the left-out rows this many nats in all.
LEAST_GAIN = 2.0
# This many distinct rows choose the parents. All rows are then counted.
SEARCH_ROWS = 10_000


class Evidence(NamedTuple):
    """One column's level in distinct rows, their weights, and that of one observation in each."""

    levels: Array
    weights: Array
    units: Array

    def take(self, rows: Array) -> "Evidence":
        """Keep some rows."""
        return Evidence(*(part[rows] for part in self))


class Parent(NamedTuple):
    """A column or an index, and its level in each row."""

    source: int | Index
    levels: Array
    n_slopes: int  # fitted to all the rows, so that each flatters the left-out ones by a nat


def fit_conditionals(
    table: Array, sizes: Array, weights: Array, counts: Array, given: int = 0
) -> tuple[Conditional, ...]:
    """Model each column after the first ``given``, next always the one most tied to those done."""
    if len(table) == given:
        return ()
    order, starts = sort_rows(table)
    weights, counts = (np.add.reduceat(part[order], starts) for part in (weights, counts))
    table, units = table[:, order[starts]], weights / np.maximum(counts, 1)
    some = spaced_rows(len(weights), SEARCH_ROWS)
    pairs = _count_pairs(table[:, some], sizes, weights[some])
    ties, scores = _associations(pairs, sizes), _level_scores(pairs, sizes)
    done, conditionals = np.arange(len(sizes)) < given, []
    while not done.all():
        earlier = np.flatnonzero(done)
        pull = ties[earlier].max(axis=0) if len(earlier) else sizes
        column = int(np.where(done, -np.inf, pull).argmax())
        ranked = earlier[np.argsort(-ties[column, earlier], kind="stable")]
        present = np.flatnonzero(table[column] != GAP)
        own = Evidence(table[column], weights, units).take(present)
        parents = [Parent(int(j), table[j, present], 0) for j in ranked[:SHORTLIST]]
        if len(ranked):
            parents.append(_fit_index(own, scores, column, ranked[:INDEX_COLUMNS], table, present))
        conditionals.append(_fit_conditional(own, column, sizes[column], parents))
        done[column] = True
    return tuple(conditionals)


def _count_pairs(table: Array, sizes: Array, weights: Array) -> Array:
    """Return the weight of the rows at each pair of levels, of any two columns."""
    columns, rows = np.nonzero(table != GAP)
    places = (sizes.cumsum() - sizes)[columns] + table[columns, rows]
    dummies = sparse.csr_array(
        (np.sqrt(weights[rows]), (places, rows)), (sizes.sum(), len(weights))
    )
    return (dummies @ dummies.T).toarray()


def _associations(pairs: Array, sizes: Array) -> Array:
    """Return the nats that each pair of columns tells of each other, less what chance gives."""
    starts = sizes.cumsum() - sizes
    margins = np.add.reduceat(pairs, starts, axis=1)
    totals = np.add.reduceat(margins, starts)
    cells, sides = (np.add.reduceat(xlogy(one, one), starts) for one in (pairs, margins))
    nats = np.add.reduceat(cells, starts, axis=1) + xlogy(totals, totals) - sides - sides.T
    free = np.add.reduceat(pairs.diagonal() > 0, starts) - 1.0
    # Dummies are often exactly as strong as each other: rounding error must not rank them.
    return np.round(nats - np.minimum(np.outer(free, free), nats) / 2, 4)


def _level_scores(pairs: Array, sizes: Array) -> list[Array]:
    """Score each column's levels along its first axis of correspondence with all the others."""
    starts, totals, scores = sizes.cumsum() - sizes, pairs.diagonal(), []
    roots = np.sqrt(totals + 1)
    for own in map(slice, starts, starts + sizes):
        shares = totals[own] / max(totals[own].sum(), 1e-300)
        residuals = (pairs[own] - np.outer(shares, pairs[own].sum(axis=0))) / roots
        residuals[:, own] = 0
        residuals /= roots[own, None]
        axis = np.linalg.eigh(residuals @ residuals.T)[1][:, -1] / roots[own]
        axis = (axis - shares @ axis) * np.sign(axis @ np.sqrt(np.arange(len(axis)) + 2))
        scores.append(np.append(axis * np.linalg.norm(roots[own]), 0))
    return scores


def _fit_index(
    own: Evidence, scores: list[Array], column: int, columns: Array, table: Array, rows: Array
) -> Parent:
    """Regress a column's scores on others', and cut the predictions into bins of equal weight."""
    design = np.array([scores[j][table[j, rows]] for j in columns])
    gram = (design * own.weights) @ design.T + len(columns) * np.eye(len(columns))
    slopes = np.linalg.solve(gram, design @ (own.weights * scores[column][own.levels]))
    predictions, n_bins = slopes @ design, 2 + int(np.cbrt(own.weights.sum()) / 2)
    # The offset keeps an edge off the tied predictions that set it.
    edges = weighted_quantiles(predictions, own.weights, np.arange(1, n_bins) / n_bins) + 1e-6
    weighted = tuple(slope * scores[j] for j, slope in zip(columns, slopes, strict=True))
    return Parent(Index(columns, weighted, edges), edges.searchsorted(predictions), len(columns))


def _fit_conditional(own: Evidence, column: int, size: int, parents: list[Parent]) -> Conditional:
    """Choose among the parents, and count the rows in each context."""
    totals = np.bincount(own.levels, own.weights, size)
    seen, contexts = totals > 0, []
    totals = np.where(seen, totals, UNSEEN_ROWS)
    some = spaced_rows(len(own.levels), SEARCH_ROWS)
    chances = np.maximum(totals[own.levels] - own.units, UNSEEN_ROWS) / totals.sum()
    candidates = {k: one._replace(levels=one.levels[some]) for k, one in enumerate(parents)}
    place = np.zeros(len(own.levels), dtype=np.int64)
    for k, strength in _choose(own.take(some), chances[some], candidates).items():
        keys, place = pair(place, parents[k].levels), _extend(place, parents[k].levels)
        known = place != GAP
        counts = (_sum_by(by[known], own.weights[known]) for by in (keys, pair(place, own.levels)))
        contexts.append(Context(parents[k].source, strength, *counts))
    return Conditional(column, totals / totals.sum(), seen, tuple(contexts))


def _choose(own: Evidence, chances: Array, candidates: dict[int, Parent]) -> dict[int, float]:
    """Add the best parent, with its strength, while rows that are left out gain by it."""
    place, chosen = np.zeros(len(chances), dtype=np.int64), dict[int, float]()
    while len(chosen) < MAX_DEPTH:
        best, least = None, np.log(chances) @ own.weights + LEAST_GAIN
        for k, parent in candidates.items():
            longer = _extend(place, parent.levels)
            options = _left_out(own, longer, chances)
            fits = np.round(np.log(options) @ own.weights, 4) - parent.n_slopes
            if fits[top := fits.argmax()] > least:
                best, least = (k, STRENGTHS[top], longer, options[top]), fits[top]
        if best is None:
            break
        k, chosen[k], place, chances = best
        del candidates[k]
    return chosen


def _left_out(own: Evidence, place: Array, chances: Array) -> Array:
    """Return the chance that the other rows of its context give each row, at each strength."""
    cell = np.unique(pair(place, own.levels), return_inverse=True)[1]
    in_cell, in_context = (
        np.maximum(np.bincount(by, own.weights)[by] - own.units, 0) * (place != GAP)
        for by in (cell, place - GAP)
    )
    return (in_cell + STRENGTHS[:, None] * chances) / (in_context + STRENGTHS[:, None])


def _extend(place: Array, levels: Array) -> Array:
    """Return the number of each row's longer context, or `GAP`."""
    known, longer = (place != GAP) & (levels != GAP), np.full(len(place), GAP)
    longer[known] = np.unique(pair(place, levels)[known], return_inverse=True)[1]
    return longer


def _sum_by(keys: Array, weights: Array) -> Counts:
    distinct, place = np.unique(keys, return_inverse=True)
    return Counts(distinct, np.bincount(place, weights))
