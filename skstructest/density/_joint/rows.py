"""Rows in a standard form, which forgets their order and the scale of their weights."""

import numpy as np

from skstructest._typing import Array

# A larger table is thinned to this many rows, which bounds the cost of every later step.
MAX_ROWS = 50_000
# Values this many floating-point steps apart differ by rounding error alone.
ROUNDING_STEPS = 8
# Equal rows are separate observations if chance alone would give this share of rows a twin.
CHANCE_TWINS = 0.1
# The finest common step that is sought, as a divisor of the smallest size.
MAX_DIVISOR = 1000
# How far a multiple of the smallest size may be from whole: loose enough for float32 data.
WHOLE_TOLERANCE = 1e-3
# The effective sample size ignores weight above this quantile, so one row cannot swamp it.
HEAVY_ROWS = 0.99


def quantiles(x: Array, counts: Array, levels: Array | list[float]) -> Array:
    """Return weighted quantiles, interpolated so that they move smoothly with the weights."""
    order = np.argsort(x)
    ranks = np.cumsum(counts[order]) - counts[order] / 2
    return np.interp(np.multiply(levels, counts.sum()), ranks, x[order])


def common_step(sizes: Array) -> float | None:
    """Return the largest number of which all the positive ``sizes`` are multiples, if any."""
    smallest = sizes.min()
    # Rounding error hides whether a far larger size is whole.
    ratios = np.unique(sizes[sizes / MAX_DIVISOR**2 < smallest] / smallest)
    divisors = np.arange(1, MAX_DIVISOR + 1)
    multiples = np.outer(divisors, ratios[:: 1 + len(ratios) // 100])
    whole = np.abs(multiples - multiples.round()).max(axis=1) < WHOLE_TOLERANCE / divisors
    return float(smallest / divisors[whole][0]) if whole.any() else None


def standard_rows(
    X: Array, weights: Array | None, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Return independent rows in random order, and how many observations each is worth."""
    rows, masses = _merge_rows(X, np.ones(len(X)) if weights is None else weights)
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
    return np.column_stack([_merge_near_ties(x) for x in rows[order].T]), counts


def effective_counts(masses: Array) -> Array:
    """Rescale weights so that they add up to the effective sample size."""
    capped = np.minimum(masses, np.quantile(masses, HEAVY_ROWS))
    return masses * capped.sum() / (capped @ capped)


def _merge_rows(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sorted distinct rows that have any weight, and the total weight of each."""
    order = np.argsort(X[:, 0])
    if (np.diff(X[order, 0]) == 0).any():
        order = np.lexsort(X.T[::-1])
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


def _merge_near_ties(x: Array) -> Array:
    values, inverse = np.unique(x, return_inverse=True)
    # A value that should be zero carries the rounding error of the column's typical size.
    typical = np.median(np.abs(x[x != 0])) if x.any() else 0.0
    errors = ROUNDING_STEPS * np.spacing(np.maximum(np.abs(values[1:]), typical))
    new = np.r_[True, np.diff(values) > errors]
    return values[new][np.cumsum(new) - 1][inverse]
