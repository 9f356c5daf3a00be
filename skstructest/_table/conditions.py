"""Read the values that a user gives for some of a table's columns."""

import warnings
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skstructest._table.read import encode, open_table
from skstructest._table.schema import UNSEEN, Schema
from skstructest._typing import Array

# A message lists this many levels.
SHOWN = 5


def read_conditions(given: Any, schema: Schema) -> Array:
    """Return a coded row for a dict, or for each row of a frame, with NaN where none is given."""
    if isinstance(given, Mapping):
        labels, table = list(given), np.fromiter(given.values(), object, len(given))[None]
        if several := [label for label in labels if np.ndim(given[label])]:
            raise TypeError(f"given has several values for {several[0]!r}. Pass them as a frame.")
    elif isinstance(nw.from_native(given, eager_only=True, pass_through=True), nw.DataFrame):
        table = open_table(given)
        labels = table.columns
    else:
        raise TypeError(
            f"given must be a dict of columns' values or a data frame; got {type(given).__name__}."
        )
    # A frame's columns may be labelled by numbers, which are then no positions.
    places = {stored.label: j for j, stored in enumerate(schema.storage)}
    chosen = [places[one] if one in places else schema.position(one, "given") for one in labels]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"given must name each column once; got {labels!r}.")
    rows = np.full((len(table), len(schema.names)), np.nan)
    # The reader's warning of new levels would only precede the error below.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows[:, chosen] = encode(table, schema.select(chosen))
    for place, j in enumerate(chosen):
        name, levels = schema.names[j], schema.levels[j]
        if name in schema.empty:
            rows[:, j] = np.nan
        if isinstance(given, Mapping) and np.isnan(rows[0, j]):
            raise ValueError(f"given has a gap for {name!r}, or fit saw only gaps. Leave it out.")
        if levels is not None and len(unseen := np.flatnonzero(rows[:, j] == UNSEEN)):
            shown = ", ".join(map(repr, levels[:SHOWN])) or "none, as they were identifiers"
            raise ValueError(
                f"given has {table[int(unseen[0]), place]!r} for {name!r}, which is no level that "
                f"the model knows. Its levels include {shown}."
            )
    return rows
