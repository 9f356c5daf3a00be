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

# A column's range is about this many standard deviations of its coordinate, as if it were uniform.
RANGE = np.sqrt(12)
# No kernel reaches across this many ranges.
MOST_EXCESS = 1e4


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

    def excess(self, values: Array) -> Array:
        """Return how far rows lie beyond what the training rows span, where their points stop.

        It is in ranges of each number, with shape (rows, columns). A gap where there was none
        is read as the middle, and counts as one standard deviation away from it.
        """
        excess = np.zeros((values.shape[1], len(self.bases)))
        for out, basis in zip(excess.T, self.bases, strict=True):
            if basis.knots is not None and basis.period is None:
                x, (low, high) = values[basis.column] / 2, basis.knots[[0, -1]] / 2
                with np.errstate(over="ignore"):
                    out[:] = (np.fmax(np.fmax(x - high, low - x), 0) / (high - low)).clip(
                        0, MOST_EXCESS
                    )
                out[np.isnan(x)] = (not basis.table[:, -2].any()) / RANGE
        return excess


def _basis(sample: Sample, column: int, levels: Sized | None, period: float | None) -> Basis:
    """Return a category's dummies, a cycle's circle, or a number's blend of rank and value."""
    rows, x = (sample.values, sample.weights), sample.values[column]
    if levels is not None:
        return Levels.of(*rows, column, len(levels)).basis
    if not np.fmin.reduce(x) < np.fmax.reduce(x):  # only its gaps can differ
        ends = np.array([-1, 1]) * np.fmax.reduce(np.abs(x), initial=1)
        return Basis(column, ends, np.array([[0.0, 0, 1, 0]])).standardised(*rows)
    if period is not None:
        return waves(*rows, column, 2, period)
    knots, progress = knots_and_progress(x, sample.weights)
    # A gap lies off the line, beside its middle.
    table = np.array([np.r_[progress, 0.5, 0], np.r_[0 * progress, 0.5, 0]])
    return Basis(column, knots, table).standardised(*rows)
