"""A fitted link: values on a grid of index values, and how they continue beyond it."""

from dataclasses import dataclass, replace
from math import factorial

import numpy as np
from scipy.interpolate import NdBSpline, make_interp_spline
from scipy.ndimage import map_coordinates

from skstructest._typing import Array

# The slope at the very edge is noisy, so the trend is taken over this share of the range.
TREND_SHARE = 0.025
# Beyond the data the link levels off within this many local bandwidths...
REACH_BANDWIDTHS = 1.5
# ...and within this share of the range of the index...
REACH_SHARE = 0.5
# ...and twice as soon if its standard error at the edge is this share of the spread of y.
DOUBTFUL_EDGE = 0.4
# A link is half straight when its bends, less their errors, are this share of its variance.
HALF_STRAIGHT = 0.02
# The ends say most about what lies beyond, so nodes count alike up to this standard error.
TRUSTED_ERROR = 0.1
# A straight link carries on for this many ranges of the index instead.
STRAIGHT_REACH = 2.0
# Entries in the table that finds a point's cell: many times the number of cells.
TABLE_SIZE = 32_768
# Points evaluated at a time, so that temporaries stay in the cache.
CACHED_POINTS = 32_768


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
    straightness: float = 0.0  # from 0 to 1: how far the continuation follows the nearest line
    line_slope: float = 0.0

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
        """Interpolate ``errors`` or ``noise`` linearly, holding it constant beyond the grid."""
        positions = []
        for knots, values in zip(self.knots, self.clip(points).T, strict=True):
            cells, offsets = _locate(knots, _cell_table(knots, len(values)), values)
            positions.append(cells + offsets / np.diff(knots)[cells])
        return map_coordinates(field, positions, order=1, mode="nearest")

    def bandwidth(self, points: Array) -> Array:
        """Return the bandwidth along each index."""
        fields = np.moveaxis(self.bandwidths, -1, 0)
        return np.column_stack([self.read(field, points) for field in fields])

    def clip(self, points: Array) -> Array:
        """Move points to the nearest place within the range of the training data."""
        return np.clip(points, self.knots[:, 0], self.knots[:, -1])

    def mirrored(self, axis: int) -> "Link":
        """Return the same function of an index whose sign is reversed."""
        knots = self.knots.copy()
        knots[axis] = -knots[axis, ::-1]
        fields = self.values, self.bandwidths, self.errors, self.noise
        values, bandwidths, errors, noise = (np.flip(field, axis).copy() for field in fields)
        return Link(knots, values, bandwidths, errors, noise, self.straightness, -self.line_slope)

    def extended(self) -> "Link":
        """Let a link of one index carry on along its nearest line, as far as it is straight."""
        knots, trust = self.knots[0], 1 / (self.errors**2 + TRUSTED_ERROR**2)
        knots = knots - np.average(knots, weights=trust)
        values = self.values - np.average(self.values, weights=trust)
        slope = float(trust @ (knots * values) / (trust @ knots**2))
        bends = trust @ np.maximum((values - slope * knots) ** 2 - self.errors**2, 0)
        allowed = HALF_STRAIGHT * trust @ (slope * knots) ** 2
        straightness = float(allowed / (np.hypot(allowed, bends) + 1e-30)) ** 2
        return replace(self, straightness=straightness, line_slope=slope)

    def _continuation(self, edge: Array) -> tuple[Array, Array]:
        """Return the trend along each index at points on the edge, and how far it carries."""
        span = np.ptp(self.knots, axis=1)
        inward = TREND_SHARE * span * np.where(edge > self.knots[:, 0] + span / 2, -1, 1)
        probes = [edge, *(edge + inward * axis for axis in np.eye(len(span)))]
        values = self._spline(np.vstack(probes)).reshape(len(probes), -1)
        reach = np.minimum(REACH_BANDWIDTHS * self.bandwidth(edge), REACH_SHARE * span)
        reach /= 1 + (self.read(self.errors, edge)[:, None] / DOUBTFUL_EDGE) ** 2
        trends = (values[1:] - values[0]).T / inward
        trends += self.straightness * (self.line_slope - trends)
        return trends, reach + self.straightness * (STRAIGHT_REACH * span - reach)

    def _spline(self, points: Array, derivative_axis: int | None = None) -> Array:
        coefficients, breaks = self.values, []
        for axis, knots in enumerate(self.knots):
            spline = make_interp_spline(knots, coefficients, axis=axis)
            coefficients = np.moveaxis(spline.c, 0, axis)
            breaks.append(spline.t)
        orders = [int(axis == derivative_axis) for axis in range(len(breaks))]
        if len(breaks) > 1:
            return NdBSpline(tuple(breaks), coefficients, 3)(points, nu=orders)
        # Horner's rule in each cell is three times faster than scipy on unsorted points.
        powers = reversed(range(4 - orders[0]))
        terms = [spline(knots, power + orders[0]) / factorial(power) for power in powers]
        values, table = np.empty(len(points)), _cell_table(knots, len(points))
        for start in range(0, len(points), CACHED_POINTS):
            batch = slice(start, start + CACHED_POINTS)
            cells, offsets = _locate(knots, table, points[batch, 0])
            total = terms[0].take(cells)
            for term in terms[1:]:
                total *= offsets
                total += term.take(cells)
            values[batch] = total
        return values


def _cell_table(knots: Array, n_points: int) -> Array:
    """List the cells of evenly spaced places, which leaves few points to a binary search."""
    places = np.linspace(knots[0], knots[-1], min(n_points, TABLE_SIZE) + 1)
    return np.searchsorted(knots[1:-1], places)


def _locate(knots: Array, table: Array, values: Array) -> tuple[Array, Array]:
    """Return the cell that holds each value within the knots, and the offset from its start."""
    step = (knots[-1] - knots[0]) / (len(table) - 1)
    cells = table.take(((values - knots[0]) / step).astype(np.intp))
    missed = np.flatnonzero(values > knots[1:].take(cells))
    cells[missed] = np.searchsorted(knots[1:-1], values[missed])
    return cells, values - knots.take(cells)
