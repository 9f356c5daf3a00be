"""Recognise rounding in a column, so that held-out losses do not reward spikes at its values."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array

# Values closer than this share of the interquartile range differ by floating-point error.
SAME = 1e-12
# A tied column with fewer distinct values is a list of levels, however they are spaced.
FEW_LEVELS = 10
# A lattice needs this many gaps within this distance of whole steps: chance does that less than
# once in a million samples. A sparse sample may lack single steps, so divisors are tried too.
LATTICE_GAPS, LATTICE_ERROR, DIVISORS = 7, 0.02, 8
# Gaps longer than this many of the shortest are left out: they magnify its error.
LONGEST_GAP = 50
# A heap's cell reaches to the next heap at least this share of its size, past finer values.
COMPARABLE = 0.5
# Fewer copies than this may be chance, or copies of one row.
LEAST_HEAP = 8
# Few copies can be chance, so a cell is at most this many mean gaps wide for each copy.
GAPS_PER_COPY = 8
# In interquartile ranges: a heap with no peer this near is a point mass, and gets a nominal cell.
LONE, POINT_MASS_CELL = 0.5, 0.1


class Cells(NamedTuple):
    """A column's distinct values, each with the width of the interval it stands for."""

    values: Array
    counts: Array
    places: Array
    widths: Array
    point_masses: Array
    step: float


def rounding_cells(x: Array) -> Cells:
    """Find the cells. Their widths are zero in a column with no ties and no lattice."""
    values, places = np.unique(x, return_inverse=True)
    spread = np.subtract(*np.quantile(values, [0.75, 0.25]))
    new = np.diff(values, prepend=-np.inf) > SAME * spread
    values, places = values[new], (np.cumsum(new) - 1)[places]
    counts, point_masses = np.bincount(places), np.zeros(len(values), dtype=bool)
    few_levels = 1 < len(values) < min(FEW_LEVELS, len(x) / 1.5)
    step = np.median(_nearest(values, values)) if few_levels else _lattice_step(np.diff(values))
    widths = np.full(len(values), step)
    if counts.max() > 1 and len(values) >= FEW_LEVELS:
        reach = np.minimum(_heap_spacing(values, counts), GAPS_PER_COPY * counts * spread / len(x))
        lone = reach > LONE * spread
        reach[lone] = POINT_MASS_CELL * spread
        heaps = counts >= LEAST_HEAP
        explained = ~heaps & lattice_explains_ties(values[~heaps], counts[~heaps], step)
        widths = np.where(explained, step, np.maximum(reach, step))
        point_masses = lone & heaps & (widths > step)
    return Cells(values, counts, places, widths, point_masses, float(step))


def lattice_explains_ties(values: Array, counts: Array, step: float) -> bool:
    """Tell whether ties are at most twice as common as rounding to this step would make them."""
    # Rounding alone gives two pairs one step apart for each tied pair.
    adjacent = (counts[1:] * counts[:-1]) @ (np.diff(values) < 1.5 * step)
    return bool(step > 0 and 2 * adjacent >= counts @ (counts - 1))


def _nearest(values: Array, others: Array) -> Array:
    """Return the distance from each value to the nearest of the others that differs from it."""
    padded = np.r_[-np.inf, others, np.inf]
    below = padded[np.searchsorted(padded, values) - 1]
    above = padded[np.searchsorted(padded, values, side="right")]
    return np.minimum(values - below, above - values)


def _heap_spacing(values: Array, counts: Array) -> Array:
    spacing, least = np.empty(len(values)), np.maximum(2, np.ceil(COMPARABLE * counts))
    for size in np.unique(least):
        spacing[least == size] = _nearest(values[least == size], values[counts >= size])
    return spacing


def _lattice_step(gaps: Array) -> float:
    """Return the step of which the gaps are whole multiples, or zero."""
    shortest = gaps.min(initial=np.inf)
    short = gaps[gaps / LONGEST_GAP <= shortest]
    if len(short) >= max(LATTICE_GAPS, len(gaps) / 2):
        for step in shortest / np.arange(1, DIVISORS + 1):
            if np.abs(short / step - np.round(short / step)).max() < LATTICE_ERROR:
                return step
    return 0.0
