"""The one reader of tables: arrays, lists, sparse matrices and data frames become numbers.

Numbers stay as they are, a category becomes its level's place in the schema, and a gap is NaN.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from skstructest._table import columns
from skstructest._table.columns import Column
from skstructest._table.schema import Schema, column_names
from skstructest._table.text import refuse_misread, warn_of_case
from skstructest._table.write import describe_storage
from skstructest._typing import Array

FLOATS = (np.float64, np.float32)


def read_training(
    estimator: Any, X: Any, categorical_features: Any = None, *, accept_sparse: bool = False
) -> Any:
    """Return X as numbers, and set the estimator's ``schema_`` and its names and count of columns.

    The result may be X itself, so it must not be written to. A float32 array stays float32.
    """
    table = open_table(X, accept_sparse=accept_sparse)
    _check_names(estimator, table, reset=True)
    estimator.schema_ = describe(table, categorical_features)
    return encode(table, estimator.schema_)


def read_queries(estimator: Any, X: Any, *, accept_sparse: bool = False) -> Any:
    """Return X as numbers, coded as the estimator's training table was."""
    check_is_fitted(estimator)
    table = open_table(X, accept_sparse=accept_sparse)
    _check_names(estimator, table, reset=False)
    return encode(table, estimator.schema_)


def open_table(X: Any, *, accept_sparse: bool = False) -> Any:
    """Return a narwhals frame, a sparse matrix or an array, with at least one row and column."""
    if not isinstance(X, np.ndarray):
        frame = nw.from_native(X, allow_series=True, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Call collect() on it first.")
        if isinstance(frame, nw.Series | nw.DataFrame):
            frame = frame.to_frame() if isinstance(frame, nw.Series) else frame
            check_array(np.broadcast_to(0.0, frame.shape), ensure_all_finite=False)
            return frame
    if sparse.issparse(X):
        formats = "csr" if accept_sparse else False
        return check_array(X, accept_sparse=formats, dtype=FLOATS, ensure_all_finite=False)
    X = _as_array(X)
    if type(X) is np.ndarray and X.dtype in FLOATS and X.ndim == 2 and X.size:
        return X  # scikit-learn's checks would take longer than scoring one row does
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def describe(table: Any, categorical_features: Any = None) -> Schema:
    """Find the names of an open table's columns, and the levels of its categories."""
    is_frame = isinstance(table, nw.DataFrame)
    schema = Schema.of_numbers(table.shape[1], table.columns if is_frame else None)
    declared = _declared(categorical_features, schema)
    if is_frame:
        schema = replace(
            schema, library=table.implementation.value, storage=describe_storage(table)
        )
    elif not declared and table.dtype.kind in "iuf":
        return schema
    if sparse.issparse(table):
        raise TypeError("categorical_features needs a dense X. Pass X.toarray().")
    if len(schema.names) == 1 and {";", "\t"} & set(schema.names[0]) and not declared:
        raise ValueError(
            f"The only column, {schema.names[0]!r}, looks like several read as one. Read the file "
            "again with the right separator, or rename the column."
        )
    levels, empty = [], []
    for j, (name, column) in enumerate(zip(schema.names, split_columns(table), strict=True)):
        levels.append(_levels(name, column, j in declared))
        if levels[-1] is None and np.isnan(column.cells).all():
            empty.append(name)
    return replace(schema, levels=tuple(levels), empty=tuple(empty))


def encode(table: Any, schema: Schema) -> Any:
    """Return an open table as numbers, under a schema."""
    is_frame = isinstance(table, nw.DataFrame)
    if sparse.issparse(table) and schema.categories:
        raise TypeError("The model has categories, so it needs a dense X. Pass X.toarray().")
    if not is_frame and not schema.categories and table.dtype.kind in "iuf":
        values = table if table.dtype in FLOATS else table.astype(float)
    else:
        values = np.empty(table.shape, order="F")
        parts = zip(values.T, schema.names, schema.levels, split_columns(table), strict=True)
        for out, name, levels, column in parts:
            if name in schema.empty and isinstance(column.cells, list):
                out[:] = np.nan
            elif levels is None:
                out[:] = columns.numbers(name, column)
            else:
                out[:] = columns.codes(name, column, levels)
    cells = values.data if sparse.issparse(values) else values
    if np.isinf(cells).any():
        place = np.argwhere(np.isinf(cells))[0][-1]
        name = schema.names[values.indices[place] if sparse.issparse(values) else place]
        raise columns.infinity_error(name)
    return values


def read_target(y: Any, n_rows: int, name: str = "y") -> Array:
    """Return one finite number for each row."""
    values = columns.numbers(name, _one_column(y, n_rows, name)).astype(float, copy=False)
    _refuse_gaps(np.isnan(values), name)
    if np.isinf(values).any():
        raise ValueError(f"{name} holds infinity. Drop those rows, or give them finite values.")
    return values


def read_labels(y: Any, n_rows: int, name: str = "y") -> tuple[Array, Array]:
    """Return the sorted classes or groups, in their own type, and each row's place among them."""
    cells = _one_column(y, n_rows, name, keep_text=True).cells
    if isinstance(cells, np.ndarray):
        _refuse_gaps(cells != cells, name)
        if np.isinf(cells).any():
            raise ValueError(f"Input {name} contains infinity, which is no label. Drop those rows.")
        return np.unique(cells, return_inverse=True)
    column = Column(cells)
    levels = sort_levels(columns.tally(name, column))
    places = columns.codes(name, column, levels)
    _refuse_gaps(np.isnan(places), name)
    # Predictions must equal the user's labels, so a class keeps its commonest spelling.
    written = Counter(cell for cell in cells if isinstance(cell, str))
    rarest_first = sorted(written, key=lambda cell: (written[cell], cell))
    spellings = {columns.label(name, cell): str(cell) for cell in rarest_first}
    spelt = [spellings.get(level, level) for level in levels]
    classes = sort_levels(spelt)
    ranks = {level: rank for rank, level in enumerate(classes)}
    places = np.array([ranks[level] for level in spelt])[places.astype(np.intp)]
    is_text = any(isinstance(level, str) for level in classes)
    return np.array(classes, dtype=object if is_text else None), places


def _one_column(y: Any, n_rows: int, name: str, keep_text: bool = False) -> Column:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    series = nw.from_native(y, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        column = columns.from_series(name, series)
    else:
        cells = column_or_1d(_as_array(y), warn=True)
        is_text = keep_text and cells.dtype.kind in "US"
        column = Column(cells.tolist()) if is_text else columns.from_array(name, cells)
    if len(column.cells) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, and {name} has "
            f"{len(column.cells)}."
        )
    return column


def _refuse_gaps(gaps: Array, name: str) -> None:
    if gaps.any():
        raise ValueError(
            f"{name} has {gaps.sum()} gap(s) (NaN), the first at row {gaps.argmax()}. Drop those "
            "rows, which may be empty lines of a file, or fill them in."
        )


def _as_array(X: Any) -> Any:
    """Return an array in which masked cells are gaps, and a list's numbers are still numbers."""
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float if X.dtype.kind in "iuf" else object), np.nan)
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X
    array = np.asarray(X)
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def _check_names(estimator: Any, table: Any, *, reset: bool) -> None:
    unnamed = isinstance(table, np.ndarray) and not hasattr(estimator, "feature_names_in_")
    if unnamed and not reset and table.shape[1] == estimator.n_features_in_:
        return  # there is nothing to compare, and asking costs as much as scoring a row
    native = table.to_native() if isinstance(table, nw.DataFrame) else table
    validate_data(estimator, native, skip_check_array=True, reset=reset)


def split_columns(table: Any) -> Iterable[Column]:
    """Return the columns of an open table."""
    if isinstance(table, nw.DataFrame):
        names = column_names(table.shape[1], table.columns)
        return map(columns.from_series, names, table.iter_columns())
    return map(columns.from_array, column_names(table.shape[1]), table.T)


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


def _levels(name: str, column: Column, declared: bool) -> tuple[Any, ...] | None:
    declared = declared or column.declared
    if isinstance(column.cells, np.ndarray) and not declared:
        return None
    tally = columns.tally(name, column)
    if not declared:
        refuse_misread(name, tally)
    levels = sort_levels(tally)
    warn_of_case(name, levels)
    return levels


def sort_levels(levels: Iterable[Any]) -> tuple[Any, ...]:
    """Return the levels in order, numbers before text."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))
