"""Stacking: the weights with which candidate densities predict held-out rows best together."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.smooth.mixture import normalise

# EM stops early, which keeps the weights spread out.
ROUNDS = 60
# A lighter candidate is left out.
LEAST_WEIGHT = 0.02


def stacking_weights(scores: Array, weights: Array) -> Array:
    """Weigh candidates, each a row of held-out log densities."""
    likelihoods, shares = normalise(scores)[0], np.full(len(scores), 1 / len(scores))
    for _ in range(ROUNDS if len(weights) else 0):
        shares = shares * (likelihoods @ (weights / (shares @ likelihoods))) / weights.sum() + 1e-12
    shares[shares < min(LEAST_WEIGHT, shares.max())] = 0
    return shares / shares.sum()
