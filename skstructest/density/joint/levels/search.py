"""Choose each column's parents, and their strengths, by leaving rows out."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from skstructest._numerics.statistics import spaced_rows
from skstructest._table.rows import sort_rows
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.association import fit_association, score_levels
from skstructest.density.joint.levels.contexts import Conditional, Context, Counts, pair

# The least strength stands for a rule without exceptions.
STRENGTHS = np.append(1e-6, np.geomspace(0.1, 1000, 9))
# A context has at most this many parents, among this many columns that say most on their own.
MAX_DEPTH, SHORTLIST = 3, 6
# The log-linear base takes this many such columns.
BASE_COLUMNS = 24
# A parent joins a context if it gains the left-out rows this many nats in all.
LEAST_GAIN = 3.0
# This many distinct rows choose the parents. All rows are then counted.
SEARCH_ROWS = 10_000
# The rows that stand for a level without any: enough to keep its score finite, and no more.
UNSEEN_LEVEL = 0.1


class Evidence(NamedTuple):
    """One column's level in distinct rows, their weights, and that of one observation in each."""

    levels: Array
    weights: Array
    units: Array

    def take(self, rows: Array) -> "Evidence":
        """Keep some rows."""
        return Evidence(*(part[rows] for part in self))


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
    ties, scores = _associations(pairs, sizes), score_levels(pairs, sizes)
    done, conditionals = np.arange(len(sizes)) < given, []
    while not done.all():
        earlier = np.flatnonzero(done)
        pull = ties[earlier].max(axis=0) if len(earlier) else sizes
        column = int(np.where(done, -np.inf, pull).argmax())
        ranked = earlier[np.argsort(-ties[column, earlier], kind="stable")]
        present = np.flatnonzero(table[column] != GAP)
        own = Evidence(table[column], weights, units).take(present)
        conditionals.append(_fit_conditional(own, column, scores, ranked.tolist(), table, present))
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


def _fit_conditional(
    own: Evidence, column: int, scores: list[Array], ranked: list[int], table: Array, rows: Array
) -> Conditional:
    """Fit the base, choose the parents, and count the rows in each context."""
    totals = np.bincount(own.levels, own.weights, len(scores[column]) - 1)
    seen, contexts = totals > 0, []
    totals = np.where(seen, totals, UNSEEN_LEVEL)
    chosen = spaced_rows(len(rows), SEARCH_ROWS)
    some, sample = own.take(chosen), table[:, rows[chosen]]
    base, n_slopes = fit_association(
        sample, some.weights, totals, scores, column, ranked[:BASE_COLUMNS]
    )
    # The base has seen every row. Take away what a row owes to its own count, and to the slopes.
    chances = base.chances(sample)[some.levels, np.arange(len(chosen))]
    chances *= np.maximum(1 - some.units / totals[some.levels], 0.5)
    chances *= np.exp(-n_slopes / totals.sum())
    place, parents = np.zeros(len(rows), dtype=np.int64), {j: sample[j] for j in ranked[:SHORTLIST]}
    for parent, strength in _choose(some, chances, parents).items():
        keys, place = pair(place, table[parent, rows]), _extend(place, table[parent, rows])
        known = place != GAP
        counts = (_sum_by(by[known], own.weights[known]) for by in (keys, pair(place, own.levels)))
        contexts.append(Context(parent, strength, *counts))
    return Conditional(column, base, seen, tuple(contexts))


def _choose(own: Evidence, chances: Array, candidates: dict[int, Array]) -> dict[int, float]:
    """Add the best parent, with its strength, while rows that are left out gain by it."""
    place, chosen = np.zeros(len(chances), dtype=np.int64), dict[int, float]()
    while len(chosen) < MAX_DEPTH:
        best, least = None, np.log(chances) @ own.weights + LEAST_GAIN
        for k, levels in candidates.items():
            longer = _extend(place, levels)
            options = _left_out(own, longer, chances)
            fits = np.round(np.log(options) @ own.weights, 4)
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
