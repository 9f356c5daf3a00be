"""What to show of the data, so that outliers and heaps leave a picture readable."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from skstructest._typing import Array

# The core of a column leaves out the first of these shares at each end. The view ends at the last
# value within REACH core widths of it, which keeps all of a normal sample. A group larger than
# the second share is no stray, and stays in view up to GROUP_REACH core widths away.
TAILS = np.array([0.1, 0.03])
REACH, GROUP_REACH = 2, 15
# No one value counts for more than this share of the rows when the core is found, so that
# neither many zeros nor a code for "missing" can set the scale.
HEAP_SHARE = 0.02
# Room at each end, as a share of the range, so that no dot is cut in half.
MARGIN = 0.05
# A band can flare where rows are scarce, so this share of each of its edges may leave the view.
FLARE = 0.05
# More dots than this hide each other and make a figure slow to draw.
MAX_DOTS = 3000
# A fit is drawn within this share of the view from some row. Further out it is a guess.
NEAR = 0.09


def view(values: Array, weights: Array | None = None, *, cells: bool = False) -> Array:
    """Return the limits of an axis: the range of the values, less any far from the rest.

    With ``cells``, they also hold the half step on either side that a rounded value stands for.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if weights is not None:
        counts = np.bincount(np.unique(values, return_inverse=True)[1], weights / weights.mean())
    capped = np.minimum(counts, max(1, HEAP_SHARE * len(values)))
    (low, outer_low), (high, outer_high) = (
        sign * np.quantile(sign * distinct, 1 - TAILS, weights=capped, method="inverted_cdf")
        for sign in (-1, 1)
    )
    if core := high - low:
        below, above = (
            max(REACH * core, distance + core if distance < GROUP_REACH * core else 0)
            for distance in (low - outer_low, outer_high - high)
        )
        distinct = distinct[(distinct >= low - below) & (distinct <= high + above)]
    if len(distinct) == 1:
        return distinct + MARGIN * (abs(distinct[0]) or 1) * np.array([-1, 1])
    margin = max(MARGIN * np.ptp(distinct), np.diff(distinct).min() / 2 if cells else 0)
    return np.array([distinct[0] - margin, distinct[-1] + margin])


def views(
    rows: Array, limits: ArrayLike | None, weights: Array | None = None, *, cells: bool = False
) -> Array:
    """Return a pair of limits for each column: the user's if given, or else its `view`."""
    if limits is None:
        return np.array([view(column, weights, cells=cells) for column in rows.T])
    pairs = np.atleast_2d(np.asarray(limits, dtype=float))
    if pairs.shape != (rows.shape[1], 2) or not (
        np.isfinite(pairs).all() and (pairs[:, 0] < pairs[:, 1]).all()
    ):
        raise ValueError(
            f"limits must be {rows.shape[1]} finite pair(s) (low, high) with low < high; "
            f"got {limits!r}."
        )
    return pairs


def band_view(y: Array, curve: Array, low: Array, high: Array) -> Array:
    """Return vertical limits for the `view` of some responses, a curve, and most of its band."""
    band = np.quantile(low, FLARE), np.quantile(high, 1 - FLARE)
    heights = np.r_[view(y if len(y) else curve), curve, band]
    return np.array([heights.min(), heights.max()])


def within(rows: Array, limits: Array) -> Array:
    """Tell which rows lie inside the limits of every column."""
    return np.asarray(((rows >= limits[:, 0]) & (rows <= limits[:, 1])).all(axis=1))


def some_rows(n_rows: int, most: int = MAX_DOTS) -> Array:
    """Return the positions of all the rows, or of a fixed random choice if there are too many."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def weighted_sample(rows: Array, weights: Array, most: int = MAX_DOTS) -> tuple[Array, Array]:
    """Return at most so many rows, and the weights with which they stand for all."""
    if len(rows) <= most:
        return rows, weights
    picks = np.random.default_rng(0).choice(len(rows), most, p=weights / weights.sum())
    return rows[picks], np.ones(most)


def mesh(limits: Array, resolution: int) -> Array:
    """Return an even grid over two pairs of limits, of shape (resolution, resolution, 2)."""
    return np.stack(np.meshgrid(*np.linspace(limits[:, 0], limits[:, 1], resolution).T), axis=-1)


def mesh_limits(grid: Array) -> Array:
    """Return the limits that a `mesh` spans."""
    return np.c_[grid[0, 0], grid[-1, -1]]


def near_rows(grid: Array, rows: Array) -> Array:
    """Tell which points of a `mesh` are near some row, or else nearest to one."""
    spans = np.ptp(mesh_limits(grid), axis=1)
    distances = KDTree(rows[some_rows(len(rows))] / spans).query(grid / spans)[0]
    return distances <= distances.min() + NEAR
