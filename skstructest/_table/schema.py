"""What `fit` learnt of a table's columns, apart from their values."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

from skstructest._saved.records import record
from skstructest._table.times import Clock

# The code of a level that `fit` did not see. A gap is NaN, in any kind of column.
UNSEEN = -1
# The code of a training cell whose level a model may not learn. It is no gap, and is never drawn.
WITHHELD = -2


@record("storage")
@dataclass(frozen=True)
class Storage:
    """How a data frame held one column, in plain values, so that a pickle needs no library."""

    label: Any
    dtype: str
    categories: tuple[Any, ...] | None = None  # in the type's own order, if it lists them
    ordered: bool = False
    padded: tuple[str, ...] = ()  # levels that are only ever spelt with spaces or loose accents
    inner: str = ""  # the type of the cells, where pandas's own type does not name it


@record("schema")
@dataclass(frozen=True)
class Schema:
    """The name of each column, the sorted levels of each category, and the clocks of time."""

    names: tuple[str, ...]
    levels: tuple[tuple[Any, ...] | None, ...]
    library: str | None = None  # of the data frame, if there was one
    storage: tuple[Storage, ...] = ()
    empty: tuple[str, ...] = ()  # columns that held only gaps, and so may turn out to be text
    clocks: dict[int, Clock] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()  # categories in which most rows have a level of their own

    @classmethod
    def of_numbers(cls, n_columns: int, names: Any = None) -> Self:
        """Describe a table without categories."""
        return cls(column_names(n_columns, names), (None,) * n_columns)

    @property
    def categories(self) -> list[int]:
        """The positions of the columns that are categories."""
        return [column for column, levels in enumerate(self.levels) if levels is not None]

    def select(self, columns: list[int]) -> Self:
        """Describe some of the columns."""
        return replace(
            self,
            names=tuple(self.names[j] for j in columns),
            levels=tuple(self.levels[j] for j in columns),
            storage=tuple(self.storage[j] for j in columns if self.storage),
            clocks={place: self.clocks[j] for place, j in enumerate(columns) if j in self.clocks},
        )

    def position(self, column: Any, parameter: str = "The column") -> int:
        """Return the position of a column that a parameter gives by name or by number."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        is_number = isinstance(column, Integral) and not isinstance(column, bool)
        if is_number and -len(self.names) <= int(column) < len(self.names):
            return int(column) % len(self.names)
        shown = ", ".join(map(repr, self.names[:10])) + (", ..." if self.names[10:] else "")
        raise ValueError(f"{parameter} names {column!r}, which is not a column. X has {shown}.")


def column_names(n_columns: int, labels: Any = None) -> tuple[str, ...]:
    """Return the labels if all are text, and scikit-learn's x0, x1, ... if not."""
    if labels is not None and all(isinstance(label, str) for label in labels):
        return tuple(map(str, labels))
    return tuple(f"x{column}" for column in range(n_columns))
