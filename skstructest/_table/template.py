"""A user's table as an array that can be changed, and turned back into a table of its kind."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skstructest._table import columns
from skstructest._table.read import open_table, sort_levels, split_columns
from skstructest._table.schema import column_names
from skstructest._table.write import describe_storage
from skstructest._typing import Array


class Template:
    """Makes up queries for any estimator or pipeline that takes X.

    ``values`` holds numbers as they are. A label is coded as the first row that has it, so it
    goes back exactly as it came. Columns of numbers at the positions ``labels`` are labels too.
    """

    def __init__(self, X: Any, labels: Collection[int] = ()) -> None:
        self.table = open_table(X.toarray() if sparse.issparse(X) else X)
        self.is_frame = isinstance(self.table, nw.DataFrame)
        self.names = column_names(
            self.table.shape[1], self.table.columns if self.is_frame else None
        )
        self.values = np.empty(self.table.shape)
        self.is_number = np.ones(len(self.names), dtype=bool)
        self.levels: dict[int, dict[int, Any]] = {}  # each column's label by code, without gaps
        storage = describe_storage(self.table) if self.is_frame else ()
        for j, column in enumerate(split_columns(self.table)):
            if isinstance(column.cells, np.ndarray) and j not in labels:
                self.values[:, j] = column.cells
                continue
            present = columns.tally(self.names[j], column)
            # A type that lists its levels, such as the days of the week, also gives their order.
            listed = (storage[j].categories if storage else None) or sort_levels(present)
            levels = tuple(level for level in listed if level in present)
            codes = columns.codes(self.names[j], column, levels)
            _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
            self.values[:, j], self.is_number[j] = firsts[places], False
            self.levels[j] = dict(zip(firsts.tolist(), levels, strict=False))
        if (infinite := np.isinf(self.values).any(axis=0)).any():
            raise columns.infinity_error(self.names[infinite.argmax()])

    def build(self, values: Array) -> Any:
        """Return a new table, in the library and with the names of X."""
        if not self.is_frame:
            rows = values.astype(float if self.table.dtype.kind in "biuf" else object)
            for j in np.flatnonzero(~self.is_number):
                rows[:, j] = self.table[values[:, j].astype(np.intp), j]
            return rows
        backend, built = self.table.implementation, {}
        parts = zip(self.table.iter_columns(), values.T, self.is_number, strict=True)
        for series, cells, is_number in parts:
            built[series.name] = (
                nw.new_series("", cells.copy(), backend=backend)
                if is_number
                else nw.maybe_reset_index(series[cells.astype(np.intp)])
            )
        return nw.from_dict(built, backend=backend).to_native()

    def commonest(self, column: int, most: int, *, gaps: bool = False) -> list[int]:
        """Return the codes of a column's commonest labels, in the order of the labels."""
        levels = self.levels[column]
        counts = Counter(self.values[:, column].astype(int).tolist())
        codes = [code for code, _ in counts.most_common() if gaps or code in levels][:most]
        return [code for code in [*levels, *set(codes) - set(levels)] if code in codes]

    @cached_property
    def typical(self) -> Array:
        """A row of middle values and of the commonest labels."""
        row = np.zeros(len(self.names))
        for j, column in enumerate(self.values.T):
            if not self.is_number[j]:
                row[j] = np.bincount(column.astype(np.intp)).argmax()
            elif not np.isnan(column).all():
                row[j] = np.nanquantile(column, 0.5, method="lower")
        return row
