"""The objective, and its minimisation by steps of the directions in turn with fits of the link."""

from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.noise import FLOOR
from skstructest.regression.index.link.working import Smoother, Working
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.clustering import clustering, group_effect
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.solver.step import newton_step

MOST_ROUNDS = 12
# Rounds stop once one lowers the objective by less than this, and as much again for every ten
# degrees of freedom.
SMALL_GAIN = 0.5
# They go on if a step's degrees of freedom raise the estimate of the noise variance by this factor,
# because its posterior is then too narrow. That happens after each change of terms.
NOISE_RISE = 1.1
STEP_LENGTHS = np.array([1.0, 0.4, 0.1])
# No residual pulls on the directions harder than one of this many standard deviations.
PULL_LIMIT = 3.0
# A link is fitted in one step, with no line search, so its residuals are held this much closer.
LINK_DAMPING = 1.5


def objective(fit: Fit, working: Working) -> float:
    """Return twice the free energy, less the terms that only the prior's update changes.

    It is the deviance, averaged over the posterior of the directions and divided by the
    dispersion, plus the penalties of the directions and of the link.
    """
    smooth, deviance = fit.smooth, fit.deviance
    if fit.smoother.is_free:  # under a fixed link, averaging adds a constant
        working = replace(working, index_variances=fit.index_variances)
        deviance += working.blur(fit.index, smooth.values, smooth.slopes)
    prior = np.sum(fit.directions.T**2 / fit.variances.repeat(fit.sample.design.sizes, axis=1))
    return float(deviance / working.dispersion + prior + smooth.complexity)


def minimise(fit: Fit, rounds: int = MOST_ROUNDS) -> Fit:
    """Improve prior, directions and link in turn."""
    for _ in range(rounds if fit.sample.design.varies else 0):
        fit = _robust(fit)
        working = fit.working
        fit, target = newton_step(fit)
        fit, gain = advanced(fit, target, working)
        is_small = gain < SMALL_GAIN * (1 + (fit.smooth.dof + fit.direction_dof) / 10)
        if is_small and fit.working.optimism < NOISE_RISE * working.optimism:
            break
    return fit


def advanced(fit: Fit, target: Array, working: Working) -> tuple[Fit, float]:
    """Move the directions towards a target and refit the link. Also return the objective's fall."""
    before, index = objective(fit, working), fit.sample.index(target) + fit.offset
    moves = np.sum(fit.smooth.slopes * (index - fit.index), axis=0)
    for length in fit.loss.mean.step_limit(fit.smooth.values, moves) * STEP_LENGTHS:
        moved = replace(
            fit,
            directions=fit.directions + length * (target - fit.directions),
            index=fit.index + length * (index - fit.index),
        )
        if fit.smoother.is_free and not moved.is_spread:
            continue
        moved = relinked(moved, fit.smoother, working)
        if (gain := before - objective(moved, working)) > -SMALL_GAIN:
            scores = moved.working.weights * moved.working.residuals
            # A further index follows what one leaves, also where a column has few values.
            measure = clustering if len(fit.index) == 1 else group_effect
            return replace(moved, clustering=measure(fit.sample, scores)), gain
    return fit, 0.0


def plain_fit(sample: Sample, loss: Loss) -> Fit:
    """Fit a penalised generalised linear model."""
    return minimise(Fit.constant(sample, loss))


def relinked(fit: Fit, smoother: Smoother, working: Working | None = None) -> Fit:
    """Fit a new link along the present directions."""
    working = (working or fit.working).damped(LINK_DAMPING)
    if smoother.is_free:
        fit = fit.scaled(np.average(fit.index**2, axis=1, weights=fit.sample.weights) ** -0.5)
        working = replace(working, index_variances=fit.index_variances)
    return replace(fit, smoother=smoother, smooth=smoother(fit.index, working))


def _robust(fit: Fit) -> Fit:
    """Give Huber's weights to the rows, lest a link that turns single out a few large responses."""
    sample, loss = fit.sample, fit.loss.adapted(fit.response, fit.smooth.values, fit.sample.weights)
    fit = replace(fit, loss=loss, robustness=1.0)
    if loss.known_dispersion or fit.smoother.monotonic:
        return fit
    squares = fit.working.held_out(fit.smooth.influence) ** 2 * fit.working.weights / sample.counts
    limit = PULL_LIMIT**2 * np.average(squares, weights=sample.counts * sample.votes) + FLOOR
    return replace(fit, robustness=np.sqrt(limit / np.maximum(squares, limit)))
