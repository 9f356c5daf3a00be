"""Draw a bounded number of observations that stand for all the rows, the unusual ones included."""

import numpy as np
from sklearn.utils import gen_batches

from skstructest._typing import Array

# Distances are taken to this many random rows, in batches of this many.
LANDMARKS, BATCH_ROWS = 32, 8192


def remoteness(smooth: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Return each row's squared distance from the nearest of a few others, over the typical one."""
    chosen = rng.choice(len(weights), LANDMARKS, p=weights / weights.sum())
    landmarks, squares = np.nan_to_num(smooth[:, chosen]).clip(-1e3, 1e3).T, np.empty(len(weights))
    for batch in gen_batches(len(weights), BATCH_ROWS):
        rows = np.nan_to_num(smooth[:, batch]).clip(-1e3, 1e3)
        offsets = (landmarks**2).sum(axis=1, keepdims=True) - 2 * landmarks @ rows
        squares[batch] = np.maximum((rows**2).sum(axis=0) + offsets.min(axis=0), 0)
    return squares / max(2 * np.median(squares), 1e-6)


def draw_observations(
    weights: Array, counts: Array, importance: Array | float, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return shuffled rows, each at most as often as it was observed, and their weights.

    The weights undo the unequal chances, and add up to the effective number of observations.
    """
    expected = counts = np.maximum(counts, 1)
    if counts.sum() > most:
        expected = weights * importance
        for _ in range(4):
            expected = np.minimum(expected * (most / expected.sum()), counts)
    # Evenly spaced probes along the sorted rows vary much less than independent draws.
    copies = np.diff(np.floor(expected.cumsum() + rng.uniform(0.1, 0.9)), prepend=0).astype(int)
    rows = rng.permutation(np.arange(len(weights)).repeat(copies))
    masses = weights[rows] / np.where(expected[rows] < 1, expected[rows], copies[rows])
    # Single precision erases the rounding error that rescaled weights leave.
    masses = (masses / masses.max()).astype(np.float32).astype(float)
    return rows, masses * masses.sum() / (masses @ masses)
