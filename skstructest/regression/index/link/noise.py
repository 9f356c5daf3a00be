"""The variance of the noise, along the indices and with a row's weight."""

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.grid import Grid

# Each window's variance leans on that of the next wider one as if it were this many rows.
PRIOR_ROWS = 12.0
# The least variance, for a response of unit variance; it keeps noiseless fits finite.
FLOOR = 1e-20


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


def unshared(grid: Grid, nodes: Array, residuals: Array, weights: Array) -> Array:
    """Return the size of each residual, less what its neighbours share. A peak is no outlier."""
    sums = np.array([grid.total(nodes, weights * residuals), grid.total(nodes, weights)])
    totals, masses = grid.smooth(sums, np.ones(len(grid.shape)))
    # Half of a row's own weight stays in the divisor, since it may have no neighbours.
    means = (totals[nodes] - weights * residuals) / (masses[nodes] - weights / 2)
    return np.minimum(np.abs(residuals), np.abs(residuals - means))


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
