"""A fitted univariate density: straight lines between knots, and a polynomial tail at each end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from skstructest._numerics.search import searcher
from skstructest._saved.records import record
from skstructest._typing import Array

# The mass beyond a distance falls as this power of it: the heaviest whole power that leaves
# samples a variance.
TAIL_POWER = 3
# Queries are answered in runs whose temporaries fit in the processor's cache.
CHUNK = 2**14
# Knots that trace a tail move out by this factor, over which it is nearly straight.
TAIL_STEP = 1.1
TINY = np.finfo(float).tiny

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


@record("curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """An exactly normalised density.

    At a distance t beyond an end knot of height h, the density is
    ``h * (1 + t / scale) ** -(tail_power + 1)``, up to the bound on that side.
    """

    knots: Array
    heights: Array
    tail_scales: tuple[float, float]
    bounds: Bounds
    tail_power: float = TAIL_POWER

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
        total = self._cumulative[-1] + self.mirror._cumulative[0]
        return replace(self, heights=self.heights / total)

    def log_pdf(self, x: Array) -> Array:
        """Return the log density, which is finite everywhere within the bounds."""
        locate = searcher(self.knots, len(x))
        return in_chunks(lambda x: self._log_with_tails(x, self._height(x, locate(x))), x)

    def cdf(self, x: Array) -> Array:
        """Return the probability of a value at most ``x``."""
        locate = searcher(self.knots, len(x))

        def mass_below(x: Array) -> Array:
            segment = locate(x)
            mass = self._mass_below(x, segment, self._height(x, segment))
            if (left := x <= self.knots[0]).any():
                mass[left] = np.exp(self._log_tail_below(x[left]))
            if (right := x >= self.knots[-1]).any():
                mass[right] = 0.0 - np.expm1(self.mirror._log_tail_below(-x[right]))
            return np.minimum(mass, 1)

        return in_chunks(mass_below, x)

    def ppf(self, q: Array) -> Array:
        """Return the value below which lies probability ``q``."""
        cumulative, widths = self._cumulative, np.diff(self.knots)
        firsts, rises = self.heights[:-1] * widths, 2 * np.diff(self.heights) * widths
        locate = searcher(cumulative, q.size)

        def quantile(q: Array) -> Array:
            segment = locate(q)
            first, rest = firsts.take(segment), q - cumulative.take(segment)
            # The root of the segment's quadratic, in the form that survives a flat segment.
            root = np.sqrt(np.abs(first**2 + rises.take(segment) * rest))
            share = (2 * rest / (first + root + TINY)).clip(0, 1)
            x = self.knots.take(segment) + widths.take(segment) * share
            with np.errstate(divide="ignore"):
                if (left := q <= cumulative[0]).any():
                    x[left] = self._tail_quantile(np.log(q[left]))
                if (right := q >= min(cumulative[-1], 1)).any():
                    x[right] = -self.mirror._tail_quantile(np.log1p(-q[right]))
            return x.clip(*self.bounds)

        return in_chunks(quantile, q.ravel()).reshape(q.shape)

    def to_normal(self, x: Array) -> tuple[Array, Array]:
        """Return standard normal values of the same rank, finite even at a bound, and `log_pdf`."""
        segment = searcher(self.knots, len(x))(x)
        height = self._height(x, segment)
        below = self._mass_below(x, segment, height)
        above = self.mirror._mass_below(-x, len(self.knots) - 2 - segment, height)
        depth = ndtri(np.maximum(np.minimum(below, above), TINY))
        for past, curve, far in self._tails(x):
            log_mass = curve._log_tail_below(far)
            depth[past] = ndtri_exp(np.where(log_mass == -np.inf, np.log(TINY), log_mass))
        return np.where(above <= below, -depth, depth), self._log_with_tails(x, height)

    def from_normal(self, z: Array) -> Array:
        """Invert `to_normal`."""
        x = np.full(z.shape, np.nan)
        for sign, curve, side in ((1, self, z <= 0), (-1, self.mirror, z > 0)):
            if len(own := np.flatnonzero(side)):
                values = curve.ppf(ndtr(depths := sign * z[own]))
                if (past := values < curve.knots[0]).any():
                    values[past] = curve._tail_quantile(log_ndtr(depths[past]))
                x[own] = sign * values
        return x

    @cached_property
    def mirror(self) -> "Curve":
        """The reflection about zero, by which the left tail's formulas serve the right too."""
        knots, bounds = -self.knots[::-1], (-self.bounds[1], -self.bounds[0])
        return Curve(knots, self.heights[::-1], self.tail_scales[::-1], bounds, self.tail_power)

    def _log_decay(self, x: Array | float) -> Array:
        """Return ``-log(1 + t / scale)`` for values at a distance t left of the first knot."""
        scale = self.tail_scales[0]
        return np.log(scale) - np.log(self.knots[0] - x + scale)

    def _tail_mass(self) -> tuple[float, float]:
        """Return the log mass of the left tail without a bound, and the log share past it."""
        whole = np.log(self.heights[0] * self.tail_scales[0] / self.tail_power)
        return whole, float(self.tail_power * self._log_decay(self.bounds[0]))

    @cached_property
    def _cumulative(self) -> Array:
        whole, lost = self._tail_mass()
        areas = np.diff(self.knots) * (self.heights[:-1] + self.heights[1:]) / 2
        return np.concatenate([[-np.exp(whole) * np.expm1(lost)], areas]).cumsum()

    def _height(self, x: Array, segment: Array) -> Array:
        """Return the height in each value's segment; np.interp's slopes overflow in odd units."""
        start, end = self.knots[segment], self.knots[1:][segment]
        share = (np.minimum(np.maximum(x, start), end) - start) / (end - start)
        return self.heights[segment] * (1 - share) + self.heights[1:][segment] * share

    def _tails(self, x: Array) -> Iterator[tuple[Array, "Curve", Array]]:
        """Yield which values lie past each end, a curve whose left end that is, and them on it."""
        if np.count_nonzero(past := x < self.knots[0]):
            yield past, self, x[past]
        if np.count_nonzero(past := x > self.knots[-1]):
            yield past, self.mirror, -x[past]

    def _log_with_tails(self, x: Array, height: Array) -> Array:
        scores = np.log(height)
        for past, curve, far in self._tails(x):
            decay = (self.tail_power + 1) * curve._log_decay(far)
            scores[past] += np.where(far < curve.bounds[0], -np.inf, decay)
        return scores

    def _mass_below(self, x: Array, segment: Array, height: Array) -> Array:
        """Return the distribution function at values between the end knots."""
        run = np.minimum(np.maximum(x, self.knots[0]), self.knots[-1]) - self.knots[segment]
        return self._cumulative[segment] + run * (self.heights[segment] + height) / 2

    def _log_tail_below(self, x: Array) -> Array:
        """Return the log of the distribution function at values left of the first knot."""
        whole, lost = self._tail_mass()
        share = self.tail_power * self._log_decay(np.maximum(x, self.bounds[0]))
        with np.errstate(divide="ignore", invalid="ignore"):
            return whole + share + np.log(-np.expm1(np.fmin(lost - share, 0)))

    def _tail_quantile(self, log_mass: Array) -> Array:
        """Invert `_log_tail_below`."""
        whole, lost = self._tail_mass()
        share = np.logaddexp(log_mass - whole, lost)
        with np.errstate(over="ignore"):
            x = self.knots[0] - self.tail_scales[0] * np.expm1(-share / self.tail_power)
        return np.where(log_mass == -np.inf, self.bounds[0], np.maximum(x, self.bounds[0]))


def chunks(length: int) -> Iterator[slice]:
    """Cut a long query into runs."""
    return (slice(start, start + CHUNK) for start in range(0, length, CHUNK))


def in_chunks(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply an elementwise function to runs of x, so that only the result is as long as x."""
    result = np.empty(len(x))
    for run in chunks(len(x)):
        result[run] = function(x[run].astype(float, copy=False))
    return result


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
