"""Stacking: the weights with which candidate densities predict held-out rows best together."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.smooth.mixture import normalise

# EM stops early on few rows, which keeps the weights spread out: one round for this many rows.
ROWS_PER_ROUND, ROUNDS = 8, (8, 150)
# A lighter candidate is left out.
LEAST_WEIGHT = 0.02
# Pruning drops candidates, the last first, while that costs a held-out row under this many nats.
NEGLIGIBLE = 1e-3


def stacking_weights(scores: Array, weights: Array, *, prune: bool = False) -> Array:
    """Weigh candidates, each a row of held-out log densities, and listed from simple to complex."""
    likelihoods, shares = normalise(scores)[0], np.full(len(scores), 1 / len(scores))
    for _ in range(np.clip(len(weights) // ROWS_PER_ROUND, *ROUNDS) if len(weights) else 0):
        shares = shares * (likelihoods @ (weights / (shares @ likelihoods))) / weights.sum() + 1e-12
    shares[shares < min(LEAST_WEIGHT, shares.max())] = 0

    def worth(shares: Array) -> float:
        return np.log(shares @ likelihoods / shares.sum()) @ weights

    needed = worth(shares) - NEGLIGIBLE * weights.sum()
    for k in np.flatnonzero(shares)[::-1] if prune else ():
        others = np.where(np.arange(len(shares)) == k, 0, shares)
        if others.any() and worth(others) > needed:
            shares = others
    return shares / shares.sum()
