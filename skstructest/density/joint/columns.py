"""Read each cell as a level and, if it is a measurement, a smooth value.

A column's levels are its categories or its atoms, and one more, the last, for everything else.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from skstructest._numerics.statistics import mirrored, nearest_of
from skstructest._saved.records import record
from skstructest._table.resolution import TIED
from skstructest._typing import Array, Random
from skstructest.density.joint.heaps import Heaps, find_heaps
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.fit import fit_column

GAP = -1
# Values are too coarse to pass for measurements if two rows agree with this chance.
COARSE = 1 / 8
# Fewer measurements than this, beside a column's atoms, show no dependence.
LEAST_MEASURED = 10
# Draws stay where the column's own law expects a table this many times as long to stay.
DRAWS_PER_ROW = 20
# Draws copy the last digits, such as those of float32, of this many values on a column's grid.
MAX_SPELLINGS = 2000
# Standard values are clipped here, so that their squares stay finite.
FARTHEST = 1e100
# Values within this share of an atom's box are that atom, but for arithmetic.
SAME_VALUE = 0.01
# Cells move up by this share of their width.
EDGE_SHIFT = 1e-5


class Cells(NamedTuple):
    """A column, taken apart."""

    levels: Array
    smooth: Array  # in standard units, and NaN where there is none
    log_within: Array  # the log density, given the level, of all that `smooth` leaves out


@record("category")
@dataclass(frozen=True, eq=False)
class Category:
    """The level of each code that was seen, and its share of that level; then of any other code."""

    codes: Array
    levels: Array
    shares: Array

    @property
    def size(self) -> int:
        """The number of levels."""
        return int(self.levels[-1]) + 1

    def split(self, x: Array) -> Cells:
        """Take coded cells apart."""
        place, gaps = self.codes.searchsorted(x), np.isnan(x)
        place[np.append(self.codes, np.nan)[place] != x] = len(self.codes)
        log_within = np.where(gaps, 0, np.log(self.shares[place]))
        return Cells(np.where(gaps, GAP, self.levels[place]), np.full(len(x), np.nan), log_within)

    def join(self, levels: Array, measurements: Array, rng: Random) -> Array:
        """Draw a code at each level."""
        return self.decode(levels, measurements, rng.random(len(levels)))

    def decode(self, levels: Array, smooth: Array, uniforms: Array) -> Array:
        """Return the code that a uniform number picks at each level."""
        if not len(self.codes):
            return np.full(len(levels), np.nan)
        order = np.argsort(self.levels[:-1], kind="stable")
        totals, ordered = np.append(0, self.shares[order].cumsum()), self.levels[order]
        low, high = (totals[ordered.searchsorted(levels + past)] for past in (0, 1))
        return self.codes[order[totals[1:-1].searchsorted(low + (high - low) * uniforms, "right")]]


@record("axis")
class Axis(NamedTuple):
    """What is left of the line once some cells are cut out, in standard units."""

    lows: Array
    highs: Array
    centre: float
    scale: float

    def place(self, x: Array) -> Array:
        """Return the place of each value. A whole cell has one place."""
        if len(self.lows):
            cell = self.highs.searchsorted(x)
            x = np.minimum(x, np.append(self.lows, np.inf)[cell]) - self._cut()[cell]
        reach = FARTHEST * float(self.scale)
        return np.minimum(np.maximum(x - self.centre, -reach), reach) / self.scale

    def value(self, places: Array) -> Array:
        """Invert `place`."""
        x, cut = places * self.scale + self.centre, self._cut()
        return x + cut[(self.lows - cut[:-1]).searchsorted(x)]

    def _cut(self) -> Array:
        return np.append(0, (self.highs - self.lows).cumsum())


@record("number")
@dataclass(frozen=True, eq=False)
class Number:
    """A column's own law, the values that are levels, and the axis without their cells."""

    law: Column
    values: Array
    axis: Axis
    is_smooth: bool  # if not, the other values follow the law alone
    heaps: Heaps
    spellings: Array  # points of the grid, and how the column writes them
    ends: Array  # of the draws, on the axis

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.values) + 1

    @property
    def reach(self) -> Array:
        """The ends of the draws, in the column's units."""
        return self.axis.value(self.ends).clip(*self.law.bounds)

    def split(self, x: Array) -> Cells:
        """Take cells apart."""
        other, (lows, highs, _, scale) = x == x, self.axis
        levels = np.where(other, len(lows), GAP)
        log_within = other * -math.log(scale) if self.is_smooth else np.zeros(len(x))
        if len(lows):
            cell = highs[:-1].searchsorted(x)
            inside = (lows[cell] <= x) & (x <= highs[cell])
            levels[inside], log_within[inside] = cell[inside], -np.log(highs - lows)[cell[inside]]
            x, other = np.where(inside, np.nan, x), other & ~inside
        if self.is_smooth:
            return Cells(levels, self.axis.place(x), log_within)
        if other.any():
            curve = self.law.curve
            outside = max(1 - np.sum(curve.cdf(highs) - curve.cdf(lows)), 1e-12)
            log_within[other] = curve.log_pdf(x[other]) - np.log(outside)
        return Cells(levels, np.full(len(x), np.nan), log_within)

    def measurements(self, levels: Array, smooth: Array) -> Array:
        """Return smooth values in the column's units, and NaN where it is at another level."""
        values = self.axis.value(mirrored(smooth.clip(-FARTHEST, FARTHEST), *self.ends))
        return np.where(levels == len(self.values), values, np.nan)

    def join(self, levels: Array, measurements: Array, rng: Random) -> Array:
        """Return values as the column would record them."""
        x, other = np.append(self.values, np.nan)[levels], levels == len(self.values)
        if self.is_smooth:
            drawn = measurements[other].clip(*self.reach)
        else:
            drawn = self._outside_cells(rng.random(np.count_nonzero(other)))
        x[other] = self.record(drawn, rng)
        return x

    def decode(self, levels: Array, smooth: Array, uniforms: Array) -> Array:
        """Return values before any rounding. If they are not smooth, uniform numbers pick them."""
        x, other = np.append(self.values, np.nan)[levels], levels == len(self.values)
        if self.is_smooth:
            x[other] = self.axis.value(smooth[other].clip(-FARTHEST, FARTHEST))
        elif other.any():
            x[other] = self._outside_cells(uniforms[other])
        return x

    def record(self, drawn: Array, rng: Random) -> Array:
        """Round draws as the column's rows were rounded, and heap them as those are heaped."""
        return self.heaps.gather(drawn, self._spelt(self.law.record(drawn, rng)))

    def nearest(self, x: Array) -> Array:
        """Return the nearest values that the column could hold."""
        if len(self.values) and not self.is_smooth:
            return nearest_of(self.values, x)
        recording = self.law.recording
        return self._spelt(recording.limited(recording.rounded(x)))

    def _spelt(self, recorded: Array) -> Array:
        points, names = self.spellings
        known = np.isin(recorded, points)
        recorded[known] = names[points.searchsorted(recorded[known])]
        return recorded

    def _outside_cells(self, uniforms: Array) -> Array:
        """Return quantiles of what the curve leaves outside the levels' cells."""
        curve = self.law.curve
        levels = Axis(curve.cdf(self.axis.lows), curve.cdf(self.axis.highs), 0, 1)
        return curve.ppf(levels.value(uniforms * levels.place(np.ones(1))).clip(0, 1))

    def spread(self, x: Array, rng: Random) -> Array:
        """Return a random place in each value's cell, so that no spike on tied values can win."""
        cells = self.law.recording.draw_cells(x, self.law.curve.cdf, rng)
        ends = self.heaps.widen(x, cells).clip(*self.law.bounds)
        low, high = self.axis.place(ends)
        return rng.uniform(low, high)


