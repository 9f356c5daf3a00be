"""Ways to cut the axis into bins. A density is easy to estimate where its bins make it smooth."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skstructest._typing import Array
from skstructest.density.univariate.curve import Bounds
from skstructest.density.univariate.histogram import Histogram, interpolate, running_total

# Bins multiply twice as fast as a kernel's resolution does, in powers of two between the limits.
BINS_FACTOR, BINS_POWER = 20, 0.4
FEWEST_BINS, MOST_BINS = 256, 4096
# Floats that an axis, or its finest stretch, must span for its bins to be distinct and even.
AXIS_FLOATS = 2**16
# The spacing of rows at an end of the sample is averaged over this many.
END_ROWS = 4
# A bound within this many spacings of the last row is where the density ends. A true edge lies
# further out in one sample of 30,000.
BOUND_SPACINGS = 50
# An open axis runs past the data by this share of its length, over the root of log(size):
# about to where a normal tail has fallen by a factor of the sample size.
MARGIN = 0.5
# An arcsinh is straight on a scale this much larger than the data, and a logarithm on one this
# much smaller than their distance from its centre.
EXTREME = 1e3
# Rows pile up at an end if they are this many times as dense there as in the middle of the range.
PILE = 3


class Axes(NamedTuple):
    """Bin edges, for each kind of density."""

    tight: Array  # even, and ending with the data: hard edges
    skewed: Array  # logarithmic from the data's near end: skew, many orders of magnitude
    wide: Array  # even, and running past the data: light tails
    centred: Array  # widening from the median: peaks, heavy tails
    piled: Array | None  # logarithmic from both ends, if rows pile up at both: probabilities


def warp_axis(sample: Histogram, bounds: Bounds) -> Axes:
    """Lay out the axes. All but the last are even in the arcsinh of a shifted, scaled value."""
    wanted = np.clip(BINS_FACTOR * sample.size**BINS_POWER, FEWEST_BINS, MOST_BINS)
    steps = np.linspace(0, 1, 2 ** int(np.ceil(np.log2(wanted))) + 1)
    ends = _hard_ends(sample, bounds)
    margins = MARGIN / np.sqrt(np.log(sample.size + 2)) * np.array([-1, 1])
    first, median, third = sample.quantiles(np.array([0.25, 0.5, 0.75]))
    length = np.ptp(ends)

    def cut(centre: float, scale: float, margins: Array) -> Array:
        warped = np.arcsinh((ends - centre) / scale)
        reach = centre + scale * np.sinh(warped + margins * np.ptp(warped))
        low, high = np.where(margins == 0, ends, reach).clip(*bounds)
        start, stop = np.arcsinh((np.array([low, high]) - centre) / scale)
        return np.r_[low, centre + scale * np.sinh(start + steps[1:-1] * (stop - start)), high]

    def resolvable(scale: float, place: float) -> float:
        return max(scale, AXIS_FLOATS * np.spacing(abs(place)), length * 1e-100)

    # A logarithm that began nearer to an end than the first row does would resolve nothing.
    first_rows = sample.quantiles(np.array([1, sample.size + 1]) / (sample.size + 2))
    least_offsets = [
        resolvable(abs(end - row) / 2, end) for end, row in zip(ends, first_rows, strict=True)
    ]
    # The logarithm's origin puts the median midway between the ends, as a lognormal's would.
    distances = np.abs(ends - median)
    side, (near, far) = distances.argmin(), np.sort(distances)
    offset = near * (near / max(far - near, far / EXTREME))
    # A pole needs it nearer: close enough that the outermost rows do not crowd into one bin.
    share = max(steps[1], min(END_ROWS / sample.size, 0.25))
    depth = resolvable(abs(sample.quantiles(np.array([share, 1 - share])) - ends)[side], ends[side])
    offset = max(min(offset, depth / share / np.log1p(length / depth)), least_offsets[side])
    origin = ends[side] + np.sign(margins[side]) * offset
    return Axes(
        tight=cut(median, EXTREME * length, 0 * margins),
        skewed=cut(origin, offset / EXTREME, np.where(np.arange(2) == side, 0, margins / 4)),
        wide=cut(median, EXTREME * length, margins),
        centred=cut(median, resolvable((third - first) / 2, median), margins / 2),
        piled=_logit_edges(ends, least_offsets, steps) if _piles_at_both_ends(sample) else None,
    )


def _logit_edges(ends: Array, offsets: list[float], steps: Array) -> Array:
    """Return edges that are even in the logit of a range that reaches offsets past the ends."""
    length, (left, right) = np.ptp(ends), offsets
    start, stop = np.log([left / (length + right), (length + left) / right])
    shares = expit(start + steps[1:-1] * (stop - start))
    return np.r_[ends[0], ends[0] + ((length + left + right) * shares - left), ends[1]]


def _piles_at_both_ends(sample: Histogram) -> bool:
    """Tell whether the outer rows, enough to judge by, are denser than average and the middle."""
    ends, share = sample.edges[[0, -1]], min(2 / np.sqrt(sample.size), 0.25)
    depths = np.abs(sample.quantiles(np.array([share, 1 - share])) - ends) / np.ptp(ends)
    middle = ends[0] + np.ptp(ends) * np.array([0.25, 0.75])
    density = 2 * np.ptp(interpolate(middle, sample.edges, running_total(sample.masses)))
    return bool(share > max(PILE * density, 1) * depths.max())


def _hard_ends(sample: Histogram, bounds: Bounds) -> Array:
    """Return where the density ends if it ends abruptly: half a spacing out, or at a bound."""
    rows, ends = running_total(sample.counts), sample.edges[[0, -1]]
    # The extra half lands within a row, and not on the gap after it.
    depth = END_ROWS + 0.5
    inner = interpolate(np.array([depth, rows[-1] - depth]), rows, sample.edges)
    spacings = (ends - inner) / END_ROWS
    reached = np.abs(bounds - ends) <= BOUND_SPACINGS * np.abs(spacings)
    return np.where(reached, bounds, ends + spacings / 2)
