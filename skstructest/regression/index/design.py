"""The functions of a table's columns that an index is a weighted sum of.

Arrays here and in the solver have the rows along their last axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Self

import numpy as np

from skstructest._typing import Array

# Standardised values are cut here, so that their squares stay finite.
FAR = 1e100


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of one column, tabulated at knots or, without knots, at the levels.

    ``table`` has a row for each function. Its last two columns are for a gap and for a new level.
    """

    column: int
    knots: Array | None
    table: Array
    period: float | None = None

    def evaluate(self, values: Array, table: Array | None = None) -> Array:
        """Return the functions at the rows, or those of another table on the same knots."""
        x, table = values[self.column], self.table if table is None else table
        if self.knots is None:
            return table.take(np.nan_to_num(x, nan=-2).astype(np.intp), axis=1)
        x = x if self.period is None else x % self.period
        place = np.interp(x, self.knots, np.arange(len(self.knots), dtype=float))
        place[np.isnan(x)] = len(self.knots)
        below = place.astype(np.intp)
        rises = np.diff(table).take(below, axis=1)
        rises *= place - below
        rises += table.take(below, axis=1)
        return rises


@dataclass(frozen=True, eq=False)
class Block:
    """Functions that share a prior variance: one basis, or the centred products of two."""

    kind: str  # "gap", "levels", "curve", "step" or "pair"
    bases: tuple[Basis, ...]
    means: Array | float = 0.0

    @property
    def size(self) -> int:
        """The number of functions."""
        return prod(len(basis.table) for basis in self.bases)

    @property
    def columns(self) -> tuple[int, ...]:
        """The columns of the table that it reads."""
        return tuple(basis.column for basis in self.bases)

    def evaluate(self, values: Array) -> Array:
        """Return every function at the rows."""
        first, *others = (basis.evaluate(values) for basis in self.bases)
        if not others:
            return first
        return (first[:, None] * others[0]).reshape(self.size, -1) - np.reshape(self.means, (-1, 1))

    def combine(self, values: Array, coefficients: Array) -> Array:
        """Return a weighted sum of the functions, summing the table before it is read."""
        first, *others = self.bases
        mixed = coefficients.reshape(len(first.table), -1).T @ first.table
        sums = first.evaluate(values, mixed) * (others[0].evaluate(values) if others else 1)
        return sums.sum(axis=0) - np.sum(self.means * coefficients)


@dataclass(frozen=True, eq=False)
class Design:
    """Standardised columns, each with its own prior variance, and then the blocks.

    A category with too many levels for a block has a score for each, and is then read as a number.
    """

    linear: Array  # positions in the table
    centre: Array
    scale: Array  # infinite for a constant column
    blocks: tuple[Block, ...] = ()
    level_scores: dict[int, Basis] = field(default_factory=dict)

    @property
    def sizes(self) -> Array:
        """The number of functions in each group that shares a prior variance."""
        return np.r_[np.ones(len(self.linear)), [block.size for block in self.blocks]].astype(int)

    @property
    def kinds(self) -> list[str]:
        """The kind of each group."""
        return ["linear"] * len(self.linear) + [block.kind for block in self.blocks]

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """The columns of the table that each group reads."""
        return [(int(one),) for one in self.linear] + [block.columns for block in self.blocks]

    @property
    def varies(self) -> bool:
        """Whether any function differs between the training rows."""
        return bool(self.blocks) or bool(np.isfinite(self.scale).any())

    def spans(self) -> Iterator[tuple[Block, slice]]:
        """Yield each block with the place of its functions."""
        start = len(self.linear)
        for block in self.blocks:
            yield block, slice(start, start := start + block.size)

    def extended(self, blocks: list[Block]) -> Self:
        """Return the design with further blocks."""
        return replace(self, blocks=(*self.blocks, *blocks))

    def scored(self, values: Array) -> Array:
        """Replace the codes of many-levelled categories by their scores."""
        if self.level_scores:
            values = values.astype(float)
            for column, scores in self.level_scores.items():
                values[column] = scores.evaluate(values)[0]
        return values

    def standardised(self, values: Array) -> Array:
        """Return the linear columns, with a gap at its column's centre."""
        with np.errstate(over="ignore", invalid="ignore"):
            columns = values[self.linear] - self.centre[:, None]
            columns /= self.scale[:, None]
        columns[np.isnan(columns)] = 0
        return columns.clip(-FAR, FAR, out=columns)

    def matrix(self, values: Array) -> Array:
        """Return every function at the rows."""
        parts = [self.standardised(values), *(block.evaluate(values) for block in self.blocks)]
        return np.vstack(parts) if self.blocks else parts[0]

    def index(self, values: Array, directions: Array) -> Array:
        """Return ``directions.T @ matrix(values)``, without the matrix."""
        index = directions[: len(self.linear)].T @ self.standardised(values)
        for block, span in self.spans():
            index += [block.combine(values, weights) for weights in directions[span].T]
        return index
