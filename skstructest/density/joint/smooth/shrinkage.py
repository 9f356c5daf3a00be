"""Covariances that shrink as far as generalised cross-validation says they should."""

import numpy as np

from skstructest._typing import Array

# Shares of a covariance that its target may take. The least keeps collinear columns invertible.
SHRINKAGES = np.r_[np.geomspace(1e-10, 1e-2, 9), np.geomspace(0.02, 1, 14)]
# A component with fewer rows has no spread to estimate.
LEAST_ROWS = 1.9


def whiten(scatters: Array, sizes: Array, observed: float = 1.0) -> tuple[Array, Array, Array]:
    """Shrink the pooled covariance towards its diagonal, and each component towards the pool.

    Return the whiteners, their log determinants, and the share that each scatter keeps. Only a
    share of each scatter was ``observed``. EM filled in the rest from a covariance already shrunk.
    """
    pooled = (sizes / sizes.sum() * scatters.T).sum(axis=2)
    # A handful of rows show no spread, so the columns' own unit scale holds until more do.
    pooled += np.exp(-sizes.sum()) * np.eye(len(pooled))
    scales = np.sqrt(np.maximum(pooled.diagonal(), SHRINKAGES[0] ** 2))
    spectra, axes = np.linalg.eigh((pooled / scales / scales[:, None])[None])
    shrinkages = _shrink(spectra, np.ones(1), sizes.sum(keepdims=True) - len(sizes))[1]
    shrinkages = np.maximum(observed * shrinkages, SHRINKAGES[0])
    variances = (1 - shrinkages) * np.maximum(spectra, 0) + shrinkages
    whiteners = axes.mT / np.sqrt(variances)[:, :, None] / scales
    log_determinants = -np.log(variances).sum(axis=1) / 2 - np.log(scales).sum()
    if len(sizes) > 1:
        spectra, axes = np.linalg.eigh(whiteners @ scatters @ whiteners.mT)
        # The target takes a component's own size once that has rows enough to show it.
        targets = np.maximum(spectra.mean(axis=1), SHRINKAGES[0]) ** (sizes / (sizes + LEAST_ROWS))
        variances, shrinkages = _shrink(spectra, targets, sizes - 1)
        # Along collinear columns the two shrinkages would compound, past all precision.
        whiteners = axes.mT @ whiteners
        variances += SHRINKAGES[0] * np.einsum("kij,kjj->ki", whiteners**2, scatters)
        whiteners = whiteners / np.sqrt(variances)[:, :, None]
        log_determinants = log_determinants - np.log(variances).sum(axis=1) / 2
    return whiteners, log_determinants, 1 - shrinkages


def _shrink(spectra: Array, targets: Array, spare_rows: Array) -> tuple[Array, Array]:
    """Pull each row of eigenvalues towards its target, by generalised cross-validation."""
    spectra, shrinkages = np.maximum(spectra, 0), SHRINKAGES[:, None]
    variances = (1 - shrinkages)[..., None] * spectra + (shrinkages * targets)[..., None]
    distances = (spectra / variances).sum(axis=2)
    leverages = (1 - shrinkages) * distances / np.maximum(spare_rows, 1)
    losses = np.log(variances).sum(axis=2) + distances / np.maximum(1 - leverages, 1e-12)
    best = losses.astype(np.float32).argmin(axis=0)
    return variances[best, np.arange(len(spectra))], SHRINKAGES[best]
