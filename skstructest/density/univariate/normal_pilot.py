"""A small normal mixture on binned masses: a guess for Stein's rule to shrink towards."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.histogram import running_total

# The guess needs only the main modes; Stein's rule finds the rest.
MOST_COMPONENTS = 4
# With fewer rows each, components would close in on single rows, and BIC would reward them.
COMPONENT_ROWS = 5
# Bins enough for those modes, and few enough to make EM cheap.
COARSE_BINS = 128
# Rounds of EM from the start, and then on each fold. More rounds gained nothing.
ROUNDS = 24
FOLD_ROUNDS = 6
# Mixtures of every order are fitted at once, as one list of components.
ORDERS = np.arange(1, MOST_COMPONENTS + 1)
CENTRES = (np.arange(COARSE_BINS) + 0.5) / COARSE_BINS
POWERS = np.vander(CENTRES, 3, increasing=True)


def normal_pilot(masses: Array, size: float) -> Array:
    """Fit each row of ``masses``, with the number of components that BIC gives the last row."""
    coarse = np.maximum(masses.reshape(len(masses), COARSE_BINS, -1).sum(axis=-1), 0)
    whole, orders = coarse[-1], ORDERS.repeat(ORDERS)
    # Each component starts as an equal slice of the mass.
    fences = (np.arange(len(orders)) - orders * (orders - 1) // 2 + [[0], [1]]) / orders
    totals = running_total(whole)
    start = np.diff(totals.clip(fences[0, :, None], fences[1, :, None])) @ POWERS
    moments, likelihood = _improve(whole, start, 1.0 * (ORDERS[:, None] == orders), ROUNDS)
    # BIC, counting two parameters for a component and not three: the blend can drop a bad guess.
    criterion = 2 * size * likelihood - 2 * ORDERS * np.log(size)
    order = 1 + np.argmax(criterion[: max(int(size / COMPONENT_ROWS + 1e-6), 1)])
    start = np.tile(moments[orders == order], (len(masses), 1))
    moments, _ = _improve(coarse, start, np.eye(len(masses)).repeat(order, axis=1), FOLD_ROUNDS)
    centres = (np.arange(masses.shape[1]) + 0.5) / masses.shape[1]
    parts = _components(moments, centres)
    pilot = parts.reshape(len(masses), order, -1).sum(axis=1)
    return pilot / pilot.sum(axis=-1, keepdims=True)


def _improve(masses: Array, moments: Array, members: Array, rounds: int) -> tuple[Array, Array]:
    """Run EM on the components' moments. Also return each mixture's mean log likelihood."""
    for _ in range(rounds):
        parts = _components(moments, CENTRES)
        density = members @ parts
        parts *= members.T @ (masses / density)
        moments = parts @ POWERS
    return moments, (masses * np.log(density)).sum(axis=-1)


def _components(moments: Array, x: Array) -> Array:
    """Return the weighted normal densities that have these moments of order 0, 1 and 2."""
    weights = moments[:, :1] + 1e-100
    means = moments[:, 1:2] / weights
    variances = np.maximum(moments[:, 2:] / weights - means * means, COARSE_BINS**-2 / 3)
    precisions = -0.5 / variances
    exponents = (x - means) ** 2 * precisions
    # The cap keeps far bins above zero, and exp off its slow path.
    return np.exp(np.maximum(exponents, -100)) * (weights * np.sqrt(-precisions))
