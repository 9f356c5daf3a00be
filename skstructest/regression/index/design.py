"""The terms of an index, side by side. Arrays have the rows along their last axis."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.remote import without_codes
from skstructest.regression.index.terms import basis
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import Reader
from skstructest.regression.index.terms.levels import Levels
from skstructest.regression.index.terms.linear import Linear


@record("design")
@dataclass(frozen=True, eq=False)
class Design:
    """The lines of the numeric columns, and then the other terms.

    A category with too many levels for dummies has a score for each, and is then read as a number.
    """

    linear: Linear
    others: tuple[Term, ...] = ()
    level_scores: dict[int, basis.Basis] = field(default_factory=dict)
    gap_codes: dict[int, Array] = field(default_factory=dict)  # as intervals

    @property
    def terms(self) -> tuple[Term, ...]:
        """Every term."""
        return self.linear, *self.others

    @cached_property
    def width(self) -> int:
        """The number of functions."""
        return sum(term.size for term in self.terms)

    @cached_property
    def sizes(self) -> Array:
        """The number of functions in each group that shares a prior variance."""
        return np.array([size for term in self.terms for _, size in term.groups], dtype=int)

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """The columns of the table that each group reads."""
        return [columns for term in self.terms for columns, _ in term.groups]

    @property
    def owners(self) -> list[Term]:
        """The term of each group."""
        return [term for term in self.terms for _ in term.groups]

    @property
    def varies(self) -> bool:
        """Whether any function differs between the training rows."""
        return bool(self.others) or bool(np.isfinite(self.linear.scale).any())

    def spans(self) -> Iterator[tuple[Term, slice]]:
        """Yield each term with the place of its functions."""
        start = 0
        for term in self.terms:
            yield term, slice(start, start := start + term.size)

    def extended(self, terms: Iterable[Term]) -> Self:
        """Return the design with further terms."""
        return replace(self, others=(*self.others, *terms))

    def reading(self, columns: Collection[int]) -> tuple[Self, Array]:
        """Return the part that reads any of some columns, and the places of its functions."""
        lines = np.flatnonzero(np.isin(self.linear.positions, list(columns)))
        others = [one for one in self.spans() if not set(columns).isdisjoint(one[0].columns)]
        others = [(term, span) for term, span in others if term is not self.linear]
        part = replace(self, linear=self.linear.take(lines), others=tuple(t for t, _ in others))
        return part, np.r_[lines, *(span for _, span in others)].astype(np.intp)

    def rises(self, column: int, n_columns: int) -> Array:
        """Return how much each function rises between a number's knots, and beyond the last."""
        part, _ = self.reading([column])
        knots = np.unique(np.r_[part.linear.centre, *(term.knots for term in part.others)])
        values = np.zeros((n_columns, len(knots) + 1))
        values[column] = np.append(knots, knots[-1] + np.nan_to_num(part.linear.scale, posinf=1))
        return np.diff(self.matrix(Reader(values))).T

    def scored(self, values: Array) -> Array:
        """Replace the levels of large categories by their scores, and codes for gaps by gaps."""
        if self.level_scores or self.gap_codes:
            values = values.astype(float)
            for column, intervals in self.gap_codes.items():
                values[column] = without_codes(values[column], intervals)
            for column, scores in self.level_scores.items():
                values[column] = scores.evaluate(values)[0]
        return values

    def matrix(self, reader: Reader) -> Array:
        """Return every function at the rows."""
        parts = [term.evaluate(reader) for term in self.terms]
        return np.vstack(parts) if self.others else parts[0]

    def jacobian(self, reader: Reader, slopes: Array, before: Array) -> Array:
        """Return the rows of ``before``, and then the matrix times each row of ``slopes``."""
        rows = np.empty((len(before) + len(slopes) * self.width, slopes.shape[1]))
        rows[: len(before)] = before
        blocks = rows[len(before) :].reshape(len(slopes), self.width, slopes.shape[1])
        for term, span in self.spans():
            np.multiply(term.evaluate(reader), slopes[:, None], out=blocks[:, span])
        return rows

    def index(self, reader: Reader, directions: Array) -> Array:
        """Return ``directions.T @ matrix(reader)``, without the matrix."""
        index = np.zeros((directions.shape[1], reader.values.shape[1]))
        for term, span in self.spans():
            index += term.combine(reader, directions[span].T)
        return index

    def collect(self, reader: Reader, weights: Array) -> Array:
        """Return ``weights @ matrix(reader).T``, without the matrix."""
        return np.hstack([term.collect(reader, weights) for term in self.terms])

    def guesses(self, reader: Reader, directions: Array) -> Array:
        """Return each index's standard error from far values, and then that from new levels."""
        errors = np.zeros((2, directions.shape[1], reader.values.shape[1]))
        beyond = self.linear.beyond(reader)
        for term, span in self.spans():
            own = errors[int(isinstance(term, Levels))]
            np.hypot(own, term.guess(reader, directions[span].T, beyond), out=own)
        return errors
