"""The joint density: the chance of a row's levels, times the density of its values given them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skstructest._saved.records import record
from skstructest._table.calendar import Calendar
from skstructest._typing import Array, Random
from skstructest.density.joint.columns import GAP, Number
from skstructest.density.joint.layout import Layout
from skstructest.density.joint.levels.contexts import Conditional
from skstructest.density.joint.levels.gaps import GapModel
from skstructest.density.joint.levels.sequence import (
    MAX_COMPLETIONS,
    complete,
    draw_levels,
    total_by_row,
)
from skstructest.density.joint.selection.calibration import Selection
from skstructest.density.joint.smooth import stack
from skstructest.density.joint.smooth.covariates import Covariates
from skstructest.density.joint.smooth.points import Points
from skstructest.density.univariate.column import Column

# Rows are scored and drawn in batches, so that temporaries stay small. A row with gaps in its
# levels counts once for each way to fill them.
BATCH_ROWS = 16384
# Past this many draws for each row that is kept, all are kept, so that sampling ends.
MOST_DRAWS = 200


@record("joint density")
@dataclass(frozen=True, eq=False)
class JointDensity:
    """A density that sums to one over the levels and integrates to one over the values."""

    layout: Layout
    bounds: Array
    conditionals: tuple[Conditional, ...]
    covariates: Covariates
    flows: tuple[stack.Flow, ...]
    gaps: GapModel
    calendars: dict[int, Calendar]
    selection: Selection

    @property
    def part_weights(self) -> dict[str, float]:
        """The weight of each part, for complete rows."""
        weights = dict.fromkeys(stack.PARTS, 0.0) | ({} if self.flows else {"marginals": 1.0})
        for flow in self.flows:
            weights[flow.part] += float(flow.weights[:, 0].sum())
        return weights

    def log_pdf(self, X: Array) -> Array:
        """Return the log density of the cells that each row has, or NaN if it has none."""
        return np.concatenate([self._log_pdf(batch) for batch in _batches(X, BATCH_ROWS)])

    def sample(self, n: int, rng: Random) -> Array:
        """Draw ``n`` rows as they would be recorded."""
        rows, n_kept, n_drawn = np.empty((n, len(self.bounds))), 0, 0
        while n_kept < n:
            # The share that was kept so far says how many more to draw.
            size = min((n - n_kept) * (n_drawn + 1) // (n_kept + 1), BATCH_ROWS)
            columns, valid = self.draw(size, rng)
            if (n_drawn := n_drawn + size) < MOST_DRAWS * (n_kept + MOST_DRAWS):
                columns = columns[:, rng.random(size) < valid * self.selection.chances(columns)]
            kept = columns.T[: n - n_kept]
            rows[n_kept : n_kept + len(kept)] = kept
            n_kept += len(kept)
        return rows

    def marginal(self, columns: list[int]) -> "Column | Marginal | None":
        """Return the density of some columns, or None if gaps cannot stand for the others."""
        reading = self.layout.readings[columns[0]]
        if len(columns) == 1 and isinstance(reading, Number):
            return reading.law
        totals = (total for total in self.layout.totals if total.column in columns)
        if not all(np.isin(total.terms, columns).all() for total in totals):
            return None
        row = np.where(np.isin(np.arange(len(self.bounds)), columns), 0.0, np.nan)
        gaps = self.layout.split(row[:, None])[0][:, 0] == GAP
        ways = np.prod(self.layout.sizes[gaps & self._needed] - 1, dtype=float)
        return Marginal(self, columns) if ways <= MAX_COMPLETIONS else None

    @cached_property
    def _needed(self) -> Array:
        """Whether anything depends on each column of levels."""
        used = set(self.covariates.columns).union(*(one.parents for one in self.conditionals))
        return np.array([column in used for column in range(len(self.conditionals))], dtype=bool)

    def _log_pdf(self, X: Array) -> Array:
        columns = np.array(X.T, dtype=float, order="C")
        low, high = self.bounds[:, :1], self.bounds[:, 1:]
        table, smooth, scores = self.layout.split(np.minimum(np.maximum(columns, low), high))
        groups, lacking = [np.arange(len(X))], table == GAP
        if lacking.any():
            ways = np.maximum(self.layout.sizes, MAX_COMPLETIONS) * self._needed
            groups = cut_by_cost(groups[0], (ways * lacking.T).max(axis=1, initial=1), BATCH_ROWS)
        for group in groups:
            rows, filled, terms = complete(self.conditionals, table.take(group, 1), self._needed)
            if self.flows:
                points = Points(smooth.take(group[rows], 1), self.covariates.design(filled))
                terms += stack.log_pdf(self.flows, points)
            scores[group] += total_by_row(rows, terms)
        scores[((columns < low) | (columns > high)).any(axis=0)] = -np.inf
        scores[np.isnan(columns).all(axis=0)] = np.nan
        return scores

    def draw(self, n: int, rng: Random) -> tuple[Array, Array]:
        """Return columns before any selection, and whether each row's totals could be recorded."""
        table = draw_levels(self.conditionals, n, rng)
        smooth, numbers = np.empty((0, n)), self.layout.smooth
        if self.flows:
            levels = self.layout.own_levels(table)
            measured = np.all([levels[j] == one.size - 1 for j, one in numbers.items()], axis=0)
            smooth = stack.sample(self.flows, self.covariates.design(table), measured, rng)
        columns, valid = self.layout.join(table, smooth, self.selection.orders, rng)
        for j, calendar in self.calendars.items():
            columns[j] = calendar.on_grid(columns[j])
        uniforms = rng.random((len(self.gaps.conditionals), n))
        columns[self.gaps.draw(columns, np.zeros(columns.shape, dtype=bool), uniforms)[0]] = np.nan
        return columns, valid


@record("marginal density")
@dataclass(frozen=True, eq=False)
class Marginal:
    """Some columns of a joint density. The others count as gaps."""

    joint: JointDensity
    columns: list[int]

    def log_pdf(self, X: Array) -> Array:
        """Return the log density of the cells that each row has."""
        scores = []
        for batch in _batches(X, BATCH_ROWS):
            rows = np.full((len(batch), len(self.joint.bounds)), np.nan)
            rows[:, self.columns] = batch
            scores.append(self.joint.log_pdf(rows))
        return np.concatenate(scores)

    def sample(self, n: int, rng: Random) -> Array:
        """Draw ``n`` rows as they would be recorded."""
        return self.joint.sample(n, rng)[:, self.columns]

    def marginal(self, columns: list[int]) -> "Column | Marginal | None":
        """Return the density of fewer columns still."""
        return self.joint.marginal([self.columns[j] for j in columns])


def cut_by_cost(rows: Array, costs: Array, budget: int) -> list[Array]:
    """Cut some rows into batches, whose costs add up to about a budget."""
    ends = np.flatnonzero(np.diff(costs[rows].cumsum() // budget)) + 1
    return np.split(rows, ends) if len(rows) else []


def _batches(rows: Array, size: int) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
