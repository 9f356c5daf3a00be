"""A bounded, mergeable record of one column."""

import numpy as np

from skstructest._typing import Array


def merge_ties(x: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted distinct values that have any weight, and the total weight of each."""
    values, inverse = np.unique(x, return_inverse=True)
    masses = np.bincount(inverse, weights).astype(float)
    return values[masses > 0], masses[masses > 0]
