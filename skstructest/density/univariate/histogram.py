"""A sample as masses in uneven bins, each with the variance that sampling gives it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skstructest._typing import Array

# The widest bins, up to this share of those kept, survive coarsening whole. They are the gaps
# before outliers and between modes, which must not be filled in.
GAP_SHARE = 1 / 16


@dataclass(frozen=True, eq=False)
class Histogram:
    """Mass spread evenly within each bin. A single value is a bin one float wide."""

    edges: Array
    masses: Array
    variances: Array

    @classmethod
    def of_runs(cls, lows: Array, highs: Array, masses: Array, variances: Array) -> Self:
        """Fill sorted, closed intervals and leave the gaps between them empty."""
        # Intervals that meet may overlap by a rounding error.
        edges = np.maximum.accumulate(np.c_[lows, np.nextafter(highs, np.inf)].ravel())
        amounts = np.zeros((2, len(edges) - 1))
        amounts[:, ::2] = masses, variances
        return cls(edges, *amounts)

    @property
    def size(self) -> float:
        """The number of equally weighted observations that would be as precise."""
        return self.masses.sum() ** 2 / self.variances.sum()

    @property
    def counts(self) -> Array:
        """The same number for each bin alone."""
        noisy = self.variances > 0
        return np.divide(self.masses**2, self.variances, out=np.zeros(len(noisy)), where=noisy)

    def scaled(self, factor: float) -> "Histogram":
        """Multiply the masses by a factor."""
        return Histogram(self.edges, self.masses * factor, self.variances * factor**2)

    def between(self, start: int, stop: int) -> "Histogram":
        """Keep a range of bins, less any empty ones at its ends."""
        first, last = start + np.flatnonzero(self.counts[start:stop])[[0, -1]]
        kept = slice(first, last + 1)
        return Histogram(self.edges[first : last + 2], self.masses[kept], self.variances[kept])

    def quantiles(self, levels: Array) -> Array:
        """Return the values below which lie the given shares of the mass."""
        cumulative = running_total(self.masses)
        # A level that falls between two rows takes the lower, whichever way the sums round.
        return interpolate(levels * cumulative[-1] * (1 - 1e-10), cumulative, self.edges)


def running_total(amounts: Array) -> Array:
    """Return cumulative sums along the last axis, starting from zero."""
    return np.concatenate([np.zeros((*amounts.shape[:-1], 1)), amounts.cumsum(axis=-1)], axis=-1)


def interpolate(x: Array, knots: Array, values: Array) -> Array:
    """Do as np.interp does for each row of ``values``, without slopes, which can overflow."""
    segment = np.searchsorted(knots[1:-1], x)
    start, end = knots[segment], knots[segment + 1]
    share = (x.clip(start, end) - start) / np.where(end > start, end - start, 1)
    first = values.take(segment, axis=-1)
    return first + share * (values.take(segment + 1, axis=-1) - first)


def rebin(edges: Array, amounts: Array, new_edges: Array) -> Array:
    """Share out each row of ``amounts`` among new bins."""
    return np.maximum(np.diff(interpolate(new_edges, edges, running_total(amounts))), 0)


def add(histograms: list[Histogram]) -> Histogram:
    """Sum histograms, keeping the edges of all."""
    if len(histograms) == 1:
        return histograms[0]
    edges = np.unique(np.concatenate([part.edges for part in histograms]))
    return Histogram(edges, *np.sum([_refine(part, edges) for part in histograms], axis=0))


def _refine(histogram: Histogram, edges: Array) -> Array:
    """Share masses and variances among finer bins, sloping each bin towards its neighbours.

    Flat bins would blur a stream a little with every chunk.
    """
    masses, widths = histogram.masses, np.diff(histogram.edges)
    numbers = np.arange(len(masses) + 1.0)
    position = interpolate(edges, histogram.edges, numbers)
    own = np.minimum(position.astype(int), len(masses) - 1)
    share = position - own
    beside = (own + np.array([[-1], [1]])).clip(0, len(masses) - 1)
    with np.errstate(all="ignore"):
        narrower = widths[own] / widths[beside]
        rise = (masses[beside] / masses[own] * narrower - 1) / (1 + 1 / narrower)
    # Within these limits the density stays positive.
    left, right = np.nan_to_num(rise).clip(-1, 1)
    position += share * (1 - share) * (left * (1 - share) - right * share)
    return rebin(numbers, np.array([masses, histogram.variances]), position)


def coarsen(histogram: Histogram, n_bins: int) -> Histogram:
    """Join neighbouring bins until about ``n_bins`` are left.

    Half of the edges kept are evenly spaced in mass. The others follow the square root of the
    density, which keeps tails and valleys in detail.
    """
    masses, n_gaps = histogram.masses, int(n_bins * GAP_SHARE)
    sparse = np.sqrt(np.diff(histogram.edges)) * np.sqrt(np.convolve(masses, np.ones(3), "same"))
    gaps = np.argpartition(sparse, -n_gaps)[-n_gaps:]
    sparse = np.minimum(sparse, sparse[gaps].min())
    progress = running_total(masses / masses.sum() + sparse / sparse.sum())
    # The irrational offset keeps evenly spaced data from landing on a rounding decision.
    steps = np.floor(progress * (n_bins / 2 - n_gaps) + np.sqrt(0.5))
    starts = np.unique(np.r_[0, np.flatnonzero(np.diff(steps)), gaps, gaps + 1])
    starts = starts[starts < len(masses)]
    return Histogram(
        np.r_[histogram.edges[starts], histogram.edges[-1]],
        np.add.reduceat(masses, starts),
        np.add.reduceat(histogram.variances, starts),
    )
