"""The cycles of a date, as further columns, and the blocks of time that share their noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skstructest._saved.records import record
from skstructest._table.times import DATES, Clock
from skstructest._typing import Array
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.terms.basis import Basis, Reader
from skstructest.regression.index.terms.levels import Indicators

# Each date has the place in the year that it has in a leap year.
YEAR_DAYS = 366
MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
# The length of each cycle, in days.
PERIODS = {"time of day": 1, "weekday": 7, "time of year": YEAR_DAYS}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# A cycle can be told from a trend once it has come round this many times.
FEWEST_TURNS = 1.5
# Fewer blocks of time than this cannot measure the noise that their rows share.
FEWEST_BLOCKS = 20


@record("cycle")
@dataclass(frozen=True)
class Cycle:
    """Where in the day, the week or the year a column's dates fall, on their own clock."""

    column: int
    clock: Clock
    name: str

    @property
    def levels(self) -> tuple[str, ...] | None:
        """The weekdays. The other cycles are numbers of days."""
        return WEEKDAYS if self.name == "weekday" else None

    @property
    def period(self) -> float:
        """Its length in days."""
        return PERIODS[self.name]

    def phases(self, days: Array) -> Array:
        """Return the days since the cycle last began, which for a week or a year are whole."""
        ticks = self.clock.ticks(np.nan_to_num(days), local=True)
        whole, part = np.divmod(ticks, self.clock.ticks_per_day)
        if self.period == 1:
            phases = part / self.clock.ticks_per_day
        elif self.period == 7:
            phases = (whole + 3) % 7  # dates count from a Thursday
        else:
            months = whole.astype("M8[D]").astype("M8[M]")
            phases = (
                MONTH_STARTS[months.astype(int) % 12] + whole - months.astype("M8[D]").astype(int)
            )
        return np.where(np.isnan(days), np.nan, phases)


@record("holidays term")
@dataclass(frozen=True, eq=False)
class Holidays(Indicators):
    """A dummy for each day of the year that stands out from the days around it."""

    family = "step"
    is_parametric = False

    @classmethod
    def likeliest(cls, column: int, sample: Sample, scores: Array, variances: Array) -> Self:
        """Choose the days whose rows' scores, of those variances, are beyond chance."""
        table, reader = np.eye(YEAR_DAYS, YEAR_DAYS + 3), Reader(sample.values)
        days = Basis(column, np.arange(YEAR_DAYS + 1.0), table, YEAR_DAYS)
        sums, noise = (table @ reader.totals(days, one) for one in (scores, variances))
        table = table[sums**2 > 2 * np.log(YEAR_DAYS) * noise]
        # A holiday comes back, and a storm does not: more than one block of time must show it.
        blocks = sample.group_sums(reader.read(days, table) * scores)
        table = table[blocks.sum(axis=1) ** 2 > 1.5 * np.sum(blocks**2, axis=1)]
        basis = days.with_table(table).standardised(sample.values, sample.weights)
        return cls(basis, candidates=YEAR_DAYS)


def find_cycles(values: Array, clocks: dict[int, Clock]) -> tuple[Cycle, ...]:
    """Return the cycles that each column of dates is long and fine enough to show."""
    cycles = []
    for column, clock in clocks.items():
        days = np.unique(values[column][~np.isnan(values[column])])
        if clock.kind == DATES and len(days) > 1:
            shortest, longest = 2 * np.diff(days).min(), np.ptp(days) / FEWEST_TURNS
            names = [name for name, period in PERIODS.items() if shortest <= period <= longest]
            cycles += [Cycle(column, clock, name) for name in names]
    return tuple(cycles)


def with_cycles(values: Array, cycles: tuple[Cycle, ...]) -> Array:
    """Append each cycle's phases to the columns."""
    return np.vstack([values, *(cycle.phases(values[cycle.column]) for cycle in cycles)])


def time_blocks(days: Array) -> Array | None:
    """Group the rows into runs of neighbouring dates, or return None if the runs would be few."""
    distinct, ranks = np.unique(days, return_inverse=True)
    # Blocks as long as the cube root balance the bias and the noise of a variance (Künsch, 1989).
    n_blocks = int(len(distinct) ** (2 / 3))
    blocks = ranks * n_blocks // len(distinct)
    # A row without a date has no neighbours, so those are dealt out in turn.
    blocks[np.isnan(days)] = np.arange(np.isnan(days).sum()) % n_blocks
    return blocks if n_blocks >= FEWEST_BLOCKS else None
