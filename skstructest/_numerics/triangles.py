"""Lower triangles, by numpy's products on their blocks.

scipy has routines for these, but they hold the interpreter's lock, and their BLAS threads compete
with numpy's.
"""

import numpy as np
from scipy.linalg import lapack

from skstructest._typing import Array

# A triangle of up to this many rows is treated whole.
SMALL_TRIANGLE = 80


def inverted(lower: Array) -> Array:
    """Invert a lower triangle in place."""
    if len(lower) <= SMALL_TRIANGLE:
        lower[:] = lapack.dtrtri(lower, lower=True)[0]
        return lower
    first, second = _halves(lower)
    top, bottom = inverted(lower[first, first]), inverted(lower[second, second])
    lower[second, first] = -times(bottom, lower[second, first] @ top)
    return lower


def times(lower: Array, matrix: Array) -> Array:
    """Return ``lower @ matrix``, without multiplying by most of the zeros."""
    product = np.empty(matrix.shape)
    for start in range(0, len(lower), SMALL_TRIANGLE):
        stop = start + SMALL_TRIANGLE
        np.matmul(lower[start:stop, :stop], matrix[:stop], out=product[start:stop])
    return product


def squared(lower: Array) -> Array:
    """Return ``lower.T @ lower`` in the same way."""
    if len(lower) <= 2 * SMALL_TRIANGLE:
        return lower.T @ lower
    (first, second), product = _halves(lower), np.empty(lower.shape)
    corner, bottom = lower[second, first], lower[second, second]
    np.add(squared(lower[first, first]), corner.T @ corner, out=product[first, first])
    product[second, second] = squared(bottom)
    product[second, first] = bottom.T @ corner
    product[first, second] = product[second, first].T
    return product


def _halves(lower: Array) -> tuple[slice, slice]:
    return slice(len(lower) // 2), slice(len(lower) // 2, None)
