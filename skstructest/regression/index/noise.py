"""The noise: its variance along the indices, and how far to trust large residuals."""

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.grid import Grid
from skstructest.regression.index.sample import spaced_rows

# Each window's variance leans on that of the next wider one as if it were this many rows.
PRIOR_ROWS = 12.0
# A narrower window must improve the likelihood by this many standard errors.
EVIDENCE = 1.0
# The least variance, for a response of unit variance; it keeps noiseless fits finite.
FLOOR = 1e-20
# Huber's limits to try, in median absolute deviations, and the variance that one must save.
CLIPS = (4.0, 2.5, 1.5)
CLIP_SAVING = 0.1
# Rows enough to place those limits and choose among them.
CLIP_ROWS = 50_000
# Equal rows of X matter once they are this share of the rows that are probed for them.
TIED_SHARE, TIE_PROBE_ROWS = 0.05, 20_000


def noise_variance(grid: Grid, residuals: Array, weights: Array) -> Array:
    """Smooth squared residuals over the nodes, as widely as their likelihood allows."""
    sums = np.array([grid.total(weights * (residuals**2 + FLOOR)), grid.total(weights)])
    squares, mass = sums
    best = wider = left_out = np.full(len(mass), squares.sum() / mass.sum())
    best_loss = squares / best + mass * np.log(best)
    n_indices, size = grid.knots.shape
    for width in size / 2.0 ** np.arange(2, min(np.log2(size), 6.5)):
        local = grid.smooth(sums, [width] * n_indices)
        others = np.maximum(local - sums, 0)
        wider = (local[0] + PRIOR_ROWS * wider) / (local[1] + PRIOR_ROWS)
        left_out = (others[0] + PRIOR_ROWS * left_out) / (others[1] + PRIOR_ROWS)
        loss = squares / left_out + mass * np.log(left_out)
        gain = best_loss - loss
        if gain.sum() > EVIDENCE * np.sqrt(gain @ gain):
            best, best_loss = wider, loss
    return best


def tame(residuals: Array, weights: Array) -> Array:
    """Return Huber's pseudo-residuals if they vary less than these standardised ones.

    They are centred, so skewed noise shifts nothing, and scaled so that a least-squares step
    on them is a Newton step on Huber's loss.
    """
    rows = spaced_rows(len(residuals), CLIP_ROWS)
    centre = np.median(residuals[rows])
    centred, few_weights = residuals[rows] - centre, weights[rows]
    best, least = None, (1 - CLIP_SAVING) * np.average(residuals**2, weights=weights)
    for limit in np.median(np.abs(centred)) * np.array(CLIPS):
        variance = np.average(_huber(centred, few_weights, limit) ** 2, weights=few_weights)
        if 0 < variance < least:
            best, least = limit, variance
    return residuals if best is None else _huber(residuals - centre, weights, best)


def _huber(centred: Array, weights: Array, limit: float) -> Array:
    shares, clipped = weights / weights.sum(), np.clip(centred, -limit, limit)
    return (clipped - shares @ clipped) / max(shares @ (clipped == centred), 0.5)


def shared_misfit(grid: Grid, index: Array, errors: Array, weights: Array) -> Array | float:
    """Return how many times noisier each row counts because rows with its x share one misfit.

    Where one index is not enough, equal rows of X err together, and would pass for fine detail
    of the link. ``errors`` are residuals in units of the noise. The shared variance is read from
    how different rows of X disagree at one node, which no link could explain.
    """
    # Rounding keeps equal rows equal, whichever way their products were summed.
    keys = (index @ np.sqrt(np.arange(2, 2 + index.shape[1]))).round(10)
    probe = keys[spaced_rows(len(keys), TIE_PROBE_ROWS)]
    if len(np.unique(probe)) > (1 - TIED_SHARE) * len(probe):
        return 1.0
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    sizes, nodes = np.bincount(groups, weights), grid.cells[first]
    means = np.bincount(groups, weights * errors) / sizes
    node_sizes = np.bincount(nodes, sizes)[nodes]
    deviations = means - np.bincount(nodes, sizes * means)[nodes] / node_sizes
    # A one-way analysis of variance, in which chance is given two standard deviations.
    others = 1 - sizes / node_sizes
    chance = others @ (np.bincount(groups, weights**2) / sizes)
    excess = sizes @ deviations**2 - chance - 2 * np.sqrt(2 * abs(chance))
    if excess <= 0 or sizes @ others < 1:
        return 1.0
    shared = np.maximum(excess / (sizes @ others), means**2)
    return 1 + shared[groups] * (sizes[groups] - weights)
