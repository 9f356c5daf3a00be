"""The remainder as a term of an index."""

from dataclasses import dataclass

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import Reader


@record("remainder term")
@dataclass(frozen=True, eq=False)
class RemainderTerm(Term):
    """Reads the remainder from a further column, where one smoother has put it for every class.

    The last column says how far it has faded. A second function, which has no effect, is its
    standard error.
    """

    position: int
    error: float = 0.0  # among the training rows
    faded_error: float = 0.0
    family = "remainder"

    @property
    def columns(self) -> tuple[int, ...]:
        """None of the table's: it is no one column's effect, and no pair's."""
        return ()

    @property
    def size(self) -> int:  # noqa: D102
        return 2

    def evaluate(self, reader: Reader) -> Array:  # noqa: D102
        values, faded = reader.values[[self.position, -1]]
        return np.array([values, np.hypot(self.error, faded * self.faded_error)])
