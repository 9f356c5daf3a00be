"""Sort tied values into heaps, rounding and plain repetition, so that none draws a false spike.

Only proportions are used: a row repeated five times is one row with five times the weight.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from skstructest._typing import Array
from skstructest.density.univariate.curve import Bounds
from skstructest.density.univariate.heaps import (
    find_clear_heaps,
    find_graded_heaps,
    find_likely_ties,
)
from skstructest.density.univariate.histogram import Histogram, add
from skstructest.density.univariate.lattice import FEW_VALUES, cells, is_lattice, is_table, spread
from skstructest.density.univariate.summary import Summary

# Values this close, relative both to their size and to the gaps around them, differ only by
# arithmetic or by a passage through float32.
ARITHMETIC_ERROR = 1e-6
# The gaps looked at: enough to reach past the several floats that stand for one value.
NEARBY = 9
# Floats in the whole range of a column that is constant up to rounding.
CONSTANT_FLOATS = 32
# Coarser roundings peeled off one after another, such as tens, fives and units.
MOST_ROUNDINGS = 3
# A coarser rounding has at least this many values, and other values in this share of its gaps.
LEAST_ROUNDED = 4
INTERLEAVED = 0.1
# Its values outweigh their neighbours this many times, and some share of the heaviest value.
# Both are irrational, so that no whole count lies on a threshold.
PROMINENCE = np.sqrt(2)
THRESHOLDS = np.exp(np.arange(-8, 0, 2 / 3))


class Heap(NamedTuple):
    """Mass at one value. Its width is that of its cell, or zero where it has none."""

    value: float
    mass: float
    width: float


def untie(summary: Summary, bounds: Bounds) -> tuple[Histogram, list[Heap]]:
    """Return the part of the sample that is to be smoothed, and the heaps."""
    pooled = [] if summary.pooled is None else [summary.pooled]
    if not len(summary.values):
        return add(pooled), []
    values, masses = _join_near_ties(summary.values, summary.masses)
    if not pooled and len(values) <= FEW_VALUES and _fills_cells(values, masses):
        return spread(values, masses, 0, bounds), []

    heaped = find_clear_heaps(values, masses, pooled)
    rest = np.where(heaped, 0, masses) if pooled else _background(masses, heaped)
    excess, likely_ties, layers = masses - rest, find_likely_ties(values, masses), list(pooled)
    for places, layer, least_dispersion in _peel_roundings(values, rest):
        points = values[places]
        on_lattice = len(points) >= LEAST_ROUNDED and _fills_cells(points, layer)
        # A heap is judged beside the values that were rounded as it was.
        heaped = find_graded_heaps(layer, likely_ties[places], on_lattice, pooled)
        smooth = _background(layer, heaped)
        excess[places] += layer - smooth
        if on_lattice or least_dispersion:
            layers.append(spread(points, smooth, least_dispersion, bounds))
        else:
            layers.append(Histogram.of_runs(points, points, smooth, smooth**2))
    widths = np.zeros(len(values))
    if not pooled and len(values) > FEW_VALUES and is_lattice(values, masses - excess):
        widths = np.ptp(cells(values, bounds), axis=0)
    return add(layers), [Heap(values[i], excess[i], widths[i]) for i in np.flatnonzero(excess)]


def _peel_roundings(values: Array, masses: Array) -> Iterator[tuple[Array, Array, float]]:
    """Yield the places, masses and least dispersion of each coarser rounding, then of the rest."""
    places = np.flatnonzero(masses)
    values, masses = values[places], masses[places]
    for _ in range(MOST_ROUNDINGS):
        rounded = _find_coarser_rounding(values, masses)
        if not rounded.any():
            break
        rest = _background(masses, rounded)
        yield places[rounded], (masses - rest)[rounded], masses.min()
        masses = rest
    if len(places):
        yield places, masses, 0


def _fills_cells(values: Array, masses: Array) -> bool:
    return is_lattice(values, masses) or is_table(masses)


def _join_near_ties(values: Array, masses: Array) -> tuple[Array, Array]:
    sizes, gaps = np.abs(values), np.diff(values)
    if np.ptp(values) <= CONSTANT_FLOATS * np.spacing(sizes.max()):
        return values[:1], masses.sum(keepdims=True)
    scale = np.minimum(np.maximum(sizes[1:], np.median(sizes)), maximum_filter1d(gaps, NEARBY))
    starts = np.flatnonzero(np.r_[True, gaps > ARITHMETIC_ERROR * scale])
    return values[starts], np.add.reduceat(masses, starts)


def _find_coarser_rounding(values: Array, masses: Array) -> Array:
    """Mark the largest set of heavy values that is regular and has lighter ones in between."""
    neighbours = np.pad(masses, 1)
    prominent = masses > PROMINENCE * np.maximum(neighbours[:-2], neighbours[2:])
    # Where few values lie between the rounded ones, those are each other's neighbours.
    for eligible in (masses * prominent, masses):
        for threshold in masses.max(initial=0) * THRESHOLDS:
            heavy = eligible > max(threshold, PROMINENCE * masses.min(initial=1))
            places = np.flatnonzero(heavy)
            if len(places) < LEAST_ROUNDED:
                break
            interleaved = np.average(np.diff(places) > 1, weights=masses[places[1:]])
            if interleaved > INTERLEAVED and is_lattice(values[heavy], masses[heavy], exact=True):
                return heavy
    return np.zeros(len(values), dtype=bool)


def _background(masses: Array, marked: Array) -> Array:
    """Lower the marked masses to those of the unmarked values around them."""
    around = np.interp(np.arange(len(masses)), np.flatnonzero(~marked), masses[~marked])
    return np.minimum(masses, around)
