"""The one solver: Gauss-Newton steps of the directions, in turn with fits of the link.

It is variational Bayes. The directions have a normal posterior under the prior of `penalty`, and
the link is fitted allowing for the variance that this leaves in each index. Under a straight link
the fixed point is a penalised generalised linear model.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.noise import FLOOR
from skstructest.regression.index.state import Fit
from skstructest.regression.index.step import leverages, turn
from skstructest.regression.index.working import Smooth, Working, held_out

Smoother = Callable[[Array, Working], Smooth]

# Rounds stop once one gains less than this in twice the log likelihood, and as much again for every
# ten degrees of freedom.
SMALL_GAIN = 0.5
STEP_LENGTHS = (1.0, 0.4, 0.1)
# The most that one step carries a row's log odds towards even, where their curvature grows fast.
LONGEST_MOVE = 5.0
# No residual pulls on the directions harder than one of this many standard deviations.
PULL_LIMIT = 3.0
# A link ends this many standard deviations out, beyond which powers would drown the other rows.
FARTHEST_INDEX = 1e4
# Indices this near to dependent are refused, since a grid would lose their difference.
LEAST_SINGULAR_VALUE = 0.35


def straight(index: Array, working: Working) -> Smooth:
    """Take the index as it is for the link, with an intercept."""
    level = np.average(working.response - index[0], weights=working.weights)
    ones = np.ones(index.shape)
    return Smooth(index[0] + level, ones, 2.0, ones)


def relinked(fit: Fit, smoother: Smoother, working: Working | None = None) -> Fit:
    """Fit a new link along the present directions, scaled to indices of unit variance."""
    if smoother is not straight:
        weights = fit.sample.weights
        scales = np.sqrt(fit.index**2 @ weights / weights.sum())
        fit = replace(
            fit,
            directions=fit.directions / scales,
            index=fit.index / scales[:, None],
            variances=fit.variances / scales[:, None] ** 2,
            index_variances=fit.index_variances.scaled(1 / scales),
        )
    working = replace(working or fit.working(), index_variances=fit.index_variances)
    index = fit.index if smoother is straight else fit.index.clip(-FARTHEST_INDEX, FARTHEST_INDEX)
    return replace(fit, smooth=smoother(index, working.damped()))


def climb(fit: Fit, smoother: Smoother, rounds: int, rising: Array | None = None) -> Fit:
    """Improve prior, directions and link in turn, keeping ``rising @ directions >= 0``."""
    for number in range(rounds):
        loss = fit.loss.adapted(fit.response, fit.smooth.values, fit.sample.weights)
        fit = _bounded(replace(fit, loss=loss))
        working = fit.working()
        fit, target = turn(fit, working, rising)
        if number % 3 == 0:  # they cost as much as a step, and change slowly
            fit = replace(fit, leverages=leverages(fit, working))
        before, index = _cost(fit, working, smoother), fit.sample.index(target)
        feasible = rising is None or np.all(rising @ fit.directions > -1e-9)
        reach = _trusted_share(fit, index) if feasible else 1.0
        for length in reach * np.array(STEP_LENGTHS):
            moved = replace(
                fit,
                directions=fit.directions + length * (target - fit.directions),
                index=fit.index + length * (index - fit.index),
            )
            if smoother is not straight and not is_spread(moved.index, fit.sample.weights):
                continue
            moved = relinked(moved, smoother, working)
            if (gain := before - _cost(moved, working, smoother)) > -SMALL_GAIN or not feasible:
                break
        else:
            break
        fit = moved
        if abs(gain) < SMALL_GAIN * (1 + fit.freedom / 10):
            break
    return fit


def _trusted_share(fit: Fit, index: Array) -> float:
    """Return how much of the step to a new index can be taken before its linearisation fails."""
    if not fit.loss.known_dispersion:
        return 1.0
    moves = np.sum(fit.smooth.slopes * (index - fit.index), axis=0)
    return LONGEST_MOVE / np.abs(moves[moves * fit.smooth.values < 0]).max(initial=LONGEST_MOVE)


def _bounded(fit: Fit) -> Fit:
    """Give Huber's weights to the rows, lest the directions single out a few large responses."""
    if fit.loss.known_dispersion:
        return fit
    residuals, precisions = fit.loss.linearise(fit.response, fit.smooth.values)
    sample, residuals = fit.sample, held_out(residuals, fit.smooth.leverages + fit.leverages)
    squares = residuals**2 * precisions * sample.weights / sample.counts
    limit = PULL_LIMIT**2 * (squares @ sample.counts) / sample.counts.sum() + FLOOR
    return replace(fit, reliability=np.sqrt(limit / np.maximum(squares, limit)))


def is_spread(index: Array, weights: Array) -> bool:
    """Tell whether every index varies, and none is nearly a blend of the others."""
    products = (index * weights) @ index.T
    scales = np.sqrt(products.diagonal())
    if not np.all(scales > 1e-10 * np.sqrt(weights.sum())):
        return False
    correlations = products / np.outer(scales, scales)
    return len(index) == 1 or bool(np.linalg.eigvalsh(correlations)[0] > LEAST_SINGULAR_VALUE**2)


def _cost(fit: Fit, working: Working, smoother: Smoother) -> float:
    """Return the part of twice the free energy that a step changes."""
    blur = 0.0  # a straight link has no height or bends to give back
    if smoother is not straight:
        working = replace(working, index_variances=fit.index_variances)
        blur = working.blur(fit.index, fit.smooth.values, fit.smooth.slopes)
    prior = np.sum(fit.directions.T**2 / fit.variances.repeat(fit.sample.design.sizes, axis=1))
    return float((fit.deviance + blur) / working.dispersion + prior + fit.smooth.complexity)
