"""Level the ripples that a sample is too small to vouch for."""

from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.signal import find_peaks, peak_widths

from skstructest._typing import Array
from skstructest.density.univariate.histogram import Histogram, interpolate, running_total

# A mode stays if the mass above its surroundings, and the mass missing from the dips beside it,
# are this many standard errors. The bar is low because they have been shrunk once already.
SIGNIFICANCE = 1.0
# No tip stands above the mean height of this many rows beside it, or of this share of few rows.
# A smooth peak loses nothing that shows; more rows would blunt a true pole.
TIP_ROWS, TIP_SHARE = 8, 0.01


def level_ripples(knots: Array, heights: Array, sample: Histogram) -> Array:
    """Return the nearest heights that rise and fall only around significant modes."""
    edges = np.r_[knots[0], knots[:-1] + np.diff(knots) / 2, knots[-1]]
    widths = np.diff(edges) / np.ptp(edges)
    heights = _without_needles(edges, heights, min(TIP_ROWS / sample.size, TIP_SHARE))
    modes = _significant_modes(edges, heights, sample)
    valleys = [a + _valley(heights[a : b + 1], widths[a : b + 1]) for a, b in pairwise(modes)]
    return _monotone_between(sorted([*modes, *valleys]), heights, widths)


def _without_needles(edges: Array, heights: Array, reach: float) -> Array:
    """Cap each height at the higher of its means over the mass ``reach`` to its left and right."""
    totals = running_total(heights * np.diff(edges))
    middles = (totals[:-1] + totals[1:]) / 2
    ends = middles + np.array([[-reach], [reach]])
    spans = np.abs(interpolate(ends, totals, edges) - interpolate(middles, totals, edges))
    spans[(ends < 0) | (ends > totals[-1])] = np.inf
    with np.errstate(divide="ignore", over="ignore"):
        return np.minimum(heights, reach / spans.min(axis=0))


def _monotone_between(turns: list[int], heights: Array, widths: Array) -> Array:
    """Return the nearest heights that rise to the first turn, fall to the next, and so on."""
    runs = [
        isotonic_regression(heights[a:b], weights=widths[a:b] + 1e-300, increasing=run % 2 == 0).x
        for run, (a, b) in enumerate(pairwise([0, *turns, len(heights)]))
        if a < b
    ]
    return np.concatenate(runs)


def _valley(heights: Array, widths: Array) -> int:
    """Return the dip between two modes about which levelling moves the least mass.

    The deepest may be a narrow notch in the side of one of them.
    """

    def moved(dip: int) -> float:
        return widths @ np.abs(_monotone_between([0, dip], heights, widths) - heights)

    return min(find_peaks(-heights)[0], key=moved)


def _significant_modes(edges: Array, heights: Array, sample: Histogram) -> list[int]:
    totals = running_total(heights * np.diff(edges))
    noise = interpolate(edges, sample.edges, running_total(sample.variances))

    def departs(level: Array, start: Array, stop: Array) -> Array:
        """Tell whether the mass between two edges differs significantly from a level's."""
        mass, flat = totals[stop] - totals[start], level * (edges[stop] - edges[start])
        # Where there are no rows, the expected mass and one more row set the noise.
        expected = np.maximum(mass, flat) / sample.size
        variance = np.maximum(noise[stop] - noise[start], expected) + sample.size**-2
        return np.abs(mass - flat) > SIGNIFICANCE * np.sqrt(variance)

    # Padding lets a mode stand at an end.
    padded = np.pad(heights, 1)
    peaks = find_peaks(padded)[0]
    _, bases, left, right = peak_widths(padded, peaks, rel_height=1)
    risen = departs(bases, np.floor(left).astype(int), np.ceil(right).astype(int) - 1)
    risen[padded[peaks].argmax()] = True
    first, *others = peaks[risen] - 1
    modes = [first]
    for peak in others:
        level = heights[[modes[-1], peak]].min()
        dip = modes[-1] + np.flatnonzero(heights[modes[-1] : peak + 1] <= level)
        if departs(level, dip[0], dip[-1] + 1):
            modes.append(peak)
        elif heights[peak] > level:
            modes[-1] = peak
    return modes
