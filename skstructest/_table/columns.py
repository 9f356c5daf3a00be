"""Split any table into columns of numbers, of time or of labels."""

import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skstructest._table import times
from skstructest._table.times import Clock
from skstructest._typing import Array
from skstructest._validation import dates_error


class Column(NamedTuple):
    """An array of numbers with NaN for gaps, or a list of labels of any kind."""

    cells: Array | list[Any]
    declared: bool = False  # it is a category, by its type or by the user's word
    clock: Clock | None = None  # if the numbers are days, in universal time


def from_series(name: str, series: Any, as_labels: bool = False) -> Column:
    """Read a column of a narwhals frame. Labels stay clear of floats, which round long ones."""
    dtype = series.dtype
    if is_pandas_category(native := series.to_native()):
        # Listed cell by cell, pandas's whole numbers become floats beside a gap.
        listed = [*native.cat.categories.tolist(), None]
        return Column([listed[code] for code in native.cat.codes.tolist()], declared=True)
    if as_labels or dtype in (nw.Categorical, nw.Enum, nw.Boolean):
        return Column(series.to_list(), declared=True)
    if dtype.is_numeric() or dtype.is_temporal():
        # numpy has no integers as wide as these.
        is_wide = dtype in (nw.Int128, nw.UInt128)
        values = (series.cast(nw.Float64) if is_wide else series).to_numpy()
        if values.dtype.kind in "mM":
            days, clock = times.days_of_array(values)
            if getattr(dtype, "time_zone", None) and not np.isnan(days).all():
                (first,) = series.drop_nulls().head(1).to_list()
                clock = replace(clock, zone=times.clock_of(first).zone)
            return Column(days, clock=clock)
        # Decimals, and some types that allow gaps, arrive as objects.
        if values.dtype.kind in "iuf":
            return Column(values)
    return from_objects(name, series.to_list())


def from_array(name: str, cells: Array, as_labels: bool = False) -> Column:
    """Read a column of a numpy array."""
    if cells.dtype.kind in "mM":
        if as_labels:
            return Column(list(cells), declared=True)
        days, clock = times.days_of_array(cells)
        return Column(days, clock=clock)
    if cells.dtype.kind in "iuf":
        return Column(cells, as_labels)
    # One column of text makes numpy spell out the numbers in all the others.
    if cells.dtype.kind in "US":
        with suppress(ValueError, OverflowError):
            return Column(cells.astype(np.int64), as_labels)
        with suppress(ValueError):
            return Column(cells.astype(float), as_labels)
    listed = cells.tolist()
    return Column(listed, declared=True) if as_labels else from_objects(name, listed)


def from_objects(name: str, cells: list[Any]) -> Column:
    """Read a column of Python objects: time or numbers if all are, and otherwise labels."""
    kinds = set(map(type, cells))
    has_text = str in kinds and any(isinstance(cell, str) and cell.strip() for cell in cells)
    if has_text and not any(issubclass(kind, times.TEMPORAL) for kind in kinds):
        return Column(cells)
    present = [None if is_gap(cell) else cell for cell in cells]
    examples = {type(cell): cell for cell in present if cell is not None}.values()
    if any(map(times.is_temporal, examples)):
        return _from_times(name, present)
    if any(isinstance(cell, str | bytes) for cell in examples):
        return Column(cells)
    kinds = {type(label(name, cell)) for cell in examples}
    if kinds == {bool} or str in kinds:
        return Column(cells, declared=True)
    return Column(np.array(present, dtype=float))


def is_gap(cell: Any) -> bool:
    """Recognise None, blank text, and whatever does not equal itself: NaN, NaT and NA."""
    if isinstance(cell, str | bytes):
        return not cell.strip()
    same = cell == cell
    return cell is None or not (isinstance(same, bool | np.bool_) and same)


def is_pandas_category(native: Any) -> bool:
    """Recognise a categorical series of pandas."""
    return str(getattr(native, "dtype", "")) == "category"


def is_interval(cell: Any) -> bool:
    """Recognise an interval, as pandas.cut makes."""
    return hasattr(cell, "closed")


def label(name: str, cell: Any) -> Any:
    """Return a cell's level as a plain value, or None for a gap."""
    if isinstance(cell, str | bytes):
        text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
        # An accented letter can be stored in two ways that look the same.
        return unicodedata.normalize("NFC", text).strip() or None
    if is_gap(cell):
        return None
    if times.is_temporal(cell):
        return times.plain_time(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Real | Decimal):
        return int(cell) if float(cell).is_integer() else float(cell)  # type: ignore[arg-type]
    if is_interval(cell):
        return str(cell)
    raise TypeError(
        f"Column {name!r} holds a {type(cell).__name__}, {cell!r:.60}, but each cell of the "
        "argument must be a string, a number, a date or a gap. Convert the column, or drop it."
    )


def distinct(name: str, cells: list[Any]) -> Counter[Any]:
    """Count the rows that hold each cell."""
    try:
        return Counter(cells)
    except TypeError:  # a list or a dict in a cell, which `label` explains
        return Counter(label(name, cell) for cell in cells)


def numbers(name: str, column: Column) -> Array:
    """Return a column that must hold numbers."""
    if isinstance(column.cells, np.ndarray):
        if column.clock and not np.isnan(column.cells).all():
            raise dates_error(name)
        return column.cells
    found = {cell: label(name, cell) for cell in distinct(name, column.cells)}
    if any(map(times.is_temporal, found.values())):
        raise dates_error(name)
    try:
        return np.array([found[cell] for cell in column.cells], dtype=float)
    except ValueError as error:
        raise ValueError(f"{name!r} must hold numbers, but holds text: {error}.") from None


def days(name: str, column: Column, clock: Clock) -> Array:
    """Return a column that must hold time of a clock's kind, in days on that clock."""
    if isinstance(column.cells, list):  # a categorical type may hold dates
        column = from_objects(name, column.cells)
    if (own := column.clock) and _meaning(own) == _meaning(clock):
        return clock.count(np.asarray(column.cells))
    if (example := next((cell for cell in column.cells if not is_gap(cell)), None)) is None:
        return np.full(len(column.cells), np.nan)
    held = _meaning(own) if own else f"cells such as {label(name, example)!r}"
    raise TypeError(
        f"Column {name!r} held {_meaning(clock)} at fit, and now holds {held}. Convert it, as "
        "with pandas.to_datetime, to_timedelta or tz_localize."
    )


def infinity_error(name: str, row: int) -> ValueError:
    """Return the refusal of an infinite value."""
    return ValueError(
        f"Column {name!r} holds infinity, at row {row}. Replace it with NaN if it marks a gap, or "
        "with a finite value."
    )


def _from_times(name: str, cells: list[Any]) -> Column:
    """Read objects of which some are time. None is a gap."""
    # Cells of one type and zone have one clock.
    examples = {(type(cell), str(getattr(cell, "tzinfo", ""))): cell for cell in cells}.values()
    clocks = [times.clock_of(cell) for cell in examples if times.is_temporal(cell)]
    for cell in (cell for cell in examples if cell is not None):
        if not times.is_temporal(cell) or _meaning(times.clock_of(cell)) != _meaning(clocks[0]):
            raise TypeError(
                f"Column {name!r} holds {_meaning(clocks[0])}, but also {cell!r}. Convert such "
                "cells, or make them gaps."
            )
    clock = max(clocks, key=lambda clock: clock.unit != "D")
    return Column(times.days_of_objects(cells), clock=clock)


def _meaning(clock: Clock) -> str:
    if clock.kind != times.DATES:
        return clock.kind
    return f"dates {'with' if clock.zone else 'without'} a time zone"
