"""The joint density: the chance of a row's levels, times the density of its smooth values given them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skstructest._typing import Array, Random
from skstructest.density.joint import stack
from skstructest.density.joint.columns import GAP, Number, Reading
from skstructest.density.joint.contexts import Conditional
from skstructest.density.joint.covariates import Covariates
from skstructest.density.joint.factors import Factor
from skstructest.density.joint.points import Points
from skstructest.density.joint.sequence import complete, draw_levels, total_by_row
from skstructest.density.joint.totals import Total
from skstructest.density.univariate.column import Column

# Rows are scored and drawn in batches, so that temporaries stay small. Gaps in levels multiply rows.
BATCH_ROWS, BRANCHING_ROWS = 16384, 256
# Standard values are clipped here, so that their squares stay finite.
FARTHEST = 1e100
# Rows whose totals leave their column's range are drawn again, at most this many times.
REDRAWS = 20


@dataclass(frozen=True, eq=False)
class Layout:
    """How a table's columns become a table of levels and a table of smooth values."""

    readings: tuple[Reading, ...]
    totals: tuple[Total, ...]
    factors: tuple[Factor, ...]

    @cached_property
    def free(self) -> list[int]:
        """The columns that no others determine."""
        derived = {total.column for total in self.totals}
        return [j for j in range(len(self.readings)) if j not in derived]

    @cached_property
    def smooth(self) -> list[int]:
        """The columns that have smooth values."""
        return [j for j in self.free if self.readings[j].is_smooth]

    @cached_property
    def levelled(self) -> list[int]:
        """The columns that have levels of their own. The factors follow them in the table."""
        dummies = {j for factor in self.factors for j in factor.columns.tolist()}
        return [j for j in self.free if self.readings[j].size > 1 and j not in dummies]

    @property
    def sizes(self) -> Array:
        """The number of levels in each column of the table of levels."""
        parts = *(self.readings[j] for j in self.levelled), *self.factors
        return np.array([part.size for part in parts], dtype=int)

    def split(self, columns: Array) -> tuple[Array, Array, Array]:
        """Return the levels, the smooth values, and the log density of all that they leave out."""
        n = columns.shape[1]
        levels, smooth, scores = np.zeros(columns.shape, dtype=np.int32), [], np.zeros(n)
        for j in self.free:
            levels[j], values, log_within = self.readings[j].split(columns[j])
            smooth += [values] * self.readings[j].is_smooth
            scores += log_within
        merged = [factor.merge(levels) for factor in self.factors]
        table = np.vstack([levels[self.levelled], *(one for one, _ in merged)], dtype=np.int32)
        scores += sum(log_within for _, log_within in merged)
        for total in self.totals:
            x, alone = columns[total.column], np.zeros(n)
            alone[x == x] = self.law(total.column).log_pdf(x[x == x])
            scores += total.log_chance(columns, alone)
        return table, np.array(smooth).reshape(-1, n).clip(-FARTHEST, FARTHEST), scores

    def join(self, table: Array, smooth: Array, rng: Random) -> Array:
        """Return columns as they would be recorded."""
        levels, columns = self.own_levels(table), np.empty((len(self.readings), table.shape[1]))
        values = dict(zip(self.smooth, smooth, strict=True))
        for j in self.free:
            columns[j] = self.readings[j].join(levels[j], values.get(j, columns[j]), rng)
        for total in self.totals:
            # Rounding error would keep a sum of whole numbers or of cents from being one.
            decimals = -int(np.floor(np.log10(total.tolerance)))
            columns[total.column] = np.round(total.predict(columns), decimals + 1) + 0.0
        return columns

    def own_levels(self, table: Array) -> Array:
        """Return each column's levels."""
        levels = np.zeros((len(self.readings), table.shape[1]), dtype=int)
        levels[self.levelled] = table[: len(self.levelled)]
        for factor, merged in zip(self.factors, table[len(self.levelled) :], strict=True):
            levels[factor.columns] = factor.expand(merged)
        return levels

    def law(self, column: int):
        reading = self.readings[column]
        assert isinstance(reading, Number)
        return reading.law