Reading: TypeAlias = Category | Number


def holds_numbers(columns: Array, categories: list[int]) -> Array:
    """Tell which columns hold numbers. An empty one is a category without levels."""
    return np.array([j not in categories and not np.isnan(x).all() for j, x in enumerate(columns)])


def read_category(x: Array) -> Category:
    """Give a level to each code."""
    codes = np.unique(x[~np.isnan(x)])
    return Category(codes, np.arange(len(codes) + 1), np.ones(len(codes) + 1))


def read_number(x: Array, weights: Array, counts: Array, bounds: Array, is_listed: bool) -> Number:
    """Fit a column's law, and divide its values into levels and measurements.

    All the values that recur are levels if the column is coarse, or ``is_listed``.
    """
    present = ~np.isnan(x)
    law = fit_column(x[present], weights[present], counts[present], (bounds[0], bounds[1]))
    values, masses, ties = tally_values(x, weights, counts)
    cells, is_coarse = _level_cells(law, values, ties, is_listed)
    low, centre, high = law.curve.ppf(np.array([0.1, 0.5, 0.9]))
    # The divisor makes the scale of a normal column its standard deviation.
    axis = Axis(cells[1], cells[2], centre, (high - low) / 2.56)
    # The centre moves down by the length of the cells below it.
    axis = axis._replace(centre=centre + float(axis.place(centre)) * axis.scale)

    rare, recording = np.array([1 / (DRAWS_PER_ROW * ties.sum())]), law.recording
    ends = np.array([min(law.ppf(rare)[0], values[0]), max(law.isf(rare)[0], values[-1])])
    ends = ends.clip(*recording.limits) + np.array([-0.5, 0.5]) * recording.step
    loose = _outside(values, cells)
    enough = ties[loose].sum() > min(LEAST_MEASURED, counts.sum()) - 0.5
    is_smooth = bool(enough and np.count_nonzero(loose) > 1 and not is_coarse)
    heaps = find_heaps(law, values[loose], masses[loose], ties[loose]) if is_smooth else Heaps()
    spellings = _spellings(law, values, ties) if recording.step else np.empty((2, 0))
    spellings = spellings[:, spellings[0] != spellings[1]]
    return Number(law, cells[0], axis, is_smooth, heaps, spellings, axis.place(ends.clip(*bounds)))


