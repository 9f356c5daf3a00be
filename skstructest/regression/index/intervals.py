"""Intervals for the mean and for new responses under a single-index model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.regression.index.model import FittedModel
from skstructest.regression.index.refine import Refined
from skstructest.regression.index.sample import BATCH_ROWS, Sample, Units, spaced_rows

# Lepski's rule leaves a bias of up to about the noise, so the link's standard error is widened.
BIAS_ALLOWANCE = 1.3
# Quantiles of the noise are kept at these normal scores, which span any coverage below 1.
SCORES = np.linspace(-9, 9, 361)
QUANTILE_ROWS = 100_000


@dataclass(frozen=True)
class Uncertainty:
    """What a single-index model does not know."""

    direction_factor: Array  # times its transpose, the covariance of the model's direction
    scores: Array
    noise_quantiles: Array  # of standardised held-out residuals, at those normal scores


def measure_uncertainty(sample: Sample, units: Units, refined: Refined) -> Uncertainty:
    """Factor the direction's covariance, and tabulate the shape of the noise."""
    variances, axes = np.linalg.eigh(refined.precision.covariance)
    factor = units.whitening @ (axes * np.sqrt(np.maximum(variances, 0)))

    rows, fit = spaced_rows(len(sample.response), QUANTILE_ROWS), refined.fit
    index = sample.columns[rows] @ refined.directions
    variance = fit.noise[rows] + fit.link.read(fit.link.errors, index) ** 2
    residuals = fit.held_out[rows] / np.sqrt(variance)
    order = np.argsort(residuals)
    residuals, weights = residuals[order], sample.weights[rows][order]
    # These plotting positions are the chances that a new residual falls below each old one.
    below = np.cumsum(weights) + (weights.mean() - weights) / 2
    scores = ndtri(below / (weights.sum() + weights.mean()))
    # Past the extreme residuals, continue as a normal tail would.
    quantiles = np.interp(SCORES, scores, residuals) + SCORES - SCORES.clip(scores[0], scores[-1])
    return Uncertainty(factor, SCORES.copy(), quantiles)


def index_covariance(model: FittedModel, uncertainty: Uncertainty) -> Array:
    """Return the covariance of the direction scaled to unit length."""
    direction = model.unit_directions[0]
    factor = uncertainty.direction_factor / model.lengths
    factor -= np.outer(direction, direction @ factor)
    return factor @ factor.T


def index_errors(model: FittedModel, uncertainty: Uncertainty, X: Array) -> Array:
    """Return the standard error of each row's standardised index."""
    factor, errors = uncertainty.direction_factor, []
    with np.errstate(over="ignore", invalid="ignore"):
        for batch in gen_batches(X.shape[0], BATCH_ROWS):
            if sparse.issparse(X):
                parts = X[batch] @ factor - model.centre @ factor
            else:
                parts = (X[batch] - model.centre) @ factor
            errors.append(np.linalg.norm(parts, axis=1))
    return np.fmin(np.concatenate(errors), 1e100)


def interval(
    model: FittedModel,
    uncertainty: Uncertainty,
    index: Array,
    index_error: Array | float,
    coverage: float,
    kind: str,
) -> Array:
    """Return lower and upper limits, for ``kind`` "mean" or "response", at standardised indices."""
    link, inside = model.link, model.link.clip(index)
    # Beyond the data, the whole continuation is a guess.
    guess = link.value(index) - link.value(inside)
    variance = (
        (BIAS_ALLOWANCE * link.read(link.errors, index)) ** 2
        + (link.slope(index)[:, 0] * index_error) ** 2
        + guess**2
    )
    limits = ndtri((1 - coverage) / 2) * np.array([1, -1])
    if kind == "response":
        variance += link.read(link.noise, index) ** 2
        limits = np.interp(limits, uncertainty.scores, uncertainty.noise_quantiles)
    reaches = model.scale * np.sqrt(variance)[:, None] * limits
    return np.clip(model.mean(index)[:, None] + reaches, *model.bounds)
