"""The one reader of tables: arrays, lists, sparse matrices and data frames become numbers.

Numbers stay as they are, time becomes days, a category becomes its level's place in the schema, and
a gap is NaN.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skstructest._table import columns, levels
from skstructest._table.columns import Column
from skstructest._table.names import check_names, remember_names
from skstructest._table.schema import Schema, column_names
from skstructest._table.storage import describe_storage
from skstructest._table.text import refuse_misread, warn_of_case
from skstructest._typing import Array

FLOATS = (np.float64, np.float32)


def read_training(
    estimator: Any, X: Any, categorical_features: Any = None, *, accept_sparse: bool = False
) -> Any:
    """Return X as numbers, and set the estimator's ``schema_`` and its names and count of columns.

    The result may be X itself, so it must not be written to. A float32 array stays float32.
    """
    table = open_table(X, accept_sparse=accept_sparse)
    remember_names(estimator, table)
    estimator.schema_ = describe(table, categorical_features)
    return encode(table, estimator.schema_)


def read_plain(estimator: Any, X: Any) -> Any:
    """Do as `read_training` does, but read every column as numbers, even if they are text."""
    table = open_table(X)
    remember_names(estimator, table)
    estimator.schema_ = _describe_plain(table)
    return encode(table, estimator.schema_)


def read_queries(estimator: Any, X: Any, *, accept_sparse: bool = False) -> Any:
    """Return X as numbers, coded as the estimator's training table was."""
    check_is_fitted(estimator)
    table = open_table(X, accept_sparse=accept_sparse)
    check_names(estimator, table)
    return encode(table, estimator.schema_)


