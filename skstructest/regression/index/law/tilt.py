"""Give a law a wanted mean, by an exponential change of its probabilities."""

import numpy as np
from scipy.special import softmax

from skstructest._typing import Array

MOST_STEPS, LONGEST_STEP = 40, 1.0
# Newton's method squares its error, so a step this short is the last.
LAST_STEP = 1e-3


def tilted(log_masses: Array, statistics: Array, tilts: Array) -> Array:
    """Return each row's probabilities, multiplied by ``exp(tilt * statistics)``."""
    return softmax(log_masses + tilts[:, None] * statistics, axis=1)


def solve_tilts(log_masses: Array, statistics: Array, offsets: Array, limit: float) -> Array:
    """Return each row's tilt, within a limit, under which its offsets have a mean of zero."""
    tilts, rows = np.zeros(len(offsets)), np.arange(len(offsets))
    for _ in range(MOST_STEPS if limit else 0):
        masses = tilted(log_masses, statistics, tilts[rows])
        moments = masses * offsets
        means = moments.sum(axis=1)
        slopes = np.vecdot(moments, statistics) - means * np.vecdot(masses, statistics)
        steps = -means / np.maximum(slopes, np.abs(means) / LONGEST_STEP + 1e-300)
        moved = (tilts[rows] + steps).clip(-limit, limit)
        going, tilts[rows] = np.abs(moved - tilts[rows]) > LAST_STEP, moved
        if not going.any():
            break
        rows, log_masses, statistics, offsets = (
            one[going] for one in (rows, log_masses, statistics, offsets)
        )
    return tilts
