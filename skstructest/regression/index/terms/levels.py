"""An effect for each level of a category, and for the gaps in a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.base import Switch, Tabulated
from skstructest.regression.index.terms.basis import ROUNDING, Basis, Reader

MISSING = " is missing"


@dataclass(frozen=True, eq=False)
class Indicators(Tabulated):
    """A term that sorts the rows into groups, of which some may be small."""

    family = "linear"
    is_parametric = True

    def remoteness(self, reader: Reader) -> Array:  # noqa: D102
        ones = np.ones(reader.values.shape[1])
        return reader.read(self.basis, len(ones) / np.maximum(reader.totals(self.basis, ones), 1))


@record("levels term")
@dataclass(frozen=True, eq=False)
class Levels(Indicators):
    """A dummy for each level of a category, and for its gaps."""

    @classmethod
    def of(cls, values: Array, weights: Array, column: int, n_levels: int) -> Self:
        """Centre the dummies on the rows."""
        basis = Basis(column, None, np.eye(n_levels + 1, n_levels + 2))
        return cls(basis.standardised(values, weights))

    def guess(self, reader: Reader, coefficients: Array, beyond: dict[int, Array]) -> Array:
        """Take a level that no training row held to differ as much as the others do."""
        is_new = ~self.basis.table.any(axis=0)
        effects = (coefficients @ self.basis.table)[:, ~is_new]
        return reader.read(self.basis, effects.std(axis=1, keepdims=True) * is_new)

    def switches(  # noqa: D102
        self, values: Array, weights: Array, counts: Array, levels: Sequence[Any]
    ) -> list[Switch]:
        suffixes = [*(f" = {level}" for level in levels[self.basis.column]), MISSING]
        codes = [*range(len(suffixes) - 1), np.nan]
        reader = Reader(values)
        totals, shares = (
            reader.totals(self.basis, one)[:-1] for one in (counts, weights / weights.sum())
        )
        seen = np.flatnonzero(totals)
        # Of two levels the first is the reference, as it is for a column of zeros and ones.
        reference = seen[0] if np.count_nonzero(totals[:-1]) <= 2 else totals[:-1].round(6).argmax()
        return [
            Switch(suffixes[place], codes[reference], codes[place], totals[place], shares[place])
            for place in seen[seen != reference]
        ]


@record("gap term")
@dataclass(frozen=True, eq=False)
class Gap(Indicators):
    """A dummy for the rows where a number is missing."""

    @classmethod
    def of(cls, values: Array, weights: Array, column: int) -> Self:
        """Centre the dummy on the rows."""
        basis = Basis(column, np.arange(2.0), np.array([[0.0, 0, 1, 0]]))
        return cls(basis.standardised(values, weights))

    @property
    def knots(self) -> Array:  # noqa: D102
        return np.empty(0)

    def switches(  # noqa: D102
        self, values: Array, weights: Array, counts: Array, levels: Sequence[Any]
    ) -> list[Switch]:
        gaps = np.isnan(values[self.basis.column])
        return [Switch(MISSING, 0.0, np.nan, counts @ gaps, weights @ gaps / weights.sum())]


def level_scores(
    column: int, codes: Array, n_levels: int, residuals: Array, weights: Array, counts: Array
) -> tuple[Basis, Array]:
    """Return each level's shrunk mean residual, and each row's without its own part in it."""
    places = np.nan_to_num(codes, nan=n_levels).astype(np.intp)
    own = weights / counts
    masses, sums = (
        np.bincount(places, part, n_levels + 2) for part in (weights, weights * residuals)
    )
    other_mass, other_sum = masses[places] - own, sums[places] - own * residuals
    # The variance of the effects is the covariance of two rows at one level.
    between = np.maximum(weights @ (residuals * other_sum), 0) / (
        abs(weights @ other_mass) + ROUNDING
    )
    within = np.average(own * residuals**2, weights=weights) + ROUNDING**2
    scores = between * sums / (between * masses + within)
    # The fit saw zero for the rows of lone levels, so their scores count as far as others repeat.
    sizes = np.bincount(places, counts, n_levels + 2)
    scores[sizes <= 1] *= sizes[sizes > 1].sum() / sizes.sum()
    return Basis(column, None, scores[None]), between * other_sum / (between * other_mass + within)
