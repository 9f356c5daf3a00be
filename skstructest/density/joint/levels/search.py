"""Choose each column's parents, and their strengths, by leaving rows out."""

from typing import NamedTuple

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._table.rows import Rows, sort_rows
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.association import (
    count_pairs,
    fit_association,
    mutual_information,
    score_levels,
)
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
    """Distinct rows of levels, their weights, and that of one observation in each."""

    table: Array
    weights: Array
    units: Array
    groups: Array | None

    def take(self, rows: Array) -> "Evidence":
        """Keep some rows."""
        groups = None if self.groups is None else self.groups[rows]
        return Evidence(self.table[:, rows], self.weights[rows], self.units[rows], groups)

    def others(self, keys: Array) -> Array:
        """Return the weight at each row's key, without that observation or without its group."""
        own = self.units
        if self.groups is not None:
            own = _total_at(pair(self.groups, _numbered(keys)), self.weights)
        rest = _total_at(keys, self.weights) - own
        return np.where(rest > 1e-9 * own, rest, 0)


class LevelSearch:
    """A table of levels, from which any column can be modelled given any others."""

    def __init__(self, table: Array, sizes: Array, rows: Rows) -> None:
        order, starts = sort_rows(table if rows.groups is None else [*table, rows.groups])
        weights, counts = (np.add.reduceat(x[order], starts) for x in (rows.weights, rows.counts))
        first, self.sizes = order[starts], sizes
        groups = None if rows.groups is None else rows.groups[first]
        self.rows = Evidence(table[:, first], weights, weights / np.maximum(counts, 1), groups)
        some = self.rows.take(spaced_rows(len(weights), SEARCH_ROWS))
        pairs = count_pairs(some.table, sizes, some.weights)
        self.information, self.scores = mutual_information(pairs, sizes), score_levels(pairs, sizes)

    def ranked(self, column: int, candidates: Array) -> list[int]:
        """Return the candidates, from the one that says most of a column."""
        return candidates[np.argsort(-self.information[column, candidates], kind="stable")].tolist()

    def conditional(self, column: int, candidates: Array) -> Conditional:
        """Fit the base, choose the parents, and count the rows that have the column."""
        ranked, is_present = self.ranked(column, candidates), self.rows.table[column] != GAP
        rows = self.rows if is_present.all() else self.rows.take(np.flatnonzero(is_present))
        totals = np.bincount(rows.table[column], rows.weights, self.sizes[column])
        seen, totals = totals > 0, np.where(totals > 0, totals, UNSEEN_LEVEL)
        some = rows.take(spaced_rows(len(rows.weights), SEARCH_ROWS))
        base, n_slopes = fit_association(
            some.table, some.weights, totals, self.scores, column, ranked[:BASE_COLUMNS]
        )
        # The base has seen every row. Take away what a row owes to its count, and to the slopes.
        levels = some.table[column]
        chances = base.chances(some.table, levels) * np.exp(-n_slopes / totals.sum())
        chances *= some.others(levels) / _total_at(levels, some.weights)
        # No parent can predict a level that no other row has.
        shared = np.flatnonzero(chances)
        parents = _choose(some.take(shared), column, chances[shared], ranked[:SHORTLIST])
        return Conditional(column, base, seen, _count(rows, column, parents))


def fit_conditionals(table: Array, sizes: Array, rows: Rows) -> tuple[Conditional, ...]:
    """Model each column of a table without gaps, next always the one most tied to those done."""
    if not len(table):
        return ()
    search, done, conditionals = LevelSearch(table, sizes, rows), np.zeros(len(sizes), bool), []
    while not done.all():
        pull = search.information[done].max(axis=0) if done.any() else sizes
        column = int(np.where(done, -np.inf, pull).argmax())
        conditionals.append(search.conditional(column, np.flatnonzero(done)))
        done[column] = True
    return tuple(conditionals)


def _choose(rows: Evidence, column: int, chances: Array, candidates: list[int]) -> dict[int, float]:
    """Add the best parent, with its strength, while rows that are left out gain by it."""
    place, chosen = np.zeros(len(chances), dtype=np.int64), dict[int, float]()
    while len(chosen) < MAX_DEPTH:
        best, least = None, np.log(chances) @ rows.weights + LEAST_GAIN
        for k in candidates:
            longer = _extend(place, rows.table[k])
            in_cell, in_context = (
                rows.others(keys) * (longer != GAP)
                for keys in (pair(longer, rows.table[column]), longer)
            )
            options = (in_cell + STRENGTHS[:, None] * chances) / (in_context + STRENGTHS[:, None])
            fits = np.round(np.log(options) @ rows.weights, 4)
            if fits[top := fits.argmax()] > least:
                best, least = (k, STRENGTHS[top], longer, options[top]), fits[top]
        if best is None:
            break
        k, chosen[k], place, chances = best
        candidates.remove(k)
    return chosen


def _count(rows: Evidence, column: int, parents: dict[int, float]) -> tuple[Context, ...]:
    """Weigh each context, and each level in it. A combination that is one group's is left out."""
    place, contexts = np.zeros(len(rows.weights), dtype=np.int64), []
    for parent, strength in parents.items():
        keys, place = pair(place, rows.table[parent]), _extend(place, rows.table[parent])
        cells, known = pair(place, rows.table[column]), place != GAP
        weights = rows.weights if rows.groups is None else rows.weights * (rows.others(cells) > 0)
        counts = (_sum_by(by[known], weights[known]) for by in (keys, cells))
        contexts.append(Context(parent, strength, *counts))
    return tuple(contexts)


def _extend(place: Array, levels: Array) -> Array:
    """Return the number of each row's longer context, or `GAP`."""
    known, longer = (place != GAP) & (levels != GAP), np.full(len(place), GAP)
    longer[known] = _numbered(pair(place, levels)[known])
    return longer


def _numbered(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]


def _total_at(keys: Array, weights: Array) -> Array:
    places = _numbered(keys)
    return np.bincount(places, weights)[places]


def _sum_by(keys: Array, weights: Array) -> Counts:
    distinct, place = np.unique(keys, return_inverse=True)
    return Counts(distinct, np.bincount(place, weights))
