"""Rounded values: how to recognise them, how noisy their masses are, and the cells they fill."""

import math
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from skstructest._typing import Array
from skstructest.density.univariate.curve import Bounds
from skstructest.density.univariate.histogram import Histogram, running_total

# Neighbouring gaps count as one step up to this ratio: above the 1.71 of logged counts, and
# below the 2 of a skipped value. A third of continuous values pass by chance. It is irrational,
# as is the next, so that no whole gaps lie on it and leave the verdict to their units.
SAME_STEP = np.sqrt(3.25)
# A longer gap is a skip if it is this near a whole number of steps, which allows for float32.
WHOLE_STEPS = np.exp(-3.9)
# The share of the mass that must have regular gaps.
REGULAR_SHARE = 0.8
# Masses within this ratio differ only by rounding error.
SAME_MASS = 1 + 1e-9
# Up to this many values, the shape of the masses cannot be told from their noise.
FEW_VALUES = 8
# Up to this many, such as hours or years of schooling, rough masses are real and not noise.
CATEGORIES = 24
# Two classes, or a few in proportions as fine as tenths, are more likely a table than a few rows.
FEW_CLASSES, TENTH = 4, 0.101
# The rarest value of a table is taken to have this many rows, which keeps its proportions.
TRUSTED_ROWS = 1000
# Categories at uneven steps, such as doses, typically have at least this many rows each.
CATEGORY_ROWS = 5
# Masses are read as whole counts to this relative error, with at most this many rows in the
# smallest. Beyond that, any real weights would pass.
COUNT_ERROR, MOST_ROWS = 1e-11, 10**5
# Fourth differences cancel a smooth shape and leave the noise.
ROUGHNESS = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
# The relative standard error of their mean square, times the root of their number.
ROUGHNESS_ERROR = 2.3
# Long lattices are judged from about this many evenly spaced places.
PROBES = 2**12
# Pieces into which all cells together are cut: finer than any grid they are smoothed on.
PIECES = 2**12


def is_lattice(values: Array, masses: Array, *, exact: bool = False) -> bool:
    """Tell whether most of the mass lies on regularly spaced values.

    Unless ``exact``, the step may change slowly and values may be skipped.
    """
    if len(values) < 3:
        return len(values) == 2
    gaps, centres = np.diff(_probe(values, 3)), _probe(masses, 3)[:, 1]
    step, longer = gaps.min(axis=1), gaps.max(axis=1)
    if not exact:
        remainder = np.abs((longer + step / 2) % step - step / 2)
        regular = (longer < SAME_STEP * step) | (remainder < WHOLE_STEPS * step)
    else:
        regular = longer - step < WHOLE_STEPS * step
    return bool(centres[regular].sum() > REGULAR_SHARE * centres.sum())


def is_table(masses: Array) -> bool:
    """Tell whether the masses count many rows in a few categories."""
    if len(masses) > CATEGORIES:
        return False
    return bool(0 < row_mass(masses) * CATEGORY_ROWS < np.median(masses) * SAME_MASS)


def row_mass(masses: Array) -> float:
    """Return a row's mass in the smallest sample with these few proportions, or 0 if none has."""
    if masses.min() <= masses.max() * COUNT_ERROR:
        return 0
    ratios = masses / masses.min()
    rows = math.lcm(*(Fraction(r).limit_denominator(MOST_ROWS).denominator for r in ratios))
    if rows > MOST_ROWS or not np.allclose(ratios * rows, np.round(ratios * rows), COUNT_ERROR, 0):
        return 0
    return masses.min() / rows


