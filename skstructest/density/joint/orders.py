"""Orders that a table plainly keeps, such as a loan within its price or an end after its start."""

from typing import NamedTuple

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.joint.totals import EXCEPTIONS, SEARCH_ROWS
from skstructest.density.univariate.histogram import running_total

# Shuffled rows must break an order this many times as often as the real ones and one more do.
PLAINLY = 5
# So many rows rule out most pairs of columns.
SCREEN_ROWS = 100


@record("order")
class Order(NamedTuple):
    """One column never exceeds another. If the order is strict, it never equals it either."""

    lower: int
    upper: int
    is_strict: bool

    def is_broken(self, columns: Array) -> Array:
        """Tell which rows break it. One with a gap in either column does not."""
        low, high = columns[self.lower], columns[self.upper]
        return low >= high if self.is_strict else low > high


def reflect(columns: Array, orders: tuple[Order, ...]) -> None:
    """Exchange measurements that are out of order. That returns the mass which smoothing spilt."""
    for _ in range(len(columns)):
        is_sorted = True
        for order in orders:
            pair = np.array([[order.lower], [order.upper]])
            rows = np.flatnonzero(columns[order.lower] > columns[order.upper])
            columns[pair, rows] = columns[pair[::-1], rows]
            is_sorted &= not len(rows)
        if is_sorted:
            return


def find_orders(columns: Array, weights: Array, alike: list[Array]) -> tuple[Order, ...]:
    """Find the orders within each set of columns that can be compared."""
    probe, orders = spaced_rows(len(weights), SEARCH_ROWS), []
    columns, weights = columns[:, probe], weights[probe]
    screen = columns[:, spaced_rows(len(weights), SCREEN_ROWS)]
    lows, highs = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    for members in alike:
        for j in members.tolist():
            rivals = members[(lows[members] < highs[j]) & (members != j)]
            rivals = rivals[np.sum(screen[j] > screen[rivals], axis=1) < SCREEN_ROWS / 10]
            orders += [one for k in rivals.tolist() if (one := _order(columns, weights, j, k))]
    return tuple(orders)


def _order(columns: Array, weights: Array, lower: int, upper: int) -> Order | None:
    known = ~np.isnan(columns[[lower, upper]]).any(axis=0)
    low, high, weights = columns[lower, known], columns[upper, known], weights[known]
    if not known.any() or (broken := weights @ (low > high)) > EXCEPTIONS * weights.sum():
        return None
    rising = high.argsort()
    by_chance = weights @ running_total(weights[rising])[high[rising].searchsorted(low)]
    is_plain = by_chance / weights.sum() > PLAINLY * (broken + 1)
    return Order(lower, upper, not np.any(low == high)) if is_plain else None
