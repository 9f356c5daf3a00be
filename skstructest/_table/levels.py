"""The levels of a category, and each cell's place among them."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from skstructest._table.columns import Column, distinct, label
from skstructest._table.schema import UNSEEN
from skstructest._table.times import is_temporal
from skstructest._typing import Array

# Fewer single levels than this, beside one that is common, are rare kinds and not names.
MANY_NAMES = 20


def tally(name: str, column: Column) -> Counter[Any]:
    """Count the rows at each level."""
    levels: Counter[Any] = Counter()
    for cell, rows in distinct(name, _listed(column)).items():
        levels[label(name, cell)] += rows
    del levels[None]
    return levels


def are_identifiers(holders: Array) -> bool:
    """Tell whether most of a column's holders have a level of their own, given those at each."""
    singles = np.count_nonzero(holders.round() == 1)
    # The commonest level may only stand in for a missing name.
    placeholders = holders.max() if singles >= MANY_NAMES else 0
    return bool(2 * singles > round(holders.sum() - placeholders))


def sort_levels(levels: Iterable[Any]) -> tuple[Any, ...]:
    """Return the levels in order: numbers, then time, then text."""
    return tuple(
        sorted(levels, key=lambda level: (isinstance(level, str), is_temporal(level), level))
    )


def codes(name: str, column: Column, levels: tuple[Any, ...]) -> Array:
    """Return each cell's place among the levels: NaN for a gap, and `UNSEEN` for a new one."""
    cells = _listed(column)
    places: dict[Any, float] = {level: place for place, level in enumerate(levels)} | {None: np.nan}
    found = {cell: label(name, cell) for cell in distinct(name, cells)}
    if new := set(found.values()).difference(places):
        _refuse_other_kind(name, set(found.values()) - {None}, levels)
        twins = _twins(new, levels)
        places |= {level: places[twins[level]] if level in twins else UNSEEN for level in new}
    coded = {cell: places[level] for cell, level in found.items()}
    return np.fromiter(map(coded.__getitem__, cells), float, len(cells))


def warn_of_unknown(name: str, column: Column, places: Array, levels: tuple[Any, ...]) -> None:
    """Warn if most cells of a batch are new levels, as after a change of codes or of language."""
    unknown = np.flatnonzero(places == UNSEEN)
    if len(unknown) > max(int(np.sum(places >= 0)), 1):
        warnings.warn(
            f"Column {name!r} holds levels that fit did not see in {len(unknown):,} of "
            f"{len(places):,} rows, such as {label(name, column.cells[unknown[0]])!r}. It saw "
            f"levels such as {', '.join(map(repr, levels[:3]))}. Check how the column is coded.",
            stacklevel=2,
        )


def _twins(new: set[Any], levels: tuple[Any, ...]) -> dict[Any, Any]:
    """Return the known level that each new one is, written in another case or another type."""
    by_case: dict[str, str | None] = {}  # None where two levels differ only in case
    for text in (level for level in levels if isinstance(level, str)):
        key = _folded(text)
        by_case[key] = None if key in by_case else text
    # A file's reader may take "01" or "TRUE" for text in one file, and parse it in the next.
    has_values = not all(isinstance(level, str) for level in (*new, *levels))
    by_value = {_parsed(level): level for level in levels if has_values}
    twins = {}
    for level in new:
        twin = by_value.get(_parsed(level))
        if isinstance(level, str) and (twin is None or isinstance(twin, str)):
            twin = by_case.get(_folded(level))
        if twin is not None:
            twins[level] = twin
    return twins


def _folded(text: str) -> str:
    """Return text without case, and an interval with whole ends however they were stored."""
    is_interval = text[0] in "([" and text[-1] in ")]"
    return re.sub(r"\.0(?=[],)])", "", text.casefold()) if is_interval else text.casefold()


def _refuse_other_kind(name: str, found: set[Any], levels: tuple[Any, ...]) -> None:
    """Refuse a column without any text, if every level is text that stands for no number."""
    if not levels or any(isinstance(level, str) for level in found):
        return
    if all(isinstance(_parsed(level), str) for level in levels):
        raise ValueError(
            f"Column {name!r} held text at fit, such as {levels[0]!r}, and now holds cells such as "
            f"{min(found, key=str)!r}. Pass the levels themselves, not codes for them."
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
