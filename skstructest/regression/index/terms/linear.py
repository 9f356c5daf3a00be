"""A straight line in each numeric column."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import ROUNDING, Reader

# Standardised values are cut here, so that their squares stay finite.
FAR = 1e100


@record("linear term")
@dataclass(frozen=True, eq=False)
class Linear(Term):
    """Standardised columns, each with its own prior variance. A gap stands at the centre."""

    positions: Array  # in the table
    centre: Array
    scale: Array  # infinite for a constant column
    # For some columns, their least and greatest value, and the share of the slope kept beyond them.
    tapers: dict[int, tuple[float, float, float]] = field(default_factory=dict)
    family = "linear"
    is_parametric = True

    @classmethod
    def of(cls, values: Array, weights: Array, positions: Array) -> Self:
        """Measure the mean and standard deviation of those columns."""
        centre, scale = np.empty((2, len(positions)))
        step = max(2**17 // len(weights), 1)  # columns whose temporaries stay in the cache
        for batch in gen_batches(len(positions), step) if len(positions) else ():
            centre[batch], scale[batch] = _moments(values[positions[batch]], weights)
        return cls(positions, centre, scale)

    @property
    def columns(self) -> tuple[int, ...]:  # noqa: D102
        return tuple(self.positions.tolist())

    @property
    def size(self) -> int:  # noqa: D102
        return len(self.positions)

    @property
    def groups(self) -> list[tuple[tuple[int, ...], int]]:  # noqa: D102
        return [((column,), 1) for column in self.columns]

    def evaluate(self, reader: Reader) -> Array:  # noqa: D102
        return reader.kept(self._standardised)

    def _standardised(self, reader: Reader) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            columns = reader.values[self.positions].astype(float, copy=False)
            for place, (low, high, share) in self._placed_tapers():
                inside = columns[place].clip(low, high)
                columns[place] = inside + share * (columns[place] - inside)
            columns -= self.centre[:, None]
            columns /= self.scale[:, None]
        columns[np.isnan(columns)] = 0
        return columns.clip(-FAR, FAR, out=columns)

    def beyond(self, reader: Reader) -> dict[int, Array]:
        """Return each row's distance from the range of each tapered column, in ranges."""
        distances = {}
        for place, (low, high, _) in self._placed_tapers():
            x = reader.values[column := int(self.positions[place])].astype(float)
            with np.errstate(over="ignore"):
                distances[column] = np.nan_to_num(
                    np.abs(x - x.clip(low, high)) / (high - low)
                ).clip(0, FAR)
        return distances

    def guess(self, reader: Reader, coefficients: Array, beyond: dict[int, Array]) -> Array | float:
        """Take the part of a line that is given up beyond the rows for its error."""
        errors: Array | float = 0.0
        for place, (low, high, share) in self._placed_tapers():
            given_up = (
                (1 - share) * (high - low) / self.scale[place] * beyond[self.positions[place]]
            )
            errors = np.hypot(errors, coefficients[:, [place]] * given_up)
        return errors

    def remoteness(self, reader: Reader) -> Array:  # noqa: D102
        columns = self.evaluate(reader)
        return np.einsum("jn,jn->n", columns, columns) + self.size

    def take(self, places: Array) -> Self:
        """Keep some of the columns."""
        return type(self)(
            self.positions[places], self.centre[places], self.scale[places], self.tapers
        )

    def _placed_tapers(self) -> list[tuple[int, tuple[float, float, float]]]:
        columns = self.columns if self.tapers else ()
        return [(place, self.tapers[j]) for place, j in enumerate(columns) if j in self.tapers]


def _moments(columns: Array, weights: Array) -> tuple[Array, Array]:
    """Return the means and standard deviations of columns, which it overwrites."""
    gaps, shares = np.isnan(columns), weights / weights.sum()
    columns[gaps] = 0
    sizes = np.maximum(columns.max(axis=1), -columns.min(axis=1))
    columns /= np.where(sizes > 0, sizes, 1)[:, None]  # squares would overflow in extreme units
    total = np.maximum(~gaps @ shares, np.finfo(float).tiny) if gaps.any() else 1
    means = columns @ shares / total
    columns -= means[:, None]
    columns[gaps] = 0
    spreads = np.sqrt(np.square(columns, out=columns) @ shares / total)
    return means * sizes, np.where(spreads > ROUNDING * np.abs(means), spreads * sizes, np.inf)
