"""A fitted link: values on a grid of index values, and how they continue beyond it."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import NdBSpline, PPoly, RegularGridInterpolator, make_interp_spline

from skstructest._typing import Array

# The slope at the very edge is noisy, so the trend is taken over this share of the range.
TREND_SHARE = 0.025
# Beyond the data the link levels off within this many local bandwidths...
REACH_BANDWIDTHS = 1.5
# ...and within this share of the range of the index...
REACH_SHARE = 0.5
# ...and twice as soon if its standard error at the edge is this share of the spread of y.
DOUBTFUL_EDGE = 0.4


@dataclass(frozen=True)
class Link:
    """The mean of a standardised response, as a function of one to three indices.

    Methods take points of shape (points, indices).
    """

    knots: Array  # (indices, nodes along one axis)
    values: Array  # one axis for each index, as in the fields below
    bandwidths: Array  # with a last axis for the index
    errors: Array  # standard error of the values
    noise: Array  # standard deviation of the response

    def value(self, points: Array) -> Array:
        """Interpolate by a cubic spline; beyond the grid, follow a trend that levels off."""
        inside = self.clip(points)
        values = self._spline(inside)
        if (beyond := np.flatnonzero((inside != points).any(axis=1))).size:
            trends, reach = self._continuation(inside[beyond])
            steps = reach * np.tanh((points - inside)[beyond] / reach)
            values[beyond] += np.sum(trends * steps, axis=1)
        return values

    def slope(self, points: Array) -> Array:
        """Return the derivative along each index."""
        inside = self.clip(points)
        slopes = np.column_stack([self._spline(inside, axis) for axis in range(len(self.knots))])
        if (beyond := np.flatnonzero((inside != points).any(axis=1))).size:
            trends, reach = self._continuation(inside[beyond])
            excess = (points - inside)[beyond]
            fading = trends * (1 - np.tanh(excess / reach) ** 2)
            slopes[beyond] = np.where(excess != 0, fading, slopes[beyond])
        return slopes

    def read(self, field: Array, points: Array) -> Array:
        """Interpolate a field linearly, holding it constant beyond the grid."""
        return RegularGridInterpolator(tuple(self.knots), field)(self.clip(points))

    def clip(self, points: Array) -> Array:
        """Move points to the nearest place within the range of the training data."""
        return np.clip(points, self.knots[:, 0], self.knots[:, -1])

    def mirrored(self, axis: int) -> "Link":
        """Return the same function of an index whose sign is reversed."""
        knots = self.knots.copy()
        knots[axis] = -knots[axis, ::-1]
        fields = self.values, self.bandwidths, self.errors, self.noise
        return Link(knots, *(np.flip(field, axis).copy() for field in fields))

    def _continuation(self, edge: Array) -> tuple[Array, Array]:
        """Return the trend along each index at points on the edge, and how far it carries."""
        span = np.ptp(self.knots, axis=1)
        inward = TREND_SHARE * span * np.where(edge > self.knots[:, 0] + span / 2, -1, 1)
        probes = [edge, *(edge + inward * axis for axis in np.eye(len(span)))]
        values = self._spline(np.vstack(probes)).reshape(len(probes), -1)
        reach = np.minimum(REACH_BANDWIDTHS * self.read(self.bandwidths, edge), REACH_SHARE * span)
        reach /= 1 + (self.read(self.errors, edge)[:, None] / DOUBTFUL_EDGE) ** 2
        return (values[1:] - values[0]).T / inward, reach

    def _spline(self, points: Array, derivative_axis: int | None = None) -> Array:
        # On the unit box, the splines' arithmetic cannot overflow in any units.
        low, span = self.knots[:, 0], np.ptp(self.knots, axis=1)
        coefficients, breaks = self.values, []
        for axis, knots in enumerate((self.knots - low[:, None]) / span[:, None]):
            spline = make_interp_spline(knots, coefficients, axis=axis, check_finite=False)
            coefficients = np.moveaxis(spline.c, 0, axis)
            breaks.append(spline.t)
        orders = np.array([int(axis == derivative_axis) for axis in range(len(span))])
        scaled = (points - low) / span
        if len(span) == 1:  # finds its interval by bisection, which is much faster
            values = PPoly.from_spline(spline)(scaled[:, 0], orders[0])
        else:
            values = NdBSpline(tuple(breaks), coefficients, 3)(scaled, nu=orders)
        return values / np.prod(span**orders)
