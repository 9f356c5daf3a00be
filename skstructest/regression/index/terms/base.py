"""What the solver needs of a term."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.terms.basis import Basis, Reader


class Switch(NamedTuple):
    """A change of one column, from its reference to another level, that a summary reports."""

    suffix: str  # what follows the column's name
    off: float
    on: float
    n_rows: float  # that hold the level
    share: float  # of the weight


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Centred functions of some columns, whose coefficients share a prior variance."""

    # How many others a search passed over to find it. The prior and the tests allow for that.
    candidates: int = field(default=1, kw_only=True)

    # Terms of one family learn together how large their effects tend to be.
    family: ClassVar[str]
    # A parametric term has few enough functions to be reported without shrinkage.
    is_parametric: ClassVar[bool] = False

    @property
    @abstractmethod
    def columns(self) -> tuple[int, ...]:
        """The columns of the table that it reads."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @abstractmethod
    def evaluate(self, reader: Reader) -> Array:
        """Return every function at the rows."""

    @property
    def groups(self) -> list[tuple[tuple[int, ...], int]]:
        """The columns and the size of each run of functions with a prior variance of its own."""
        return [(self.columns, self.size)]

    @property
    def knots(self) -> Array:
        """The values of its one column between which it is straight."""
        return np.empty(0)

    def combine(self, reader: Reader, coefficients: Array) -> Array:
        """Return each row of ``coefficients`` times the functions."""
        return coefficients @ self.evaluate(reader)

    def collect(self, reader: Reader, weights: Array) -> Array:
        """Return the functions summed under each row of ``weights``."""
        return weights @ self.evaluate(reader).T

    def guess(self, reader: Reader, coefficients: Array, beyond: dict[int, Array]) -> Array | float:
        """Return how far off `combine` may be, apart from the error of its coefficients.

        For each bent column, ``beyond`` holds each row's distance from its range, in ranges.
        """
        return 0.0

    def remoteness(self, reader: Reader) -> Array | float:
        """Return roughly each row's leverage on the term, times the number of rows."""
        return self.size

    def switches(
        self, values: Array, weights: Array, counts: Array, levels: Sequence[Any]
    ) -> list[Switch]:
        """List the levels that it tells apart, given the levels of every column."""
        return []


@dataclass(frozen=True, eq=False)
class Tabulated(Term):
    """A term of one column, whose sums are taken on its table and not row by row."""

    basis: Basis

    @property
    def columns(self) -> tuple[int, ...]:  # noqa: D102
        return (self.basis.column,)

    @property
    def size(self) -> int:  # noqa: D102
        return len(self.basis.table)

    @property
    def knots(self) -> Array:  # noqa: D102
        return np.empty(0) if self.basis.knots is None else self.basis.knots

    def evaluate(self, reader: Reader) -> Array:  # noqa: D102
        return reader.functions(self.basis)

    def combine(self, reader: Reader, coefficients: Array) -> Array:  # noqa: D102
        return reader.read(self.basis, coefficients @ self.basis.table)

    def collect(self, reader: Reader, weights: Array) -> Array:  # noqa: D102
        return np.array([reader.totals(self.basis, row) for row in weights]) @ self.basis.table.T
