"""Mixtures in closed form, with a component for each given cluster."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.density.joint.em import assign
from skstructest.density.joint.mixture import BATCH_CELLS, LEAST_BATCH, Mixture, normalise
from skstructest.density.joint.points import Points

# Clusters with their own shapes have Student tails, so that a far row does not go to the widest.
FREEDOM = 8.0


@dataclass(frozen=True, eq=False)
class Kernels:
    """A mixture of Laplace kernels, whose distance is a sum over the columns."""

    log_shares: Array
    centres: Array  # in units of the widths
    widths: Array

    def log_pdf(self, points: Points) -> Array:
        """Return the log density of the values that each row has."""
        scores, size = np.empty(len(points)), max(BATCH_CELLS // len(self.centres), LEAST_BATCH)
        for batch in gen_batches(len(points), size):
            distances = cdist(self.centres, points.filled[:, batch].T / self.widths, "cityblock")
            if points.missing[:, batch].any():
                distances -= np.abs(self.centres) @ points.missing[:, batch]
            scores[batch] = normalise(self.log_shares[:, None] - distances)[1]
        return scores - np.log(2 * self.widths) @ ~points.missing


def cluster(values: Array, size: int) -> Array:
    """Return k-means memberships, a row for each cluster, starting from the first of shuffled rows."""
    rows = np.ascontiguousarray(values.T)
    return assign(rows, rows[:size], slice(None))


def fit_kernels(values: Array, weights: Array, members: Array, blur: float) -> Kernels:
    """Put a kernel on each cluster, as wide as the rows lie from their centres, plus a blur."""
    masses, means, residuals = _centre(values, weights, members)
    spare = max(1 - len(masses) / len(weights), 0.5)
    widths = np.average(np.abs(residuals), axis=1, weights=weights) / np.sqrt(spare) + blur
    return Kernels(np.log(masses), means / widths, widths)


def fit_ellipses(
    values: Array, weights: Array, members: Array, blur: float, pooled_rows: float = np.inf
) -> Mixture:
    """Give each cluster a covariance, as if it also had so many rows of the pooled one, plus a blur.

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
    log_determinants = np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1) + 0 * masses
    freedom = FREEDOM if pooled_rows < np.inf else np.inf
    return Mixture(np.log(masses)[:, None], means[..., None], whiteners, log_determinants, freedom)


def _centre(values: Array, weights: Array, members: Array) -> tuple[Array, Array, Array]:
    """Return the clusters' shares and means, and each row's offset from its own."""
    masses = members @ weights
    means = members @ (values * weights).T / masses[:, None]
    return masses / masses.sum(), means, values - means.T @ members
