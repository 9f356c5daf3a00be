"""Rows that are one person's. However often a person repeats a value, it is one observation."""

import numpy as np

from skstructest._numerics.statistics import mirrored, two_values
from skstructest._typing import Array
from skstructest.density.joint.heaps import REACH


def repeated_weights(x: Array, weights: Array, groups: Array) -> Array:
    """Return the weight of all the rows that share each row's group and value."""
    values = np.unique(x, return_inverse=True)[1]
    places = np.unique(values * (groups.max() + 1) + groups, return_inverse=True)[1]
    return np.bincount(places, weights)[places]


def without_lone_value(x: Array, groups: Array) -> Array:
    """Blank one of just two values if only one group holds it. No smoothing could hide it."""
    values = two_values(x) or ()
    lone = [value for value in values if np.ptp(groups[x == value]) == 0]
    return np.where(x == lone[0], np.nan, x) if len(lone) == 1 else x


def scatter_repeats(x: Array, weights: Array, groups: Array, rng: np.random.Generator) -> Array:
    """Return moves that spread each group's repeats of a value, so that they leave no spike.

    The room is that of a heap of so many rows.
    """
    values, places = np.unique(x, return_inverse=True)
    if len(values) == 1:
        return np.zeros(len(x))
    masses, room = np.bincount(places, weights), repeated_weights(x, weights, groups) - weights
    ranks = masses.cumsum() - masses / 2
    moved = ranks[places] + REACH * room * rng.uniform(-1, 1, len(x))
    return np.interp(mirrored(moved, ranks[0], ranks[-1]), ranks, values) - x
