"""The chances of a column's levels, given a few other columns: counts that back off to shorter contexts.

With n rows in a context, of which k are at a level, its chance is ``(k + a p) / (n + a)``. Here p
is its chance without the context's last column, and leaving rows out chooses the columns and a.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP, UNSEEN_ROWS

# The values of a. The least stands for a rule without exceptions.
STRENGTHS = np.append(1e-6, np.geomspace(0.1, 1000, 9))
# A context has at most this many columns, found among this many that say most on their own.
MAX_DEPTH, SHORTLIST = 4, 8
# A column joins a context if it gains the left-out rows this many nats in all.
LEAST_GAIN = 2.0
# This many distinct rows choose the contexts. All rows are then counted.
SEARCH_ROWS = 10_000
# Room for a level beside a context's number, in one integer.
KEY = 2**24


class Levels(NamedTuple):
    """Distinct rows of levels, one column of ``table`` for each, with their evidence."""

    table: Array
    weights: Array
    counts: Array


class Counts(NamedTuple):
    """The weight of the rows at each sorted key."""

    keys: Array
    weights: Array

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Return each key's place and weight, or `GAP` and zero."""
        place = self.keys[:-1].searchsorted(keys)
        found = self.keys[place] == keys
        return np.where(found, place, GAP), self.weights[place] * found


class Context(NamedTuple):
    """A shorter context, extended by one parent column."""

    parent: int
    strength: float
    totals: Counts  # by the shorter context and the parent's level
    cells: Counts  # by this context and the column's level


@dataclass(frozen=True, eq=False)
class Conditional:
    """One column's chances. A gap in a parent, or a context never seen, falls back on a shorter one."""

    column: int
    shares: Array
    seen: Array
    contexts: tuple[Context, ...]

    def chances(self, table: Array, levels: Array | None = None) -> Array:
        """Return the chance in each row of one level, or else of every level along a first axis."""
        levels = np.arange(len(self.shares))[:, None] if levels is None else levels
        place = np.zeros(table.shape[1], dtype=np.int64)
        chances = self.shares[levels] + place
        for parent, strength, totals, cells in self.contexts:
            place, total = totals.find(_keys(place, table[parent]))
            chances = (cells.find(_keys(place, levels))[1] + strength * chances) / (
                total + strength
            )
        return chances


def fit_conditionals(rows: Levels, sizes: Array, given: int = 0) -> tuple[Conditional, ...]:
    """Model each column after the first ``given``, in an order that puts strong parents first."""
    chosen = spaced_rows(len(rows.weights), SEARCH_ROWS)
    some = Levels(rows.table[:, chosen], rows.weights[chosen], rows.counts[chosen])
    ties, earlier, conditionals = _associations(some, sizes), list(range(given)), []
    waiting = np.arange(len(sizes)) >= given
    pull = ties[:given].max(axis=0) if given else sizes.astype(float)
    while waiting.any():
        column = int(np.where(waiting, pull, -np.inf).argmax())
        shortlist = np.array(earlier, dtype=int)[
            np.argsort(-ties[column, earlier], kind="stable")[:SHORTLIST]
        ]
        parents = _choose_parents(
            _with_level(some, column), column, sizes[column], shortlist.tolist()
        )
        conditionals.append(_count(_with_level(rows, column), column, sizes[column], parents))
        pull = np.maximum(pull, ties[column]) if earlier else ties[column]
        earlier.append(column)
        waiting[column] = False
    return tuple(conditionals)


def indicators(table: Array, sizes: Array) -> sparse.csr_array:
    """Return a row of zeros and ones for each level of each column."""
    columns, rows = np.nonzero(table != GAP)
    places = (sizes.cumsum() - sizes)[columns] + table[columns, rows]
    return sparse.csr_array((np.ones(len(rows)), (places, rows)), (sizes.sum(), table.shape[1]))


def _keys(places: Array, levels: Array) -> Array:
    """Pair contexts with levels. No pair that holds a gap equals one that does not."""
    return places * KEY + levels


