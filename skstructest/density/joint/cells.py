"""A discrete column as a set of categories: cells around tied values, and bins for the rest."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.rows import common_step, quantiles, times_neighbours
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.fit import fit_curve

# A column is discrete if it has this few values, or one value has this share of the rows...
FEW_VALUES = 4
DISCRETE_SHARE = 0.3
# ...or is a heap: it has this share, and this many times the rows of the values beside it.
HEAP_SHARE = 0.04
HEAP_RATIO = 8
# Uneven rounding makes many such values. A heap also has this many times the rows of the fifth.
FIFTH_RATIO = 3
# Fewer equal values than this may be a coincidence of rounding.
LEAST_TIES = 3
# With this few values, each gets a cell if they span few steps. No whole span lies on that limit.
MAX_CELLS, MAX_STEPS = 20, 40.01
# Cells and bins end just past the middle of a gap. A fresh value often lies right in the middle,
# where rounding error would choose its side.
HALFWAY = 0.5 + 1e-5
MAX_BINS = 12
ROWS_PER_BIN = 15
# No cell is narrower than this share of the column's spread, so that a heap is not a spike.
LEAST_WIDTH = 0.002
# A table of counts may be far larger than its proportions show, so little is kept for surprises.
LEAST_ASSUMED_ROWS = 50
MAX_SURPRISE = 0.2


@dataclass(frozen=True, eq=False)
class Cells:
    """The density of a column within each category: first the cells, then the bins.

    A cell is flat from ``lows`` to ``highs``. Bins cut the curve ``rest`` at ``edges``.
    With probability ``surprise`` a value ignores its category and comes from ``background``.
    """

    centres: Array
    lows: Array
    highs: Array
    rest: Curve | None
    edges: Array
    background: Curve
    surprise: float

    @property
    def size(self) -> int:
        """The number of categories."""
        return len(self.centres) + (0 if self.rest is None else len(self.edges) + 1)

    def cell_of(self, x: Array) -> Array:
        """Return the cell that holds each value, or -1."""
        cell = np.searchsorted(self.lows, x, side="right") - 1
        return np.where(x <= self.highs[cell], cell, -1)

    def snap(self, x: Array) -> Array:
        """Move each value that lies in a cell to the tied value of that cell."""
        cell = self.cell_of(x)
        return np.where(cell < 0, x, self.centres[cell])

    def category_of(self, x: Array) -> Array:
        """Return the cell that holds each value, or else its bin."""
        cell = self.cell_of(x)
        bins = len(self.centres) + np.searchsorted(self.edges, x)
        return cell if self.rest is None else np.where(cell < 0, bins, cell)

    def log_pdf(self, x: Array, chances: Array) -> Array:
        """Return log densities, given each category's chance (rows) for each value (columns)."""
        each, cell = np.arange(len(x)), self.cell_of(x)
        heights = np.log(chances[cell, each]) - np.log(self.highs - self.lows)[cell]
        scores = np.where(cell < 0, -np.inf, heights)
        if self.rest is not None:
            bins, masses = np.searchsorted(self.edges, x), np.diff(self._levels(self.rest))
            tilts = chances[len(self.centres) + bins, each] / masses[bins]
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
            levels = self._levels(self.rest)
            ranks = np.interp(bin_ + place, np.arange(len(levels)), levels)
            x[bin_ >= 0] = self.rest.ppf(ranks[bin_ >= 0])
        return np.where(surprised < self.surprise, self.background.ppf(place), x)

    def _levels(self, rest: Curve) -> Array:
        return np.r_[0, rest.cdf(self.edges), 1]


def is_discrete(x: Array) -> bool:
    """Tell whether a column is too heavily tied to pass for a rounded measurement."""
    ties = np.unique(x, return_counts=True)[1]
    # The root is two standard errors, so that chance cannot make a small class's column discrete.
    few = len(ties) <= FEW_VALUES or ties.max() >= DISCRETE_SHARE * len(x) + np.sqrt(len(x))
    return bool(len(ties) <= 2 or (few and ties.max() >= LEAST_TIES) or _has_heap(ties))


