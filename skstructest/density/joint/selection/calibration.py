"""The chance of keeping a draw, by Deville and Särndal's logit calibration.

With features f and their wanted means t, a draw is kept with log odds ``b + a @ (f - t)``. The
factors a minimise the mean softplus of those odds, whose gradient is the kept draws' error.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from skstructest._saved.records import record
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.levels.bins import count_bins, find_bins
from skstructest.density.joint.orders import Order
from skstructest.density.joint.selection.spreads import Spreads, find_spreads

# The log odds of a draw whose features are all as wanted.
USUAL_ODDS = 1.0
# Ridges on the factors of standard features give up on means that too few draws could have. The
# margins come first: the ridge on the spreads rises until this share of the draws is kept.
BIN_RIDGE, SPREAD_RIDGES, LEAST_KEPT = 0.002, (0.002, 0.01, 0.05, 1.0), 0.15
# A model that has seen the rows strays from them by less than fresh rows would: by this part of
# that variance. So much is left alone.
OWN_NOISE = 0.5
MOST_STEPS = 60


@record("selection")
@dataclass(frozen=True, eq=False)
class Selection:
    """The orders that no row may break, and the log odds of keeping any other."""

    orders: tuple[Order, ...] = ()
    intercept: float = np.inf
    edges: tuple[Array, ...] = ()
    bin_odds: Array = field(default_factory=lambda: np.empty(0))
    spreads: Spreads = field(default_factory=Spreads)
    moments: Array = field(default_factory=lambda: np.empty(0))  # the wanted means and variances
    spread_odds: Array = field(default_factory=lambda: np.empty(0))

    def chances(self, columns: Array) -> Array:
        """Return the chance that each row is kept."""
        odds = self.intercept + self.spread_odds @ self.excess(columns)
        if self.edges:
            odds += self.bin_odds[_places(columns, self.edges)].sum(axis=0)
        for order in self.orders:
            odds[order.is_broken(columns)] = -np.inf
        return expit(odds)

    def excess(self, columns: Array) -> Array:
        """Return each row's moments, less the wanted ones. A gap gives zero."""
        return np.nan_to_num(self.spreads.moments(columns) - self.moments[:, None])


def calibrate(
    selection: Selection,
    draws: Array,
    columns: Array,
    rows: Rows,
    edges: tuple[Array, ...],
    numbers: Array,
) -> Selection:
    """Set the odds so that the draws kept have the real rows' shares of bins, and their spreads.

    Each error is first shrunk by Stein's rule. If none is left, every draw is kept.
    """
    draws = draws[:, selection.chances(draws) > 0]
    if not (n := draws.shape[1]):
        return selection
    sizes, places = count_bins(edges), _places(draws, edges)
    own = np.bincount(places.ravel(), minlength=sizes.sum()) / n
    real = np.bincount(_places(columns, edges).ravel(), np.tile(rows.weights, len(edges)), len(own))
    noise = OWN_NOISE / rows.n_independent
    shares = _wanted_shares(own, real / rows.size, sizes, noise + 1 / n)
    spreads = find_spreads(columns, rows.weights, numbers, draws)
    drawn_moments, real_moments = spreads.moments(draws), spreads.moments(columns)
    moments, is_wrong = _wanted_moments(drawn_moments, real_moments, rows.weights, noise)
    if not is_wrong and np.array_equal(shares, own):
        return selection

    selection = replace(selection, edges=edges, spreads=spreads, moments=moments)
    marks = np.ones(places.size), places.T.ravel(), np.arange(n + 1) * len(edges)
    bins, excess = sparse.csr_array(marks, (n, len(own))), selection.excess(draws)
    for ridge in SPREAD_RIDGES:
        bin_odds, spread_odds = _solve(bins, shares, excess, ridge)
        intercept = USUAL_ODDS - float(bin_odds @ shares)
        if expit(intercept + bins @ bin_odds + spread_odds @ excess).mean() > LEAST_KEPT:
            break
    return replace(selection, intercept=intercept, bin_odds=bin_odds, spread_odds=spread_odds)


def _places(columns: Array, edges: tuple[Array, ...]) -> Array:
    """Return each cell's place among the bins of all columns."""
    sizes = count_bins(edges)
    return find_bins(columns, edges) + (sizes.cumsum() - sizes)[:, None]


def _wanted_shares(own: Array, real: Array, sizes: Array, noise: float) -> Array:
    """Move each column's shares from the draws' own to the real ones, beyond noise."""
    starts = sizes.cumsum() - sizes
    # The root of a share has the same noise at any size.
    errors = 4 * np.add.reduceat((np.sqrt(real) - np.sqrt(own)) ** 2, starts)
    trust = _stein(errors, noise * np.add.reduceat(real > 0, starts))
    return own + trust.repeat(sizes) * (real - own)


def _wanted_moments(own: Array, real: Array, weights: Array, noise: float) -> tuple[Array, bool]:
    """Do the same for each direction's mean and mean square, and tell whether any moved."""
    known = ~np.isnan(real).any(axis=0)
    own, real, weights = own[:, ~np.isnan(own).any(axis=0)], real[:, known], weights[known]
    means, variances = np.split(own.mean(axis=1), 2)
    # The directions were chosen for the draws' errors, which makes those larger.
    noise, variances = noise + len(means) / own.shape[1], variances.clip(1e-12)
    spread_noise = noise * np.average((real[len(means) :] - 1) ** 2, 1, weights)
    of_means, of_variances = _stein(means**2, noise), _stein(np.log(variances) ** 2, spread_noise)
    wanted = np.append(means * (1 - of_means), variances ** (1 - of_variances))
    return wanted, bool(of_means.any() or of_variances.any())


def _stein(errors: Array, noise: Array | float) -> Array:
    return 1 - noise / np.maximum(errors, noise + 1e-300)


def _solve(
    bins: sparse.csr_array, shares: Array, excess: Array, ridge: float
) -> tuple[Array, Array]:
    """Return the odds of each bin, and those of each unit of excess."""
    n, ridges = bins.shape[0], np.repeat([BIN_RIDGE, ridge], [len(shares), len(excess)])
    scales = np.sqrt(np.append(shares + bins.mean(axis=0), np.mean(excess**2, axis=1)) + 1 / n)

    def objective(factors: Array) -> tuple[float, Array]:
        of_bins, of_excess = np.split(factors / scales, [len(shares)])
        odds = USUAL_ODDS + bins @ of_bins - shares @ of_bins + of_excess @ excess
        kept = expit(odds) / n
        errors = np.append(kept @ bins - kept.sum() * shares, excess @ kept)
        loss = np.logaddexp(0, odds).mean() + ridges * factors @ factors / 2
        return loss, errors / scales + ridges * factors

    options = {"maxiter": MOST_STEPS, "gtol": 1e-3}
    factors = minimize(objective, 0 * scales, jac=True, method="L-BFGS-B", options=options).x
    of_bins, of_excess = np.split(factors / scales, [len(shares)])
    return of_bins, of_excess
