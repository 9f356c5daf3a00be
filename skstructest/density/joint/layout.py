"""How a table's columns become a table of levels and a table of smooth values, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._saved.records import record
from skstructest._table.resolution import TIED
from skstructest._table.rows import Rows
from skstructest._typing import Array, Random
from skstructest.density.joint.columns import (
    MAX_SPELLINGS,
    Cells,
    Number,
    Reading,
    read_category,
    read_number,
    tally_values,
)
from skstructest.density.joint.groups import repeated_weights
from skstructest.density.joint.levels.factors import DUMMY_LEVELS, Factor, find_factors
from skstructest.density.joint.lists import find_lists
from skstructest.density.joint.orders import Order, reflect
from skstructest.density.joint.totals import Total, find_totals


@record("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """Each column's reading, the columns that others determine, and the groups of dummies."""

    readings: tuple[Reading, ...]
    totals: tuple[Total, ...]
    factors: tuple[Factor, ...] = ()

    @cached_property
    def free(self) -> dict[int, Reading]:
        """The columns that no others determine."""
        derived = {total.column for total in self.totals}
        return {j: reading for j, reading in enumerate(self.readings) if j not in derived}

    @cached_property
    def numbers(self) -> dict[int, Number]:
        """The columns of numbers, totals included."""
        return {j: one for j, one in enumerate(self.readings) if isinstance(one, Number)}

    @cached_property
    def smooth(self) -> dict[int, Number]:
        """The columns that have smooth values."""
        return {j: one for j, one in self.free.items() if isinstance(one, Number) and one.is_smooth}

    @cached_property
    def dummies(self) -> set[int]:
        """The columns that belong to a factor."""
        return {j for factor in self.factors for j in factor.columns.tolist()}

    @cached_property
    def levelled(self) -> list[int]:
        """The columns that have levels of their own. The factors follow them in the table."""
        dummies = self.dummies
        return [j for j, reading in self.free.items() if reading.size > 1 and j not in dummies]

    @cached_property
    def sizes(self) -> Array:
        """The number of levels in each column of the table of levels."""
        own = [self.readings[j].size for j in self.levelled]
        return np.array(own + [factor.size for factor in self.factors], dtype=int)

    def read(self, columns: Array) -> Cells:
        """Take each free column apart, and add up their log densities within the levels."""
        levels, smooth = np.zeros(columns.shape, dtype=np.int32), np.empty(columns.shape)
        scores = np.zeros(columns.shape[1])
        for j, reading in self.free.items():
            levels[j], smooth[j], log_within = reading.split(columns[j])
            scores += log_within
        return Cells(levels, smooth, scores)

    def split(self, columns: Array) -> tuple[Array, Array, Array]:
        """Return the levels, the smooth values, and the log density of all that they leave out."""
        levels, smooth, scores = self.read(columns)
        for factor in self.factors:
            levels[factor.columns[0]], log_within = factor.merge(levels)
            scores += log_within
        for total in self.totals:
            scores += total.log_chance(columns)
        listed = self.levelled + [factor.columns[0] for factor in self.factors]
        return levels.take(listed, axis=0), smooth.take(list(self.smooth), axis=0), scores

    def join(
        self, table: Array, smooth: Array, orders: tuple[Order, ...], rng: Random
    ) -> tuple[Array, Array]:
        """Return columns as they would be recorded, and whether each row's totals could be."""
        levels = self.own_levels(table)
        columns = np.full(levels.shape, np.nan)
        for (j, number), values in zip(self.smooth.items(), smooth, strict=True):
            columns[j] = number.measurements(levels[j], values)
        reflect(columns, orders)
        for j, reading in self.free.items():
            columns[j] = reading.join(levels[j], columns[j], rng)
        valid = np.ones(table.shape[1], dtype=bool)
        for total in self.totals:
            columns[total.column], exact = total.record(columns)
            valid &= exact
        return columns, valid

    def own_levels(self, table: Array) -> Array:
        """Return each column's levels."""
        levels = np.zeros((len(self.readings), table.shape[1]), dtype=int)
        levels[self.levelled] = table[: len(self.levelled)]
        for factor, merged in zip(self.factors, table[len(self.levelled) :], strict=True):
            levels[factor.columns] = factor.expand(merged)
        return levels


def fit_layout(columns: Array, rows: Rows, numeric: Array, bounds: Array, **workers: Any) -> Layout:
    """Read the columns of distinct rows."""
    jobs = enumerate(find_lists(columns, numeric, rows))
    readings = map_chunks(_read, jobs, columns, numeric, rows, bounds, **workers)
    laws = {j: reading.law for j, reading in enumerate(readings) if isinstance(reading, Number)}
    totals = find_totals(columns, rows.weights, laws)
    totals = tuple(replace(one, spellings=_recurring(columns[one.column], rows)) for one in totals)
    layout = Layout(tuple(readings), totals)
    dummies = [j for j, reading in layout.free.items() if reading.size == DUMMY_LEVELS]
    levels = {j: readings[j].split(columns[j]).levels for j in dummies}
    # Two atoms and a smooth part are three levels too.
    levels = {j: own for j, own in levels.items() if own.max() < DUMMY_LEVELS - 1}
    return replace(layout, factors=find_factors(levels, rows.weights))


def _read(
    job: tuple[int, bool], columns: Array, numeric: Array, rows: Rows, bounds: Array
) -> Reading:
    column, is_listed = job
    if not numeric[column]:
        return read_category(columns[column])
    x = columns[column]
    return read_number(x, rows.weights, _observations(x, rows), bounds[column], is_listed)


def _observations(x: Array, rows: Rows) -> Array:
    """Return what each row counts for among those with its value. A group's rows add up to one."""
    if rows.groups is None:
        return rows.counts
    return rows.weights / repeated_weights(x, rows.weights, rows.groups)


def _recurring(x: Array, rows: Rows) -> Array:
    values, _, ties = tally_values(x, rows.weights, _observations(x, rows))
    return values[ties > TIED][:MAX_SPELLINGS]
