"""Cut points into compact cells of equal size."""

from math import ceil

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# A cell's longest axis is found roughly: on this many points, in this many power iterations.
AXIS_ROWS, AXIS_ROUNDS = 1_000, 5


def cells(points: Array, size: int, most: int | None = None) -> list[Array]:
    """Return the rows in each cell of up to ``size`` points, or in ``most`` of those cells."""
    count = ceil(len(points) / size)
    # Rows come sorted by y, which must not decide on which side of a cut equal points fall.
    rows = np.random.default_rng(0).permutation(len(points))
    return _cut(points, rows, count, spaced_rows(count, most or count))


def _cut(points: Array, rows: Array, count: int, wanted: Array) -> list[Array]:
    """Cut rows across their longest axis into ``count`` cells, and return those that are wanted."""
    if count == 1 or not len(wanted):
        return [rows] * len(wanted)
    own, half = points[rows], count // 2
    centred = own[spaced_rows(len(own), AXIS_ROWS)]
    centred = centred - centred.mean(axis=0)
    axis = centred[np.sum(centred**2, axis=1).round(9).argmax()]
    for _ in range(AXIS_ROUNDS):
        axis = (centred @ axis) @ centred
        axis /= np.linalg.norm(axis) or 1
    order = np.argsort((own @ axis).round(9), kind="stable")
    first, second = np.split(rows[order], [len(rows) * half // count])
    return [
        *_cut(points, first, half, wanted[wanted < half]),
        *_cut(points, second, count - half, wanted[wanted >= half] - half),
    ]
