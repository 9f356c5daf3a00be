"""The way out: coded rows become a table like the one that `fit` saw."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skstructest._table.columns import label
from skstructest._table.schema import UNSEEN, Schema, Storage
from skstructest._typing import Array

# The label, by its row, that stands for a level which the model has forgotten.
MADE_UP = "synthetic-{}"
DECIMAL = re.compile(r"decimal\d*\((?:precision=)?(\w+), (?:scale=)?(\d+)\)", re.I)


def as_objects(schema: Schema, values: Array) -> Array:
    """Return coded rows as an array: of numbers or of time if all columns are, else of objects."""
    if not schema.categories and not schema.clocks:
        return values
    built = [as_cells(schema, j, x) for j, x in enumerate(values.T)]
    if len({x.dtype for x in built}) == 1 and built[0].dtype != object:
        return np.column_stack(built)
    # In nanoseconds, numpy would turn time into integers.
    built = [x.astype(f"{x.dtype.kind}8[us]") if "[ns]" in x.dtype.str else x for x in built]
    cells = np.column_stack([x.astype(object) for x in built])
    is_plain = all(_is_float(level) for levels in schema.levels for level in levels or ())
    is_plain = is_plain and not schema.clocks and not np.any(values[:, schema.categories] == UNSEEN)
    return cells.astype(float) if is_plain else cells


def as_frame(schema: Schema, values: Array) -> Any:
    """Return coded rows in the library, names and types of the schema, or else in pandas."""
    library, built = schema.library or "pandas", {}
    storage = schema.storage or [Storage(name, "") for name in schema.names]
    for j, stored in enumerate(storage):
        x = values[:, j]
        if schema.levels[j] is None and j not in schema.clocks:
            x = within_type(x, stored.dtype)
        built[stored.label] = as_column(library, as_cells(schema, j, x), stored)
    return join_columns(library, built)


def beside(table: Any, names: Sequence[str], values: Array) -> Any:
    """Return a frame with the library and index of an open table, or else of pandas."""
    if len(set(names)) < len(names):
        raise ValueError(
            f"Two columns of the frame would be named {Counter(names).most_common(1)[0][0]!r}. "
            "Rename that column of X and fit again, or leave out as_frame."
        )
    is_frame = isinstance(table, nw.DataFrame)
    frame = nw.from_numpy(
        values, list(names), backend=table.implementation if is_frame else "pandas"
    ).to_native()
    if is_frame and (index := nw.maybe_get_index(table)) is not None:
        frame.index = index
    return frame


def widened(schema: Schema, values: Array) -> Schema:
    """Return the schema without the integer types that cannot hold these values."""
    storage = list(schema.storage)
    for j, (stored, x) in enumerate(zip(storage, values.T, strict=False)):
        if schema.levels[j] is None and np.any(np.abs(within_type(x, stored.dtype) - x) > 0):
            storage[j] = Storage(stored.label, "")
    return replace(schema, storage=tuple(storage))


def as_column(library: str, cells: Array, stored: Storage) -> Any:
    """Return numbers, time or objects as a library's column, of the stored type if there is one."""
    build = {"polars": _polars_column, "pyarrow": _pyarrow_column}.get(library, _pandas_column)
    return build(import_module(library), cells, stored)


