"""Read each cell as a level and, if it is a measurement, a smooth value.

A column's levels are its categories or its atoms, and one more, the last, for everything else.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from skstructest._typing import Array, Random
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.fit import fit_column

GAP = -1
# Rarer levels than the commonest this many share the last level, and so depend on nothing.
MAX_LEVELS = 200
# A value that was never seen counts as this share of an observation.
UNSEEN_ROWS = 0.5
# Rounding is too coarse to pass for a measurement if two rows agree with this chance.
COARSE = 1 / 8
# Fewer measurements than this, beside a column's atoms, show no dependence.
LEAST_MEASURED = 10


class Cells(NamedTuple):
    """A column, taken apart."""

    levels: Array
    smooth: Array  # in standard units, and NaN where there is none
    log_within: Array  # the log density, given the level, of all that `smooth` leaves out


@dataclass(frozen=True, eq=False)
class Category:
    """The level of each code that was seen, and its share of that level; then the same for any other."""

    codes: Array
    levels: Array
    shares: Array
    is_smooth = False

    @property
    def size(self) -> int:
        """The number of levels."""
        return int(self.levels[-1]) + 1

    def split(self, x: Array) -> Cells:
        """Take coded cells apart."""
        place = self.codes.searchsorted(x)
        place[np.append(self.codes, np.nan)[place] != x] = len(self.codes)
        levels, log_within = self.levels[place], np.log(self.shares[place])
        gaps = np.isnan(x)
        return Cells(
            np.where(gaps, GAP, levels), np.full(len(x), np.nan), np.where(gaps, 0, log_within)
        )

    def join(self, levels: Array, smooth: Array, rng: Random) -> Array:
        """Draw a code at each level."""
        if not len(self.codes):
            return np.full(len(levels), np.nan)
        order = np.argsort(self.levels[:-1], kind="stable")
        totals, ordered = np.append(0, self.shares[order].cumsum()), self.levels[order]
        low, high = (totals[ordered.searchsorted(levels, side)] for side in ("left", "right"))
        return self.codes[order[totals[1:-1].searchsorted(rng.uniform(low, high), "right")]]


@dataclass(frozen=True, eq=False)
class Number:
    """A column's own law, and the values that are levels, each with a cell from low to high.

    The smooth axis is what is left of the line once the cells are cut out, so the two never overlap.
    """

    law: Column
    values: Array
    lows: Array
    highs: Array
    is_smooth: bool  # if not, the other values follow the law alone
    centre: float
    scale: float

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.values) + 1

    def split(self, x: Array) -> Cells:
        """Take cells apart."""
        levels, log_within = np.where(np.isnan(x), GAP, len(self.values)), np.zeros(len(x))
        if len(self.values):
            cell = self.highs[:-1].searchsorted(x)
            inside = (self.lows[cell] <= x) & (x <= self.highs[cell])
            levels[inside] = cell[inside]
            log_within[inside] = -np.log(self.highs - self.lows)[cell[inside]]
        other = levels == len(self.values)
        if self.is_smooth:
            log_within[other] = -np.log(self.scale)
            return Cells(levels, np.where(other, self.to_axis(x), np.nan), log_within)
        if other.any():
            curve = self.law.curve
            outside = 1 - np.sum(curve.cdf(self.highs) - curve.cdf(self.lows))
            log_within[other] = curve.log_pdf(x[other]) - np.log(max(outside, 1e-12))
        return Cells(levels, np.full(len(x), np.nan), log_within)

    def join(self, levels: Array, smooth: Array, rng: Random) -> Array:
        """Return values as the column would record them."""
        x, other = np.append(self.values, np.nan)[levels], levels == len(self.values)
        if self.is_smooth:
            # A draw past the end of the column is mirrored in it, so that none pile up there.
            drawn, (low, high) = self.from_axis(smooth[other]), self.law.recording.limits
            reach = self.law.recording.step / 2
            drawn = 2 * drawn.clip(low - reach, high + reach) - drawn
        else:
            drawn = self.law.curve.ppf(rng.random(np.count_nonzero(other)))
        x[other] = self.law.record(drawn, rng)
        return x

    def to_axis(self, x: Array) -> Array:
        """Return places on the smooth axis. A whole cell has one place."""
        with np.errstate(over="ignore"):
            return (_close_up(x, self.lows, self.highs) - self.centre) / self.scale

    def from_axis(self, smooth: Array) -> Array:
        """Invert `to_axis`."""
        x, cut = smooth * self.scale + self.centre, np.append(0, (self.highs - self.lows).cumsum())
        return x + cut[(self.lows - cut[:-1]).searchsorted(x)]


Reading: TypeAlias = Category | Number


def read_category(x: Array, weights: Array, counts: Array, most: int = MAX_LEVELS) -> Category:
    """Give each of the commoner codes a level."""
    codes, masses, ties = _tally(x, weights, counts)
    common = _heaviest(masses, ties > 1.5, most)
    unseen = UNSEEN_ROWS * (masses.sum() / ties.sum() if len(codes) else 1)
    shares = np.append(masses, unseen) / (masses[~common].sum() + unseen)
    common = np.append(common, False)
    levels = np.where(common, common.cumsum() - 1, common.sum())
    return Category(codes, levels, np.where(common, 1, shares))


def read_number(x: Array, weights: Array, counts: Array, bounds: Array) -> Number:
    """Fit a column's law, and make levels of its atoms, and of its values if they are coarse."""
    values, masses, ties = _tally(x, weights, counts)
    present = ~np.isnan(x)
    law = fit_column(x[present], weights[present], counts[present], (bounds[0], bounds[1]))
    own, (lows, highs) = law.atoms.values, law.boxes()[:2]
    loose = _outside(values, lows, highs)
    ties = ties[loose]
    if ties @ (ties - 1) > COARSE * ties.sum() * (ties.sum() - 1) > 0:
        starts, ends = law.cells(values[loose])
        wide = ends > starts
        own, lows, highs = (
            np.append(old, new[wide])
            for old, new in [(own, values[loose]), (lows, starts), (highs, ends)]
        )
        ties = ties[~wide]
    order = np.argsort(own)
    own, lows, highs = own[order], lows[order], highs[order]
    fences = np.concatenate([bounds[:1], own[:-1] + np.diff(own) / 2, bounds[1:]])
    if len(own):
        lows, highs = np.maximum(lows, fences[:-1]), np.minimum(highs, fences[1:])
    low, centre, high = law.curve.ppf(np.array([0.1, 0.5, 0.9]))
    is_smooth = len(ties) > 1 and bool(ties.sum() >= LEAST_MEASURED or not len(own))
    scale = (high - low) / 2.56  # the standard deviation, for a normal column
    return Number(law, own, lows, highs, is_smooth, float(_close_up(centre, lows, highs)), scale)


def _tally(x: Array, weights: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the distinct values, with the weight and the observations at each."""
    present = ~np.isnan(x)
    values, place = np.unique(x[present], return_inverse=True)
    return values, np.bincount(place, weights[present]), np.bincount(place, counts[present])


def _heaviest(masses: Array, eligible: Array, most: int) -> Array:
    order = np.argsort(-(masses * eligible).astype(np.float32), kind="stable")
    return eligible & (order.argsort() < most)


def _outside(x: Array, lows: Array, highs: Array) -> Array:
    return lows.searchsorted(x, "right") == highs.searchsorted(x)


def _close_up(x: Array, lows: Array, highs: Array) -> Array:
    """Subtract from each value the length of the cells below it."""
    if not len(lows):
        return x
    cut, cell = np.append(0, (highs - lows).cumsum()), highs.searchsorted(x)
    return np.minimum(x, np.append(lows, np.inf)[cell]) - cut[cell]
