"""Smooth away the ripples that a sample is too small to vouch for."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.histogram import Histogram, running_total

# The evidence at which a rise or fall is half trusted. In these units, one standard error between
# the two halves of a straight slope is 4. The bar is low because all has been shrunk once already.
HALF_TRUSTED = 0.3
# A ripple is averaged over this many times its length on each side: nearly enough to cancel it.
REACH = 1.25
# Averaging joins short ripples into longer ones, which the next round finds.
ROUNDS = 2
# No tip stands above the mean height of this many rows beside it, or of this share of few rows.
# A smooth peak loses nothing that shows; more rows would blunt a true pole.
TIP_ROWS, TIP_SHARE = 8, 0.01


def smooth_ripples(knots: Array, heights: Array, sample: Histogram) -> Array:
    """Average the log heights around each rise or fall that has little evidence, and nowhere else.

    The window widens gradually, so it leaves no shelf and no corner.
    """
    numbers, size = np.arange(len(knots) + 1.0), sample.size
    row = max(1 / size, *(sample.variances[[0, -1]] / sample.masses[[0, -1]]))
    logs = np.log(_without_needles(knots, heights, min(TIP_ROWS * row, TIP_SHARE)))
    for _ in range(ROUNDS):
        # Rounding errors must not put turns into a level stretch.
        rising = np.sign((logs[1:] - logs[:-1]).round(9))
        turns = np.flatnonzero(np.concatenate([[True], rising[1:] != rising[:-1], [True]]))
        lengths = turns[1:] - turns[:-1]
        # Where weights are heavy, the same mass is fewer observations.
        masses, variances = np.diff(sample.below(knots[turns]))
        sizes = (masses + 1 / size) / (variances + 1 / size**2)
        # The root of a density has the same noise at every height.
        evidence = sizes * np.diff(knots[turns]) * np.diff(np.exp(logs[turns] / 2)) ** 2
        reach = REACH * lengths * np.abs(rising[turns[:-1]]) / (1 + (evidence / HALF_TRUSTED) ** 2)
        if reach.max() < 0.5:
            break
        reach = _tapered(reach.repeat(lengths))
        window = np.array([numbers[:-1] - reach / 2, numbers[1:] + reach / 2]).clip(0, len(knots))
        # Two passes of a box make a triangle.
        for _ in range(2):
            below, above = np.interp(window, numbers, running_total(logs))
            logs = (above - below) / (window[1] - window[0])
    return np.exp(logs)


def _without_needles(knots: Array, heights: Array, reach: float) -> Array:
    """Cap each height at the higher of its means over the mass ``reach`` to its left and right."""
    totals = running_total(np.diff(knots) * (heights[:-1] + heights[1:]) / 2)
    ends = np.interp(totals + np.array([[-reach], [reach]]), totals, knots, np.inf, np.inf)
    return np.minimum(heights, reach / np.maximum(np.abs(ends - knots).min(axis=0), 1e-200))


def _tapered(reach: Array) -> Array:
    """Pass each segment's reach on to the knots around it, less their distance from it."""
    places = np.arange(len(reach))
    rightwards = np.maximum.accumulate(reach + places) - places
    leftwards = np.maximum.accumulate((reach - places)[::-1])[::-1] + places
    return np.maximum(np.concatenate([[0], rightwards]), np.concatenate([leftwards, [0]]))
