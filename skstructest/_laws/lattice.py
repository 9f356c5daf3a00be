"""The values that a smooth law is rounded to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skstructest._table.grids import ON_GRID
from skstructest._typing import Array

# A quantile this share of a step past a cell's edge is rounding error, so that ppf inverts cdf.
EDGE_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class Lattice:
    """Some points, continued by a step, and divided by each row's exposure.

    With a step of zero, every number is a point. A draw beyond an end is recorded as that end.
    """

    listed: Array
    step: float
    decimals: float
    exposures: Array
    ends: Array  # (2, rows)

    @classmethod
    def between(
        cls,
        ends: tuple[float, float],
        is_open: Array,
        listed: Array,
        step: float,
        decimals: float,
        exposures: Array,
    ) -> Self:
        """Return the points between two values, leaving out each value that is open."""
        given = np.broadcast_to(np.array(ends)[:, None], (2, len(exposures)))
        lattice, rows = cls(listed, step, decimals, exposures, given), np.arange(len(exposures))
        if not step:
            return lattice
        inward, slack = np.array([[1], [-1]]), np.where(is_open, ON_GRID, -ON_GRID)[:, None]
        places = inward * np.ceil(inward * lattice.places(given, rows) + slack)
        # Two open ends may have no point between them.
        return replace(lattice, ends=np.sort(lattice._written(places, rows), axis=0))

    def places(self, x: Array, rows: Array) -> Array:
        """Return the number of each value among the points, with a fraction between two."""
        listed = self.listed
        with np.errstate(over="ignore"):
            x = x * self.exposures[rows]
            beyond = (x - x.clip(listed[0], listed[-1])) / self.step
        return np.interp(x, listed, np.arange(len(listed))) + beyond

    def points(self, places: Array, rows: Array) -> Array:
        """Invert `places`."""
        listed = self.listed
        beyond = (places - places.clip(0, len(listed) - 1)) * self.step
        return (np.interp(places, np.arange(len(listed)), listed) + beyond) / self.exposures[rows]

    def cells(self, x: Array, rows: Array) -> Array:
        """Return the least and the greatest draw that are recorded as each of some points."""
        if not self.step:
            return np.array([x, x])
        places = self.places(x, rows)
        return np.array([self.points(places + side, rows) for side in (-0.5, 0.5)])

    def edges(self) -> Array:
        """Return the outer edges of each row's first and last cell."""
        rows = np.arange(len(self.exposures))
        return np.array([self.cells(end, rows)[side] for side, end in enumerate(self.ends)])

    def record(self, x: Array, rows: Array) -> Array:
        """Round to the nearest point, and downwards from halfway."""
        if self.step:
            places = np.ceil(self.places(x, rows) - 0.5 - EDGE_ERROR)
            x = np.where(np.abs(places) < 2.0**52, self._written(places, rows), x)
        return x.clip(*self.ends[:, rows])

    def tolerance(self, x: Array, rows: Array) -> Array:
        """Return how far single precision could have moved a recorded value."""
        if not self.step:
            return np.zeros(len(x))
        return np.fmin(
            np.finfo(np.float32).eps * np.abs(x), ON_GRID * self.step / self.exposures[rows]
        )

    def edge(self, x: Array, rows: Array, *, is_strict: bool) -> Array:
        """Return the draw below which the record is at most x or, if strict, less than x."""
        is_past, (low, high) = np.greater if is_strict else np.greater_equal, self.ends[:, rows]
        edges = x
        if self.step:
            places = self.places(x, rows).round()
            edges = self.points(places - 0.5 + is_past(x, self._written(places, rows)), rows)
        return np.where(is_past(x, high), np.inf, np.where(is_past(x, low), edges, -np.inf))

    def _written(self, places: Array, rows: Array) -> Array:
        return written(self.points(places, rows), self.decimals)


def written(x: Array, decimals: float) -> Array:
    """Round to so many decimals, in place."""
    if decimals < np.inf:
        fractional = np.abs(x) < 2.0**52
        x[fractional] = x[fractional].round(int(decimals)) + 0.0
    return x
