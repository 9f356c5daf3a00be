"""Rows that would decide a fit alone: codes for gaps, and far values."""

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# A row's sum of squares in a column is held to this share of that of the other rows, leaving out
# as many as this of the farthest. More rows than that out there are a subgroup, and keep their say.
MOST_LEVERAGE, FARTHEST_ROWS = 0.25, 5
# A tail may reach this many times as far as its own power law would take it.
TAIL_SLACK = 2.0
# A value that rows share is a code if it lies this many times as far out as a tenth of the column's
# distinct values do. A lone value needs the square of it.
REMOTE = 50.0


def bulk(columns: Array) -> tuple[Array, Array, Array]:
    """Return the centre and the radius of each column's distinct values, and the farthest's reach.

    All three are halved, so that they cannot overflow. A column of a few values has no radius.
    """
    probe = np.sort(columns[:, spaced_rows(columns.shape[1], 1000)] / 2, axis=1)
    probe[:, 1:][np.diff(probe) == 0] = np.nan
    probe.sort(axis=1)  # gaps go last
    n_distinct = np.sum(~np.isnan(probe), axis=1)
    places = np.round((n_distinct[:, None] - 1) * [0.1, 0.5, 0.9]).astype(int)
    low, centres, high = np.take_along_axis(probe, places, axis=1).T
    above, below = np.fmax.reduce(columns, axis=1) / 2, np.fmin.reduce(columns, axis=1) / 2
    radii = np.where(n_distinct > FARTHEST_ROWS, high / 2 - low / 2, np.nan)
    return centres, radii, np.fmax(above - centres, centres - below)


def gap_codes(x: Array, counts: Array, centre: float, radius: float) -> Array:
    """Return a low and a high interval of values, such as 99999, too remote to be measurements.

    Each runs outwards from the nearest such value, so that it holds new ones too, or ends in NaN.
    """
    remote = np.abs(x / 2 - centre) / REMOTE > radius
    values, places = np.unique(x[remote], return_inverse=True)
    is_shared = np.bincount(places, counts[remote], len(values)) > 1
    codes = values[is_shared | (np.abs(values / 2 - centre) / REMOTE**2 > radius)]
    below, above = codes[codes / 2 < centre], codes[codes / 2 > centre]
    low, high = np.fmax.reduce(below, initial=np.nan), np.fmin.reduce(above, initial=np.nan)
    return np.array([[-np.inf, low], [high, np.inf]])


def without_codes(x: Array, intervals: Array) -> Array:
    """Return a column with a gap for each value that lies in one of the intervals."""
    is_code = np.any((intervals[:, :1] <= x) & (x <= intervals[:, 1:]), axis=0)
    return np.where(is_code, np.nan, x)


def leverage_weights(x: Array, weights: Array, counts: Array, centre: float) -> Array:
    """Return Mallows's weights: one, except for rows that would decide a column's slope alone."""
    kept, distances = np.ones(len(x)), np.nan_to_num(np.abs(x / 2 - centre))
    if not ((farthest := min(FARTHEST_ROWS, len(x) // 10)) and distances.any()):
        return kept
    distances /= distances.max()
    ranks = [-((farthest + 1) ** 2), -farthest - 1]
    order = np.argpartition(distances, ranks)
    far, (inner, outer), squares = (
        order[-farthest:],
        distances[order[ranks]],
        weights * distances**2,
    )
    own = squares[far] * np.minimum(farthest / counts[far], 1)
    squares[far] -= own
    # Among few rows, one may well hold a large share of an ordinary column's sum of squares.
    allowed = squares.sum() * (MOST_LEVERAGE + 100 / counts.sum())
    # A long tail is no outlier either. Two earlier ranks give its power law, and so its end.
    expected = min(TAIL_SLACK * outer**2 / (inner + 1e-100), 1.0)
    if allowed > 0:
        limits = np.maximum(allowed, weights[far] / counts[far] * expected**2)
        kept[far] = limits / np.maximum(own, limits)
    return kept