def join_columns(library: str, columns: dict[Any, Any]) -> Any:
    """Return a library's own columns as its data frame."""
    module = import_module(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


def as_cells(schema: Schema, column: int, x: Array) -> Array:
    """Return a coded column as its numbers, its time or its labels."""
    if (levels := schema.levels[column]) is None:
        return schema.clocks[column].values(x) if column in schema.clocks else x
    padded = schema.storage[column].padded if schema.storage else ()
    spellings = {label("", cell): cell for cell in padded}
    spelt, made_up = [spellings.get(level, level) for level in levels], np.flatnonzero(x == UNSEEN)
    # Made-up labels are text, and a column has one type.
    listed = _objects([*(map(str, spelt) if len(made_up) else spelt), None])
    cells = listed[np.nan_to_num(x, nan=-1).astype(np.intp)]
    cells[made_up] = [MADE_UP.format(row) for row in made_up]
    return cells


def _objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _is_float(level: Any) -> bool:
    return isinstance(level, int | float) and float(level) == level


def within_type(values: Array, dtype: str) -> Array:
    """Return the nearest numbers that an integer type holds. A cast would wrap them round."""
    if named := re.match(r"u?int(8|16|32|64)", dtype.lower()):
        limits = np.iinfo(named[0])
        return values.round().clip(limits.min, np.nextafter(limits.max + 1.0, 0) // 1)
    return values


def _as_decimals(cells: Array, dtype: str) -> Array:
    """Round numbers to decimals within the range of the type, if it is one of decimals."""
    if not (named := DECIMAL.match(dtype)):
        return cells
    scale = int(named[2])
    largest = Decimal(f"{'9' * int(named[1])}e-{scale}" if named[1].isdigit() else "Infinity")

    def rounded(x: float) -> Decimal:
        return Decimal(f"{min(max(Decimal(repr(x)), largest.copy_negate()), largest):.{scale}f}")

    return _objects([None if x is None or x != x else rounded(x) for x in cells.tolist()])


def _places(cells: Array, categories: tuple[Any, ...]) -> Array:
    """Return each cell's place among the levels that a type lists, and -1 for a gap."""
    places = {level: place for place, level in enumerate(categories)} | {None: -1}
    return np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def _pandas_column(pandas: Any, cells: Array, stored: Storage) -> Any:
    if stored.dtype.endswith("[pyarrow]"):
        column = _pyarrow_column(import_module("pyarrow"), cells, stored)
        return pandas.Series(pandas.arrays.ArrowExtensionArray(column))
    if stored.categories is not None:
        listed = _pandas_values(pandas, _objects(stored.categories), stored.inner)
        places = _places(cells, stored.categories)
        return pandas.Series(pandas.Categorical.from_codes(places, listed, stored.ordered))
    if stored.dtype == "object":
        if stored.inner:
            cells = _pandas_values(pandas, cells, stored.inner)
        column = pandas.Series(cells, dtype=object if cells.dtype == object else None)
        return column.astype(object).where(column.notna(), None)
    dtype = pandas.StringDtype(stored.inner) if stored.inner else stored.dtype
    return _pandas_values(pandas, cells, dtype)


def _pandas_values(pandas: Any, cells: Array, dtype: Any) -> Any:
    """Return a series of a type that lists no levels."""
    if DECIMAL.match(str(dtype)):
        return pandas.Series(_as_decimals(cells, dtype), dtype=object)
    if dtype == "bytes":
        return pandas.Series([cell and cell.encode() for cell in cells], dtype=object)
    if dtype == "date":
        return pandas.to_datetime(pandas.Series(cells)).dt.date
    if named := re.fullmatch(r"interval\[(.*), (\w+)\]", str(dtype)):
        ends = [cell[1:-1].split(", ") if cell else [None, None] for cell in cells]
        subtype = "float" if named[1] in ("int", "int64") and None in cells else named[1]
        left, right = (pandas.Series([pair[end] for pair in ends], dtype=object) for end in (0, 1))
        left, right = left.astype(subtype), right.astype(subtype)
        return pandas.Series(pandas.IntervalIndex.from_arrays(left, right, named[2]))
    # Long integers beside a gap stay objects until their type is known.
    column = pandas.Series(cells, dtype=object if cells.dtype == object else None)
    # A type that pandas cannot rebuild from its name falls back on the type of the cells.
    with suppress(TypeError, NotImplementedError):
        return column.astype(dtype)
    return column.infer_objects()


def _polars_column(polars: Any, cells: Array, stored: Storage) -> Any:
    cells, (kind, _, settings) = _as_decimals(cells, stored.dtype), stored.dtype.partition("(")
    if cells.dtype == object:
        column = polars.Series(cells.tolist(), strict=False)
    else:
        column = polars.Series(cells, nan_to_null=True)
    if kind in ("", "Object"):
        return column
    dtype = getattr(polars, kind)
    if kind == "Enum":
        dtype = dtype(stored.categories)
    elif kind in ("Datetime", "Duration"):
        dtype = dtype(*re.findall("'(.*?)'", settings))
    elif kind == "Decimal":
        dtype = dtype(*(int(x) if x.isdigit() else None for x in re.findall(r"=(\w+)", settings)))
    return column.cast(dtype)


def _pyarrow_column(pyarrow: Any, cells: Array, stored: Storage) -> Any:
    dtype = stored.dtype.removesuffix("[pyarrow]")
    if named := re.fullmatch(r"dictionary<values=(.*), indices=(\w+), ordered=(\d)>", dtype):
        categories = stored.categories or tuple(dict.fromkeys(cells[cells != None]))  # noqa: E711
        places = _places(cells, categories)
        return pyarrow.DictionaryArray.from_arrays(
            pyarrow.array(places, named[2], mask=places < 0),
            _pyarrow_column(pyarrow, _objects(categories), Storage(stored.label, named[1])),
            ordered=named[3] == "1",
        )
    if dtype == "null":
        return pyarrow.nulls(len(cells))
    cells = _as_decimals(cells, dtype)
    if named := re.fullmatch(r"(decimal\d+)\((\d+), (\d+)\)", dtype):
        return pyarrow.array(cells, getattr(pyarrow, named[1])(int(named[2]), int(named[3])))
    if dtype.startswith(("int", "uint", "string")) and cells.dtype == object:
        return pyarrow.array(cells, dtype)
    column = pyarrow.array(cells, from_pandas=True)
    if named := re.fullmatch(r"timestamp\[(\w+), tz=(.*)\]", dtype):
        return column.cast(pyarrow.timestamp(*named.groups()))
    return column.cast(dtype) if dtype and "<" not in dtype else column
