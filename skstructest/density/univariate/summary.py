"""What the joint density still imports."""

import numpy as np

from skstructest._typing import Array


def merge_ties(x: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values that have any weight, and the total weight of each."""
    values, places = np.unique(x[weights > 0], return_inverse=True)
    return values, np.bincount(places, weights[weights > 0])
