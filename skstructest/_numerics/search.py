"""Find many unsorted values among knots, several times faster than a binary search does."""

from collections.abc import Callable

import numpy as np

from skstructest._typing import Array

# Buckets of the table that speeds up long searches: enough that few of them hold a knot.
BUCKETS = 2**17


def searcher(knots: Array, n_queries: int) -> Callable[[Array], Array]:
    """Return a function that finds the segment of each value.

    For many queries, a table of equal buckets answers in constant time. Buckets that hold a knot,
    and the two that catch all far queries, are left to the binary search.
    """
    inner = knots[1:-1]
    low, high = knots[len(knots) // 200], knots[-1 - len(knots) // 200]
    n_buckets = min(n_queries, BUCKETS)
    if n_queries < 2 * len(knots) or high - low < 1e-290:
        return lambda x: inner.searchsorted(x, side="right")

    def bucket(x: Array) -> Array:
        # fmin and fmax give gaps a bucket too.
        places = np.fmax(np.fmin(x, high), low) - low
        places *= n_buckets / (high - low)
        return places.astype(np.intp)

    held = np.bincount(bucket(inner), minlength=n_buckets + 1)
    table = np.where(held, -1, held.cumsum())
    table[[0, -1]] = -1

    def locate(x: Array) -> Array:
        segment = table.take(bucket(x))
        unsure = np.flatnonzero(segment < 0)
        segment[unsure] = inner.searchsorted(x[unsure], side="right")
        return segment

    return locate


def segments(knots: Array, x: Array) -> tuple[Array, Array]:
    """Return each value's segment and its share of the way along it, which stops at the ends."""
    segment = searcher(knots, len(x))(x)
    shares = x.clip(knots[0], knots[-1]) - knots.take(segment)
    shares /= np.diff(knots).take(segment)
    return segment, shares


def interpolate(x: Array, knots: Array, values: Array) -> Array:
    """Do as numpy.interp does."""
    segment, shares = segments(knots, x)
    return values.take(segment) + shares * np.diff(values).take(segment)


def count_below(is_below: Callable[[Array], Array], size: int, n_queries: int) -> Array:
    """Search many sorted tables at once. ``is_below`` tests one entry of each query's own table."""
    counts = np.zeros(n_queries, dtype=np.intp)
    for stride in 2 ** np.arange(size.bit_length())[::-1]:
        ahead = counts + stride
        counts += stride * ((ahead <= size) & is_below(np.minimum(ahead, size) - 1))
    return counts