def open_table(X: Any, *, accept_sparse: bool = False) -> Any:
    """Return a narwhals frame, a sparse matrix or an array, with at least one row and column."""
    if not isinstance(X, np.ndarray):
        frame = nw.from_native(X, allow_series=True, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Call collect() on it first.")
        if isinstance(frame, nw.Series | nw.DataFrame):
            frame = frame.to_frame() if isinstance(frame, nw.Series) else frame
            if not all(frame.shape):
                check_array(np.empty(frame.shape))  # for scikit-learn's own words of refusal
            return frame
    if sparse.issparse(X):
        formats = "csr" if accept_sparse else False
        return check_array(X, accept_sparse=formats, dtype=FLOATS, ensure_all_finite=False)
    if isinstance(X, Mapping):
        raise TypeError(
            "X is a dict. Make it a data frame: pandas.DataFrame(X) if it holds columns, or "
            "pandas.DataFrame([X]) if it holds one row."
        )
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        raise TypeError("X is a list of dicts. Make it a data frame: pandas.DataFrame(X).")
    X = as_array(X)
    if type(X) is np.ndarray and X.dtype in FLOATS and X.ndim == 2 and X.size:
        return X  # scikit-learn's checks would take longer than scoring one row does
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def describe(table: Any, categorical_features: Any = None) -> Schema:
    """Find the names of an open table's columns, the levels of its categories and its clocks."""
    schema = _describe_plain(table)
    declared = _declared(categorical_features, schema)
    if not schema.library and not declared and table.dtype.kind in "iuf":
        return schema
    if sparse.issparse(table):
        raise TypeError("categorical_features needs a dense X. Pass X.toarray().")
    if len(schema.names) == 1 and {";", "\t"} & set(schema.names[0]) and not declared:
        raise ValueError(
            f"The only column, {schema.names[0]!r}, looks like several read as one. Read the file "
            "again with the right separator, or rename the column."
        )
    known: list[tuple[Any, ...] | None] = [None] * len(schema.names)
    empty, identifiers, clocks = [], [], {}
    for j, column in enumerate(split_columns(table, declared)):
        name = schema.names[j]
        if isinstance(column.cells, np.ndarray) and not column.declared:
            if np.isnan(column.cells).all():
                empty.append(name)
            if column.clock:
                clocks[j] = column.clock.fitted(column.cells)
            continue
        tally = levels.tally(name, column)
        if not column.declared:
            refuse_misread(name, tally, blanks=_blanks(column))
        known[j] = own = levels.sort_levels(tally)
        warn_of_case(name, own)
        if levels.are_identifiers(np.fromiter(tally.values(), float)):
            identifiers.append(name)
    return replace(
        schema,
        levels=tuple(known),
        empty=tuple(empty),
        clocks=clocks,
        identifiers=tuple(identifiers),
    )


def encode(table: Any, schema: Schema) -> Any:
    """Return an open table as numbers, under a schema."""
    is_plain = not schema.categories and not schema.clocks
    if sparse.issparse(table) and not is_plain:
        raise TypeError(
            "The model has categories or dates, so it needs a dense X. Pass X.toarray()."
        )
    if is_plain and not isinstance(table, nw.DataFrame) and table.dtype.kind in "iuf":
        values = table if table.dtype in FLOATS else table.astype(float)
    else:
        values = np.empty(table.shape, order="F")
        for j, column in enumerate(split_columns(table, set(schema.categories))):
            values[:, j] = _encode_column(column, j, schema)
    if np.isinf(values.data if sparse.issparse(values) else values).any():
        rows, places = (abs(values) == np.inf).nonzero()
        raise columns.infinity_error(schema.names[places[0]], rows[0])
    return values


def as_array(X: Any) -> Any:
    """Return an array in which masked cells are gaps, and a list's numbers are unchanged."""
    if isinstance(X, np.ma.MaskedArray):
        if X.dtype.kind in "mM":
            return X.filled(X.dtype.type("NaT"))
        is_float = X.dtype.kind in "iuf" and not _has_long_integers(X)
        return np.ma.filled(X.astype(float if is_float else object), np.nan)
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X
    array = np.asarray(X)
    is_changed = array.dtype.kind in "US" or (array.dtype.kind == "f" and _has_long_integers(array))
    return np.asarray(X, dtype=object) if is_changed else array


def split_columns(table: Any, labels: Collection[int] = ()) -> Iterator[Column]:
    """Yield the columns of an open table. Those at the positions ``labels`` are categories."""
    is_frame = isinstance(table, nw.DataFrame)
    names = column_names(table.shape[1], table.columns if is_frame else None)
    if is_frame and table.implementation.is_pandas():
        for j, (_, native) in enumerate(table.to_native().items()):
            # Wrapping a column for narwhals takes longer than predicting from it does.
            if str(native.dtype) in ("float64", "float32", "int64") and j not in labels:
                yield Column(native.to_numpy())
            else:
                yield columns.from_series(names[j], table[:, j], j in labels)
        return
    read = columns.from_series if is_frame else columns.from_array
    for j, cells in enumerate(table.iter_columns() if is_frame else table.T):
        yield read(names[j], cells, j in labels)


def _describe_plain(table: Any) -> Schema:
    if not isinstance(table, nw.DataFrame):
        return Schema.of_numbers(table.shape[1])
    schema = Schema.of_numbers(table.shape[1], table.columns)
    return replace(schema, library=table.implementation.value, storage=describe_storage(table))


def _encode_column(column: Column, j: int, schema: Schema) -> Any:
    name, known = schema.names[j], schema.levels[j]
    if name in schema.empty and (
        isinstance(column.cells, list) or column.clock or j in schema.clocks
    ):
        return np.nan
    if j in schema.clocks:
        return columns.days(name, column, schema.clocks[j])
    if known is None:
        return columns.numbers(name, column)
    places = levels.codes(name, column, known)
    if known and name not in schema.identifiers:
        levels.warn_of_unknown(name, column, places, known)
    return places


def _blanks(column: Column) -> Iterator[str]:
    return (cell for cell in column.cells if isinstance(cell, str) and columns.is_gap(cell))


def _has_long_integers(numbers: Array) -> bool:
    """Tell whether floats would round some of the numbers, were they integers."""
    return bool((abs(numbers) >= 2**53).any())


def _declared(categorical_features: Any, schema: Schema) -> set[int]:
    """Return the positions given as names, as numbers or as a mask."""
    if categorical_features is None or str(categorical_features) == "from_dtype":
        return set()
    listed = np.asarray(categorical_features, dtype=object)
    if listed.ndim != 1:
        raise TypeError(
            "categorical_features must be a list of names or positions, or a mask of the "
            f"columns; got {categorical_features!r}."
        )
    if len(listed) and all(isinstance(flag, bool | np.bool_) for flag in listed):
        if len(listed) != len(schema.names):
            raise ValueError(
                f"categorical_features is a mask of {len(listed)} columns, but X has "
                f"{len(schema.names)}."
            )
        return set(np.flatnonzero(listed).tolist())
    return {schema.position(column, "categorical_features") for column in listed}
