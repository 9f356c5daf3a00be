"""Each column as a few bins or levels. All columns' bins lie along one axis, one after another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from skstructest._numerics.statistics import nearest_of
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.encoding import DUMMY, Encoding
from skstructest.density.joint.columns import GAP, tally_values

# A column of numbers has at most this many bins, equally wide in its normal scores. They stop
# short of this many rows at each end.
BINS, END_ROWS = 32, 2
# An expected value is rounded to the nearest of this many values that the column holds.
HELD_VALUES = 256
# This many of the most varied dummies are features, besides two for each column of numbers.
MAX_DUMMIES = 500


@record("cell grid")
@dataclass(frozen=True, eq=False)
class Grid:
    """The bins of each column, the value that stands for each bin, and the bins' features."""

    encoding: Encoding
    edges: dict[int, Array]  # of each column of numbers
    held: dict[int, Array]
    sizes: Array
    values: Array  # a median or a code, and NaN for the level that all rare codes share
    scores: Array  # in standard units, and zero for a level
    features: sparse.csr_array  # a row for each bin
    owners: Array  # the column of each feature

    @cached_property
    def starts(self) -> Array:
        """Where each column's bins begin."""
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def spans(self) -> list[slice]:
        """Each column's bins."""
        return list(map(slice, self.starts, self.starts + self.sizes))

    def bins(self, columns: Array) -> Array:
        """Return each cell's bin within its column, or `GAP`."""
        bins = np.empty(columns.shape, dtype=int)
        for j, edges in self.edges.items():
            bins[j] = np.where(np.isnan(columns[j]), GAP, edges.searchsorted(columns[j]))
        for j, category in self.encoding.categories.items():
            bins[j] = category.split(columns[j]).levels
        return bins

    def marks(self, bins: Array) -> sparse.csr_array:
        """Return a row for each row, with a one at each of its bins."""
        is_known = bins.T != GAP
        places, ends = (bins.T + self.starts)[is_known], is_known.sum(axis=1).cumsum()
        marks = np.ones(len(places)), places, np.append(0, ends)
        return sparse.csr_array(marks, (bins.shape[1], len(self.values)))

    def points(self, bins: Array) -> Array:
        """Return the features of each row, with NaN for those of a gap."""
        values = (self.marks(bins) @ self.features).toarray().T
        return np.where(bins[self.owners] == GAP, np.nan, values)

    def expected(self, column: int, chances: Array) -> Array:
        """Return the mean, as the column could hold it, or the likeliest level that has a name."""
        values = self.values[self.spans[column]]
        if column not in self.held:
            return values[np.where(np.isnan(values), -1, chances).argmax(axis=1)]
        return nearest_of(self.held[column], chances @ values)


def fit_grid(encoding: Encoding, columns: Array, weights: Array) -> Grid:
    """Bin the columns of observations."""
    edges, held, values, scores, features = {}, {}, [], [], []
    dummies = encoding.dummy_levels[:MAX_DUMMIES]
    for j, x in enumerate(columns):
        if category := encoding.categories.get(j):
            common = category.codes[category.levels[:-1] < category.size - 1]
            values.append(np.append(common, np.nan))
            features.append(DUMMY * np.eye(category.size)[:, dummies[dummies[:, 0] == j, 1]])
            scores.append(np.zeros(category.size))
            continue
        distinct, masses, counts = tally_values(x, weights, np.ones(len(x)))
        edges[j], medians, shares = _bin(distinct, masses / masses.sum(), counts.sum())
        levels = (np.arange(HELD_VALUES) + 0.5) / HELD_VALUES * masses.sum()
        held[j] = np.union1d(medians, distinct[masses.cumsum().searchsorted(levels)])
        values.append(medians)
        features.append(np.c_[_standard(medians, shares), _standard(_normal(shares), shares)])
        scores.append(features[-1].mean(axis=1))
    sizes, widths = np.transpose([own.shape for own in features])
    matrix = block_diagonal(features)
    owners = np.arange(len(sizes)).repeat(widths)
    return Grid(encoding, edges, held, sizes, np.hstack(values), np.hstack(scores), matrix, owners)


def block_diagonal(blocks: list[Array]) -> sparse.csr_array:
    """Return the sparse matrix with these blocks along its diagonal."""
    return sparse.csr_array(sparse.block_diag([sparse.coo_array(block) for block in blocks]))


def _bin(values: Array, shares: Array, n: float) -> tuple[Array, Array, Array]:
    """Return the edges between bins of sorted values, and each bin's median and share."""
    reach = -ndtri(END_ROWS / (n + 2 * END_ROWS))
    places = (_normal(shares) / reach * BINS / 2).round(6).clip(-BINS / 2, BINS / 2 - 1) // 1
    is_edge = np.diff(places) > 0
    totals = np.add.reduceat(shares, np.flatnonzero(np.append(True, is_edge)))
    medians = values[shares.cumsum().searchsorted(totals.cumsum() - totals * (0.5 + 1e-6))]
    return (values[:-1] / 2 + values[1:] / 2)[is_edge], medians, totals


def _normal(shares: Array) -> Array:
    return ndtri((shares.cumsum() - shares / 2).clip(1e-12, 1 - 1e-12))


def _standard(x: Array, shares: Array) -> Array:
    x = x / 2 - x[shares.argmax()] / 2
    x = x / (np.abs(x).max() or 1)
    x = x - shares @ x
    return x / (np.sqrt(shares @ x**2) or 1)
