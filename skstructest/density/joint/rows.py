"""Rows in a standard form, which forgets their order and the scale of their weights."""

import numpy as np

from skstructest._typing import Array

# A larger table is thinned to this many rows, which bounds the cost of every later step.
MAX_ROWS = 50_000
# Values differ by rounding error alone if they are this many floats apart or, as differences of
# larger numbers may be, this share of the column's spread.
ROUNDING_FLOATS, ROUNDING_SHARE = 8, 1e-12
# A run of such values that spans more of those errors than this is a dense sample far from zero.
LONGEST_RUN = 8
# Sums within this share of each other are tied, so that rounding error cannot pick the winner.
TIE = 1e-9
# Equal rows are separate observations if chance alone would give this share of rows a twin.
CHANCE_TWINS = 0.1
# The finest common step that is sought, as a divisor of the smallest size.
MAX_DIVISOR = 1000
# Nor is a step sought that the largest size holds more often than this: rounding would decide.
MAX_MULTIPLE = 10**5
# How far a multiple of the smallest size may be from whole: loose enough for float32 data, and
# irrational, so that no lattice lies on the limit.
WHOLE_TOLERANCE = np.pi / 3000
# The effective sample size ignores weight above this quantile, so one row cannot swamp it.
HEAVY_ROWS = 0.99


def quantiles(x: Array, counts: Array, levels: Array | list[float]) -> Array:
    """Return weighted quantiles, interpolated so that they move smoothly with the weights."""
    order = np.argsort(x, kind="stable")
    ranks = np.cumsum(counts[order]) - counts[order] / 2
    return np.interp(np.multiply(levels, counts.sum()), ranks, x[order])


def first_largest(totals: Array) -> int:
    """Return the place of the first total that equals the largest, up to rounding error."""
    return int(np.argmax(totals >= totals.max() - TIE * abs(totals.max())))


def times_neighbours(ties: Array) -> Array:
    """Divide the count of each sorted value by the larger of the two counts beside it."""
    padded = np.r_[1, ties, 1]
    return ties / np.maximum(padded[:-2], padded[2:])


def common_step(sizes: Array) -> float | None:
    """Return the largest number of which all the positive ``sizes`` are multiples, if any."""
    smallest = sizes.min()
    # Rounding error hides whether a far larger size is whole.
    ratios = np.sort(sizes[sizes / MAX_DIVISOR**2 < smallest] / smallest)
    ratios = ratios[np.diff(ratios, prepend=0) > WHOLE_TOLERANCE / MAX_DIVISOR]
    divisors = np.arange(1, np.clip(round(MAX_MULTIPLE / ratios[-1]), 1, MAX_DIVISOR) + 1)
    multiples = np.outer(divisors, ratios[:: 1 + len(ratios) // 100])
    whole = np.abs(multiples - multiples.round()).max(axis=1) < WHOLE_TOLERANCE / divisors
    return float(smallest / divisors[whole][0]) if whole.any() else None


def standard_rows(
    X: Array, weights: Array | None, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Return independent rows in random order, and how many observations each is worth."""
    rows, masses = _merge_rows(X, np.ones(len(X)) if weights is None else weights)
    if _join_near_ties(rows):
        # Rounding error must neither keep equal rows apart nor decide their order.
        rows, masses = _merge_rows(rows, masses)
    order = rng.permutation(len(rows))
    masses = masses[order] / masses.max()
    if _twins_arise_by_chance(rows[order[:MAX_ROWS]]):
        total = masses.sum() / max(common_step(masses) or masses.min(), 1 / MAX_ROWS)
        order = order[_resample(masses, round(min(total, MAX_ROWS)))]
        order, masses = rng.permutation(order), np.ones(len(order))
    elif len(order) > MAX_ROWS:
        kept, masses = np.unique(_resample(masses, MAX_ROWS), return_counts=True)
        order = order[kept]
    # Single precision erases the rounding error that rescaled weights leave.
    counts = effective_counts(masses.astype(np.float32).astype(float))
    return rows[order], counts


def effective_counts(masses: Array) -> Array:
    """Rescale weights so that they add up to the effective sample size."""
    capped = np.minimum(masses, np.quantile(masses, HEAVY_ROWS))
    return masses * capped.sum() / (capped @ capped)


def _merge_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sorted distinct rows that have any weight, and the total weight of each."""
    order = np.argsort(X[:, 0])
    # Sorting by every column is slow, so it is kept for the rows that tie in the first.
    same = np.diff(X[order, 0]) == 0
    tied = np.r_[same, False] | np.r_[False, same]
    order[tied] = order[tied][np.lexsort(X[order[tied]].T[::-1])]
    weights = weights / weights.max()
    order = order[weights[order] > np.finfo(np.float32).tiny]
    rows = X[order]
    starts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    masses = np.add.reduceat(weights[order], starts)
    return (rows if len(starts) == len(rows) else rows[starts]), masses


def _twins_arise_by_chance(rows: Array) -> bool:
    """Tell a table of counts, whose equal rows are evidence, from copies of measured rows."""
    shares = (np.unique(x, return_counts=True)[1] / len(x) for x in rows.T)
    log_chance = sum(np.log(share @ share) for share in shares)
    return bool(log_chance + np.log(len(rows)) > np.log(CHANCE_TWINS))


def _resample(masses: Array, size: int) -> Array:
    """Return ``size`` indices, each as nearly in proportion to its mass as whole numbers allow."""
    # An irrational offset keeps the probes off the boundaries between equal masses.
    probes = (np.arange(size) + np.sqrt(0.5)) / size
    return np.searchsorted(np.cumsum(masses), probes * masses.sum())


def _join_near_ties(rows: Array) -> bool:
    """Make values that differ by rounding error alone equal, in place. Tell whether any did."""
    changed = False
    for x in rows.T:
        values = np.unique(x)
        # A value that should be zero carries the rounding error of the column's typical size.
        typical = np.median(np.abs(x[x != 0])) if x.any() else 0.0
        errors = np.maximum(
            ROUNDING_FLOATS * np.spacing(np.maximum(np.abs(values), typical)),
            ROUNDING_SHARE * np.median(np.abs(x - np.median(x))),
        )
        firsts = np.flatnonzero(np.r_[True, np.diff(values) > errors[1:]])
        lasts = np.r_[firsts[1:], len(values)] - 1
        joined = (firsts < lasts) & (values[lasts] - values[firsts] <= LONGEST_RUN * errors[lasts])
        if joined.any():
            lows, highs = values[firsts[joined]], values[lasts[joined]]
            run = np.searchsorted(highs[:-1], x)
            np.copyto(x, lows[run], where=(lows[run] <= x) & (x <= highs[run]))
            changed = True
    return changed
