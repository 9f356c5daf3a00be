"""Write new values into some cells of a user's table, and leave the others exactly as they are."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skstructest._table.schema import UNSEEN, Schema, Storage
from skstructest._table.storage import describe_column
from skstructest._table.write import as_cells, as_column, within_type
from skstructest._typing import Array

# What stands for an identifier. Any real one would be somebody else's.
NO_NAME = "unknown"


def patch(table: Any, schema: Schema, values: Array, is_new: Array) -> Any:
    """Return a copy of an open table, with coded values in the marked cells."""
    changed = np.flatnonzero(is_new.any(axis=0)).tolist()
    cells = {j: _decoded(schema, j, values[is_new[:, j], j]) for j in changed}
    if not isinstance(table, nw.DataFrame):
        return _patched_array(table, cells, is_new)
    columns = [_patched_series(table[:, j], cells[j], is_new[:, j]) for j in changed]
    return (table.with_columns(*columns) if columns else table.clone()).to_native()


def with_marks(table: Any, names: list[str], marks: Array) -> Any:
    """Append columns of booleans to a user's table. A frame's columns get these names."""
    if isinstance(table, np.ndarray):
        return np.hstack([table, marks]) if marks.size else table
    frame = nw.from_native(table, eager_only=True)
    # Numbers may label the columns, unless some text is to join them.
    if marks.size or isinstance(frame.columns[0], str):
        frame = frame.rename(dict(zip(frame.columns, names, strict=False)))
    columns = zip(names[len(frame.columns) :], marks.T, strict=True)
    added = [nw.new_series(name, x, backend=frame.implementation) for name, x in columns]
    return frame.with_columns(*added).to_native() if added else frame.to_native()


def _decoded(schema: Schema, column: int, x: Array) -> Array:
    if (levels := schema.levels[column]) is not None:
        listed = list(schema.levels)
        listed[column], x = (*levels, NO_NAME), np.where(x == UNSEEN, len(levels), x)
        schema = replace(schema, levels=tuple(listed))
    return as_cells(schema, column, x)


def _patched_array(table: Array, cells: dict[int, Array], is_new: Array) -> Array:
    kind = table.dtype.kind
    is_held = kind in "mM" or (kind in "biuf" and all(map(_are_numbers, cells.values())))
    table = table.astype(table.dtype if is_held or not cells else object)
    for j, new in cells.items():
        # Through a list, numpy's dates stay dates.
        table[is_new[:, j], j] = list(_fitted(new, str(table.dtype)))
    return table


def _patched_series(series: Any, cells: Array, is_new: Array) -> Any:
    library, stored = series.implementation.value, _storage(series, cells, is_new)
    # Each row needs some valid cell, even where the old one stays.
    new = as_column(library, _fitted(cells, stored.dtype)[is_new.cumsum() - 1], stored)
    old = series.to_native()
    if library == "polars":
        merged = new.zip_with(import_module(library).Series(is_new), old.cast(new.dtype))
    elif library == "pyarrow":
        merged = import_module("pyarrow.compute").if_else(is_new, new, old.cast(new.type))
    else:
        merged = old.astype(new.dtype).mask(is_new, new.array)
    return nw.from_native(merged, series_only=True).alias(series.name)


def _storage(series: Any, cells: Array, is_new: Array) -> Storage:
    """Return the column's own type, widened if it cannot hold the new cells."""
    stored = describe_column(series)
    if stored.categories:
        listed = tuple(dict.fromkeys([*stored.categories, *cells.tolist()]))
        has_text = not _are_numbers(cells) and _are_numbers(np.array(stored.categories, object))
        return replace(stored, categories=listed, inner="object" if has_text else stored.inner)
    is_mismatched = series.dtype.is_numeric() and not _are_numbers(cells)
    is_untyped = series.dtype == nw.Unknown or stored.categories == ()
    is_text = series.dtype == nw.String and _are_numbers(cells)
    if is_new.all() and (is_untyped or is_text or is_mismatched):
        return Storage(stored.label, "")  # a column of gaps alone has whatever type it was given
    if is_mismatched:
        return Storage(stored.label, "object" if series.implementation.is_pandas() else "")
    return stored


def _are_numbers(cells: Array) -> bool:
    return cells.dtype.kind in "iuf" or (
        cells.dtype == object and all(isinstance(cell, int | float) for cell in cells)
    )


def _fitted(cells: Array, dtype: str) -> Array:
    return within_type(cells, dtype) if cells.dtype.kind == "f" else cells
