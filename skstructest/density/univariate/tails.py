"""Give a curve tails that follow the sample: their scale, and the mean and variance they make."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import TAIL_POWER, Curve
from skstructest.density.univariate.histogram import Histogram

# A tail's scale is measured on this many of the outermost rows.
OUTER_ROWS = 8
# Newton's method has converged once no height changes by this share.
SETTLED = 0.01


def tail_scales(sample: Histogram, size: float, end_heights: Array) -> tuple[float, float]:
    """Return scales that put at most one more row past each end, and no farther than is usual.

    What is usual is the mean distance of the outermost rows beyond the next.
    """
    shares = (0.5 + np.arange(OUTER_ROWS + 1) * min(1, size / 2 / (OUTER_ROWS + 1))) / size
    outer = sample.quantiles(np.array([shares, 1 - shares]))
    usual = np.abs(outer[:, :-1] - outer[:, -1:]).sum(axis=1) / OUTER_ROWS
    left, right = TAIL_POWER * np.minimum(1 / (size + 1) / end_heights, np.maximum(usual, 1e-100))
    return float(left), float(right)


def match_moments(curve: Curve, sample: Histogram, size: float) -> Array:
    """Return heights that give the curve the sample's mean and variance.

    They are the old heights times the exponential of a parabola: the nearest such density in
    Kullback-Leibler divergence. On a long tail, only the far end changes.
    """
    widths = sample.highs - sample.lows
    middles = sample.lows + widths / 2
    mean = sample.masses @ middles
    # A fresh row is farther from the sample's mean than the sample's own rows are.
    variance = sample.masses @ ((middles - mean) ** 2 + widths * widths / 12)
    spread = np.sqrt(variance * (size + 1) / (size - 1))
    z = (curve.knots - mean) / spread
    basis = np.array([np.ones(len(z)), z, z * z])
    # What a unit of height at each knot adds to the moments of order 0, 1 and 2.
    fences = np.concatenate([curve.knots[:1], curve.knots, curve.knots[-1:]])
    moments = basis * ((fences[2:] - fences[:-2]) / 2)
    for end, sign in ((0, -1), (-1, 1)):
        # A bound is allowed for by shortening the tail.
        scale = min(curve.tail_scales[end], 2 * abs(curve.bounds[end] - curve.knots[end]))
        excess = sign * scale / spread / (TAIL_POWER - 1)
        variance = excess**2 * TAIL_POWER / (TAIL_POWER - 2)
        centre = z[end] + excess
        moments[:, end] += scale / TAIL_POWER * np.array([1, centre, centre**2 + variance])
    heights = curve.heights
    for _ in range(20):
        step = np.linalg.solve(moments * heights @ basis.T, [1, 0, 1] - moments @ heights) @ basis
        largest = np.abs(step).max()
        heights = heights * np.exp(step / max(largest, 1))
        if largest < SETTLED:
            break
    return heights
