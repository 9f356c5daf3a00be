"""From the solver's state to a model: balanced predictions, their continuation and their noise."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skstructest._typing import Array
from skstructest.regression.index.link.function import Continuation, Link
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.linear import FAR

# Lepski's rule leaves a bias of up to about the noise, so the link's standard error is widened.
BIAS_ALLOWANCE = 1.3
# A link of several indices may leave the range of y by this share of it. Polynomials would go
# much further, in the corners of a grid where there are no rows.
OVERSHOOT = 0.5


def make_model(fit: Fit, *, monotonic: bool, is_straight: bool = False) -> IndexModel:
    """Finish a fit. A link that the user made straight stays exactly so, at any distance."""
    y, loss, link = fit.sample.y, fit.loss, _balanced(fit, monotonic)
    low, high = loss.offset + loss.scale * np.array(loss.mean.range)
    # Under any loss, an amount that comes near zero stops there.
    limits = bounds = max(low, 0.0) if 0 <= y.min() < loss.scale and not is_straight else low, high
    if len(fit.index) > 1:
        limits = (
            max(bounds[0], y.min() - OVERSHOOT * np.ptp(y)),
            min(high, y.max() + OVERSHOOT * np.ptp(y)),
        )
    if is_straight:
        slope = np.ptp(link.values) / np.ptp(link.knots[0])
        beyond = Continuation(straightness=1.0, line_slope=slope, line_reach=FAR, doubt=0.0)
        link = replace(link, beyond=beyond)
    else:
        link = link.extended(lambda values: loss.mean.reported(values, 0.0, 1.0))
    if not is_straight:
        loss = loss.for_prediction(fit.response, fit.sample.weights)
    origins, lengths = np.zeros(len(fit.index)), np.ones(len(fit.index))
    return IndexModel(
        fit.sample.design,
        fit.directions,
        link,
        loss,
        limits,
        bounds,
        origins,
        lengths,
        _posterior_factor(fit) * np.sqrt(fit.design_effect),
        BIAS_ALLOWANCE,
    )


def _posterior_factor(fit: Fit) -> Any:
    """Return a factor of the posterior covariance or, for wide data, of its diagonal."""
    if (posterior := fit.posterior) is None:
        return np.zeros((fit.directions.size, 1))
    if posterior.is_wide:
        return sparse.diags_array(
            posterior.deviations * np.sqrt((1 - posterior.dof).clip(0))
        ).tocsr()
    return (posterior.factor * posterior.deviations).T


def _balanced(fit: Fit, monotonic: bool) -> Link:
    """Make the fitted values add up to the responses, by moving the link most where it is noisy.

    Rare large responses raise the noise around them, and so lower their own weight in the link.
    """
    values, link = fit.smooth.values, fit.smooth.link
    if link is None:  # no column varies
        working = fit.working
        noise = np.sqrt(working.dispersion * np.ones(2))
        errors = noise / np.sqrt(working.weights.sum())
        return Link.through(
            (np.array([-1.0, 1]),), values[[0, 0]], np.full((1, 2), 2.0), errors, noise
        )
    shape = np.ones(link.noise.shape) if monotonic else link.noise**2 / np.mean(link.noise**2)
    return replace(
        link, values=link.values + shape * _balancing_shift(fit, link.read(shape, fit.index))
    )


def _balancing_shift(fit: Fit, shape: Array) -> float:
    """Return the multiple of ``shape`` that makes the means add up to y, by Newton's method."""
    weights, mean, shift = fit.sample.weights, fit.loss.mean, 0.0
    if not fit.loss.estimates_mean or np.ndim(fit.offset):  # classes have balanced each other
        return shift
    for _ in range(50):
        values = fit.smooth.values + shift * shape
        step = (
            weights @ (fit.response - mean(values)) / (weights @ (mean.derivative(values) * shape))
        )
        shift += np.clip(step, -1, 1)
        if abs(step) < 1e-6:
            break
    return shift
