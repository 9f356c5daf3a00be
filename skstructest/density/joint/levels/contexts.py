"""The chances of a column's levels given other columns: counts that back off to shorter contexts.

With n rows in a context, of which k are at a level, its chance is ``(k + a p) / (n + a)``. Here p
is its chance in the context without its last parent, and a is that parent's strength. Without any
parent, p comes from a log-linear base.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.association import Association
from skstructest.density.joint.smooth.mixture import draw
from skstructest.density.univariate.histogram import running_total

# Room for a level beside a context's number, in one integer.
KEY = 2**24


@record("counts")
class Counts(NamedTuple):
    """The weight of the rows at each sorted key."""

    keys: Array
    weights: Array

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Return each key's place and weight, or `GAP` and zero."""
        place = self.keys[:-1].searchsorted(keys)
        found = self.keys[place] == keys
        return np.where(found, place, GAP), self.weights[place] * found


@record("context")
class Context(NamedTuple):
    """A shorter context, extended by one parent."""

    parent: int
    strength: float
    totals: Counts  # by the shorter context and the parent's level
    cells: Counts  # by this context and the column's level


@record("conditional levels")
@dataclass(frozen=True, eq=False)
class Conditional:
    """One column's chances. A context that was never seen falls back on a shorter one."""

    column: int
    base: Association
    seen: Array
    contexts: tuple[Context, ...]

    @property
    def parents(self) -> list[int]:
        """The columns on which this one depends."""
        return [*self.base.effects, *(context.parent for context in self.contexts)]

    def chances(self, table: Array, levels: Array | None = None) -> Array:
        """Return the chance in each row of one level, or else of every level along a first axis."""
        chances, place = self.base.chances(table, levels), np.zeros(table.shape[1], dtype=np.int64)
        if levels is None:
            levels = np.arange(len(chances))[:, None]
            chances = np.broadcast_to(chances, (len(chances), len(place)))
        for parent, strength, totals, cells in self.contexts:
            place, total = totals.find(pair(place, table[parent]))
            chances = (cells.find(pair(place, levels))[1] + strength * chances) / (total + strength)
        return chances

    def back_to_parent(self, likelihoods: Array, size: int) -> Array:
        """Turn likelihoods of the levels (rows) into those of the first parent's levels."""
        _, strength, totals, cells = self.contexts[0]
        places, levels = np.divmod(cells.keys, KEY)
        counts = sparse.csr_array(
            (cells.weights, (totals.keys[places], levels)), (size, len(likelihoods))
        )
        usual = softmax(self.base.intercepts) @ likelihoods
        return (counts @ likelihoods + strength * usual) / (counts.sum(axis=1)[:, None] + strength)

    def draw(self, table: Array, rng: Random) -> Array:
        """Draw a level that was seen for each row. Each context may overrule the shorter ones."""
        n = table.shape[1]
        levels = draw(self.base.chances(table) * self.seen[:, None], rng.random(n))
        place = np.zeros(n, dtype=np.int64)
        for parent, strength, totals, cells in self.contexts:
            place, total = totals.find(pair(place, table[parent]))
            depths, before = rng.random(n) * (total + strength), running_total(cells.weights)
            rows = np.flatnonzero(depths < total)
            starts = before[cells.keys.searchsorted(pair(place[rows], 0))]
            levels[rows] = (
                cells.keys[before[1:-1].searchsorted(starts + depths[rows], "right")] % KEY
            )
        return levels


def pair(places: Array, levels: Array | int) -> Array:
    """Return a key for each context and level. One with a gap equals none without."""
    return places * KEY + levels
