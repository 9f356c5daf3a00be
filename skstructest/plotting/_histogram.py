"""Bars that stay true to rounded values and heaps."""

import numpy as np

from skstructest._typing import Array

# Bars across the view: more would be thinner than a line, and fewer show no shape.
MIN_BINS, MAX_BINS = 10, 100
# Fewer common values than this are heaps, and say nothing of how the others are rounded.
LATTICE_VALUES = 5
# Steps finer than this share of a bar draw no comb.
FINEST_STEP = 1e-6
# A heap is a value that alone makes its bar this many times as tall as both of its neighbours.
HEAP_RATIO = 3


def histogram(values: Array, weights: Array, limits: Array) -> tuple[Array, Array, float]:
    """Return bin edges, densities, and the greatest density of a bar that holds no heap.

    Rows out of view count in the total, so the bars are on the scale of the true density.
    """
    seen = (values >= limits[0]) & (values <= limits[1])
    if not seen.any():
        return limits, np.zeros(1), 0.0
    distinct, places, counts = np.unique(values[seen], return_inverse=True, return_counts=True)
    masses = np.bincount(places, weights[seen] / weights.sum())
    width = np.ptp(limits) / np.clip(3 * len(values) ** 0.4, MIN_BINS, MAX_BINS)
    edges = _edges(distinct, counts, width)
    bins = np.searchsorted(edges[1:-1], distinct, side="right")
    bars, heaviest = np.bincount(bins, masses, len(edges) - 1), np.zeros(len(edges) - 1)
    np.maximum.at(heaviest, bins, masses)
    beside = np.maximum(np.r_[bars[1:], 0], np.r_[0, bars[:-1]])
    heaps = heaviest > np.maximum(HEAP_RATIO * beside, bars / 2)
    heights = bars / np.diff(edges)
    return edges, heights, float(heights[~heaps].max(initial=0))


def _edges(distinct: Array, counts: Array, width: float) -> Array:
    """Return bins of about this width that hold whole steps, or rounded data would draw a comb."""
    # Real data are often rounded only in part, so read the step from the more common values.
    common = distinct[counts >= np.median(counts.repeat(counts))]
    if len(common) < LATTICE_VALUES:
        common = distinct
    step = np.quantile(np.diff(common), 0.25, method="lower") if len(common) > 1 else width
    step = max(step, FINEST_STEP * width)
    start = common[0] - step * (np.round((common[0] - distinct[0]) / step) + 0.5)
    start = min(start, distinct[0])
    steps = (distinct[-1] - start) // step + 1
    bins = np.ceil(steps / max(1, round(width / step)))
    # Sharing the steps out evenly keeps the last bar from reaching past a hard edge.
    return np.unique(start + step * np.ceil(steps / bins) * np.arange(bins + 1))
