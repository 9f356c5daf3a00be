"""A fitted link: values on a grid of index values, and how they continue beyond it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import NdBSpline, make_interp_spline
from scipy.ndimage import map_coordinates

from skstructest._numerics.search import interpolate, segments
from skstructest._saved.records import record
from skstructest._typing import Array

# A link is half straight when its line has this many times the variance of its bends.
BEND_RATIO = 50.0
# A link is blurred at these places in a window. None is its middle, where a spike would remain.
BLUR_POINTS = (np.arange(8) + 0.5) / 8


@record("continuation")
@dataclass(frozen=True)
class Continuation:
    """Beyond the data, the trend at the edge levels off as a tanh."""

    # The slope at the very edge is noisy, so the trend is taken over this share of the range.
    trend_share: float = 0.25
    # It carries for this many local bandwidths, but no more than this share of the range...
    bandwidths: float = 1.5
    range_share: float = 0.5
    # ...nor further than would add this share of the link's whole height...
    height_share: float = 0.2
    # ...and half as far where the link's standard error is this large.
    doubtful_error: float = 0.4
    # A nearly straight link leans this far towards its line, and carries for this many ranges.
    straightness: float = 0.0
    line_slope: float = 0.0
    line_reach: float = 0.0
    # The standard error of the continuation, as a share of it.
    doubt: float = 1.0
    # That of levelling off, as a share of what the trend would have added.
    caution: float = 0.5


@record("link")
@dataclass(frozen=True, eq=False)
class Link:
    """The mean on the working scale, as a function of one to three indices.

    Methods take points of shape (indices, points).
    """

    knots: tuple[Array, ...]
    values: Array  # one axis for each index, as in the fields below
    slopes: Array | None  # at the knots of one index; several have a cubic spline
    bandwidths: Array  # with a first axis for the index
    errors: Array  # standard error of the values
    noise: Array  # standard deviation of the response, over that which its mean implies
    beyond: Continuation

    @classmethod
    def through(
        cls, knots: tuple[Array, ...], values: Array, bandwidths: Array, errors: Array, noise: Array
    ) -> Self:
        """Join values. Along one index the curve keeps to their shape, so a gap has no hump."""
        slopes = _limited_slopes(knots[0], values) if len(knots) == 1 else None
        return cls(knots, values, slopes, bandwidths, errors, noise, Continuation())

    def evaluate(self, points: Array, *, with_slopes: bool = True) -> tuple[Array, Array]:
        """Return the values and, if asked for, the derivatives along each index."""
        inside = self.clip(points)
        values, *rises = self._spline(inside, with_slopes)
        slopes = np.array(rises)
        if (outside := np.flatnonzero((inside != points).any(axis=0))).size:
            excess = points[:, outside] - inside[:, outside]
            trends, reach = self._continuation(inside[:, outside])
            progress = np.tanh(excess / reach)
            values[outside] += np.sum(trends * reach * progress, axis=0)
            if with_slopes:
                fading = trends * (1 - progress**2)
                slopes[:, outside] = np.where(excess != 0, fading, slopes[:, outside])
        return values, slopes

    def value(self, points: Array) -> Array:
        """Return the values alone."""
        # Runs of this length keep the temporaries in the cache.
        runs = np.array_split(points, points.shape[1] // 2**15 + 1, axis=1)
        return np.concatenate([self.evaluate(run, with_slopes=False)[0] for run in runs])

    def guess(self, points: Array) -> Array:
        """Return the standard error of the continuation, which is zero among the data."""
        errors, inside = np.zeros(points.shape[1]), self.clip(points)
        if (outside := np.flatnonzero((inside != points).any(axis=0))).size:
            excess = points[:, outside] - inside[:, outside]
            trends, reach = self._continuation(inside[:, outside])
            added = np.sum(trends * reach * np.tanh(excess / reach), axis=0)
            withheld = np.sum(trends * excess, axis=0) - added
            errors[outside] = np.hypot(self.beyond.doubt * added, self.beyond.caution * withheld)
        return errors

    def rises(self, steps: Array) -> Array:
        """Return the slope at each node across a step each way, which no narrow spike upsets."""
        nodes = np.reshape(np.meshgrid(*self.knots, indexing="ij"), (len(steps), -1))
        slopes = np.empty_like(nodes)
        for axis, shift in enumerate(np.diag(steps)[:, :, None]):
            high, low = self.clip(nodes + shift), self.clip(nodes - shift)
            slopes[axis] = (
                np.subtract(*np.split(self.value(np.c_[high, low]), 2)) / (high - low)[axis]
            )
        return slopes.reshape(len(steps), *self.values.shape)

    def blurred(self, step: float) -> Array:
        """Return the values at the nodes of one index, without the detail that `rises` misses."""
        (knots,) = self.knots
        low, high = self.clip(knots + np.array([[-step], [step]]))
        points = low + np.outer(BLUR_POINTS, high - low)
        means = self.value(points.reshape(1, -1)).reshape(points.shape).mean(axis=0)
        # Near an end, a node is not in the middle of its window.
        return means + self.rises(np.array([step]))[0] * (knots - (low + high) / 2)

    def read(self, field: Array, points: Array) -> Array:
        """Interpolate a field linearly, holding it constant beyond the grid."""
        if len(self.knots) == 1:
            return interpolate(points[0], self.knots[0], field)
        pairs = zip(self.knots, points, strict=True)
        places = [np.interp(values, knots, np.arange(len(knots))) for knots, values in pairs]
        return map_coordinates(field, places, order=1, mode="nearest")

    def bandwidth(self, points: Array) -> Array:
        """Return the bandwidth along each index."""
        return np.array([self.read(field, points) for field in self.bandwidths])

    def clip(self, points: Array) -> Array:
        """Move points to the nearest place within the range of the training data."""
        ends = np.array([knots[[0, -1]] for knots in self.knots])
        return points.clip(ends[:, :1], ends[:, 1:])

    def extended(self, reported: Callable[[Array], Array]) -> Self:
        """Let a link of one index carry on along its nearest line, as far as it is straight.

        Straightness is that of its ``reported`` values.
        """
        if len(self.knots) > 1:
            return self
        means = reported(self.values)
        rates = (reported(self.values + 1e-4) - means) / 1e-4
        errors = self.errors * rates
        trust = 1 / (errors**2 + np.median(errors) ** 2 + 1e-30)
        knots, values = (part - np.average(part, weights=trust) for part in (*self.knots, means))
        slope = float(trust @ (knots * values) / (trust @ knots**2))
        bends = trust @ np.maximum((values - slope * knots) ** 2 - errors**2, 0)
        # A line is believed out to where the bends seen so far would have grown as large as it.
        ratio = float(trust @ (slope * knots) ** 2 / (bends + 1e-200 * trust.sum()))
        straightness = 1 / (1 + (BEND_RATIO / max(ratio, 1e-9)) ** 2)
        relative_error = np.sqrt(trust @ errors**2 / (trust @ (slope * knots) ** 2 + 1e-100))
        beyond = Continuation(
            straightness=straightness,
            line_slope=slope / rates.max(),
            line_reach=ratio / BEND_RATIO,
            doubt=min(float(np.hypot(1 - straightness, relative_error)), 1.0),
        )
        return replace(self, beyond=beyond)

    def _continuation(self, edge: Array) -> tuple[Array, Array]:
        """Return the trend along each index at points on the edge, and how far it carries."""
        rule, (first, last) = self.beyond, np.array([k[[0, -1]] for k in self.knots]).T[..., None]
        span = last - first
        inward = rule.trend_share * span * np.where(edge > first + span / 2, -1, 1)
        probes = [edge, *(edge + inward * axis[:, None] for axis in np.eye(len(span)))]
        values = self._spline(np.hstack(probes), False)[0].reshape(len(probes), -1)
        reach = np.minimum(rule.bandwidths * self.bandwidth(edge), rule.range_share * span)
        reach /= 1 + (self.read(self.errors, edge) / rule.doubtful_error) ** 2
        trends = (values[1:] - values[0]) / inward
        reach /= np.maximum(
            np.abs(trends) * reach / (np.ptp(self.values) or 1) / rule.height_share, 1
        )
        trends += rule.straightness * (rule.line_slope - trends)
        return trends, reach + rule.straightness * (rule.line_reach * span - reach)

    def _spline(self, points: Array, with_slopes: bool) -> list[Array]:
        if self.slopes is not None:
            return _hermite(self.knots[0], self.values, self.slopes, points[0], with_slopes)
        orders = np.eye(len(points) + 1, len(points), -1, dtype=int)
        return [self._surface(points.T, nu=order) for order in orders[: None if with_slopes else 1]]

    @cached_property
    def _surface(self) -> NdBSpline:
        coefficients, breaks, degrees = self.values, [], []
        for axis, knots in enumerate(self.knots):
            spline = make_interp_spline(knots, coefficients, min(3, len(knots) - 1), axis=axis)
            coefficients = np.moveaxis(spline.c, 0, axis)
            breaks.append(spline.t)
            degrees.append(spline.k)
        return NdBSpline(tuple(breaks), coefficients, tuple(degrees))


def _limited_slopes(knots: Array, values: Array) -> Array:
    """Return the slopes of local parabolas, held to where a cubic stays monotone (Hyman, 1983)."""
    secants = np.pad(np.diff(values) / np.diff(knots), 1, "edge")
    sides = np.array([secants[:-1], secants[1:]])
    limit = 3 * np.abs(sides).min(axis=0)
    slopes = np.gradient(values, knots, edge_order=2 if len(knots) > 2 else 1)
    return slopes.clip(-limit * (sides.min(axis=0) < 0), limit * (sides.max(axis=0) > 0))


def _hermite(
    knots: Array, values: Array, slopes: Array, x: Array, with_slopes: bool
) -> list[Array]:
    """Evaluate the cubic pieces, in a fraction of the time that scipy takes on unsorted points."""
    widths, rises = np.diff(knots), np.diff(values)
    first, last = slopes[:-1] * widths, slopes[1:] * widths
    piece, share = segments(knots, x)
    third, second, first = (
        term.take(piece) for term in (first + last - 2 * rises, 3 * rises - 2 * first - last, first)
    )
    results = [((third * share + second) * share + first) * share + values.take(piece)]
    if with_slopes:
        results.append(((3 * third * share + 2 * second) * share + first) / widths.take(piece))
    return results
