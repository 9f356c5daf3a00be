"""The variance of the noise, along the indices and with a row's weight."""

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index.grid import Grid

# Each window's variance leans on that of the next wider one as if it were this many rows.
PRIOR_ROWS = 12.0
# The least variance, for a response of unit variance; it keeps noiseless fits finite.
FLOOR = 1e-20
# Rows count as tied if they share one of this many places along the index.
TIE_PLACES = 2**17
# If this many rows show no tie, any among the rest are too few to matter.
TIE_PROBE_ROWS = 10_000


def relative_variances(squares: Array, weights: Array, counts: Array) -> Array:
    """Return each row's noise beside a typical row's, as a power of its weight.

    An exposure makes a row precise, a survey weight does not, and the residuals say which it is.
    """
    own = weights / counts * (counts.sum() / weights.sum())
    if np.ptp(own) < 1e-9:
        return np.ones(len(own))
    options = own ** -np.linspace(0, 1, 5)[:, None]
    costs = counts.sum() * np.log((squares + FLOOR) / options @ counts) + np.log(options) @ counts
    return options[costs.argmin()]


def shared_misfit(index: Array, residuals: Array, weights: Array, counts: Array) -> Array | float:
    """Return how many times noisier each row counts because rows with its index share one misfit.

    Where one index is not enough, equal rows of X err together, and would pass for fine detail.
    """
    keys = np.sqrt(np.arange(2, 2 + len(index))) @ index
    if (
        counts.max() == 1
        and np.diff(np.sort(keys[spaced_rows(len(keys), TIE_PROBE_ROWS)])).min() > 1e-13
    ):
        return 1.0
    keys = np.arcsinh(keys)
    places = ((keys - keys.min()) * (TIE_PLACES / np.ptp(keys))).astype(np.intp)
    own, scores = weights / counts, weights * residuals
    masses, sums = np.bincount(places, weights), np.bincount(places, scores)
    pairs, squares = masses @ masses - weights @ own, scores @ (scores / counts)
    products = sums @ sums - squares
    # Chance is given two standard errors.
    excess = (
        products / (squares + FLOOR) * (weights @ own) - 2 * np.sqrt(2 * abs(pairs)) * own.mean()
    )
    return 1 + np.clip(excess / (abs(pairs) + FLOOR), 0, 1) * (masses[places] / own - 1)


def without_detail(grid: Grid, nodes: Array, residuals: Array, weights: Array) -> Array:
    """Take from residuals what their neighbours predict, which an earlier link missed."""
    sums = np.array([grid.total(nodes, weights * residuals), grid.total(nodes, weights)])
    best, most = np.zeros(sums.shape[1]), 0.0
    for width in (1.0, 3.0, 9.0):
        totals, masses = grid.smooth(sums, [width] * len(grid.shape)) - sums
        means = totals / (np.abs(masses) + 1e-6 * sums[1].max())
        if (gain := means @ (2 * sums[0] - sums[1] * means)) > most:
            best, most = means, gain
    return residuals - best[nodes]


def noise_variance(grid: Grid, nodes: Array, squares: Array, weights: Array) -> Array:
    """Smooth squared residuals over the nodes, as widely as their likelihood allows."""
    sums = np.array([grid.total(nodes, weights * (squares + FLOOR)), grid.total(nodes, weights)])
    totals, mass = sums
    best = wider = left_out = np.full(len(mass), totals.sum() / mass.sum())
    best_loss = totals / best + mass * np.log(best)
    for share in 0.5 ** np.arange(2, min(np.log2(grid.lengths.min()), 6.5)):
        local = grid.smooth(sums, share * grid.lengths)
        others = np.maximum(local - sums, 0)
        wider = (local[0] + PRIOR_ROWS * wider) / (local[1] + PRIOR_ROWS)
        left_out = (others[0] + PRIOR_ROWS * left_out) / (others[1] + PRIOR_ROWS)
        loss = totals / left_out + mass * np.log(left_out)
        # A narrower window must gain more than its standard error.
        if (gain := best_loss - loss).sum() > np.sqrt(gain @ gain):
            best, best_loss = wider, loss
    return best
