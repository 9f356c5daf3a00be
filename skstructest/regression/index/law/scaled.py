"""A shape, placed and scaled for each row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri
from sklearn.utils import gen_batches

from skstructest._laws.lattice import Lattice
from skstructest._numerics.search import count_below, segments
from skstructest._typing import Array
from skstructest.regression.index.law.shape import Shape
from skstructest.regression.index.law.tilt import solve_tilts, tilted

# Rows whose tables of quantiles stay in the cache together.
BATCH_ROWS = 256
# A location on an edge still has this much room, so that its quantiles rise.
LEAST_ROOM = 1e-3


@dataclass(frozen=True, eq=False)
class Scaled:
    """The law of ``location + spread * quantile(z)``, where z is normal about the row's tilt.

    The quantiles are straight between the shape's scores, and keep within each row's edges.
    """

    shape: Shape
    locations: Array
    spreads: Array
    bands: Array  # each row's place among the shape's knots
    rooms: Array  # the standardised distance to each row's lower edge, and to its upper
    tilts: Array

    @classmethod
    def of(
        cls, shape: Shape, locations: Array, spreads: Array, positions: Array, edges: Array
    ) -> Self:
        """Place the shape between each row's two edges, without a tilt."""
        bands = np.interp(positions, shape.knots, np.arange(len(shape.knots)))
        return cls(shape, locations, spreads, bands, rooms(edges, locations, spreads), 0 * bands)

    def centred(self, lattice: Lattice, limit: float) -> tuple[Self, Array]:
        """Tilt each row until its recorded mean is its location. Also return those means."""
        tilts, means = np.empty((2, len(self.bands)))
        for batch in gen_batches(len(tilts), BATCH_ROWS):
            rows = np.arange(batch.start, batch.stop)
            log_masses, scores, offsets = self._pieces(lattice, rows)
            tilts[batch] = solve_tilts(log_masses, scores, offsets, limit)
            misses = np.zeros(len(rows))
            if (stopped := np.abs(tilts[batch]) == limit).any():
                masses = tilted(log_masses[stopped], scores[stopped], tilts[batch][stopped])
                misses[stopped] = np.vecdot(masses, offsets[stopped])
            means[batch] = self.locations[batch] + self.spreads[batch] * misses
        return replace(self, tilts=tilts), means

    def tail(self, x: Array, rows: Array, is_upper: bool) -> Array:
        """Return the probability below x, or above it."""
        scores = self._score(x, rows)[0] - self.tilts[rows]
        return ndtr(-scores if is_upper else scores)

    def quantile(self, q: Array, rows: Array, is_upper: bool) -> Array:
        """Invert `tail`."""
        scores = self.tilts[rows] + ndtri(q) * (-1 if is_upper else 1)
        piece = segments(self.shape.scores, scores)[0]
        start, slope = self._line(piece, rows)
        standard = start + slope * (scores - self.shape.scores[piece])
        return self.locations[rows] + self.spreads[rows] * standard

    def log_density(self, x: Array, rows: Array) -> Array:
        """Return the log density."""
        scores, slopes = self._score(x, rows)
        with np.errstate(over="ignore"):
            normal = stats.norm.logpdf(scores - self.tilts[rows])
        return normal - np.log(slopes) - np.log(self.spreads[rows])

    def _entries(self, places: Array, rows: Array) -> Array:
        """Return standardised quantiles, between those of the two bands beside each row."""
        table, bands = self.shape.quantiles, self.bands[rows]
        below = bands.astype(np.intp)
        first, second = table[below, places], table[np.minimum(below + 1, len(table) - 1), places]
        return confined(first + (bands - below) * (second - first), self.rooms[:, rows])

    def _line(self, piece: Array, rows: Array) -> tuple[Array, Array]:
        """Return the standardised quantile at the start of a piece, and its slope."""
        start = self._entries(piece, rows)
        rise = np.maximum(self._entries(piece + 1, rows) - start, 1e-12)
        return start, rise / np.diff(self.shape.scores)[piece]

    def _score(self, x: Array, rows: Array) -> tuple[Array, Array]:
        """Return the normal score of each value, and the quantiles' slope there."""
        with np.errstate(over="ignore"):
            standard = (x - self.locations[rows]) / self.spreads[rows]
            inner = len(self.shape.scores) - 2
            piece = count_below(lambda k: self._entries(k + 1, rows) < standard, inner, len(x))
            start, slope = self._line(piece, rows)
            return self.shape.scores[piece] + (standard - start) / slope, slope

    def _pieces(self, lattice: Lattice, rows: Array) -> tuple[Array, Array, Array]:
        """Return each piece's log mass, its score, and its mean record, standardised."""
        nodes, column = self.shape.scores, rows[:, None]
        table = self._entries(np.arange(len(nodes)), column)
        slopes = np.diff(table) / np.diff(nodes)
        widths = np.diff(nodes)
        scores = nodes[:-1] + widths / 2
        # A piece's mass lies towards its inner end.
        offsets = table[:, :-1] + slopes * (scores * (1 - widths**2 / 12) - nodes[:-1])
        locations, spreads = self.locations[column], self.spreads[column]
        if lattice.step:
            # Rounding adds a sawtooth, whose integral is known.
            first, last = (
                lattice.places(locations + spreads * (offsets + side * slopes * widths), column)
                for side in (-0.5, 0.5)
            )
            last = np.maximum(last, first + 1e-6)
            left, right = ((one - one.round()) ** 2 for one in (first, last))
            middles = (first + last) / 2 - (right - left) / (2 * (last - first) + 1e-12)
            offsets = (lattice.points(middles, column) - locations) / spreads
        with np.errstate(over="ignore"):
            offsets = offsets.clip(*(lattice.ends[:, column] - locations) / spreads)
        log_masses = np.log(widths) + (widths**2 * (scores**2 - 1) / 12 - scores**2) / 2
        shape = offsets.shape
        return np.broadcast_to(log_masses, shape), np.broadcast_to(scores, shape), offsets


def rooms(edges: Array, locations: Array, spreads: Array) -> Array:
    """Return the standardised distance from each location to its lower edge, and to its upper."""
    with np.errstate(over="ignore"):
        return (np.abs(edges - locations) / spreads).clip(LEAST_ROOM, 1e100)


def confined(offsets: Array, rooms: Array) -> Array:
    """Bend offsets so that they never reach an edge: each step covers a share of what is left."""
    room = np.where(offsets < 0, -rooms[0], rooms[1])
    return -room * np.expm1(-offsets / room)


def released(offsets: Array, rooms: Array) -> Array:
    """Invert `confined`. Above a floor of zero, this is a change of the logarithm."""
    room = np.where(offsets < 0, -rooms[0], rooms[1])
    return -room * np.log1p(-np.minimum(offsets / room, 1 - LEAST_ROOM**2))