def dispersion(values: Array, masses: Array) -> float:
    """Estimate the variance of a lattice's masses per unit of mass: 1 / n for n plain rows.

    It is read from the masses alone, so repeating or reweighting all rows does not change it.
    """
    smallest = masses.min(where=masses > 0, initial=1)
    # Where several values share the smallest mass, they are single rows.
    lone_rows = np.count_nonzero((masses > 0) & (masses < smallest * SAME_MASS)) > 1
    least = smallest if lone_rows else smallest / TRUSTED_ROWS
    if len(masses) == 2 or (len(masses) <= FEW_CLASSES and row_mass(masses) < TENTH):
        return least
    if len(masses) <= FEW_VALUES or is_table(masses):
        return row_mass(masses) or least
    windows = _probe(masses, len(ROUGHNESS))
    levels = windows.mean(axis=1)
    roughness = _noise_energy(windows).sum() / levels.sum()
    # Too low a figure invents modes and too high a one costs little, so add a standard error.
    roughness *= 1 + ROUGHNESS_ERROR * np.linalg.norm(levels / levels.sum())
    if len(masses) <= CATEGORIES:
        # Two masses differ by at least one row.
        differences = np.diff(np.sort(masses), prepend=0)
        roughness = min(roughness, differences[differences > smallest * (SAME_MASS - 1)].min())
    # Skipped values are noise too, which the masses that remain do not show.
    gaps = np.diff(_probe(values, len(ROUGHNESS))[:, 1:4])
    beside_skip = windows[gaps.max(axis=1) > SAME_STEP * gaps.min(axis=1), 2]
    return max(least, roughness, beside_skip @ beside_skip / levels.sum())


def _noise_energy(windows: Array) -> Array:
    """Square each window's fourth difference, without taking a steep fall of counts for noise."""
    energy = (windows @ ROUGHNESS) ** 2
    before, after = windows[:, :-1], windows[:, 1:]
    turns = (after > before * SAME_MASS).any(axis=1) & (before > after * SAME_MASS).any(axis=1)
    steady = ~turns & (windows.min(axis=1) > windows.max(axis=1) * COUNT_ERROR)
    # Logarithms straighten such a fall, and agree with the plain figure where it is gentle.
    levels = windows[steady].mean(axis=1)
    shares = windows[steady] / levels[:, None]
    energy[steady] = (levels * (np.log(shares) @ ROUGHNESS)) ** 2 / (1 / shares @ ROUGHNESS**2)
    return energy


def cells(values: Array, bounds: Bounds) -> tuple[Array, Array]:
    """Return the ends of each value's cell: halfway to its neighbours, but not across a skip."""
    gaps = np.diff(values)
    below, above = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    step = np.minimum(below, above)
    # An end value has one gap, which is a skip if the next value's other gap says so.
    step[[0, -1]] = step[[1, -2]]
    sides = np.array([below, above])
    sides = np.where(sides < SAME_STEP * step, sides, step)
    # Around a wild value, a step can be less than one float.
    below, above = np.maximum(sides / 2, np.spacing(np.abs(values)))
    return (values - below).clip(*bounds), (values + above).clip(*bounds)


def spread(values: Array, masses: Array, least_dispersion: float, bounds: Bounds) -> Histogram:
    """Spread each mass over its cell, along a smooth curve that keeps every cell's total."""
    lows, highs = cells(values, bounds)
    # Cells that meet share one edge, whatever rounding did to their two ends.
    apart = np.r_[lows[1:] - highs[:-1] > (highs - lows)[1:] / 100, True]
    kept = np.c_[np.ones_like(apart), apart].ravel()
    edges, first = np.unique(np.c_[lows, highs].ravel()[kept], return_index=True)
    totals = np.repeat(running_total(masses), 2)[1:-1][kept][first]
    pieces, numbers = max(PIECES // len(edges), 1), np.arange(len(edges))
    positions = np.arange(pieces * (len(edges) - 1) + 1) / pieces
    fine = np.interp(positions, numbers, edges)
    # Hyman's (1983) limit on a spline's slopes keeps it rising.
    steps = np.pad(np.diff(totals), 1, "edge")
    slopes = CubicSpline(numbers, totals, bc_type="natural")(numbers, 1)
    slopes = slopes.clip(0, 3 * np.minimum(steps[:-1], steps[1:]))
    shares = np.maximum(np.diff(CubicHermiteSpline(numbers, totals, slopes)(positions)), 0)
    # Rounding error in the spline must not fill a skip.
    shares *= np.repeat(np.diff(totals) > 0, pieces)
    return Histogram(fine, shares, shares * max(dispersion(values, masses), least_dispersion))


def _probe(array: Array, width: int) -> Array:
    return sliding_window_view(array, width)[:: len(array) // PROBES + 1]
