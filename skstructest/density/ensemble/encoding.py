"""A table as features of about unit scale: standard numbers, and dummies for the levels."""

from dataclasses import dataclass, replace

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.joint.columns import FARTHEST, GAP, Category, holds_numbers
from skstructest.density.joint.smooth.points import Points

# The scale ignores how far a value lies beyond the range of all but this share at each end.
EXTREME_SHARE = 0.005
# A dummy is common if it is set in this share of the rows, and is among this many most varied.
RARE_SHARE, COMMON_DUMMIES = 0.01, 48
# Rarer values than the commonest this many share the last level.
MAX_LEVELS = 200
# A category that was never seen counts as this share of one that was seen once.
UNSEEN_ROWS = 0.5
# Two levels lie as far apart as two standard deviations do.
DUMMY = 2**0.5


@record("encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Each number's centre, scale and greatest standard value, and each category's levels."""

    numbers: Array
    centres: Array
    scales: Array
    reaches: Array
    categories: dict[int, Category]
    dummy_levels: Array  # the column and the level of each dummy, the most varied first
    n_common: int

    def standardise(self, columns: Array) -> Array:
        """Return the columns of numbers in standard units."""
        with np.errstate(over="ignore"):
            values = (columns[self.numbers] - self.centres[:, None]) / self.scales[:, None]
        return values.clip(-self.reaches[:, None], self.reaches[:, None])

    def dummies(self, columns: Array, count: int) -> Array:
        """Return the first dummies. A gap is NaN in a common one, and zero in a rare one."""
        levels = {j: category.split(columns[j]).levels for j, category in self.categories.items()}
        values = np.empty((min(count, len(self.dummy_levels)), columns.shape[1]))
        for k, (j, level) in enumerate(self.dummy_levels[:count]):
            values[k] = np.where(
                (levels[j] == GAP) & (k < self.n_common), np.nan, levels[j] == level
            )
        return DUMMY * values

    def points(self, columns: Array) -> Points:
        """Return the standard numbers and the common dummies."""
        numbers = self.standardise(columns)
        return Points.plain(np.vstack([numbers, self.dummies(columns, self.n_common)]))

    def level_weights(self, columns: Array, weights: Array) -> dict[int, Array]:
        """Return the weight of the rows at each level of each category."""
        return {
            j: np.bincount(category.split(columns[j]).levels - GAP, weights, category.size + 1)[1:]
            for j, category in self.categories.items()
        }


def fit_encoding(columns: Array, weights: Array, categories: list[int]) -> Encoding:
    """Measure the columns of observations."""
    is_number = holds_numbers(columns, categories)
    numbers, others = np.flatnonzero(is_number), np.flatnonzero(~is_number).tolist()
    measures = [_measure(x[x == x], weights[x == x]) for x in columns[numbers]]
    centres, scales, reaches = np.reshape(measures, (-1, 3)).T
    read = {j: _read_category(columns[j], weights) for j in others}
    encoding = Encoding(numbers, centres, scales, reaches, read, np.empty((0, 2)), 0)
    rarities = sorted(
        (round(abs(total / weights.sum() - 0.5), 9), j, level)
        for j, totals in encoding.level_weights(columns, weights).items()
        for level, total in enumerate(totals)
        if total or not level
    )
    levels = np.array([one[1:] for one in rarities], dtype=int).reshape(-1, 2)
    n_common = sum(one[0] < 0.5 - RARE_SHARE for one in rarities[:COMMON_DUMMIES])
    return replace(encoding, dummy_levels=levels, n_common=max(n_common, int(not is_number.any())))


def _read_category(x: Array, weights: Array) -> Category:
    """Give a level to each of the commoner codes that recur, and to both codes of a dummy."""
    codes, place, ties = np.unique(x[x == x], return_inverse=True, return_counts=True)
    masses = np.bincount(place, weights[x == x])
    order = np.argsort(-(masses * (ties > 1)).astype(np.float32), kind="stable")
    common = ((ties > 1) & (order.argsort() < MAX_LEVELS)) | (len(codes) == 2)
    unseen = UNSEEN_ROWS * (masses.sum() / ties.sum() if len(codes) else 1)
    shares = np.append(masses, unseen) / (masses[~common].sum() + unseen)
    common = np.append(common, False)
    levels = np.where(common, common.cumsum() - 1, common.sum())
    return Category(codes, levels, np.where(common, 1, shares))


def _measure(x: Array, weights: Array) -> tuple[float, float, float]:
    ordered, extreme = np.sort(x), min(int(EXTREME_SHARE * len(x)) + 1, len(x) // 10)
    low, centre, high = ordered[[extreme, len(x) // 2, -1 - extreme]]
    deviations = x - centre
    if high > low:
        deviations = deviations.clip(2 * low - high - centre, 2 * high - low - centre)
    if not (size := np.abs(deviations).max()):
        # A constant has no scale. Any other value is as far out as one row in all could be.
        return centre, max(1e-9 * abs(centre), 1e-100), np.sqrt(len(x))
    return centre, size * np.sqrt(np.cov(deviations / size, aweights=weights, ddof=0)), FARTHEST
