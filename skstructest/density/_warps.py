"""Ways to cut the axis into bins. A density is easy to estimate where its bins make it smooth."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.density._curve import Bounds
from skstructest.density._histogram import Histogram, interpolate, running_total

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


class Axes(NamedTuple):
    """Bin edges, for four kinds of density."""

    tight: Array  # even, and ending with the data: hard edges
    skewed: Array  # logarithmic from the data's near end: skew, many orders of magnitude
    wide: Array  # even, and running past the data: light tails
    centred: Array  # widening from the median: peaks, heavy tails


def warp_axis(sample: Histogram, bounds: Bounds) -> Axes:
    """Lay out the four axes, each even in the arcsinh of a shifted and scaled value."""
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

    # The logarithm's origin puts the median midway between the ends, as a lognormal's would.
    distances = np.abs(ends - median)
    side, (near, far) = distances.argmin(), np.sort(distances)
    offset = resolvable(near * (near / max(far - near, far / EXTREME)), ends[side])
    origin = ends[side] + np.sign(margins[side]) * offset
    return Axes(
        tight=cut(median, EXTREME * length, 0 * margins),
        skewed=cut(origin, offset / EXTREME, np.where(np.arange(2) == side, 0, margins / 4)),
        wide=cut(median, EXTREME * length, margins),
        centred=cut(median, resolvable((third - first) / 2, median), margins / 2),
    )


def _hard_ends(sample: Histogram, bounds: Bounds) -> Array:
    """Return where the density ends if it ends abruptly: half a spacing out, or at a bound."""
    rows, ends = running_total(sample.counts), sample.edges[[0, -1]]
    # The extra half lands within a row, and not on the gap after it.
    depth = END_ROWS + 0.5
    inner = interpolate(np.array([depth, rows[-1] - depth]), rows, sample.edges)
    spacings = (ends - inner) / END_ROWS
    reached = np.abs(bounds - ends) <= BOUND_SPACINGS * np.abs(spacings)
    return np.where(reached, bounds, ends + spacings / 2)
