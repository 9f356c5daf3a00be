"""A discrete column as a set of categories: cells around tied values, and bins for the rest."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density._adaptive import fit_curve
from skstructest.density._curve import Curve
from skstructest.density._joint_rows import common_step

# A column is discrete if one value has this share of the rows...
DISCRETE_SHARE = 0.2
# ...or is a heap: it has this share, and this many times the rows of the values beside it.
HEAP_SHARE = 0.04
HEAP_RATIO = 8
# Fewer equal values than this may be a coincidence of rounding.
LEAST_TIES = 3
MAX_CELLS = 20
MAX_BINS = 12
ROWS_PER_BIN = 15
# Where no step can be read from the values, a heap's cell is this share of their spread.
HEAP_WIDTH = 0.01
# A table of counts may be far larger than its proportions show, so little is kept for surprises.
LEAST_ASSUMED_ROWS = 50
MAX_SURPRISE = 0.2


@dataclass(frozen=True, eq=False)
class Cells:
    """The density of a column within each category: first the cells, then the bins.

    A cell is flat from ``lows`` to ``highs``. A bin is an equal share of the curve ``rest``.
    With probability ``surprise`` a value ignores its category and comes from ``background``.
    """

    lows: Array
    highs: Array
    rest: Curve | None
    n_bins: int
    background: Curve
    surprise: float

    def cell_of(self, x: Array) -> Array:
        """Return the cell that holds each value, or -1."""
        cell = np.searchsorted(self.lows, x, side="right") - 1
        return np.where(x <= self.highs[cell], cell, -1)

    def category_of(self, x: Array) -> Array:
        """Return the cell that holds each value, or else its bin."""
        cell = self.cell_of(x)
        return cell if self.rest is None else np.where(cell < 0, self._bin_of(x, self.rest), cell)

    def log_pdf(self, x: Array, chances: Array) -> Array:
        """Return log densities, given each category's chance (rows) for each value (columns)."""
        each, cell = np.arange(len(x)), self.cell_of(x)
        heights = np.log(chances[cell, each]) - np.log(self.highs - self.lows)[cell]
        scores = np.where(cell < 0, -np.inf, heights)
        if self.rest is not None:
            tilts = self.n_bins * chances[self._bin_of(x, self.rest), each]
            scores = np.logaddexp(scores, np.log(tilts) + self.rest.log_pdf(x))
        surprises = np.log(self.surprise) + self.background.log_pdf(x)
        return np.logaddexp(np.log1p(-self.surprise) + scores, surprises)

    def sample(self, chances: Array, rng: np.random.RandomState) -> Array:
        """Draw one value for each column of ``chances``."""
        pick, place, surprised = rng.uniform(size=(3, chances.shape[1]))
        category = (np.cumsum(chances, axis=0)[:-1] < pick).sum(axis=0)
        cell, bin_ = np.minimum(category, len(self.lows) - 1), category - len(self.lows)
        x = self.lows[cell] + place * (self.highs - self.lows)[cell]
        if self.rest is not None:
            x[bin_ >= 0] = self.rest.ppf(((bin_ + place) / self.n_bins)[bin_ >= 0])
        return np.where(surprised < self.surprise, self.background.ppf(place), x)

    def _bin_of(self, x: Array, rest: Curve) -> Array:
        edges = rest.ppf(np.arange(1, self.n_bins) / self.n_bins)
        return len(self.lows) + np.searchsorted(edges, x)


def is_discrete(x: Array) -> bool:
    """Tell whether a column is too heavily tied to pass for a rounded measurement."""
    ties = np.unique(x, return_counts=True)[1]
    common = ties.max() >= max(DISCRETE_SHARE * len(x), LEAST_TIES)
    return bool(len(ties) <= 2 or common or _heaps(ties).any())


def fit_cells(x: Array, counts: Array, bounds: tuple[float, float]) -> Cells:
    """Lay out the categories of a discrete column."""
    values, inverse, ties = np.unique(x, return_inverse=True, return_counts=True)
    gaps = np.diff(values)
    # A constant has no scale of its own. A unit cell is that of a dummy or a count.
    step = common_step(gaps) if len(gaps) else max(1.0, 1e3 * abs(np.spacing(values[0])))
    if step and len(gaps) and step < 0.75 * gaps.min() and ties.min() > 1:
        step = None  # every value recurs, so these are uneven brackets and not a sparse lattice
    own_cell = (ties >= max(HEAP_SHARE * len(x), LEAST_TIES)) | (ties == ties.max())
    if len(values) <= MAX_CELLS:
        filled = step is not None and np.ptp(values) <= 2 * MAX_CELLS * step
        own_cell |= filled | (ties >= LEAST_TIES)
    centres, loose = values[own_cell], ~own_cell[inverse]

    if step is None:
        spread = np.median(np.abs(x[loose] - values[ties.argmax()])) if loose.any() else np.inf
        apart = np.diff(np.r_[-np.inf, centres, np.inf])
        limit = spread * (HEAP_WIDTH if loose.mean() > HEAP_SHARE or len(centres) == 1 else 1)
        widths = np.minimum(np.minimum(apart[:-1], apart[1:]), limit)
    else:
        widths = np.full(len(centres), step)
    widths = np.maximum(widths, 4 * np.spacing(np.abs(centres)))
    lows, highs = (centres - widths / 2).clip(*bounds), (centres + widths / 2).clip(*bounds)

    rest = fit_curve(x[loose], counts[loose], bounds) if np.count_nonzero(~own_cell) > 1 else None
    n_bins = int(np.clip(loose.sum() // ROWS_PER_BIN, 1, MAX_BINS)) if rest else 0
    # Good and Turing's estimate of the chance of a new value: the share of values seen once.
    lone = np.count_nonzero((ties == 1) & (own_cell | (rest is None)))
    surprise = min((1 + lone) / max(counts.sum() + 1, LEAST_ASSUMED_ROWS), MAX_SURPRISE)
    background = _background(x, counts, widths.max(), bounds)
    return Cells(
        lows, np.minimum(highs, np.r_[lows[1:], np.inf]), rest, n_bins, background, surprise
    )


def _heaps(ties: Array) -> Array:
    """Mark the sorted values that stand far above their neighbours."""
    padded = np.r_[1, ties, 1]
    beside = np.maximum(padded[:-2], padded[2:])
    return (ties >= HEAP_SHARE * ties.sum()) & (ties >= HEAP_RATIO * beside)


def _background(x: Array, counts: Array, width: float, bounds: tuple[float, float]) -> Curve:
    """Return a wide Cauchy-shaped bump over the column."""
    centre = np.average(x, weights=counts)
    scale = width + np.average(np.abs(x - centre), weights=counts)
    knots = np.unique((centre + scale * np.sinh(np.linspace(-3, 3, 13))).clip(*bounds))
    return Curve.through(knots, 1 / (1 + ((knots - centre) / scale) ** 2), 0.01, bounds)
