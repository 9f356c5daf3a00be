"""Split any table into columns of numbers or of labels, and turn labels into codes."""

import datetime
import unicodedata
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skstructest._table.schema import UNSEEN
from skstructest._typing import Array

TEMPORAL = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Column(NamedTuple):
    """An array of numbers with NaN for gaps, or a list of labels of any kind."""

    cells: Array | list[Any]
    declared: bool = False  # its type says that it is a category


def from_series(name: str, series: Any) -> Column:
    """Read a column of a narwhals frame."""
    dtype = series.dtype
    if dtype.is_temporal():
        raise dates_error(name)
    if dtype.is_numeric():
        # numpy has no integers as wide as these.
        values = (
            series.cast(nw.Float64) if dtype in (nw.Int128, nw.UInt128) else series
        ).to_numpy()
        # Decimals, and some types that allow gaps, arrive as objects.
        return (
            Column(values) if values.dtype.kind in "iuf" else from_objects(name, series.to_list())
        )
    if dtype in (nw.Categorical, nw.Enum, nw.Boolean):
        return Column(series.to_list(), declared=True)
    return from_objects(name, series.to_list())


def from_objects(name: str, cells: list[Any]) -> Column:
    """Read a column of Python objects: numbers if all are, and otherwise labels."""
    if any(issubclass(kind, str | bytes) for kind in set(map(type, cells))):
        return Column(cells)
    examples = {type(cell): cell for cell in cells if not is_gap(cell)}
    kinds = {type(label(name, cell)) for cell in examples.values()}
    if kinds == {bool} or str in kinds:
        return Column(cells, declared=True)
    return Column(np.array([np.nan if is_gap(cell) else cell for cell in cells], dtype=float))


def from_array(name: str, cells: Array) -> Column:
    """Read a column of a numpy array."""
    if cells.dtype.kind in "mM":
        raise dates_error(name)
    if cells.dtype.kind in "iuf":
        return Column(cells)
    # One column of text makes numpy spell out the numbers in all the others.
    if cells.dtype.kind in "US":
        with suppress(ValueError):
            return Column(cells.astype(float))
    return from_objects(name, cells.tolist())


def is_gap(cell: Any) -> bool:
    """Recognise None and whatever does not equal itself: NaN, NaT and NA."""
    same = cell == cell
    return cell is None or not (isinstance(same, bool | np.bool_) and same)


def label(name: str, cell: Any) -> Any:
    """Return a cell's level as a plain value, or None for a gap."""
    if isinstance(cell, str | bytes):
        text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
        # An accented letter can be stored in two ways that look the same.
        return unicodedata.normalize("NFC", text).strip() or None
    if is_gap(cell):
        return None
    if isinstance(cell, TEMPORAL):
        raise dates_error(name)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Real | Decimal):
        return int(cell) if float(cell).is_integer() else float(cell)  # type: ignore[arg-type]
    if hasattr(cell, "closed"):  # an interval, as pandas.cut makes
        return str(cell)
    raise TypeError(
        f"Column {name!r} holds a {type(cell).__name__}, but each cell of the argument must be a "
        "string, a number or a gap. Convert the column, or drop it."
    )


def tally(name: str, column: Column) -> Counter[Any]:
    """Count the rows at each level."""
    levels: Counter[Any] = Counter()
    for cell, rows in _distinct(name, _listed(column)).items():
        levels[label(name, cell)] += rows
    del levels[None]
    return levels


def codes(name: str, column: Column, levels: tuple[Any, ...]) -> Array:
    """Return each cell's place among the levels: NaN for a gap, and `UNSEEN` for a new one."""
    cells = _listed(column)
    places: dict[Any, float] = {level: place for place, level in enumerate(levels)} | {None: np.nan}
    found = {cell: label(name, cell) for cell in _distinct(name, cells)}
    if new := set(found.values()).difference(places):
        # A file's reader may take "01" or "TRUE" for text in one file, and parse it in the next.
        known = {_parsed(level): level for level in levels}
        for level in new:
            twin = known.get(_parsed(level))
            is_other = twin is None or (isinstance(twin, str) and isinstance(level, str))
            places[level] = UNSEEN if is_other else places[twin]
    coded = {cell: places[level] for cell, level in found.items()}
    return np.fromiter(map(coded.__getitem__, cells), float, len(cells))


def numbers(name: str, column: Column) -> Array:
    """Return a column that must hold numbers."""
    if isinstance(column.cells, np.ndarray):
        return column.cells
    found = {cell: label(name, cell) for cell in _distinct(name, column.cells)}
    try:
        return np.array([found[cell] for cell in column.cells], dtype=float)
    except ValueError as error:
        raise ValueError(f"{name!r} must hold numbers, but holds text: {error}.") from None


def dates_error(name: str) -> TypeError:
    """Return the refusal of dates, which have no unit that suits everyone."""
    return TypeError(
        f"{name!r} holds dates or durations. Convert them to numbers in a unit of your choice, "
        "such as (dates - start) / numpy.timedelta64(1, 'D')."
    )


def infinity_error(name: str) -> ValueError:
    """Return the refusal of an infinite value."""
    return ValueError(
        f"Column {name!r} holds infinity. Replace it with NaN if it marks a gap, or with a "
        "finite value."
    )


def _parsed(level: Any) -> Any:
    """Return what a level stands for, whether it was held as text or in either precision."""
    if isinstance(level, str):
        level = {"true": True, "false": False}.get(level.lower(), level)
        with suppress(ValueError):
            level = int(level) if str(level).lstrip("-").isdigit() else float(level)
    is_fraction = isinstance(level, float) and not level.is_integer()
    return float(np.float32(level)) if is_fraction else level


def _listed(column: Column) -> list[Any]:
    return column.cells if isinstance(column.cells, list) else column.cells.tolist()


def _distinct(name: str, cells: list[Any]) -> Counter[Any]:
    try:
        return Counter(cells)
    except TypeError:  # a list or a dict in a cell, which `label` explains
        return Counter(label(name, cell) for cell in cells)
