"""Rows as points, between which a distance makes sense whatever the columns' kinds and units."""

from collections.abc import Collection, Sequence, Sized
from dataclasses import dataclass
from typing import Self

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.terms.basis import Basis
from skstructest.regression.index.terms.curve import knots_and_progress, waves
from skstructest.regression.index.terms.levels import Levels

# The remainder falls by a factor e this share of a column's range beyond its end.
FADE = 0.25


@record("coordinates")
@dataclass(frozen=True, eq=False)
class Coordinates:
    """A few functions of each column, whose variances add up to one."""

    bases: tuple[Basis, ...]

    @classmethod
    def of(
        cls,
        sample: Sample,
        levels: Sequence[Sized | None],
        periods: dict[int, float],
        barred: Collection[int],
    ) -> Self:
        """Give coordinates to each column that varies and is not barred."""
        free = (j for j in range(len(levels)) if j not in barred)
        bases = (_basis(sample, j, levels[j], periods.get(j)) for j in free)
        return cls(tuple(basis for basis in bases if len(basis.table)))

    @property
    def columns(self) -> tuple[int, ...]:
        """The columns that it reads."""
        return tuple(basis.column for basis in self.bases)

    @property
    def owners(self) -> Array:
        """The place in ``columns`` of each coordinate."""
        return np.repeat(np.arange(len(self.bases)), [len(basis.table) for basis in self.bases])

    def points(self, values: Array) -> Array:
        """Return the coordinates, of shape (rows, coordinates)."""
        return np.hstack([basis.evaluate(values).T for basis in self.bases])

    def fade(self, values: Array) -> Array:
        """Return one for rows within the range of every number, and less the further they lie."""
        excess = np.zeros(values.shape[1])
        for basis in self.bases:
            if basis.knots is not None and basis.period is None:
                x, (low, high) = values[basis.column] / 2, basis.knots[[0, -1]] / 2
                with np.errstate(over="ignore"):
                    excess += (np.fmax(np.fmax(x - high, low - x), 0) / (high - low) / FADE) ** 2
        return np.exp(-excess)


def _basis(sample: Sample, column: int, levels: Sized | None, period: float | None) -> Basis:
    """Return a category's dummies, a cycle's circle, or a number's blend of rank and value."""
    rows, x = (sample.values, sample.weights), sample.values[column]
    if levels is not None:
        return Levels.of(*rows, column, len(levels)).basis
    if not np.fmin.reduce(x) < np.fmax.reduce(x):  # only its gaps can differ
        return Basis(column, np.arange(2.0), np.zeros((0, 4)))
    if period is not None:
        return waves(*rows, column, 2, period)
    knots, progress = knots_and_progress(x, sample.weights)
    # A gap lies off the line, beside its middle.
    table = np.array([np.r_[progress, 0.5, 0], np.r_[0 * progress, 0.5, 0]])
    return Basis(column, knots, table).standardised(*rows)
