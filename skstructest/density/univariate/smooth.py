"""The smooth density of a sample that has no atoms and no vast gaps."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import TAIL_POWER, Bounds, Curve
from skstructest.density.univariate.histogram import Histogram
from skstructest.density.univariate.stack import Rule, stack
from skstructest.density.univariate.warps import warp_axis

TAIL_ROWS = 1.0
TAIL_SPACING = 1.0
TILT = 1
WIDEN = 0


def smooth_curve(sample: Histogram, bounds: Bounds, rule: Rule | None = None) -> Curve:
    """Estimate the density of a sample of unit mass."""
    low, high = sample.ends.tolist()
    # Floats are densest near zero, where a pole may need them all.
    shift, unit = min(max(low, 0.0), high), high - low
    limits = (bounds[0] - shift) / unit, (bounds[1] - shift) / unit
    sample, size = sample.moved(shift, unit), sample.size
    axes = warp_axis(sample, size, limits)
    knots, heights = _blend(*stack(sample, size, axes, rule), axes.tight[[0, -1]])
    scales = _tail_scales(sample, size, heights)
    if TILT:
        heights = _tilted(Curve(knots, heights, scales, limits), sample, size)
    knots = (shift + unit * knots).clip(*bounds)
    apart = np.append(True, knots[1:] - knots[:-1] > 1e-305)
    scales = float(unit * scales[0]), float(unit * scales[1])
    return Curve(knots[apart], heights[apart] / unit, scales, bounds).normalised()


def _blend(edges: Array, masses: Array, weights: Array, ends: Array) -> tuple[Array, Array]:
    """Return the weighted sum of histograms between two ends, as heights at knots."""
    used = weights > 0
    edges, masses = edges[used], masses[used] * weights[used, None]
    widths = np.diff(edges)
    centres = edges[:, :-1] + widths / 2
    # Knots are as close as the finest bins at each place.
    fine = np.unique(np.append(centres, ends).clip(*ends))
    fine_widths = np.min([np.interp(fine, *pair) for pair in zip(centres, widths)], axis=0)
    progress = np.append(0, (2 * np.diff(fine) / (fine_widths[:-1] + fine_widths[1:])).cumsum())
    knots = np.interp(np.linspace(0, progress[-1], int(progress[-1] + 2.3)), progress, fine)
    return knots, sum(np.interp(knots, *pair) for pair in zip(centres, masses / widths))


def _tail_scales(sample: Histogram, size: float, heights: Array) -> tuple[float, float]:
    rows = min(8, size / 2)
    shares = (np.arange(9) * (rows - 0.5) / 8 + 0.5) / size
    outer = sample.quantiles(np.array([shares, 1 - shares]))
    excess = np.abs(outer[:, :-1] - outer[:, -1:]).mean(axis=1)
    by_mass = TAIL_ROWS / (size + 1) / heights[[0, -1]]
    left, right = TAIL_POWER * np.minimum(by_mass, np.maximum(TAIL_SPACING * excess, 1e-100))
    return left, right


def _tilted(curve: Curve, sample: Histogram, size: float) -> Array:
    """Multiply the heights by the exponential of a parabola, to match the mean and variance."""
    widths = sample.highs - sample.lows
    middles = sample.lows + widths / 2
    mean = sample.masses @ middles
    spread = np.sqrt(sample.masses @ ((middles - mean) ** 2 + widths**2 / 12) * (1 + WIDEN / size))
    z = (curve.knots - mean) / spread
    basis = np.array([np.ones(len(z)), z, z * z])
    gaps = np.diff(curve.knots) / 2
    moments = basis * (np.append(gaps, 0) + np.append(0, gaps))
    for end, sign in ((0, -1), (-1, 1)):
        if np.isinf(curve.bounds[end]):
            s = curve.tail_scales[end]
            t = sign * s / spread
            moments[:, end] += (
                s / 3 * np.array([1, z[end] + t / 2, z[end] ** 2 + z[end] * t + t * t])
            )
    heights = curve.heights
    for _ in range(20):
        change = np.linalg.solve(moments * heights @ basis.T, [1, 0, 1] - moments @ heights) @ basis
        largest = np.abs(change).max()
        heights = heights * np.exp(change / max(largest, 1))
        if largest < 0.01:
            break
    return heights
