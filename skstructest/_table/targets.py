"""Read what has one value for each row: a response, classes or groups."""

from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skstructest._table import columns, levels
from skstructest._table.columns import Column
from skstructest._table.read import as_array
from skstructest._table.storage import describe_column
from skstructest._table.text import warn_of_case
from skstructest._table.times import is_temporal
from skstructest._typing import Array
from skstructest._validation import dates_error


def read_target(y: Any, n_rows: int) -> Array:
    """Return one finite number for each row."""
    values = columns.numbers("y", _one_column(y, n_rows, "y")).astype(float, copy=False)
    _refuse_gaps(np.isnan(values), "y")
    if np.isinf(values).any():
        raise ValueError("y holds infinity. Drop those rows, or give them finite values.")
    return values


def read_groups(groups: Any, n_rows: int, weights: Array | None) -> Array | None:
    """Return the code of each row's group, if there are groups."""
    if groups is None:
        return None
    if isinstance(groups, str):
        raise TypeError(f"groups needs a label for each row, as in groups=X[{groups!r}].")
    members = read_labels(groups, n_rows, "groups")[1]
    if np.ptp(members if weights is None else members[weights > 0]) == 0:
        raise ValueError("groups holds one group. Give two or more, or pass None.")
    return members


def read_labels(y: Any, n_rows: int, name: str = "y") -> tuple[Array, Array]:
    """Return the sorted classes or groups, in their own type, and each row's place among them."""
    column = _one_column(y, n_rows, name, keep_text=True)
    if isinstance(cells := column.cells, np.ndarray):
        _refuse_gaps(cells != cells, name)
        if np.isinf(cells).any():
            raise ValueError(f"Input {name} contains infinity, which is no label. Drop those rows.")
        distinct, places = np.unique(cells, return_inverse=True)
        return column.clock.values(distinct) if column.clock else distinct, places
    known = levels.sort_levels(levels.tally(name, column))
    places = levels.codes(name, column, known)
    _refuse_gaps(np.isnan(places), name)
    # Predictions must equal the user's labels, so a class keeps its commonest spelling, and an
    # interval stays an interval.
    written = Counter(cell for cell in cells if isinstance(cell, str) or columns.is_interval(cell))
    rarest_first = sorted(written, key=lambda cell: (written[cell], str(cell)))
    spellings = {columns.label(name, cell): cell for cell in rarest_first}
    spelt = [spellings.get(level, level) for level in known]
    classes = levels.sort_levels(spelt)
    ranks = {level: rank for rank, level in enumerate(classes)}
    places = np.array([ranks[level] for level in spelt])[places.astype(np.intp)]
    return np.array(classes, dtype=object if spellings else None), places


def read_classes(y: Any, n_rows: int) -> tuple[Array, Array]:
    """Return `read_labels` of a classifier's y, which may not be a measurement."""
    classes, places = read_labels(y, n_rows)
    if is_temporal(classes[0]):
        raise dates_error("y")
    check_classification_targets(classes[places] if classes.dtype.kind == "f" else places)
    warn_of_case("y", tuple(classes))
    return classes, places


def class_order(y: Any, classes: Array) -> Array:
    """Return the places of the sorted classes, in the order that the type of y gives them."""
    series = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        y = describe_column(series)
    # A column's storage and a bare categorical of pandas have these two attributes alike.
    listed = y.categories if getattr(y, "ordered", False) else ()
    ranks = {columns.label("y", level): rank for rank, level in enumerate(listed)}
    return np.argsort([ranks.get(columns.label("y", one), 0) for one in classes], kind="stable")


def _one_column(y: Any, n_rows: int, name: str, keep_text: bool = False) -> Column:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    series = nw.from_native(y, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        column = columns.from_series(name, series)
    else:
        cells = column_or_1d(as_array(y), warn=True)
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