def _level_cells(law: Column, values: Array, ties: Array, is_listed: bool) -> tuple[Array, bool]:
    """Return the levels and the ends of their cells, as three rows, and whether that is all."""
    boxes = _boxes(law, values[ties > TIED])
    # A floor, a ceiling or a heavy atom stands apart. So do all in a column that is mostly atoms.
    at_end = (boxes[1] <= values[0]) | (boxes[2] >= values[-1])
    cells = boxes[:, at_end | (law.atoms.masses > COARSE) | (law.smooth_share < 0.5)]
    rest = ties[_outside(values, cells)]
    is_coarse = bool(is_listed or rest @ (rest - 1) > COARSE * rest.sum() * (rest.sum() - 1) > 0)
    if len(values) == 1:
        # A constant has no scale. With the cell of a dummy or a count, it adds nothing to a score.
        cells = values + np.maximum(0.5, 1e3 * np.spacing(abs(values))) * np.array([[0], [-1], [1]])
    elif len(rest) == 1 or is_coarse:
        points, names = _spellings(law, values, ties)
        rounded = np.array([names, *law.cells(points)])
        rounded = rounded[:, _outside(points, boxes) & _outside(names, boxes)]
        cells = np.hstack([boxes, rounded[:, rounded[2] > rounded[1]]])
    own, lows, highs = cells[:, cells[0].argsort()]
    halfway = own[:-1] + np.diff(own) / 2
    lows[1:], highs[:-1] = np.maximum(lows[1:], halfway), np.minimum(highs[:-1], halfway)
    # A fresh value often lies right between two cells, where rounding error would choose its side.
    lows, highs = (np.array([lows, highs]) + EDGE_SHIFT * (highs - lows)).clip(*law.bounds)
    lows = np.maximum(np.minimum(lows, own), np.append(-np.inf, highs[:-1]))
    return np.array([own, lows, highs])[:, highs > lows], is_coarse


def _boxes(law: Column, recurring: Array) -> Array:
    """Return the atoms and the ends of their boxes, which stop short of other values that recur."""
    own, (lows, highs, _) = law.atoms.values, law.boxes()
    fences, blur = np.r_[-np.inf, recurring, np.inf], (highs - lows) * SAME_VALUE
    before, after = fences[fences.searchsorted([own - blur, own + blur]) - [[1], [0]]]
    return np.array(
        [own, np.maximum(lows, (own + before) / 2), np.minimum(highs, (own + after) / 2)]
    )


def _spellings(law: Column, values: Array, ties: Array) -> Array:
    """Return the points of the column's grid at which values recur, and the commonest at each."""
    # What one row holds is not kept, but for the other value of a dummy.
    order = np.argsort(-ties, kind="stable")[:MAX_SPELLINGS]
    values = values[order[(ties[order] > TIED) | (len(values) <= 2)]]
    points, first = np.unique(law.recording.on_grid(values), return_index=True)
    return np.array([points, values[first]])


def tally_values(x: Array, weights: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the distinct values, with the weight and the observations at each."""
    present = ~np.isnan(x)
    values, place = np.unique(x[present], return_inverse=True)
    return values, np.bincount(place, weights[present]), np.bincount(place, counts[present])


def _outside(x: Array, cells: Array) -> Array:
    return cells[1].searchsorted(x, "right") == cells[2].searchsorted(x)
