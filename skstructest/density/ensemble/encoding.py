"""A table as features of about unit scale: standard numbers, then a dummy for each level."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.columns import GAP, Category, read_category
from skstructest.density.joint.em import NORMAL, fit_mixture
from skstructest.density.joint.points import Points

# The scale ignores how far a value lies beyond the range of all but this share at each end.
EXTREME_SHARE = 0.005
# Standard values are clipped here, so that their squares stay finite.
FARTHEST = 1e100
# Two levels lie as far apart as two standard deviations do.
DUMMY = 2**0.5


@dataclass(frozen=True, eq=False)
class Encoding:
    """Each number's centre, scale and greatest standard value, and each category's levels."""

    numbers: Array
    centres: Array
    scales: Array
    reaches: Array
    categories: dict[int, Category]

    def standardise(self, columns: Array) -> Array:
        """Return the columns of numbers in standard units."""
        with np.errstate(over="ignore"):
            values = (columns[self.numbers] - self.centres[:, None]) / self.scales[:, None]
        return values.clip(-self.reaches[:, None], self.reaches[:, None])

    def dummies(self, columns: Array) -> Array:
        """Return the dummies of all the categories. A gap is NaN in each dummy of its column."""
        blocks = [np.empty((0, columns.shape[1]))]
        for j, category in self.categories.items():
            levels = category.split(columns[j]).levels
            is_set = np.arange(category.size)[:, None] == levels
            blocks.append(np.where(levels == GAP, np.nan, DUMMY * is_set))
        return np.vstack(blocks)


def fit_encoding(
    columns: Array, weights: Array, categories: list[int], most_levels: int
) -> Encoding:
    """Measure the columns of observations. An empty column is a category without levels."""
    is_number = ~np.isnan(columns).all(axis=1)
    is_number[categories] = False
    measures = [_measure(x[x == x], weights[x == x]) for x in columns[is_number]]
    once = np.ones(len(weights))
    levels = {
        int(j): read_category(columns[j], weights, once, most_levels)
        for j in np.flatnonzero(~is_number)
    }
    return Encoding(np.flatnonzero(is_number), *np.reshape(measures, (-1, 3)).T, levels)


def fill_gaps(values: Array, weights: Array) -> Array:
    """Replace each gap by its linear prediction from the rest of its row."""
    points = Points.plain(values)
    if not points.gaps:
        return values
    ellipse = fit_mixture(points, weights, np.ones((1, len(points))), NORMAL)
    return ellipse.residuals(points).values[0] + ellipse.coefficients[0]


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
