"""Independent component analysis by Newton's method, with score functions estimated alongside."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.smooth.em import STUDENT, fit_mixture
from skstructest.density.joint.smooth.maps import Unmixing
from skstructest.density.joint.smooth.points import Points

MAX_ROUNDS = 50
# The slope of each log density is a line plus waves of these frequencies, in standard units.
FREQUENCIES = np.arange(1, 5)
# Added to the curvature, which vanishes between two normal directions.
DAMPING = 0.1
# The largest turn in one round, in radians.
MAX_TURN = 0.3
# Whitened rows are pulled in to this many times the typical length, so that none dominates.
LONGEST_ROW = 4.0
# Whitened columns are collinear if some direction has less variance than this.
LEAST_VARIANCE = 1e-8


def fit_directions(values: Array, weights: Array, rounds: int = MAX_ROUNDS) -> Unmixing:
    """Maximise the likelihood of independent components."""
    shares, d = weights / weights.sum(), len(values)
    ellipse = fit_mixture(Points.plain(values), weights, np.ones((1, len(weights))), STUDENT)
    # The symmetric whitener is the one nearest the columns, and has no arbitrary signs.
    _, stretches, axes = np.linalg.svd(ellipse.whiteners[0])
    matrix, centre = axes.T * stretches @ axes, ellipse.coefficients[0]
    sources = matrix @ (values - centre)
    sources /= np.maximum(np.sqrt((sources**2).mean(axis=0)) / LONGEST_ROW, 1)
    sources -= (sources @ shares)[:, None]
    # Along collinear columns, the search would stretch rounding error into a direction.
    is_full = np.linalg.eigvalsh(sources * shares @ sources.T)[0] > LEAST_VARIANCE
    for _ in range(rounds if is_full else 0):
        scales = np.sqrt(sources**2 @ shares)[:, None]
        sources, matrix = sources / scales, matrix / scales
        turn, gain = _newton_turn(sources, shares)
        step = np.eye(d) - turn * MAX_TURN / max(float(np.linalg.norm(turn, 2)), MAX_TURN)
        sources, matrix = step @ sources, step @ matrix
        if gain * weights.sum() < 0.1:
            break
    return Unmixing(centre[:, 0], matrix, float(np.linalg.slogdet(matrix)[1]))


def _newton_turn(sources: Array, shares: Array) -> tuple[Array, float]:
    """Return Newton's step and its gain. Each pair of directions has a two-by-two system."""
    scores, information = _score_functions(sources, shares)
    gradient = (scores * shares) @ sources.T
    np.fill_diagonal(gradient, 0)
    curvature = np.maximum(information, 1) + DAMPING
    turn = (curvature * gradient - gradient.T) / (np.outer(curvature, curvature) - 1)
    return turn, float(np.vdot(turn, gradient))


def _score_functions(sources: Array, shares: Array) -> tuple[Array, Array]:
    """Estimate minus the slope of each log density by score matching, and its mean square."""
    waves = np.exp(1j * sources)[:, None].repeat(len(FREQUENCIES), axis=1)
    for k in FREQUENCIES[:-1]:
        waves[:, k] *= waves[:, k - 1]
    basis = np.concatenate([sources[:, None], waves.real, waves.imag], axis=1)
    slopes = 1j * FREQUENCIES * (waves @ shares)
    mean_slopes = np.hstack([np.ones((len(sources), 1)), slopes.real, slopes.imag])
    roughness = np.diag(np.concatenate([[0], FREQUENCIES, FREQUENCIES]) ** 2 * (shares @ shares))
    fitted = np.linalg.solve((basis * shares) @ basis.mT + roughness, mean_slopes[..., None])
    return (fitted.mT @ basis)[:, 0], (fitted[..., 0] * mean_slopes).sum(axis=1)
