"""Functions of one column, kept as a table. Arrays have the rows along their last axis."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from skstructest._numerics.search import segments
from skstructest._saved.records import record
from skstructest._typing import Array

# A spread this small beside the values themselves is rounding error.
ROUNDING = 1e-13


@record("basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of one column, tabulated at knots or, without knots, at the levels.

    ``table`` has a row for each function. Its last two columns are for a gap and for a new level.
    """

    column: int
    knots: Array | None
    table: Array
    period: float | None = None

    def evaluate(self, values: Array) -> Array:
        """Return the functions at the rows."""
        return self.functions(Reader(values))

    def functions(self, reader: "Reader") -> Array:
        """Return the functions at a reader's rows."""
        return reader.read(self, self.table)

    def with_table(self, table: Array) -> "Basis":
        """Return other functions, at the same knots or levels."""
        return Basis(self.column, self.knots, table, self.period)

    def standardised(self, values: Array, weights: Array) -> "Basis":
        """Centre the functions, drop the constant ones, and make their variances add up to one.

        A level or a gap that no row holds gets zeros, which is the average effect.
        """
        shares = Reader(values).totals(self, weights / weights.sum())
        table = self.table - (self.table @ shares)[:, None]
        is_knot = np.arange(len(shares)) < (0 if self.knots is None else len(self.knots))
        variances = table**2 @ shares
        table = (table * (is_knot | (shares > 0)))[variances > ROUNDING]
        return self.with_table(table / np.sqrt(variances.sum() + ROUNDING))


class Reader:
    """Reads tables at a run of rows, and keeps each column's places and each basis's functions."""

    def __init__(self, values: Array, whole: tuple[Self, Array | slice] | None = None) -> None:
        self.values, self._whole = values, whole
        self._places: dict[Hashable, tuple[Array, Array | None]] = {}
        self._kept: dict[Hashable, Array] = {}

    def __reduce__(self) -> tuple[type, tuple[Array]]:
        """Send another process the rows alone, which is quicker than sending their functions."""
        return Reader, (self.values,)

    def take(self, rows: Array | slice) -> Self:
        """Return a reader of some of the rows, which gets its functions from this one."""
        return type(self)(self.values[:, rows], (self, rows))

    def kept(self, evaluate: Callable[["Reader"], Array]) -> Array:
        """Return ``evaluate(self)``, which is computed once and is read-only."""
        if (functions := self._kept.get(evaluate)) is None:
            whole, rows = self._whole or (None, None)
            functions = evaluate(self) if whole is None else whole.kept(evaluate)[:, rows]
            functions.flags.writeable, self._kept[evaluate] = False, functions
        return functions

    def release(self) -> None:
        """Free what it has kept."""
        self._places, self._kept = {}, {}

    def places(self, basis: Basis) -> tuple[Array, Array | None]:
        """Return the column of the table at or below each row, and how far it is to the next."""
        key = basis.column, None if basis.knots is None else basis.knots.tobytes()
        if key not in self._places:
            x = self.values[basis.column]
            if basis.knots is None:
                self._places[key] = (
                    np.where(np.isnan(x), -2, x).astype(np.intp) % basis.table.shape[1],
                    None,
                )
            else:
                below, beyond = segments(
                    basis.knots, x if basis.period is None else x % basis.period
                )
                if (gaps := np.isnan(x)).any():
                    below[gaps], beyond[gaps] = len(basis.knots), 0
                self._places[key] = below, beyond
        return self._places[key]

    def read(self, basis: Basis, table: Array) -> Array:
        """Interpolate a table that is laid out like the basis's own."""
        below, beyond = self.places(basis)
        values = table.take(below, axis=-1)
        if beyond is not None:
            rises = (table[..., 1:] - table[..., :-1]).take(below, axis=-1)
            values += np.multiply(rises, beyond, out=rises)
        return values

    def functions(self, basis: Basis) -> Array:
        """Return a basis's functions at the rows."""
        return self.kept(basis.functions)

    def totals(self, basis: Basis, weights: Array) -> Array:
        """Share the rows' weights among the table's columns: the transpose of `read`."""
        (below, beyond), size = self.places(basis), basis.table.shape[1]
        totals = np.bincount(below, weights, size)
        if beyond is not None:
            passed = np.bincount(below, weights * beyond, size)
            totals -= passed
            totals[1:] += passed[:-1]
        return totals
