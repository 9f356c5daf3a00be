"""Ways to cut the axis into bins. A density is easy to estimate where its bins make it smooth.

The sample must have been scaled to a range of about one.
"""

from math import asinh, log, log1p, sinh, sqrt, ulp
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skstructest._typing import Array
from skstructest.density.univariate.curve import Bounds
from skstructest.density.univariate.histogram import Histogram

# Bins multiply twice as fast as a kernel's resolution does, in powers of two between the limits.
BINS_FACTOR, BINS_POWER = 12.5, 0.4
FEWEST_BINS, MOST_BINS = 2**8, 2**15
# Floats that the finest stretch of an axis must span for its bins to be distinct and even.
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

    wide: Array  # even, and running past the data: light tails
    centred: Array  # widening from the median: peaks, heavy tails
    tight: Array  # even, and ending with the data: hard edges
    skewed: Array  # logarithmic from the data's near end: skew, many orders of magnitude
    piled: Array | None  # logarithmic from both ends, if rows pile up at both: probabilities


def count_bins(size: float, least: int) -> int:
    """Return enough bins for a smooth density, and at least so many."""
    wanted = min(max(BINS_FACTOR * size**BINS_POWER, FEWEST_BINS), MOST_BINS / 8)
    return min(2 ** int(np.ceil(np.log2(max(wanted, least)))), MOST_BINS)


def warp_axis(sample: Histogram, size: float, n_bins: int, bounds: Bounds) -> Axes:
    """Lay out the axes. All but the last are even in the arcsinh of a shifted, scaled value."""
    steps = np.arange(n_bins + 1) / n_bins
    end_rows = min(END_ROWS, size / 4)
    pole_share, pile_share = max(1 / n_bins, end_rows / size), min(2 / sqrt(size), 0.25)
    shares = np.array([(end_rows + 0.5) / size, pole_share, pile_share, 0.25, 0.5])
    # Each row holds a quantile from the left and its twin from the right.
    quantiles = sample.quantiles(np.array([shares, 1 - shares]).T)
    inner_rows, poles, piles, quartiles, (median, _) = quantiles
    ends = _hard_ends(sample.ends, (sample.ends - inner_rows) / end_rows, bounds)
    (low, high), margin = ends.tolist(), MARGIN / sqrt(log(size + 2))
    length = high - low

    def cut(centre: float, scale: float, left: float = 0, right: float = 0) -> Array:
        start, stop = asinh((low - centre) / scale), asinh((high - centre) / scale)
        first = (
            max(centre + scale * sinh(start - left * (stop - start)), bounds[0]) if left else low
        )
        last = (
            min(centre + scale * sinh(stop + right * (stop - start)), bounds[1]) if right else high
        )
        start, stop = asinh((first - centre) / scale), asinh((last - centre) / scale)
        edges = centre + scale * np.sinh(start + steps * (stop - start))
        edges[0], edges[-1] = first, last
        return edges

    def resolvable(scale: float, place: float) -> float:
        return max(scale, AXIS_FLOATS * ulp(place), 1e-100)

    # A logarithm that began nearer to an end than the first few rows do would resolve only noise.
    least_offsets = [resolvable(abs(ends[i] - inner_rows[i]), ends[i]) for i in (0, 1)]
    # The logarithm's origin puts the median midway between the ends, as a lognormal's would.
    side = int(high - median < median - low)
    near, far = sorted([median - low, high - median])
    offset = near * near / max(far - near, far / EXTREME)
    # A pole needs it nearer: close enough that the outermost rows do not crowd into one bin.
    depth = resolvable(abs(poles[side] - ends[side]), ends[side])
    offset = max(min(offset, depth / pole_share / log1p(length / depth)), least_offsets[side])
    origin = high + offset if side else low - offset

    middle = 2 * np.diff(sample.below(low + length * np.array([0.25, 0.75]))[0])[0]
    is_piled = pile_share > max(PILE * middle, 1) * np.abs(piles - ends).max() / length
    scale = resolvable((quartiles[1] - quartiles[0]) / 2, median)
    return Axes(
        wide=cut(median, EXTREME * length, margin, margin),
        centred=cut(median, scale, margin / 2, margin / 2),
        tight=cut(median, EXTREME * length),
        skewed=cut(origin, offset / EXTREME, side * margin / 4, (1 - side) * margin / 4),
        piled=_logit_edges(low, high, least_offsets, steps) if is_piled else None,
    )


def _logit_edges(low: float, high: float, offsets: list[float], steps: Array) -> Array:
    """Return edges that are even in the logit of a range that reaches offsets past the ends."""
    length, (left, right) = high - low, offsets
    start, stop = log(left / (length + right)), log((length + left) / right)
    shares = expit(start + steps[1:-1] * (stop - start))
    return np.r_[low, low + ((length + left + right) * shares - left), high]


def _hard_ends(ends: Array, spacings: Array, bounds: Bounds) -> Array:
    """Return where the density ends if it ends abruptly: half a spacing out, or at a bound."""
    reached = np.abs(bounds - ends) <= BOUND_SPACINGS * np.abs(spacings)
    return np.where(reached, bounds, ends + spacings / 2)
