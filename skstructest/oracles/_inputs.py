"""The kernel estimators read tables as the others do, but need a number in every cell."""

from typing import Any

import numpy as np

from skstructest._table.read import read_queries, read_training
from skstructest._typing import Array
from skstructest._validation import dates_error


def read_numbers(estimator: Any, X: Any, *, reset: bool = False) -> Array:
    """Return X as an array, and refuse categories, dates and gaps by name."""
    rows = (read_training if reset else read_queries)(estimator, X).astype(float, copy=False)
    for column in estimator.schema_.clocks:
        raise dates_error(estimator.schema_.names[column])
    unusable = np.isnan(rows).any(axis=0)
    unusable[estimator.schema_.categories] = True
    if unusable.any():
        raise ValueError(
            f"Column {estimator.schema_.names[unusable.argmax()]!r} has text or gaps (NaN), which "
            f"{type(estimator).__name__} does not take. Encode or impute it first."
        )
    return rows
