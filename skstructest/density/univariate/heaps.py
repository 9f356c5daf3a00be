"""Find heaps: single values that hold so much of the mass that they would swamp the noise floor.

A row with a very large weight looks the same, and must draw no spike. So a heap has to stand
clear of all other values, or show some sign that it is made of ties.
"""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.histogram import Histogram
from skstructest.density.univariate.lattice import (
    CATEGORIES,
    SAME_MASS,
    WHOLE_STEPS,
    is_lattice,
    row_mass,
)
from skstructest.density.univariate.summary import PROMINENT

# Heaps are few: zero, a cap, some codes or list prices. Many at regular steps are a rounding.
MOST_HEAPS, MOST_REGULAR_HEAPS = 24, 4
# A heap outweighs the next value this many times more than that one outweighs its runners-up.
# Very uneven weights fall steadily, and so make no heap.
HEAP_RATIO = 4
RUNNERS_UP = 8
# The heaviest values, this many, are round numbers if their closest two are at most so many
# steps apart on a grid that holds them all. One continuous sample in 10,000 passes.
ROUND_VALUES, ROUND_STEPS = 6, 24
# Ties at a round number are this many rows, which chance and resampling do not give...
TIED_ROWS = 20
# ...or, if weights hide the rows, this share of the mass. It is irrational, to equal no count.
TIED_SHARE = np.exp(-1)


def find_clear_heaps(values: Array, masses: Array, pooled: list[Histogram]) -> Array:
    """Mark the few values, if any, that dwarf all the rest."""
    # Pooled rows stand behind the exact values, at their typical mass.
    behind = [np.full(RUNNERS_UP, h.variances.sum() / h.masses.sum()) for h in pooled]
    ranked = -np.sort(-np.concatenate([masses, *behind]))
    pooled_noise = sum(h.variances.sum() for h in pooled)
    for count in range(min(MOST_HEAPS, len(masses), len(ranked) - 1), 0, -1):
        lightest, others = ranked[count - 1], ranked[count:]
        fall = others[0] / others[:RUNNERS_UP][-1]
        # The margin keeps whole counts from landing on a rounding decision.
        needed = max(HEAP_RATIO * fall * others[0], np.sqrt(others @ others + pooled_noise))
        if lightest > needed * SAME_MASS:
            heaped = masses >= lightest
            if count <= MOST_REGULAR_HEAPS or not is_lattice(values[heaped], masses[heaped]):
                return heaped
    return np.zeros(len(masses), dtype=bool)


def find_likely_ties(values: Array, masses: Array) -> Array:
    """Mark where a large mass means ties: at round numbers and the ends, which weights miss."""
    likely = np.zeros(len(values), dtype=bool)
    if len(values) >= ROUND_VALUES and _heaviest_are_round(values, masses):
        many = TIED_ROWS * row_mass(np.unique(masses)[:CATEGORIES]) / SAME_MASS
        # Where even the lightest value has many rows, they may all be weights.
        likely = masses > (many if masses.min() < many else TIED_SHARE)
    likely[[0, -1]] |= len(values) > CATEGORIES
    return likely


def find_graded_heaps(
    masses: Array, likely_ties: Array, on_lattice: bool, pooled: list[Histogram]
) -> Array:
    """Mark the likely ties that each add more noise than all lighter values together."""
    likely_ties = likely_ties & (masses > masses.min() * SAME_MASS)
    if on_lattice:
        # The top of a smooth hill of counts is no heap.
        beside = np.pad(masses, 1) * PROMINENT * SAME_MASS
        likely_ties &= masses > np.maximum(beside[:-2], beside[2:])
    ranked = -np.sort(-masses[likely_ties])[:MOST_HEAPS]
    noise = masses @ masses + sum(h.variances.sum() for h in pooled) - np.cumsum(ranked**2)
    return likely_ties & (masses >= ranked[ranked**2 > noise * SAME_MASS].min(initial=np.inf))


def _heaviest_are_round(values: Array, masses: Array) -> bool:
    # Equal counts are ranked by their place, whichever way their sums were rounded.
    ranking = np.argsort(-masses.astype(np.float32), kind="stable")
    gaps = np.diff(np.sort(values[ranking[:ROUND_VALUES]]))
    steps = gaps.min() / np.arange(1, ROUND_STEPS + 1)[:, None]
    remainders = np.abs((gaps + steps / 2) % steps - steps / 2)
    return bool((remainders < WHOLE_STEPS * steps).all(axis=1).any())
