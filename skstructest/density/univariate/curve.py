"""A fitted univariate density: straight lines between knots, and a polynomial tail at each end."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from skstructest._typing import Array

# The mass beyond a distance falls as this power of it: the heaviest whole power that leaves
# samples a variance. Saved curves depend on it.
TAIL_POWER = 3
# Queries are scored in runs whose temporaries fit in the processor's cache.
CHUNK = 2**14
# Buckets of the lookup table: enough that few of them hold a knot.
BUCKETS = 2**16
# Fewer queries than this are searched for in less time than the table takes to build.
TABLED_QUERIES = 2**15
# Buckets narrower than this many floats would be uneven.
BUCKET_FLOATS = 1e3
# Probability left outside the lookup table at each end, so that outliers do not stretch it.
UNTABLED = 1e-3
# Knots that trace a tail move out by this factor, over which it is nearly straight.
TAIL_STEP = 1.1
TINY = np.finfo(float).tiny

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Curve:
    """An exactly normalised density.

    At a distance t beyond an end knot of height h, the density is
    ``h * (1 + t / scale) ** -(TAIL_POWER + 1)``, up to the bound on that side.
    """

    knots: Array
    heights: Array
    tail_scales: tuple[float, float]
    bounds: Bounds

    @classmethod
    def through(
        cls, knots: Array, heights: Array, tail_mass: float, bounds: Bounds = UNBOUNDED
    ) -> Self:
        """Join positive heights at increasing knots, with about ``tail_mass`` past each end."""
        heights = heights / np.trapezoid(heights, knots)
        # Under a very low end, that mass would otherwise reach absurdly far.
        lowest = TAIL_POWER * tail_mass / (knots[-1] - knots[0])
        left, right = TAIL_POWER * tail_mass / np.maximum(heights[[0, -1]], lowest)
        return cls(knots, heights, (float(left), float(right)), bounds).normalised()

    def normalised(self) -> Self:
        """Rescale the heights to unit mass."""
        total = self._cumulative()[-1] + self._mirror()._cumulative()[0]
        return replace(self, heights=self.heights / total)

    def thinned(self, tolerance: float) -> Self:
        """Drop knots that change the height by less than a relative tolerance."""
        knots, heights = self.knots, self.heights
        for turn in range(len(knots).bit_length()):
            # Alternate knots are tried, so that no two neighbours go at once.
            tried = np.arange(1 + turn % 2, len(knots) - 1, 2)
            share = (knots[tried] - knots[tried - 1]) / (knots[tried + 1] - knots[tried - 1])
            line = heights[tried - 1] * (1 - share) + heights[tried + 1] * share
            idle = tried[np.abs(line - heights[tried]) < tolerance * heights[tried]]
            knots, heights = np.delete(knots, idle), np.delete(heights, idle)
        return replace(self, knots=knots, heights=heights).normalised()

    def log_pdf(self, x: Array) -> Array:
        """Return the log density, which is finite everywhere within the bounds."""
        x = np.asarray(x, dtype=float)
        if len(x) < TABLED_QUERIES:
            return self._searched_log_pdf(x)
        # A table of equal buckets finds the segment in constant time. Buckets that hold a
        # knot, and the two that catch all far queries, are marked for a binary search.
        low, high = self.ppf(np.array([UNTABLED, 1 - UNTABLED]))
        step = (high - low) / BUCKETS
        if step < BUCKET_FLOATS * np.spacing(max(abs(low), abs(high))):
            return self._searched_log_pdf(x)
        fences = low + step * np.arange(-1, BUCKETS + 2)
        starts = np.interp(fences, self.knots, self.heights, left=np.nan, right=np.nan)
        rises = np.diff(starts)
        rises[np.searchsorted(fences[1:-1], self.knots)] = np.nan
        rises[[0, -1]] = np.nan
        lines = np.c_[starts[:-1], rises]
        scores = np.empty(len(x))
        for start in range(0, len(x), CHUNK):
            position = x[start : start + CHUNK].clip(fences[0], high + step / 2)
            position -= fences[0]
            position *= 1 / step
            bucket = position.astype(np.intp)
            line = lines.take(bucket, axis=0)
            position -= bucket
            position *= line[:, 1]
            position += line[:, 0]
            np.log(position, out=scores[start : start + CHUNK])
        marked = np.flatnonzero(np.isnan(scores))
        for rows in np.array_split(marked, len(marked) // CHUNK + 1):
            scores[rows] = self._searched_log_pdf(x[rows])
        return scores

    def cdf(self, x: Array) -> Array:
        """Return the probability of a value at most ``x``."""
        log_mass, from_right = self._log_nearer_mass(x, *self._height(x))
        return np.where(from_right, 0.0 - np.expm1(log_mass), np.exp(log_mass))

    def ppf(self, q: Array) -> Array:
        """Return the value below which lies probability ``q``."""
        with np.errstate(divide="ignore"):
            return self._quantile(np.log(np.minimum(q, 1 - q)), q > 0.5)

    def to_normal(self, x: Array) -> tuple[Array, Array]:
        """Return standard normal values of the same rank, finite even at a bound, and `log_pdf`."""
        segment, height = self._height(x)
        log_mass, from_right = self._log_nearer_mass(x, segment, height)
        log_mass[log_mass == -np.inf] = np.log(TINY)
        depth = ndtri_exp(log_mass)
        return np.where(from_right, -depth, depth), self._log_with_tails(x, height)

    def from_normal(self, z: Array) -> Array:
        """Invert `to_normal`."""
        return self._quantile(log_ndtr(-np.abs(z)), z > 0)

    def _mirror(self) -> "Curve":
        """Reflect about zero, so that the left tail's formulas serve the right tail too."""
        low, high = self.bounds
        return Curve(-self.knots[::-1], self.heights[::-1], self.tail_scales[::-1], (-high, -low))

    def _log_decay(self, x: Array | float) -> Array:
        """Return ``-log(1 + t / scale)`` for values at a distance t left of the first knot."""
        scale = self.tail_scales[0]
        return np.log(scale) - np.log(self.knots[0] - x + scale)

    def _tail_mass(self) -> tuple[float, float]:
        """Return the log mass of the left tail without a bound, and the log share past it."""
        whole = np.log(self.heights[0] * self.tail_scales[0] / TAIL_POWER)
        return whole, float(TAIL_POWER * self._log_decay(self.bounds[0]))

    def _cumulative(self) -> Array:
        whole, lost = self._tail_mass()
        areas = np.diff(self.knots) * (self.heights[:-1] + self.heights[1:]) / 2
        return np.cumsum(np.r_[-np.exp(whole) * np.expm1(lost), areas])

    def _height(self, x: Array) -> tuple[Array, Array]:
        """Return each value's segment and height; np.interp's slopes overflow in odd units."""
        segment = np.searchsorted(self.knots[1:-1], x, side="right")
        start, end = self.knots[segment], self.knots[segment + 1]
        share = (x.clip(start, end) - start) / (end - start)
        return segment, self.heights[segment] * (1 - share) + self.heights[segment + 1] * share

    def _searched_log_pdf(self, x: Array) -> Array:
        return self._log_with_tails(x, self._height(x)[1])

    def _log_with_tails(self, x: Array, height: Array) -> Array:
        scores = np.log(height)
        left, right = x < self.knots[0], x > self.knots[-1]
        scores[left] += (TAIL_POWER + 1) * self._log_decay(x[left])
        scores[right] += (TAIL_POWER + 1) * self._mirror()._log_decay(-x[right])
        scores[(x < self.bounds[0]) | (x > self.bounds[1])] = -np.inf
        return scores

    def _log_nearer_mass(self, x: Array, segment: Array, height: Array) -> tuple[Array, Array]:
        """Return the log of the lesser mass beside each value, and whether it lies to the right."""
        mirror, inner = self._mirror(), x.clip(self.knots[0], self.knots[-1])
        below = self._mass_below(inner, segment, height)
        above = mirror._mass_below(-inner, len(self.knots) - 2 - segment, height)
        left, right = x < self.knots[0], x > self.knots[-1]
        with np.errstate(divide="ignore"):
            log_mass = np.log(np.minimum(below, above))
            log_mass[left] = self._log_tail_below(x[left])
            log_mass[right] = mirror._log_tail_below(-x[right])
        return log_mass, right | (~left & (above <= below))

    def _mass_below(self, x: Array, segment: Array, height: Array) -> Array:
        """Return the distribution function at values between the end knots."""
        run = x - self.knots[segment]
        return self._cumulative()[segment] + run * (self.heights[segment] + height) / 2

    def _log_tail_below(self, x: Array) -> Array:
        """Return the log of the distribution function at values left of the first knot."""
        whole, lost = self._tail_mass()
        share = TAIL_POWER * self._log_decay(np.maximum(x, self.bounds[0]))
        return whole + share + np.log(-np.expm1(np.minimum(lost - share, 0)))

    def _quantile(self, log_mass: Array, from_right: Array) -> Array:
        x = np.empty(log_mass.shape)
        x[~from_right] = self._left_quantile(log_mass[~from_right])
        x[from_right] = -self._mirror()._left_quantile(log_mass[from_right])
        return x.clip(*self.bounds)

    def _left_quantile(self, log_mass: Array) -> Array:
        cumulative, mass = self._cumulative(), np.exp(log_mass)
        segment = np.searchsorted(cumulative[1:-1], mass)
        width = self.knots[segment + 1] - self.knots[segment]
        first, last = self.heights[segment] * width, self.heights[segment + 1] * width
        rest = np.maximum(mass - cumulative[segment], 0)
        # The root of the segment's quadratic, in the form that survives a flat segment.
        root = np.sqrt(np.maximum(first**2 + 2 * (last - first) * rest, 0))
        x = self.knots[segment] + width * 2 * rest / (first + root)
        left = mass <= cumulative[0]
        whole, lost = self._tail_mass()
        share = np.logaddexp(log_mass[left] - whole, lost)
        with np.errstate(over="ignore"):
            x[left] = self.knots[0] - self.tail_scales[0] * np.expm1(-share / TAIL_POWER)
        return x


