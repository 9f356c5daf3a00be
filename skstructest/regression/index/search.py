"""Where to start looking: directions along which the response, or a residual, varies."""

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.sample import Sample

# Ridge penalties for each row to try: from least squares to a flat fit.
RIDGES = np.geomspace(1e-9, 1e4, 80)
# A correlation below this is rounding error, as for an even response on a symmetric design.
NO_TREND = 1e-10
# The search for waves has this many starts times rows, and takes this many steps.
WAVE_WORK, WAVE_STEPS = 400_000, 9
# The share of the waves that go on after each step, and the fewest.
WAVE_SURVIVAL, FEWEST_WAVES = 0.6, 30
# A peak's width is 1, so a much longer step is noise.
LONGEST_STEP = 1.5
# Frequencies tried, in radians for each standard deviation of the index. The volume to search
# explodes with the columns, so the highest is a budget over their number, within limits.
LOWEST_FREQUENCY, FREQUENCY_BUDGET, HIGHEST_FREQUENCY = 1.5, 45.0, (7.0, 15.0)
# Few columns need fewer starts: this many times their number squared.
STARTS_PER_SQUARE = 40
# Directions with a cosine above this lead to the same optimum.
SAME_DIRECTION = 0.95


def linear_fit(sample: Sample) -> tuple[Array, Array]:
    """Fit ridge regression by marginal likelihood; return its slopes and held-out residuals."""
    slopes = (sample.weights * sample.response) @ sample.columns / sample.size
    no_trend = np.linalg.norm(slopes) < NO_TREND
    kept = 1 / (1 + RIDGES[:, None] * sample.column_cost)
    unexplained = np.maximum(1 - kept @ slopes**2, 1e-12)
    costs = (sample.size - 1) * np.log(unexplained) - np.log1p(-kept).sum(axis=1)
    shrinkage = kept[costs.argmin()]
    slopes *= shrinkage
    leverage = (
        sample.weights
        * (1 + np.einsum("ij,ij,j->i", sample.columns, sample.columns, shrinkage))
        / sample.size
    )
    held_out = (sample.response - sample.columns @ slopes) / np.maximum(1 - leverage, 1e-9)
    if no_trend:
        # Callers need a direction. A row gives one that rounding and units do not decide.
        slopes = 1e-30 * (sample.columns[-1] if sample.columns[-1].any() else np.ones(len(slopes)))
    return slopes, held_out


def curved_directions(sample: Sample, target: Array, count: int) -> Array:
    """Return the principal Hessian directions of a target, the most curved first."""
    weights = sample.weights * _clipped(target, sample.weights)
    curvatures, axes = np.linalg.eigh((sample.columns.T * weights) @ sample.columns)
    return axes.T[np.argsort(-np.abs(curvatures))[:count]]


def wave_directions(sample: Sample, count: int, rng: np.random.Generator) -> Array:
    """Return the directions of the strongest plane waves in the response.

    A link's Fourier transform lies along its index, and has Gaussian peaks under a Gaussian
    design. The gradient of its logarithm is then a Newton step, taken here from many starts.
    """
    columns = sample.columns.astype(np.float32)  # single precision has fast sines
    signal = (sample.weights * _clipped(sample.response, sample.weights)).astype(np.float32)
    moments = np.column_stack([signal, columns * signal[:, None]])
    rank = columns.shape[1]
    n_starts = min(WAVE_WORK // len(columns), STARTS_PER_SQUARE * rank**2)
    highest = np.clip(FREQUENCY_BUDGET / rank, *HIGHEST_FREQUENCY)
    # Starts made of rows do not depend on the order or the units of the columns.
    rows = rng.integers(len(columns), size=(3, n_starts))
    waves = np.einsum("ks,ksd->sd", rng.normal(size=rows.shape), columns[rows])
    waves *= (np.geomspace(LOWEST_FREQUENCY, highest, n_starts) / _lengths(waves))[:, None]
    for _ in range(WAVE_STEPS):
        phases = waves.astype(np.float32) @ columns.T
        real, imaginary = np.cos(phases) @ moments, np.sin(phases) @ moments
        power = real[:, 0] ** 2 + imaginary[:, 0] ** 2 + 1e-20
        steps = (imaginary[:, :1] * real[:, 1:] - real[:, :1] * imaginary[:, 1:]) / power[:, None]
        waves += steps / np.maximum(_lengths(steps) / LONGEST_STEP, 1)[:, None]
        waves = waves[np.argsort(-power)[: max(int(WAVE_SURVIVAL * len(waves)), FEWEST_WAVES)]]
    directions = waves / _lengths(waves)[:, None]
    return directions[distinct(directions, SAME_DIRECTION)[:count]]


def distinct(directions: Array, cosine: float) -> list[int]:
    """List the unit directions that are not within a cosine of an earlier one."""
    kept: list[int] = []
    for row, direction in enumerate(directions):
        if direction @ direction > 0.5 and np.all(np.abs(directions[kept] @ direction) < cosine):
            kept.append(row)
    return kept


def _lengths(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=1) + 1e-20


def _clipped(target: Array, weights: Array) -> Array:
    """Centre a target, after clipping it so that no few rows set a direction."""
    clipped = np.clip(target, *np.quantile(target, [0.02, 0.98]))
    return clipped - np.average(clipped, weights=weights)
