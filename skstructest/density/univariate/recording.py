"""Write draws from a smooth law as a column's own rows were written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skstructest._laws.lattice import written
from skstructest._saved.records import record
from skstructest._table import grids
from skstructest._typing import Array, Random


@record("rounding")
class Rounding(NamedTuple):
    """Values, their cells, and the share of the draws in each cell that are recorded so."""

    values: Array
    lows: Array
    highs: Array
    shares: Array

    def find(self, x: Array) -> tuple[Array, Array]:
        """Return the cell of each of x, and whether x is that cell's value."""
        cell = np.searchsorted(self.highs[:-1], x)
        error = grids.ISOLATION * (self.highs - self.lows)[cell]
        return cell, np.abs(x - self.values[cell]) <= error


@record("recording")
@dataclass(frozen=True, eq=False)
class Recording:
    """What turns a draw from the smooth law into a value as the column would hold it."""

    step: float = 0.0  # of the even grid that holds nearly all rows, if there is one
    origin: float = 0.0
    roundings: tuple[Rounding, ...] = ()  # any others, from the finest up
    decimals: float = np.inf
    limits: tuple[float, float] = (-np.inf, np.inf)
    replacements: tuple[float, float] = (-np.inf, np.inf)  # for values past the limits

    def cells(self, x: Array) -> tuple[Array, Array]:
        """Return the ends of the interval that each recorded value stands for."""
        lows, highs = self._finest_cells(x)
        for rounding in self.roundings:
            cell, held = rounding.find(x)
            lows[held], highs[held] = rounding.lows[cell[held]], rounding.highs[cell[held]]
        return lows, highs

    def draw_cells(self, x: Array, cdf: Callable[[Array], Array], rng: Random) -> Array:
        """Do as `cells` does, but draw the rounding of each value by its chance, given the law.

        50 may be a whole number, or rounded to five or to ten. To take every 50 for the last
        would empty its own cell, and leave a comb.
        """
        ends = np.array(self._finest_cells(x))
        chances = cdf(ends[1]) - cdf(ends[0]) if self.roundings else 0
        for rounding in self.roundings:
            cell, held = rounding.find(x)
            own = held * (rounding.shares * (cdf(rounding.highs) - cdf(rounding.lows)))[cell]
            chances = own + chances * (1 - rounding.shares[cell])
            taken = held & (rng.random(len(x)) * chances <= own)
            ends[:, taken] = rounding.lows[cell[taken]], rounding.highs[cell[taken]]
        return ends

    def _finest_cells(self, x: Array) -> tuple[Array, Array]:
        reach = self.step / 2 * (np.abs(x - self.on_grid(x)) < grids.ON_GRID * self.step)
        return x - reach, x + reach

    def on_grid(self, x: Array) -> Array:
        """Return the nearest points of the even grid, if there is one."""
        if not self.step:
            return x.copy()
        with np.errstate(over="ignore"):
            points = self.origin + self.step * ((x - self.origin) / self.step).round()
        return written(np.where(np.isfinite(points), points, x), self.decimals)

    def record(self, x: Array, rng: Random) -> Array:
        """Round draws as the column's rows were rounded."""
        recorded = self.rounded(x)
        for rounding in self.roundings:
            cell = np.searchsorted(rounding.highs[:-1], x)
            inside = (rounding.lows[cell] <= x) & (x <= rounding.highs[cell])
            taken = inside & (rng.random(len(x)) < rounding.shares[cell])
            recorded[taken] = rounding.values[cell[taken]]
        return self.limited(recorded)

    def rounded(self, x: Array) -> Array:
        """Return the nearest points of the even grid, or else of the column's decimals."""
        return self.on_grid(x) if self.step else written(x.copy(), self.decimals)

    def limited(self, x: Array) -> Array:
        """Replace the values past the limits."""
        x = np.where(x < self.limits[0], self.replacements[0], x)
        return np.where(x > self.limits[1], self.replacements[1], x)
