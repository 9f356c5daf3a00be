"""Numbers that sum up a fitted column: its moments, entropy, modes and densest region."""

import numpy as np
from scipy.optimize import brentq
from scipy.signal import find_peaks
from scipy.special import entr

from skstructest._table.grids import ON_GRID
from skstructest._typing import Array
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.curve import Curve

# Distances at which a tail is traced, in units of its scale. Past the last lies a ten-millionth
# of its variance.
TAIL_KNOTS = np.expm1(np.linspace(0, 17, 1700)[1:])
# Even probabilities at which bounded functions are averaged.
LEVELS = (np.arange(2**16) + 0.5) / 2**16
# A peak that rises by less than this share of the highest does not show in a plot.
VISIBLE = 0.01
# Gauss and Legendre's three points on a segment, which are exact for its moments.
POINTS, POINT_WEIGHTS = 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1]), np.array([5, 8, 5]) / 18


def mean_and_std(column: Column) -> tuple[float, float]:
    """Return the mean and the standard deviation of values as they are recorded."""
    x, masses = _quadrature(*_traced(column.curve))
    # Rounding moves each value by little, so even probabilities are enough to correct for it.
    draws = column.curve.ppf(LEVELS)
    change = np.full(len(draws), column.smooth_share / len(draws))
    recorded = column.recording.record(draws, np.random.default_rng(0))
    x = np.concatenate([x, recorded, draws, column.atoms.values]).clip(*column.recording.limits)
    masses = np.concatenate([masses * column.smooth_share, change, -change, column.atoms.masses])
    if period := column.period:
        mean = np.angle(masses @ np.exp(2j * np.pi * x / period)) / (2 * np.pi) % 1 % 1 * period
        offsets = (x - mean + period / 2) % period - period / 2
    else:
        middle = recorded[len(draws) // 2]
        mean = middle + masses @ (x - middle)
        offsets = x - mean
    unit = np.abs(offsets).max() or 1
    return float(mean), float(unit * np.sqrt(max(masses @ (offsets / unit) ** 2, 0)))


def entropy(column: Column) -> float:
    """Return the differential entropy of the density, in which atoms are boxes."""
    knots, _ = _traced(column.curve)
    knots = np.union1d(knots, np.append(*column.boxes()[:2]))
    x, widths = _quadrature(knots, np.ones(len(knots)))
    return float(widths @ entr(np.exp(column.log_pdf(x))))


def modes(column: Column) -> Array:
    """Return the atoms, and the curve's visible peaks."""
    if column.smooth_share < VISIBLE:
        return column.atoms.values.copy()
    knots, heights, recording = column.curve.knots, column.curve.heights, column.recording
    if column.period:
        order = np.roll(np.arange(len(knots) - 1), -heights[:-1].argmin())
        knots, heights = knots[order], heights[order]
    peaks = knots[find_peaks(np.pad(heights, 1), prominence=VISIBLE * heights.max())[0] - 1]
    # A peak at the outer edge of the last cell belongs to that cell.
    ends = recording.replacements if recording.step else recording.limits
    peaks = column.wrapped(recording.on_grid(peaks)).clip(*ends)
    lows, highs, _ = column.boxes()
    return np.union1d(peaks[~_within(peaks, lows, highs)], column.atoms.values)


def highest_density_region(column: Column, coverage: float) -> Array:
    """Return the intervals of highest density that together hold a probability."""
    values, masses, _ = column.atoms
    # Atoms take up no length, so they come first, from the heaviest down.
    order = np.argsort(-masses, kind="stable")
    values = np.sort(values[order[masses[order].cumsum() - masses[order] < coverage]])
    needed = (coverage - masses.sum()) / column.smooth_share
    intervals = _densest(column.curve, needed) if needed > 0 else np.empty((0, 2))
    intervals = intervals.clip(*column.recording.limits)
    if step := column.recording.step:
        # Every value whose cell is entered counts, and regions that then share one are joined.
        ends = column.recording.on_grid(intervals + step * ON_GRID * np.array([1, -1]))
        ends[:, 1] = ends.max(axis=1)
        apart = ends[1:, 0] > ends[:-1, 1]
        first, last = np.append(True, apart)[: len(ends)], np.append(apart, True)[: len(ends)]
        intervals = np.column_stack([ends[first, 0], ends[last, 1]])
    lone = values[~_within(values, *intervals.T)]
    return np.sort(np.concatenate([intervals, np.column_stack([lone, lone])]), axis=0)


def _densest(curve: Curve, coverage: float) -> Array:
    """Return the intervals where a curve is above the level that leaves them this probability."""
    knots, heights = _traced(curve)
    # A faint slope gives a level stretch an order of its own.
    heights = heights * (1 + 1e-6 * np.sin(np.linspace(0, np.pi, len(knots))))
    knots, heights = np.pad(knots, 1, "edge"), np.pad(heights, 1)

    def above(log_level: float) -> Array:
        level = np.exp(log_level)
        crossed = np.flatnonzero(np.diff(heights > level))
        share = (level - heights[crossed]) / (heights[crossed + 1] - heights[crossed])
        return knots[crossed] + share * (knots[crossed + 1] - knots[crossed])

    def surplus(log_level: float) -> float:
        return np.diff(curve.cdf(above(log_level)))[::2].sum() - coverage

    lowest, highest = np.log([heights[heights > 0].min(), heights.max()]) + np.array([-1, 1])
    log_level = brentq(surplus, lowest, highest) if surplus(lowest) > 0 else lowest
    return above(log_level).reshape(-1, 2)


def _traced(curve: Curve) -> tuple[Array, Array]:
    """Return the knots and heights of a curve, continued along its tails."""
    with np.errstate(over="ignore"):
        left, right = np.outer(curve.tail_scales, TAIL_KNOTS).clip(max=1e307)
    knots = np.concatenate([curve.knots[0] - left, curve.knots, curve.knots[-1] + right])
    knots = np.unique(knots.clip(*curve.bounds))
    return knots, np.exp(curve.log_pdf(knots))


def _quadrature(knots: Array, heights: Array) -> tuple[Array, Array]:
    """Return points and masses that integrate against straight lines between heights."""
    widths = np.diff(knots)[:, None]
    lines = heights[:-1, None] + np.diff(heights)[:, None] * POINTS
    return (knots[:-1, None] + widths * POINTS).ravel(), (widths * POINT_WEIGHTS * lines).ravel()


def _within(x: Array, lows: Array, highs: Array) -> Array:
    return np.searchsorted(lows, x, side="right") > np.searchsorted(highs, x, side="left")
