"""Kernels of any even order that meet Assumption 1 of Serdyukova's note."""

from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyval

from skstructest._typing import Array


@cache
def kernel_factor(order: int) -> tuple[float, ...]:
    """Return the coefficients of ``p`` in the kernel ``(1 - 4u²)₊ p(4u²)``, constant first.

    The kernel is symmetric, Lipschitz and zero outside [-1/2, 1/2]. It integrates to one, and
    its moments 1 to ``order - 1`` vanish. Order 2 is Epanechnikov's kernel.
    """
    half = np.arange(order // 2)
    powers = 2 * np.add.outer(half, half)
    moments = 1 / (powers + 1) - 1 / (powers + 3)
    return tuple(np.linalg.solve(moments, half == 0))


def kernel(offsets: Array, order: int = 2) -> Array:
    """Evaluate the kernel of the given order."""
    squares = np.minimum(4 * offsets**2, 1)
    return np.asarray((1 - squares) * polyval(squares, kernel_factor(order)))
