"""Weighted statistics."""

import numpy as np
from numpy.typing import ArrayLike

from skstructest._typing import Array


def effective_size(weights: Array, counts: Array | float = 1.0) -> float:
    """Return Kish's effective size, where each weight is shared by ``counts`` observations."""
    shares = weights / weights.sum()
    return float(1 / (shares @ (shares / counts)))


def weighted_quantiles(values: Array, weights: Array, levels: ArrayLike) -> Array:
    """Return quantiles that move continuously with the values and their weights."""
    order = np.argsort(values, kind="stable")
    shares = weights[order] / weights.sum()
    return np.interp(np.asarray(levels), shares.cumsum() - shares / 2, values[order])


def spaced_rows(n_rows: int, most: int) -> Array:
    """Return the positions of at most ``most`` evenly spaced rows."""
    count = min(n_rows, most)
    return ((np.arange(count) + 0.5) * (n_rows / count)).astype(np.intp)


def nearest_of(values: Array, x: Array) -> Array:
    """Return the nearest of some sorted values to each of x."""
    return values[(values[:-1] / 2 + values[1:] / 2).searchsorted(x)]


def mirrored(x: Array, low: float, high: float) -> Array:
    """Reflect values in two ends until they lie between, so that none pile up on an end."""
    folded = high - np.abs((x - low) % (2 * (high - low)) - (high - low))
    return np.where((x < low) | (x > high), folded, x)


def two_values(x: Array) -> tuple[float, float] | None:
    """Return a column's two values, gaps aside, or None if it has another number of them."""
    if len(np.unique(x[:100])) > 3:
        return None
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    return (low, high) if low < high and not np.any((low < x) & (x < high)) else None
