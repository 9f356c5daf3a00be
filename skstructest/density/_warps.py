"""Ways to cut the axis into bins. A density is easy to estimate where its bins make it smooth."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.density._curve import Bounds
from skstructest.density._histogram import Histogram, interpolate, running_total

# Bins grow as this multiple and power of the sample size, twice as fast as a kernel's
# resolution, in powers of two between these limits.
BINS_FACTOR, BINS_POWER = 20, 0.4
FEWEST_BINS, MOST_BINS = 256, 4096
# The spacing of rows at an end of the sample is averaged over this many.
END_ROWS = 4
# A bound within this many spacings of the last row is where the density ends.
BOUND_SPACINGS = 10
# Open axes run past the data by this share of their length, over the root of log(size).
MARGIN = 0.5
EXT = 0.5
OFF = 1.0


class Axes(NamedTuple):
    """Bin edges, for four kinds of density."""

    tight: Array  # even, ending with the data: hard edges
    skewed: Array  # logarithmic from the data's near end: skew, many orders of magnitude
    wide: Array  # even, running past the data: light tails
    centred: Array  # widening from the median: peaks, heavy tails


def warp_axis(sample: Histogram, bounds: Bounds) -> Axes:
    """Lay out the four axes for a sample."""
    wanted = np.clip(BINS_FACTOR * sample.size**BINS_POWER, FEWEST_BINS, MOST_BINS)
    steps = np.linspace(0, 1, 2 ** int(np.ceil(np.log2(wanted))) + 1)
    margin = MARGIN / np.sqrt(np.log(sample.size + 2))
    low, high = _hard_ends(sample, bounds)
    first, median, third = sample.quantiles(np.array([0.25, 0.5, 0.75]))

    def cut(forward, inverse, before: float, after: float) -> Array:
        start, end = forward(low), forward(high)
        reach = inverse(np.array([start - before * (end - start), end + after * (end - start)]))
        start, end = forward(reach := reach.clip(*bounds))
        return np.r_[reach[0], inverse(start + steps[1:-1] * (end - start)), reach[1]]

    scale = max((third - first) / 2, (high - low) * 1e-6)
    centred = cut(
        lambda x: np.arcsinh((x - median) / scale),
        lambda u: median + scale * np.sinh(u),
        margin / 2,
        margin / 2,
    )
    near, far = sorted([median - low, high - median])
    offset = OFF * near * (near / max(far - near, near / 100))
    if median - low < high - median:
        skewed = cut(
            lambda x: np.log1p((x - low) / offset),
            lambda u: low + offset * np.expm1(u),
            0,
            margin / 4,
        )
    else:
        skewed = cut(
            lambda x: -np.log1p((high - x) / offset),
            lambda u: high - offset * np.expm1(-u),
            margin / 4,
            0,
        )
    return Axes(
        cut(np.positive, np.positive, 0, 0),
        skewed,
        cut(np.positive, np.positive, margin, margin),
        centred,
    )


def _hard_ends(sample: Histogram, bounds: Bounds) -> Array:
    """Return where the density ends, if it ends abruptly."""
    rows = running_total(sample.counts)
    depth = min(END_ROWS, rows[-1] / 2) + 0.5
    ends = sample.edges[[0, -1]]
    inner = interpolate(np.array([depth, rows[-1] - depth]), rows, sample.edges)
    spacings = (ends - inner) / (depth - 0.5)
    reached = np.abs(bounds - ends) <= BOUND_SPACINGS * np.abs(spacings)
    return np.where(reached, bounds, ends + EXT * spacings)
