"""A small normal mixture on binned masses: a guess for Stein's rule to shrink towards."""

import numpy as np
from scipy.special import ndtr

from skstructest._typing import Array

# The guess needs only the main modes; Stein's rule finds the rest.
MOST_COMPONENTS = 4
# With fewer rows each, components would close in on single rows, and BIC would reward them.
COMPONENT_ROWS = 5
# Bins enough for those modes, and few enough to make EM cheap.
COARSE_BINS = 128
# Rounds of EM from the start, and then on each fold. More rounds gained nothing.
ROUNDS = 40
FOLD_ROUNDS = 10


def normal_pilot(masses: Array, size: float) -> Array:
    """Fit each row of ``masses``, with the number of components that BIC gives the last row."""
    coarse = masses.reshape(len(masses), COARSE_BINS, -1).sum(axis=-1)
    centres = (np.arange(COARSE_BINS) + 0.5) / COARSE_BINS
    whole = coarse[-1]
    # Mixtures of every order are fitted at once, padded with components of no weight.
    orders, component = np.arange(1, MOST_COMPONENTS + 1)[:, None], np.arange(MOST_COMPONENTS)
    start = np.broadcast_arrays(
        (component < orders) / orders,
        np.interp((component + 0.5) / orders, whole.cumsum(), centres),
        (whole @ (centres - whole @ centres) ** 2 + COARSE_BINS**-2) / orders**2,
    )
    mixtures, likelihood = _improve(whole, centres, np.array(start), ROUNDS)
    criterion = 2 * size * likelihood - 3 * orders[:, 0] * np.log(size)
    best = np.argmax(criterion[: max(int(size / COMPONENT_ROWS + 1e-6), 1)])
    chosen = mixtures[:, best, None, : best + 1].repeat(len(masses), axis=1)
    weights, means, variances = _improve(coarse, centres, chosen, FOLD_ROUNDS)[0][..., None]
    # Sheppard's correction takes out the variance that coarse bins add.
    scales = np.sqrt(variances - COARSE_BINS**-2 / 12)
    edges = np.linspace(0, 1, masses.shape[-1] + 1)
    pilot = np.diff((weights * ndtr((edges - means) / scales)).sum(axis=1))
    return pilot / pilot.sum(axis=-1, keepdims=True)


def _improve(masses: Array, centres: Array, mixtures: Array, rounds: int) -> tuple[Array, Array]:
    """Run EM on stacked weights, means and variances. Also return the mean log likelihoods."""
    weights, means, variances = mixtures
    powers = np.vander(centres, 3, increasing=True)
    for _ in range(rounds):
        # The cap keeps far bins above zero, and exp off its slow path.
        distances = np.minimum((centres - means[..., None]) ** 2 / variances[..., None], 200)
        parts = (weights / np.sqrt(variances))[..., None] * np.exp(-distances / 2)
        density = parts.sum(axis=-2)
        weights, first, second = np.moveaxis(parts * (masses / density)[:, None] @ powers, -1, 0)
        held = np.maximum(weights, 1e-100)
        means = first / held
        variances = np.maximum(second / held - means**2, COARSE_BINS**-2 / 6)
    return np.array([weights, means, variances]), (masses * np.log(density)).sum(axis=-1)
