"""Level the ripples that a sample is too small to vouch for."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.signal import find_peaks, peak_prominences, peak_widths

from skstructest._typing import Array
from skstructest.density._histogram import Histogram, interpolate, running_total

# A mode stays if the mass that it holds above its surroundings is this many standard errors.
# The bar is low because that mass has already been shrunk once.
SIGNIFICANCE = 0.7


def level_ripples(knots: Array, heights: Array, sample: Histogram) -> Array:
    """Return the nearest heights that rise and fall only around significant modes."""
    edges = np.r_[knots[0], knots[:-1] + np.diff(knots) / 2, knots[-1]]
    widths = np.diff(edges) / np.ptp(edges)
    modes = _significant_modes(edges, heights, sample)
    valleys = [a + heights[a:b].argmin() for a, b in zip(modes[:-1], modes[1:], strict=True)]
    turns = np.sort([0, *modes, *valleys, len(heights)])
    runs = [
        isotonic_regression(heights[a:b], weights=widths[a:b] + 1e-300, increasing=run % 2 == 0).x
        for run, (a, b) in enumerate(zip(turns[:-1], turns[1:], strict=True))
        if a < b
    ]
    return np.concatenate(runs)


def _significant_modes(edges: Array, heights: Array, sample: Histogram) -> Array:
    # Padding lets a mode stand at an end.
    padded = np.pad(heights, 1)
    peaks = find_peaks(padded)[0]
    prominence = peak_prominences(padded, peaks)
    _, bases, left, right = peak_widths(padded, peaks, 1, prominence)
    spans = np.array([np.floor(left), np.ceil(right) - 1], dtype=int)
    masses = np.ptp(running_total(heights * np.diff(edges))[spans], axis=0)
    excess = masses - bases * np.ptp(edges[spans], axis=0)
    observed = np.ptp(interpolate(edges[spans], sample.edges, running_total(sample.variances)), 0)
    # Where there are no rows, the estimate's own mass and one more row set the noise.
    variances = np.maximum(observed, masses / sample.size) + sample.size**-2
    significant = excess > SIGNIFICANCE * np.sqrt(variances)
    significant[padded[peaks].argmax()] = True
    return peaks[significant] - 1
