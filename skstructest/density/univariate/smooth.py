"""The smooth density of a sample that has no atoms and no vast gaps."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import Bounds, Curve
from skstructest.density.univariate.detail import measure_detail
from skstructest.density.univariate.histogram import Histogram, running_total
from skstructest.density.univariate.ripples import smooth_ripples
from skstructest.density.univariate.stack import Rule, stack
from skstructest.density.univariate.tails import match_moments, tail_scales
from skstructest.density.univariate.warps import count_bins, warp_axis


def smooth_curve(sample: Histogram, bounds: Bounds, rule: Rule | None = None) -> Curve:
    """Estimate the density of a sample of unit mass."""
    low, high = sample.ends.tolist()
    # Floats are densest near zero, where a pole may need them all.
    shift, unit = min(max(low, 0.0), high), high - low
    limits = (bounds[0] - shift) / unit, (bounds[1] - shift) / unit
    sample = sample.moved(shift, unit)
    detail = measure_detail(sample)
    sample = sample._replace(variances=sample.variances * detail.dispersion)
    size = sample.size
    axes = warp_axis(sample, size, count_bins(size, detail.n_bins), limits)
    edges, masses, weights = stack(sample, size, axes, rule)
    knots, heights = _blend(edges, masses, weights, axes.tight[[0, -1]])
    heights = smooth_ripples(knots, heights, sample)
    scales = tail_scales(sample, size, heights[[0, -1]])
    heights = match_moments(Curve(knots, heights, scales, limits), sample, size)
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
    finest = np.min([np.interp(fine, *pair) for pair in zip(centres, widths, strict=True)], axis=0)
    progress = running_total(2 * np.diff(fine) / (finest[:-1] + finest[1:]))
    knots = np.interp(np.linspace(0, progress[-1], int(progress[-1] + 2.3)), progress, fine)
    heights = [np.interp(knots, *pair) for pair in zip(centres, masses / widths, strict=True)]
    return knots, np.sum(heights, axis=0)
