"""The joint effect of two columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import Basis, Reader
from skstructest.regression.index.terms.curve import waves
from skstructest.regression.index.terms.levels import Levels
from skstructest.regression.index.terms.linear import Linear

# Functions of a number in a pair. A category has twice as many.
PAIR_FUNCTIONS = 5


@record("pair term")
@dataclass(frozen=True, eq=False)
class Pair(Term):
    """The products of a few functions of each column, less their means."""

    bases: tuple[Basis, Basis]
    means: Array
    family = "pair"

    @classmethod
    def of(cls, values: Array, weights: Array, first: Basis, second: Basis) -> Self:
        """Centre the products on the rows."""
        pair = cls((first, second), np.zeros(len(first.table) * len(second.table)))
        return replace(pair, means=pair.collect(Reader(values), weights[None] / weights.sum())[0])

    @property
    def columns(self) -> tuple[int, ...]:  # noqa: D102
        return tuple(basis.column for basis in self.bases)

    @property
    def size(self) -> int:  # noqa: D102
        return len(self.means)

    def evaluate(self, reader: Reader) -> Array:  # noqa: D102
        first, second = map(reader.functions, self.bases)
        products = (first[:, None] * second).reshape(self.size, -1)
        return np.subtract(products, self.means[:, None], out=products)

    def combine(self, reader: Reader, coefficients: Array) -> Array:  # noqa: D102
        first, second = map(reader.functions, self.bases)
        inner = coefficients.reshape(len(coefficients), len(first), -1) @ second
        return np.einsum("jn,kjn->kn", first, inner) - (coefficients @ self.means)[:, None]

    def collect(self, reader: Reader, weights: Array) -> Array:  # noqa: D102
        first, second = map(reader.functions, self.bases)
        sums = ((first * weights[:, None]) @ second.T).reshape(len(weights), -1)
        return sums - np.outer(weights.sum(axis=1), self.means)


def pair_basis(
    values: Array, weights: Array, column: int, n_levels: int | None, period: float | None
) -> Basis | None:
    """Return a column's commonest levels, or its value and slow waves; None for a constant."""
    x = values[column]
    if n_levels is not None:
        basis = Levels.of(values, weights, column, n_levels).basis
        spreads = basis.evaluate(values) ** 2 @ weights
        commonest = np.argsort(-spreads.round(8), kind="stable")[:-1][: 2 * PAIR_FUNCTIONS]
        basis = basis.with_table(basis.table[commonest])
    elif np.any(np.diff(x[~np.isnan(x)])):
        basis = waves(values, weights, column, PAIR_FUNCTIONS - 1, period)
        if period is None and basis.knots is not None and len(basis.knots) > PAIR_FUNCTIONS:
            line = Linear.of(values, weights, np.array([column]))
            standard = np.r_[(basis.knots - line.centre) / line.scale, 0, 0]
            basis = basis.with_table(np.vstack([2 * np.tanh(standard / 2), basis.table]))
    else:
        return None
    basis = basis.standardised(values, weights)
    return basis if len(basis.table) else None