@dataclass(frozen=True, eq=False)
class JointDensity:
    """A density that sums to one over the levels and integrates to one over the values."""

    layout: Layout
    bounds: Array
    ranges: Array
    conditionals: tuple[Conditional, ...]
    covariates: Covariates
    flows: tuple[stack.Flow, ...]
    gaps: object

    @property
    def part_weights(self) -> dict[str, float]:
        """The weight of each part, for complete rows."""
        weights = dict.fromkeys(stack.PARTS, 0.0) | ({} if self.flows else {"marginals": 1.0})
        for flow in self.flows:
            weights[flow.part] += float(flow.weights[:, 0].sum())
        return weights

    def log_pdf(self, X: Array) -> Array:
        """Return the log density of the cells that each row has, or NaN if it has none."""
        starts = range(0, len(X), BATCH_ROWS)
        return np.concatenate([self._log_pdf(X[start : start + BATCH_ROWS]) for start in starts])

    def sample(self, n: int, rng: Random) -> Array:
        """Draw ``n`` rows as they would be recorded."""
        rows = np.empty((n, len(self.bounds)))
        for batch in np.split(rows, range(BATCH_ROWS, n, BATCH_ROWS)) if n else ():
            pending = np.arange(len(batch))
            for _ in range(REDRAWS):
                batch[pending] = self._draw(len(pending), rng).T
                inside = batch[pending].clip(*self.ranges.T)
                outside = (np.abs(inside - batch[pending]) > 0).any(axis=1)
                batch[pending] = inside
                if not len(pending := pending[outside]):
                    break
            self.gaps.blank(batch.T, rng)
        return rows

    def marginal(self, columns: list[int]) -> "Column | Marginal | None":
        """Return the density of some columns, or None if they hold a total without its terms."""
        reading = self.layout.readings[columns[0]]
        if len(columns) == 1 and isinstance(reading, Number):
            return reading.law
        kept = (total for total in self.layout.totals if total.column in columns)
        return (
            Marginal(self, columns)
            if all(np.isin(one.terms, columns).all() for one in kept)
            else None
        )

    @cached_property
    def _needed(self) -> Array:
        """Whether anything depends on each column of levels."""
        parents = [context.parent for one in self.conditionals for context in one.contexts]
        return np.isin(np.arange(len(self.conditionals)), [*parents, *self.covariates.columns])

    def _log_pdf(self, X: Array) -> Array:
        columns = np.array(X.T, dtype=float, order="C")
        low, high = self.bounds[:, :1], self.bounds[:, 1:]
        outside = ((columns < low) | (columns > high)).any(axis=0)
        table, smooth, scores = self.layout.split(columns.clip(low, high))
        branching = (table[self._needed] == GAP).any(axis=0)
        groups = [slice(None)]
        if branching.any():
            rows = np.flatnonzero(branching)
            groups = [~branching] * (len(rows) < len(X)) + np.split(
                rows, range(BRANCHING_ROWS, len(rows), BRANCHING_ROWS)
            )
        for group in groups:
            rows, filled, terms = complete(self.conditionals, table[:, group], self._needed)
            if self.flows:
                values = smooth[:, group].take(rows, axis=1)
                terms += stack.log_pdf(self.flows, Points(values, self.covariates.design(filled)))
            scores[group] += total_by_row(rows, terms)
        scores[outside] = -np.inf
        scores[np.isnan(columns).all(axis=0)] = np.nan
        return scores

    def _draw(self, n: int, rng: Random) -> Array:
        layout = self.layout
        table = draw_levels(
            self.conditionals, np.zeros((len(self.conditionals), n), dtype=int), rng
        )
        smooth = np.empty((0, n))
        if self.flows:
            last = np.array([layout.readings[j].size - 1 for j in layout.smooth])
            measured = (layout.own_levels(table)[layout.smooth] == last[:, None]).all(axis=0)
            smooth = stack.sample(self.flows, self.covariates.design(table), measured, rng)
        return layout.join(table, smooth, rng)


@dataclass(frozen=True, eq=False)
class Marginal:
    """Some columns of a joint density. The others count as gaps."""

    joint: JointDensity
    columns: list[int]

    @property
    def part_weights(self) -> dict[str, float]:
        """The weight of each part of the whole density."""
        return self.joint.part_weights

    def log_pdf(self, X: Array) -> Array:
        """Return the log density of the cells that each row has."""
        rows = np.full((len(X), len(self.joint.bounds)), np.nan)
        rows[:, self.columns] = X
        return self.joint.log_pdf(rows)

    def sample(self, n: int, rng: Random) -> Array:
        """Draw ``n`` rows as they would be recorded."""
        return self.joint.sample(n, rng)[:, self.columns]

    def marginal(self, columns: list[int]) -> "Column | Marginal | None":
        """Return the density of fewer columns still."""
        return self.joint.marginal([self.columns[j] for j in columns])
