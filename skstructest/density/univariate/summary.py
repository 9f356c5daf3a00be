"""A bounded, mergeable record of one column: all that the adaptive method needs of it."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import UNBOUNDED
from skstructest.density.univariate.histogram import GAP_SHARE, Histogram, add, coarsen
from skstructest.density.univariate.lattice import SAME_MASS, cells, dispersion, is_lattice

# Distinct values kept exactly, and bins kept beyond that: several to the finest detail that a
# hundred million rows can show.
CAPACITY = 4096
# Long samples are first cut into this many runs, so that nothing else touches every row.
RUNS = 2**14
# The widest runs are taken value by value, which finds outliers and the gaps between modes:
# as many as coarsening keeps.
OPENED_RUNS = int(CAPACITY * GAP_SHARE)
# A run that is not this many times as wide as a neighbour hides no gap, and stays closed.
UNEVEN_RUN = np.sqrt(2)
# Runs with this share of the mass are opened too, such as the first of a long list of counts.
HEAVY_RUN = 1e-3
# On a lattice, a value that outweighs its neighbours this many times may be a heap.
PROMINENT = 4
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
        return x, np.broadcast_to(1.0, len(x)) if weights is None else weights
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
    if weights is None and len(values) == len(x) > CAPACITY and not is_lattice(values, masses):
        # Without ties the runs' lengths say it all, which saves several passes over the data.
        starts, ends = _runs(values, masses)
        shares = (ends - starts + 1) / total
        runs = Histogram.of_runs(values[starts], values[ends], shares, shares / total)
        return Summary(np.empty(0), np.empty(0), coarsen(runs, CAPACITY), total)
    masses = masses / total
    return _bounded(values, masses, [], total)


def merge(first: Summary, second: Summary) -> Summary:
    """Summarise the rows of both."""
    total = first.total_weight + second.total_weight
    if total == np.inf:
        raise ValueError("The weights are too large to add up. Rescale them in every chunk.")
    parts = [(part, part.total_weight / total) for part in (first, second)]
    values, masses = merge_ties(
        np.r_[first.values, second.values],
        np.concatenate([part.masses * share for part, share in parts]),
    )
    pooled = [part.pooled.scaled(share) for part, share in parts if part.pooled is not None]
    return _bounded(values, masses, pooled, total)


def _bounded(values: Array, masses: Array, pooled: list[Histogram], total: float) -> Summary:
    """Pool the lighter values once there are too many to keep. Overwrites ``masses``."""
    if len(values) > CAPACITY:
        rounded = is_lattice(values, masses)
        kept = _heaviest(masses)
        if rounded:
            # A lattice is pooled whole, as no part of it would show the cells.
            around = masses.take(kept[:, None] + [-2, -1, 1, 2], mode="wrap")
            kept = kept[masses[kept] > PROMINENT * np.sort(around)[:, -2]]
        heavy, masses[kept] = masses[kept], 0
        pooled = [*pooled, _pool(values, masses, rounded)]
        values, masses = values[kept], heavy
    histogram = add(pooled) if pooled else None
    if histogram is not None and len(histogram.masses) > CAPACITY:
        histogram = coarsen(histogram, CAPACITY)
    return Summary(values, masses, histogram, total)


def _heaviest(masses: Array) -> Array:
    """Return where the heaviest masses lie, for at most half of the capacity."""
    tied = masses[masses > masses.min() * SAME_MASS]
    most = CAPACITY // 2
    cut = np.partition(tied, -most)[-most] if len(tied) > most else masses.min()
    return np.flatnonzero(masses > cut * SAME_MASS)


def _runs(values: Array, masses: Array) -> tuple[Array, Array]:
    """Cut sorted values into runs, and return the first and last position of each."""
    length = -(-len(values) // RUNS)
    starts = np.arange(0, len(values), length)
    widths = np.diff(np.r_[values[starts], values[-1]])
    padded = np.pad(widths, 1)
    uneven = np.flatnonzero(widths > UNEVEN_RUN * np.minimum(padded[:-2], padded[2:]))
    widest = uneven[np.argsort(widths[uneven])[-OPENED_RUNS:]]
    totals = np.add.reduceat(masses, starts)
    heavy = np.flatnonzero(totals > HEAVY_RUN * totals.sum())
    opened = (starts[np.r_[widest, heavy], None] + np.arange(length)).ravel()
    starts = np.sort(np.r_[starts, opened[opened < len(values)], len(values)])
    firsts = np.flatnonzero(np.diff(starts))
    return starts[firsts], starts[firsts + 1] - 1


def _pool(values: Array, masses: Array, rounded: bool) -> Histogram:
    """Bin sorted values into runs, while their ties can still be read."""
    starts, ends = _runs(values, masses)
    totals = np.add.reduceat(masses, starts)
    if not rounded:
        variances = np.add.reduceat(masses**2, starts)
        return Histogram.of_runs(values[starts], values[ends], totals, variances)
    # A cell depends on the two neighbours alone.
    near = np.unique((starts[:, None] + np.arange(-2, 2)) % len(values))
    lows, highs = cells(values[near], UNBOUNDED)
    lows, highs = lows[np.searchsorted(near, starts)], highs[np.searchsorted(near, ends)]
    return Histogram.of_runs(lows, highs, totals, totals * dispersion(values, masses))
