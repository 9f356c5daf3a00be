"""A bounded, mergeable record of one column: all that the adaptive method needs of it."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density._histogram import Histogram, add, coarsen
from skstructest.density._lattice import dispersion, is_lattice

# Distinct values kept exactly, and bins kept beyond that: several to the finest detail that a
# hundred million rows can show.
CAPACITY = 4096
# Long samples are first cut into this many runs, so that nothing else touches every row.
RUNS = 2**14
# The widest runs are taken value by value, which finds outliers and the gaps between modes.
OPENED_RUNS = 64
# A value that outweighs an average bin this many times stays exact: it may be a heap.
HEAVY = 2.5
# Ranges and tails are computed at a few thousand times the data's size, and must not overflow.
LARGEST_VALUE = 1e300


@dataclass(frozen=True, eq=False)
class Summary:
    """Exact values with their shares of the total weight, and a histogram of any others."""

    values: Array
    masses: Array
    pooled: Histogram | None
    total_weight: float


def merge_ties(x: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted distinct values that have any weight, and the total weight of each."""
    if weights is None:
        x = np.sort(x)
    else:
        order = np.argsort(x)
        order = order[(weights > 0)[order]]
        x, weights = x[order], weights[order]
        del order
    changes = np.r_[True, x[1:] != x[:-1], True]
    if changes.all():
        return x, np.ones(len(x)) if weights is None else weights
    x, starts = x[changes[:-1]], np.flatnonzero(changes)
    if weights is None:
        return x, np.subtract(starts[1:], starts[:-1], dtype=float)
    return x, np.add.reduceat(weights, starts[:-1])


def summarise(x: Array, weights: Array | None) -> Summary:
    """Summarise a sample. The result depends on neither the rows' order nor their repetition."""
    values, masses = merge_ties(x, weights)
    if max(-float(values[0]), float(values[-1])) > LARGEST_VALUE:
        raise ValueError(
            f"X holds a value beyond ±{LARGEST_VALUE:g}. Remove it if it marks missing data, "
            "or rescale the column."
        )
    total = float(masses.sum())
    masses /= total
    return _bounded(values, masses, [], total)


def merge(first: Summary, second: Summary) -> Summary:
    """Summarise the rows of both."""
    total = first.total_weight + second.total_weight
    parts = [(part, part.total_weight / total) for part in (first, second)]
    values, masses = merge_ties(
        np.r_[first.values, second.values],
        np.concatenate([part.masses * share for part, share in parts]),
    )
    pooled = [part.pooled.scaled(share) for part, share in parts if part.pooled is not None]
    return _bounded(values, masses, pooled, total)


def _bounded(values: Array, masses: Array, pooled: list[Histogram], total: float) -> Summary:
    """Pool all but the heavy values once there are too many to keep. Overwrites ``masses``."""
    if not pooled and len(values) <= CAPACITY:
        return Summary(values.astype(float), masses, None, total)
    heavy = np.flatnonzero(masses > HEAVY / CAPACITY)
    exact = values[heavy].astype(float), masses[heavy]
    if len(heavy) < len(values):
        masses[heavy] = 0
        pooled = [*pooled, _pool(values, masses)]
    histogram = add(pooled)
    if len(histogram.masses) > CAPACITY:
        histogram = coarsen(histogram, CAPACITY)
    return Summary(*exact, histogram, total)


def _pool(values: Array, masses: Array) -> Histogram:
    """Bin sorted values into runs, while their ties can still be read."""
    length = -(-len(values) // RUNS)
    starts = np.arange(0, len(values), length)
    widths = np.diff(np.r_[values[starts], values[-1]].astype(float))
    opened = starts[np.argsort(widths)[-OPENED_RUNS:], None] + np.arange(length)
    starts = np.union1d(starts, opened[opened < len(values)])
    lows, highs = values[starts], np.r_[values[starts[1:] - 1], values[-1]]
    totals = np.add.reduceat(masses, starts)
    variances = np.add.reduceat(masses**2, starts)
    if is_lattice(values, masses):
        variances = np.minimum(variances, dispersion(masses) * totals)
    return Histogram.of_runs(lows.astype(float), highs.astype(float), totals, variances)
