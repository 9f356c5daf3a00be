"""The way out: coded rows become a table like the one that `fit` saw."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skstructest._table.columns import label
from skstructest._table.schema import Schema, Storage
from skstructest._typing import Array


def describe_storage(frame: Any) -> tuple[Storage, ...]:
    """Record how a narwhals frame's own library holds each column."""
    native = frame.to_native()
    dtypes = native.schema.types if frame.implementation.is_pyarrow() else native.dtypes
    described = []
    for name, dtype in zip(frame.columns, dtypes, strict=True):
        padded = _padded(frame.get_column(name))
        if (listed := getattr(dtype, "categories", None)) is not None and np.iterable(listed):
            levels = dict.fromkeys(label(name, cell) for cell in listed)
            categories = tuple(level for level in levels if level is not None)
            kind = str(dtype).partition("(")[0]
            ordered = bool(getattr(dtype, "ordered", False))
            described.append(Storage(name, kind, categories, ordered, padded))
        else:
            described.append(Storage(name, str(dtype), padded=padded))
    return tuple(described)


def as_objects(schema: Schema, values: Array) -> Array:
    """Return coded rows as an array: of numbers, or of objects if some level is text."""
    if not schema.categories:
        return values
    cells = values.astype(object)
    for column in schema.categories:
        cells[:, column] = _labels(values[:, column], schema.levels[column] or ())
    is_text = any(isinstance(level, str) for levels in schema.levels for level in levels or ())
    return cells if is_text else cells.astype(float)


def as_frame(schema: Schema, values: Array) -> Any:
    """Return coded rows in the library, names and types of the schema, or else in pandas."""
    library = schema.library or "pandas"
    module = import_module(library)
    storage = schema.storage or [Storage(name, "") for name in schema.names]
    build = {"polars": _polars_column, "pyarrow": _pyarrow_column}.get(library, _pandas_column)
    built = {}
    for column, levels, stored in zip(values.T, schema.levels, storage, strict=True):
        cells: Any = _within_type(column, stored.dtype)
        if levels is not None:
            cells = _labels(column, _respelt(levels, stored)).tolist()
        if stored.categories is not None:
            stored = replace(stored, categories=_respelt(stored.categories, stored))
        built[stored.label] = build(module, cells, stored)
    return module.table(built) if library == "pyarrow" else module.DataFrame(built)


def _padded(series: Any) -> tuple[str, ...]:
    """Return one spelling of each level that never occurs as `label` spells it."""
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return ()
    spelt = {cell for cell in series.unique().to_list() if isinstance(cell, str)}
    plain = spelt | {None}
    return tuple(sorted(cell for cell in spelt if label(series.name, cell) not in plain))


def _respelt(levels: tuple[Any, ...], stored: Storage) -> tuple[Any, ...]:
    spellings = {label(stored.label, cell): cell for cell in stored.padded}
    return tuple(spellings.get(level, level) for level in levels)


def _within_type(values: Array, dtype: str) -> Array:
    """Clip numbers to the range of an integer type, which would otherwise wrap them round."""
    if named := re.match(r"u?int(8|16|32|64)", dtype.lower()):
        limits = np.iinfo(named[0])
        return values.clip(limits.min, np.nextafter(limits.max + 1.0, 0) // 1)
    return values


def _labels(codes: Array, levels: tuple[Any, ...]) -> Array:
    """Return the level of each code, and None for a gap."""
    return np.array([*levels, None], dtype=object)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _pandas_column(pandas: Any, cells: Any, stored: Storage) -> Any:
    if stored.categories is not None:
        return pandas.Categorical(cells, stored.categories, stored.ordered)
    column = pandas.Series(cells)
    # A type that pandas cannot rebuild from its name falls back on the type of the cells.
    with suppress(TypeError, NotImplementedError):
        return column.astype(stored.dtype)
    return column


def _polars_column(polars: Any, cells: Any, stored: Storage) -> Any:
    column = polars.Series(cells, nan_to_null=True, strict=False)
    if stored.dtype == "Enum":
        return column.cast(polars.Enum(stored.categories))
    # A type with parameters, such as a decimal, falls back on the type of the cells.
    dtype = getattr(polars, stored.dtype, column.dtype)
    return column if stored.dtype == "Object" else column.cast(dtype)


def _pyarrow_column(pyarrow: Any, cells: Any, stored: Storage) -> Any:
    column = pyarrow.array(cells, from_pandas=True)
    if stored.dtype.startswith("dictionary"):
        return column.dictionary_encode()
    if stored.dtype == "null":
        return pyarrow.nulls(len(column))
    return column if "(" in stored.dtype else column.cast(stored.dtype)