def fit_cells(x: Array, counts: Array, bounds: tuple[float, float]) -> Cells:
    """Lay out the categories of a discrete column."""
    values, inverse, ties = np.unique(x, return_inverse=True, return_counts=True)
    widths = _widths(values, ties)
    own_cell = (ties >= max(HEAP_SHARE * len(x), LEAST_TIES)) | (ties == ties.max())
    if len(values) <= MAX_CELLS:
        dense_lattice = np.ptp(values) <= MAX_STEPS * widths.min()
        own_cell |= dense_lattice | (ties >= LEAST_TIES)
    centres, widths, loose = values[own_cell], widths[own_cell], ~own_cell[inverse]
    fences = np.r_[bounds[0], centres[:-1] + HALFWAY * np.diff(centres), bounds[1]]
    lows = np.maximum(centres - (1 - HALFWAY) * widths, fences[:-1])
    highs = np.minimum(centres + HALFWAY * widths, fences[1:])

    rest = fit_curve(x[loose], counts[loose], bounds) if np.count_nonzero(~own_cell) > 1 else None
    # Good and Turing's estimate of the chance of a new value: the share of values seen once.
    lone = np.count_nonzero((ties == 1) & (own_cell | (rest is None)))
    surprise = min((1 + lone) / max(counts.sum() + 1, LEAST_ASSUMED_ROWS), MAX_SURPRISE)
    background = _background(x, counts, np.median(widths), bounds)
    return Cells(centres, lows, highs, rest, _edges(np.sort(x[loose])), background, surprise)


def _edges(ordered: Array) -> Array:
    """Cut sorted values into bins of about equal counts, midway between distinct values."""
    n_bins = min(len(ordered) // ROWS_PER_BIN, MAX_BINS)
    cuts = np.unique(
        np.searchsorted(ordered, ordered[np.arange(1, n_bins) * len(ordered) // n_bins])
    )
    cuts = cuts[cuts > 0]
    return ordered[cuts - 1] + HALFWAY * (ordered[cuts] - ordered[cuts - 1])


def _widths(values: Array, ties: Array) -> Array:
    """Return the width of a cell around each value, by rules that vary little between samples."""
    gaps = np.diff(values)
    if not len(gaps):
        # A constant has no scale of its own. A unit cell is that of a dummy or a count.
        return np.maximum(1.0, 1e3 * np.spacing(np.abs(values)))
    step = common_step(gaps)
    if step:
        # Rare values suggest a sparse sample from a fine lattice. Without them the levels are
        # brackets, as wide as their smallest gap. Between the two the width moves gradually.
        step *= (gaps.min() / step) ** max(1 - 2 * np.mean(ties < LEAST_TIES), 0)
    # Uneven levels reach to their neighbours. The more values are seen once, the more the column
    # is a heap among measurements, and the less those gaps mean.
    nearest = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    nearest /= max(np.count_nonzero(ties == 1) / 2, 1)
    commonest = values[ties.argmax()]
    spread = np.quantile(np.abs(values[values != commonest] - commonest), 0.5, method="lower")
    least = np.maximum(LEAST_WIDTH * spread, 4 * np.spacing(np.abs(values)))
    return np.maximum(step or nearest, least)


def _has_heap(ties: Array) -> bool:
    """Tell from the counts of the sorted values whether one stands far above the others."""
    least = max(HEAP_SHARE * ties.sum(), FIFTH_RATIO * np.sort(ties)[-5:][0])
    return bool(((ties >= least) & (times_neighbours(ties) >= HEAP_RATIO)).any())


def _background(x: Array, counts: Array, width: float, bounds: tuple[float, float]) -> Curve:
    """Return a wide Cauchy-shaped bump over the column."""
    low, centre, high = quantiles(x, counts, [0.02, 0.5, 0.98])
    scale = max(width + (high - low) / 4, 1e3 * np.spacing(abs(centre)))
    knots = np.unique((centre + scale * np.sinh(np.linspace(-3, 3, 13))).clip(*bounds))
    return Curve.through(knots, 1 / (1 + ((knots - centre) / scale) ** 2), 0.01, bounds)
