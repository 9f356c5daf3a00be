"""Quick mixtures, with a component for each given cluster."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.joint.smooth.em import NORMAL, fit_mixture
from skstructest.density.joint.smooth.mixture import Mixture, normalise
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.starts import assign

# Clusters with their own shapes have Student tails, so that a far row does not go to the widest.
FREEDOM = 20.0
# There are at most this many such clusters, each with this many rows and one for each feature.
MOST_CLUSTERS, CLUSTER_ROWS = 16, 12
# Their covariances hold at most about this many numbers.
MOST_CELLS = 2**18
# Gaps are filled after this many rounds of EM.
FILL_ROUNDS = 2
# A variance below this is rounding error.
ROUNDING = 1e-12
# Separation stops here at the latest: held-out rows make up for what it lacks in scale.
SEPARATION_ROUNDS = 60


@record("kernels")
@dataclass(frozen=True, eq=False)
class Kernels:
    """A mixture of Laplace kernels, whose distance is a sum over the columns."""

    log_shares: Array
    centres: Array  # in units of the widths
    widths: Array

    def log_pdf(self, points: Points) -> Array:
        """Return the log density of the values that each row has."""
        scores = np.empty(len(points))
        for rows, batch in points.batches(len(self.centres)):
            distances = cdist(self.centres, batch.filled.T / self.widths, "cityblock")
            if batch.has_gaps:
                distances -= np.abs(self.centres) @ batch.missing
            scores[rows] = normalise(self.log_shares[:, None] - distances)[1]
        return scores - np.log(2 * self.widths) @ ~points.missing


def cluster(values: Array, size: int) -> Array:
    """Return k-means memberships, a row for each cluster, from the first of shuffled rows."""
    rows = np.ascontiguousarray(values.T)
    return assign(rows, rows[:size], slice(None))


def count_clusters(n_rows: int, n_features: int) -> int:
    """Return the number of clusters with their own covariance that so many rows support."""
    return ceil(
        min(MOST_CLUSTERS, n_rows / max(CLUSTER_ROWS, n_features), MOST_CELLS / n_features**2)
    )


def fit_kernels(values: Array, weights: Array, members: Array, blur: float) -> Kernels:
    """Put a kernel on each cluster, as wide as the rows lie from their centres, plus a blur."""
    masses, means, residuals = _centre(values, weights, members)
    spare = max(1 - len(masses) / len(weights), 0.5)
    widths = np.average(np.abs(residuals), axis=1, weights=weights) / np.sqrt(spare) + blur
    return Kernels(np.log(masses), means / widths, widths)


def fit_ellipses(
    values: Array, weights: Array, members: Array, blur: Array | float, pooled_rows: float = np.inf
) -> Mixture:
    """Give each cluster a blurred covariance, as if it also had so many rows of the pooled one.

    By default the components are normal, and share the pooled covariance.
    """
    masses, means, residuals = _centre(values, weights, members)
    covariances = (residuals * weights @ residuals.T / weights.sum())[None]
    if pooled_rows < np.inf:
        pooled, covariances = covariances[0], np.empty((len(masses), len(values), len(values)))
        for out, own in zip(covariances, members > 0, strict=True):
            scatter = residuals[:, own] * (weights[own] / weights[own].mean()) @ residuals[:, own].T
            out[:] = (scatter + pooled_rows * pooled) / (own.sum() + pooled_rows)
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances + blur * np.eye(len(values))))
    log_determinants = np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)
    freedom = FREEDOM if pooled_rows < np.inf else np.inf
    return Mixture(np.log(masses)[:, None], means[..., None], whiteners, log_determinants, freedom)


def share_within(values: Array, weights: Array, members: Array) -> Array:
    """Return the share of each feature's variance that lies within the clusters."""
    within, total = (
        _centre(values, weights, own)[2] ** 2 @ weights / weights.sum()
        for own in (members, np.ones((1, len(weights))))
    )
    return (within + ROUNDING) / (total + ROUNDING)


def separate(shared: Mixture, values: Array, weights: Array, members: Array) -> Mixture:
    """Move the means of normals that share a covariance to where they best separate clusters.

    Their log odds are linear, so this maximises a logistic likelihood, with unit priors on slopes.
    """
    centre = np.average(values, axis=1, weights=weights)[:, None]
    design = np.vstack([np.ones(len(weights)), values - centre])
    penalised = np.arange(len(design)) > 0

    def loss(flat: Array) -> tuple[float, Array]:
        terms = flat.reshape(len(members), -1)
        odds, pulls = shared.gates + terms @ design, terms * penalised
        chances, totals = normalise(odds)
        misfit = (totals - (odds * members).sum(axis=0)) @ weights + np.vdot(pulls, pulls) / 2
        return misfit, (((chances - members) * weights) @ design.T + pulls).ravel()

    start = np.zeros(len(members) * len(design))
    options = {"maxiter": SEPARATION_ROUNDS}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12, options=options)
    intercepts, slopes = np.hsplit(found.x.reshape(len(members), -1), [1])
    colouring = np.linalg.inv(shared.whiteners[0])
    offsets = slopes @ colouring @ colouring.T
    # Moving all the means alike changes only the intercepts.
    excess = -intercepts - (offsets * slopes).sum(axis=1, keepdims=True) / 2
    shift = np.linalg.lstsq(slopes, excess - excess.mean(), rcond=1e-6)[0]
    return replace(shared, coefficients=offsets[..., None] + centre + shift)


def fill_gaps(values: Array, weights: Array) -> Array:
    """Replace each gap by its linear prediction from the rest of its row."""
    points, whole = Points.plain(values), np.ones((1, len(weights)))
    if not points.has_gaps:
        return values
    ellipse = fit_mixture(points, weights, whole, NORMAL, FILL_ROUNDS)
    return np.where(
        points.missing, ellipse.residuals(points).values[0] + ellipse.coefficients[0], values
    )


def _centre(values: Array, weights: Array, members: Array) -> tuple[Array, Array, Array]:
    """Return the clusters' shares and means, and each row's offset from its own."""
    masses = members @ weights
    means = members @ (values * weights).T / masses[:, None]
    return masses / masses.sum(), means, values - means.T @ members
