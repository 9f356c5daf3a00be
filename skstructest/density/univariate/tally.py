"""A bounded, mergeable record of one column: all that the default method needs of it."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from skstructest._table.grids import count_decimals, join_blurred
from skstructest._table.resolution import PROMINENCE, read_values
from skstructest._typing import Array
from skstructest.density.univariate.histogram import Histogram, add, coarsen

# Distinct values kept exactly. Beyond that, the lighter ones are pooled into half as many runs.
CAPACITY = 2**14
# Long columns are tallied in slices, so that no temporary is as long as they are.
SLICE = 2**20
# Ranges and tails are computed at a few thousand times the data's size, and must not overflow.
LARGEST_VALUE = 1e300


@dataclass(frozen=True, eq=False)
class Tally:
    """Sorted, distinct values with their shares of the weight, and a histogram of any others."""

    values: Array
    masses: Array
    counts: Array  # the independent observations behind each mass
    pooled: Histogram | None
    total_weight: float
    ends: tuple[float, float]
    decimals: float


def tally_rows(x: Array, weights: Array | None = None, counts: Array | None = None) -> Tally:
    """Tally values in any order, skipping gaps. Each weight is shared by a count of rows."""
    if weights is None:
        x = np.sort(x)
    else:
        order = np.argsort(x)
        order = order[(weights > 0)[order]]
        x, weights, counts = x[order], weights[order], None if counts is None else counts[order]
    x = x[: np.searchsorted(x, x.dtype.type(np.nan))]
    if not len(x):
        raise ValueError("X holds no value that has weight, only gaps (NaN). Pass some numbers.")
    if max(-float(x[0]), float(x[-1])) > LARGEST_VALUE:
        raise ValueError(
            f"X holds a value beyond ±{LARGEST_VALUE:g}. Remove it if it marks missing data, "
            "or rescale the column."
        )
    fences = np.unique(np.append(np.searchsorted(x, x[::SLICE]), len(x)))
    slices = (
        [None if field is None else field[start:stop] for field in (x, weights, counts)]
        for start, stop in pairwise(fences)
    )
    return merge(*(_tally_sorted(*fields) for fields in slices))


def merge(*tallies: Tally) -> Tally:
    """Tally the rows of all."""
    if len(tallies) == 1:
        return tallies[0]
    total = sum(tally.total_weight for tally in tallies)
    if total == np.inf:
        raise ValueError("The weights are too large to add up. Rescale them in every chunk.")
    parts = [(tally, tally.total_weight / total) for tally in tallies]
    rows = np.hstack([[t.values, t.masses * share, t.counts] for t, share in parts])
    rows = rows[:, np.argsort(rows[0], kind="stable")]
    pooled = [tally.pooled.scaled(share) for tally, share in parts if tally.pooled is not None]
    ends = min(tally.ends[0] for tally in tallies), max(tally.ends[1] for tally in tallies)
    decimals = max(tally.decimals for tally in tallies)
    whole = Tally(*_distinct(*rows[:, rows[1] > 0]), None, total, ends, decimals)
    return _bounded(whole, pooled)


def _tally_sorted(x: Array, weights: Array | None, counts: Array | None) -> Tally:
    if weights is None:
        fences = np.flatnonzero(np.concatenate([[True], x[1:] != x[:-1], [True]]))
        x = x if len(fences) > len(x) else x[fences[:-1]]
        weights = counts = np.subtract(fences[1:], fences[:-1], dtype=float)
    total = float(weights.sum())
    counts = np.ones(len(x)) if counts is None else counts
    values, masses, counts = _distinct(x.astype(float, copy=False), weights / total, counts)
    ends = float(values[0]), float(values[-1])
    return _bounded(Tally(values, masses, counts, None, total, ends, count_decimals(values)), [])


def _distinct(values: Array, masses: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Merge sorted values that are equal, and then those that are equal but for arithmetic."""
    if not (changes := values[1:] != values[:-1]).all():
        starts = np.flatnonzero(np.append(True, changes))
        values, (masses, counts) = values[starts], _merged(masses, counts, starts)
    if len(values) > 1:
        starts, values = join_blurred(values)
        if len(starts) < len(masses):
            masses, counts = _merged(masses, counts, starts)
    return values, masses, counts


def _merged(masses: Array, counts: Array, starts: Array) -> tuple[Array, Array]:
    """Return each run's mass, and Kish's count of the observations in it."""
    totals = np.add.reduceat(masses, starts)
    shares = masses / np.repeat(totals, np.diff(starts, append=len(masses)))
    return totals, 1 / np.add.reduceat(shares**2 / counts, starts)


def _bounded(tally: Tally, pooled: list[Histogram]) -> Tally:
    """Pool all values but the most tied once there are too many, and add histograms to them."""
    if len(tally.values) > CAPACITY:
        tied = tally.counts[tally.counts > np.sqrt(2)]
        room = CAPACITY // 4
        usual = np.partition(tied, -room)[-room] if len(tied) > room else 1
        kept = tally.counts > np.sqrt(2) * PROMINENCE * usual
        fields = tally.values, tally.masses, tally.counts
        pooled = [*pooled, _pool(*((field[~kept] for field in fields) if kept.any() else fields))]
        values, masses, counts = (field[kept] for field in fields)
        tally = replace(tally, values=values, masses=masses, counts=counts)
    if len(pooled) > 1:
        pooled = [coarsen(add(pooled), CAPACITY // 2)]
    return replace(tally, pooled=pooled[0] if pooled else None)


def _pool(values: Array, masses: Array, counts: Array) -> Histogram:
    """Bin values into runs. Their middle stretch shows their step, and what their ties are worth."""
    middle = slice(len(values) // 2 - 500, len(values) // 2 + 500)
    reading = read_values(values[middle], masses[middle], counts[middle])
    runs = coarsen(Histogram(values, values, masses, masses**2 / counts), CAPACITY // 2)
    noise = sum(variances.sum() for _, variances in reading.layers)
    dispersion = max(noise / (masses[middle] ** 2 / counts[middle]).sum(), 1)
    room = np.minimum(runs.lows[1:] - runs.highs[:-1], reading.step) / 2
    lows = runs.lows - np.append(reading.step / 2, room)
    highs = np.minimum(runs.highs + np.append(room, reading.step / 2), np.append(lows[1:], np.inf))
    return Histogram(lows, highs, runs.masses, runs.variances * dispersion)