def mix(curves: list[Curve], weights: Array, bounds: Bounds) -> Curve:
    """Return the weighted mixture of curves as one curve."""
    parts = [(curve, weight) for curve, weight in zip(curves, weights, strict=True) if weight > 0]
    if len(parts) == 1:
        return parts[0][0]
    pieces = [curve.knots for curve, _ in parts]
    low, high = min(knots[0] for knots in pieces), max(knots[-1] for knots in pieces)
    # Each tail is traced until one tail can stand for them all.
    span = high - low
    for curve, _ in parts:
        for end, scale, side in zip(curve.knots[[0, -1]], curve.tail_scales, (-1, 1), strict=True):
            growth = np.arange(np.log(scale), np.log(2 * span + scale), np.log(TAIL_STEP))
            pieces.append(end + side * (np.exp(growth[1:]) - scale))
    ends = np.clip([low - span, high + span], *bounds)
    knots = np.unique(np.concatenate([*pieces, ends]).clip(*ends))
    heights = sum(weight * np.exp(curve.log_pdf(knots)) for curve, weight in parts)
    return Curve(knots, np.maximum(heights, TINY), (span, span), bounds).normalised()


def project(signed: Array, widths: Array) -> Array:
    """Return ``max(0, signed - level)``, with the level set to give each row unit mass.

    This is the density nearest to ``signed`` in squared error (Glad, Hjort and Ushakov, 2003).
    """
    level = (signed @ widths - 1) / widths.sum()
    above = np.ones(signed.shape, dtype=bool)
    # Each round raises the level and drops the cells below it (Michelot, 1986).
    while (dropped := above & (signed <= level[..., None])).any():
        above &= ~dropped
        level = ((signed * above) @ widths - 1) / (above @ widths)
    return np.maximum(signed - level[..., None], 0)
