"""Axes of time. A display holds its values in days, which matplotlib also counts from 1970."""

from typing import Any

import numpy as np

from skstructest._table import columns
from skstructest._table.times import DATES, DURATIONS, Clock, is_temporal

# The units of a duration's ticks, and how many of each make a day.
UNITS = {"d": 1, "h": 24, "min": 1440, "s": 86_400, "ms": 864e5, "µs": 864e8, "ns": 864e11}
# Ticks along an axis. More dates than this would run together in a small panel.
MOST_TICKS = 6


def time_ticks(axis: Any, clock: Clock | None) -> None:
    """Label an axis whose limits are set with dates or durations, if it holds any."""
    if clock is None:
        return
    from matplotlib import dates, ticker

    if clock.kind == DURATIONS:
        ends = axis.get_view_interval()
        # The largest unit of which the axis spans a few.
        per_day = _per_day(np.ptp(ends) / 3)
        if axis.get_scale() == "linear":
            ticks = ticker.MaxNLocator(MOST_TICKS).tick_values(*ends * per_day)
            axis.set_major_locator(ticker.FixedLocator([tick / per_day for tick in ticks]))
        names = {count: name for name, count in UNITS.items()}

        def written(days: float, _: int) -> str:
            count = per_day if axis.get_scale() == "linear" else _per_day(days)
            return f"{days * count:.6g} {names[count]}"

        axis.set_major_formatter(written)
        return
    date_ticks(axis, "UTC" if clock.is_local or clock.zone is None else clock.tzinfo)
    if clock.kind != DATES:
        axis.set_major_formatter(dates.DateFormatter("%H:%M", axis.get_major_locator().tz))


def date_ticks(axis: Any, zone: Any = "UTC") -> None:
    """Label an axis of days with a few short dates."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(zone, minticks=2, maxticks=MOST_TICKS)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))


def limits_in_days(limits: Any, clocks: list[Clock | None]) -> Any:
    """Return a pair of limits for each column, with any dates or durations among them as days."""
    if limits is None or not any(clocks):
        return limits
    pairs = [limits] if np.ndim(limits[0]) == 0 else limits
    return [
        columns.days("limits", columns.from_objects("limits", list(pair)), clock)
        if clock and any(map(is_temporal, pair))
        else pair
        for pair, clock in zip(pairs, [*clocks, *[None] * len(pairs)], strict=False)
    ]


def _per_day(days: float) -> float:
    return next((count for count in UNITS.values() if days * count >= 1), UNITS["ns"])