def _with_level(rows: Levels, column: int) -> Levels:
    present = rows.table[column] != GAP
    return rows if present.all() else Levels(*(part[..., present] for part in rows))


def _associations(rows: Levels, sizes: Array) -> Array:
    """Return the nats that each pair of columns tells of each other, less what chance would give."""
    if not len(sizes):
        return np.zeros((0, 0))
    dummies, starts = indicators(rows.table, sizes), sizes.cumsum() - sizes
    pairs = ((dummies * rows.weights) @ dummies.T).toarray()
    margins = np.add.reduceat(pairs, starts, axis=1)
    totals = np.add.reduceat(margins, starts)

    def by_column(cells: Array) -> Array:
        return np.add.reduceat(xlogy(cells, cells), starts)

    nats = np.add.reduceat(by_column(pairs), starts, axis=1) + xlogy(totals, totals)
    nats -= by_column(margins) + by_column(margins).T
    free = np.add.reduceat(pairs.diagonal() > 0, starts) - 1.0
    # Dummies are often exactly as strong as each other: rounding error must not rank them.
    return np.round(nats - np.minimum(np.outer(free, free) / 2, nats / 2), 4)


def _totals(x: Array, weights: Array, size: int) -> Array:
    totals = np.bincount(x, weights, size).astype(float)
    totals[totals == 0] = UNSEEN_ROWS
    return totals


def _choose_parents(rows: Levels, column: int, size: int, shortlist: list[int]) -> dict[int, float]:
    """Add the best parent, with its strength, while rows that are left out gain by it."""
    x, weights, parents = rows.table[column], rows.weights, {}
    own, totals = weights / np.maximum(rows.counts, 1), _totals(x, weights, size)
    chances = np.maximum(totals[x] - own, UNSEEN_ROWS) / totals.sum()
    place = np.zeros(len(x), dtype=np.int64)
    while shortlist and len(parents) < MAX_DEPTH:
        best, least = None, np.log(chances) @ weights + LEAST_GAIN
        for parent in shortlist:
            longer, known = _extend(place, rows.table[parent])
            cell = np.unique(longer * size + x, return_inverse=True)[1]
            in_cell = np.maximum(np.bincount(cell, weights)[cell] - own, 0) * known
            in_all = np.maximum(np.bincount(longer + 1, weights)[longer + 1] - own, 0) * known
            options = (in_cell + STRENGTHS[:, None] * chances) / (in_all + STRENGTHS[:, None])
            fits = np.round(np.log(options) @ weights, 4)
            if fits.max() > least:
                best, least = (
                    (parent, STRENGTHS[fits.argmax()], longer, options[fits.argmax()]),
                    fits.max(),
                )
        if best is None:
            break
        parent, parents[parent], place, chances = best
        shortlist.remove(parent)
    return parents


def _extend(place: Array, levels: Array) -> tuple[Array, Array]:
    """Number the longer contexts. Also tell which rows have one."""
    known, longer = (place != GAP) & (levels != GAP), np.full(len(place), GAP)
    longer[known] = np.unique(_keys(place, levels)[known], return_inverse=True)[1]
    return longer, known


def _count(rows: Levels, column: int, size: int, parents: dict[int, float]) -> Conditional:
    x, weights, contexts = rows.table[column], rows.weights, []
    place = np.zeros(len(x), dtype=np.int64)
    for parent, strength in parents.items():
        keys = _keys(place, rows.table[parent])
        place, known = _extend(place, rows.table[parent])
        totals, cells = (_sum_by(by[known], weights[known]) for by in (keys, _keys(place, x)))
        contexts.append(Context(parent, float(strength), totals, cells))
    totals = _totals(x, weights, size)
    return Conditional(
        column, totals / totals.sum(), np.bincount(x, minlength=size) > 0, tuple(contexts)
    )


def _sum_by(keys: Array, weights: Array) -> Counts:
    distinct, place = np.unique(keys, return_inverse=True)
    return Counts(distinct, np.bincount(place, weights))
