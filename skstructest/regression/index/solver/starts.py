"""Where to start looking: directions along which a residual varies."""

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.sample import HELD_ENTRIES, Sample

# Waves are sought in this many rows, those nearest the centre, which broadens their peaks.
WAVE_ROWS = 1_500
# The search has this many starts times rows, or one start for this many rows if that is more...
WAVE_WORK, ROWS_PER_START = 300_000, 8
# ...but few columns need no more than this many times their number squared.
STARTS_PER_SQUARE = 40
# Steps from each start, the share of the waves that go on after each, and the fewest.
WAVE_STEPS, WAVE_SURVIVAL, FEWEST_WAVES = 9, 0.8, 20
# A peak's width is 1, so a much longer step is noise.
LONGEST_STEP = 1.5
# Noise gives a wave this many times its average power once in exp(CLEAR_POWER) trials.
CLEAR_POWER = 25.0
# Frequencies tried, in radians for each standard deviation of the index. The volume to search
# explodes with the columns, so the highest is a budget over their number, within limits.
LOWEST_FREQUENCY, FREQUENCY_BUDGET, HIGHEST_FREQUENCY = 1.5, 50.0, (7.0, 25.0)
# Directions with a cosine above this lead to the same optimum.
SAME_DIRECTION = 0.9
# Principal components with less than this share of the top variance are exact collinearity.
COLLINEAR = 1e-10


def whitening(sample: Sample, is_used: Array | bool = True) -> Array:
    """Return directions that span the used functions, with uncorrelated standard indices."""
    sample = sample.thin(max(HELD_ENTRIES // (sample.design.width + 1), 4_000))
    rooted = sample.matrix() * np.sqrt(sample.weights / sample.size) * np.reshape(is_used, (-1, 1))
    if len(rooted) > rooted.shape[1]:
        axes, singular, _ = np.linalg.svd(rooted, full_matrices=False)
        variances = singular**2
    else:
        variances, axes = np.linalg.eigh(rooted @ rooted.T)
    kept = variances > COLLINEAR * variances.max(initial=0)
    return axes[:, kept] / np.sqrt(variances[kept])


def clipped(target: Array, weights: Array) -> Array:
    """Centre and weigh a target, after clipping it so that no few rows set a direction."""
    target = np.clip(target, *np.quantile(target, [0.02, 0.98]))
    return weights * (target - np.average(target, weights=weights))


def curved_directions(white: Array, signal: Array, count: int) -> Array:
    """Return the principal Hessian directions of a signal, the most curved first."""
    curvatures, axes = np.linalg.eigh((white * signal) @ white.T)
    return axes.T[np.argsort(-np.abs(curvatures))[:count]]


def wave_directions(
    white: Array, signal: Array, count: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """Return the directions of the strongest plane waves, and the frequency of a clear first.

    A link's Fourier transform lies along its index, and has Gaussian peaks under a Gaussian
    design. The gradient of its logarithm is then a Newton step, taken here from many starts.
    """
    rank, n_rows = white.shape
    central = np.sort(
        np.argsort(np.einsum("jn,jn->n", white, white).round(8), kind="stable")[:WAVE_ROWS]
    )
    points = white[:, central] - white[:, central].mean(axis=1, keepdims=True)
    if not (spread := np.sqrt(np.mean(points**2))) > 1e-6 or not signal[central].any():
        return np.empty((0, rank)), 0.0
    points = (points / spread).astype(np.float32)  # single precision has fast sines
    signal = signal[central] - signal[central].mean()
    moments = (
        np.vstack([np.ones(len(central)), points]) * signal / (np.ptp(signal) or 1)
    ).T.astype(np.float32)
    n_starts = min(
        max(WAVE_WORK // len(central), n_rows // ROWS_PER_START), STARTS_PER_SQUARE * rank**2
    )
    highest = np.clip(FREQUENCY_BUDGET / rank, *HIGHEST_FREQUENCY) * min(1.2 * spread, 1)
    # Each start points at a row, at a frequency that the row's own length sets. So the starts
    # hardly change when one row does, and not at all with the columns' order or units.
    n_turns = -(-n_starts // len(central))
    waves = points.T[np.argsort(-np.abs(signal).round(8), kind="stable")[: n_starts // n_turns]]
    shares = (2 * _lengths(waves) + (rng.random() + np.arange(n_turns)[:, None]) / n_turns) % 1
    frequencies = LOWEST_FREQUENCY + (max(highest, 3) - LOWEST_FREQUENCY) * shares
    waves = np.vstack(waves * (frequencies / _lengths(waves))[..., None])
    for _ in range(WAVE_STEPS):
        phases = waves.astype(np.float32) @ points
        real, imaginary = np.cos(phases) @ moments, np.sin(phases, out=phases) @ moments
        power = real[:, 0] ** 2 + imaginary[:, 0] ** 2 + 1e-20
        steps = (imaginary[:, :1] * real[:, 1:] - real[:, :1] * imaginary[:, 1:]) / power[:, None]
        waves += steps / np.maximum(_lengths(steps) / LONGEST_STEP, 1)[:, None]
        waves = waves[np.argsort(-power)[: max(int(WAVE_SURVIVAL * len(waves)), FEWEST_WAVES)]]
    is_clear = power.max() > CLEAR_POWER * (moments[:, 0] @ moments[:, 0])
    return distinct(waves)[:count], float(is_clear * _lengths(waves)[0] / spread)


def distinct(directions: Array) -> Array:
    """Return, at unit length, the directions that do not lead where an earlier one does."""
    kept = np.empty((0, directions.shape[1]))
    for direction in directions / _lengths(directions)[:, None]:
        if direction @ direction > 0.5 and np.all(np.abs(kept @ direction) < SAME_DIRECTION):
            kept = np.vstack([kept, direction])
    return kept


def _lengths(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=1) + 1e-10
