"""Axes along which the rows are as nearly independent as a linear map can make them."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.maps import Unmixing
from skstructest.density.joint.mixture import STUDENT, fit_mixture

# Directions settle long before the densities along them do, so this many rows suffice.
MAX_ROWS = 8000
MAX_ROUNDS = 40
# Waves that model the slope of each log density: multiples of one frequency, in standard units.
HARMONICS = 4
FREQUENCY = 1.0
# Added to the curvature, which vanishes between two normal directions.
DAMPING = 0.1
# The largest turn in one round, in radians, and the turn at which the search stops.
MAX_TURN = 0.3
LEAST_TURN = 3e-3
# Whitened rows are pulled in to this many times the typical length, so that none dominates.
LONGEST_ROW = 4.0


def fit_directions(rows: Array, counts: Array) -> Unmixing:
    """Maximise the likelihood of independent components, whose shapes are estimated alongside."""
    rows, counts = rows[:MAX_ROWS], counts[:MAX_ROWS]
    shares, d = counts / counts.sum(), rows.shape[1]
    ellipse = fit_mixture(rows, counts, 1, STUDENT, np.random.RandomState(0))
    # The symmetric whitener is the one nearest the columns, and has no arbitrary signs.
    _, stretches, axes = np.linalg.svd(ellipse.whiteners[0])
    matrix = axes.T * stretches @ axes
    sources = matrix @ (rows - ellipse.means[0]).T
    sources /= np.maximum(np.sqrt((sources**2).mean(axis=0)) / LONGEST_ROW, 1)
    sources -= (sources @ shares)[:, None]
    for _ in range(MAX_ROUNDS):
        scales = np.sqrt(sources**2 @ shares)[:, None]
        sources, matrix = sources / scales, matrix / scales
        turn = _newton_turn(sources, shares)
        size = float(np.linalg.norm(turn, 2))
        step = np.eye(d) - turn * MAX_TURN / max(size, MAX_TURN)
        sources, matrix = step @ sources, step @ matrix
        if size < LEAST_TURN:
            break
    return Unmixing(ellipse.means[0], matrix, float(np.linalg.slogdet(matrix)[1]))


def _newton_turn(sources: Array, shares: Array) -> Array:
    """Return Newton's step, in which each pair of directions has its own two-by-two system."""
    fits = [_score_function(source, shares) for source in sources]
    scores, information = (np.array(values) for values in zip(*fits, strict=True))
    gradient = (scores * shares) @ sources.T
    np.fill_diagonal(gradient, 0)
    curvature = np.maximum(information, 1) + DAMPING
    return (curvature * gradient - gradient.T) / (np.outer(curvature, curvature) - 1)


def _score_function(source: Array, shares: Array) -> tuple[Array, float]:
    """Estimate minus the slope of the log density by score matching, and its mean square."""
    frequencies = FREQUENCY * np.arange(1, HARMONICS + 1)
    waves = np.cumprod(np.tile(np.exp(1j * FREQUENCY * source), (HARMONICS, 1)), axis=0)
    basis = np.vstack([source, waves.real, waves.imag])
    mean_waves = 1j * frequencies * (waves @ shares)
    mean_slopes = np.r_[1, mean_waves.real, mean_waves.imag]
    roughness = np.r_[0, frequencies, frequencies] ** 2 * (shares @ shares)
    coefficients = np.linalg.solve((basis * shares) @ basis.T + np.diag(roughness), mean_slopes)
    return coefficients @ basis, float(coefficients @ mean_slopes)
