"""The odds that each cell is wrong, from the experts' pooled prediction of it.

A wrong cell is taken to be another row's, or now and then any value at all. Its likelihood ratio is
then its chance in the column over its chance given the row, times a factor for its rarity.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import minimize

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.cells.experts import (
    Discriminant,
    Neighbourhoods,
    Pairs,
    fit_experts,
)
from skstructest.density.ensemble.cells.grid import Grid
from skstructest.density.ensemble.cells.rarity import Rarity, fit_rarity
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.smooth.mixture import normalise

N_EXPERTS = 3
# The share of wrong cells that are any value at all.
WILD_SHARE = 0.015
# The experts' weights rest on this many held-out rows, or on as many as have this many bins.
POOLING_ROWS, POOLING_BINS, POOLING_STEPS = 1500, 2**23, 12
# The rows of a batch have about this many bins, but are at least this many.
BATCH_BINS, LEAST_BATCH = 2**18, 128


@record("cell fold")
@dataclass(frozen=True, eq=False)
class CellFold:
    """What the rows of one fold say of the cells."""

    rarity: Rarity
    experts: tuple[Discriminant, Neighbourhoods, Pairs]

    def log_factors(self, grid: Grid, bins: Array) -> Array:
        """Return each expert's evidence (first axis) in each row, for each bin."""
        return np.array([one.log_factors(grid, bins) for one in self.experts], dtype=np.float32)


@record("cell model")
@dataclass(frozen=True, eq=False)
class CellModel:
    """The folds, and for each of them each expert's weight (row) in each column."""

    grid: Grid
    folds: tuple[CellFold, ...]
    weights: Array

    def log_ratios(self, columns: Array, voters: Array) -> Array:
        """Return the log likelihood ratio for each cell's being wrong, which is zero at a gap."""
        grid, totals = self.grid, np.zeros(columns.shape)
        bins = grid.bins(columns)
        for fold, rows, chances in self._chances(bins, voters):
            places = bins[:, rows] + grid.starts[:, None]
            own = np.take_along_axis(chances, places.T, axis=1).T
            rarity = fold.rarity.log_chance(grid, columns[:, rows], bins[:, rows])
            totals[:, rows] += np.log(fold.rarity.shares[places]) - own
            totals[:, rows] += np.logaddexp(np.log1p(-WILD_SHARE), np.log(WILD_SHARE) - rarity)
        return np.where(bins == GAP, 0, totals / voters.sum(axis=0))

    def expected(self, columns: Array, voters: Array, places: Array) -> Array:
        """Return what is expected in one column of each row, given the rest of the row."""
        grid, bins, values = self.grid, self.grid.bins(columns), np.empty(len(places))
        bins[places, np.arange(len(places))] = GAP
        totals = np.zeros((len(places), grid.sizes.max()))
        for _, rows, chances in self._chances(bins, voters):
            for j in np.unique(places[rows]):
                own = places[rows] == j
                totals[rows[own], : grid.sizes[j]] += np.exp(chances[own, grid.spans[j]])
        for j in np.unique(places):
            own = totals[places == j, : grid.sizes[j]]
            values[places == j] = grid.expected(j, own / own.sum(axis=1, keepdims=True))
        return values

    def _chances(self, bins: Array, voters: Array) -> Iterator[tuple[CellFold, Array, Array]]:
        """Yield each fold with batches of its rows, and the log chance of each bin in them."""
        grid, pooled = self.grid, self.weights.repeat(self.grid.sizes, axis=2).astype(np.float32)
        for fold, weights, voting in zip(self.folds, pooled, voters, strict=True):
            length, own = max(BATCH_BINS // len(grid.values), LEAST_BATCH), np.flatnonzero(voting)
            for rows in (own[start : start + length] for start in range(0, len(own), length)):
                odds = np.einsum("mnb,mb->nb", fold.log_factors(grid, bins[:, rows]), weights)
                odds += np.log(fold.rarity.shares, dtype=np.float32)
                odds -= np.maximum.reduceat(odds, grid.starts, axis=1).repeat(grid.sizes, axis=1)
                totals = np.add.reduceat(np.exp(np.maximum(odds, -60)), grid.starts, axis=1)
                yield fold, rows, odds - np.log(totals).repeat(grid.sizes, axis=1)


def fit_cell_fold(grid: Grid, columns: Array, weights: Array) -> CellFold:
    """Fit shuffled observations."""
    bins = grid.bins(columns)
    rarity = fit_rarity(grid, columns, bins, weights)
    return CellFold(rarity, fit_experts(grid, bins, weights, rarity.shares))


def pool_experts(
    grid: Grid, folds: tuple[CellFold, ...], columns: Array, weights: Array, held_by: Array
) -> CellModel:
    """Weigh the experts of each column by the likelihood of held-out cells.

    Even folds take their weights from odd ones, and odd from even, lest a row judge its own.
    """
    rows = np.arange(len(weights))[: min(POOLING_ROWS, POOLING_BINS // len(grid.values))]
    bins = grid.bins(columns[:, rows])
    factors = np.empty((N_EXPERTS, len(rows), len(grid.values)), np.float32)
    for number, fold in enumerate(folds):
        if (own := held_by[rows] == number).any():
            factors[:, own] = fold.log_factors(grid, bins[:, own])
    log_shares = np.log([fold.rarity.shares for fold in folds])
    pooled = np.empty((len(folds), N_EXPERTS, len(bins)))
    for half, (j, span) in product(range(2), enumerate(grid.spans)):
        known = np.flatnonzero((bins[j] != GAP) & (held_by[rows] % 2 != half))
        evidence = factors[:, known, span].mT, log_shares[held_by[known], span].T
        pooled[half::2, :, j] = _pool(*evidence, bins[j, known], weights[known])
    return CellModel(grid, folds, pooled)


def _pool(factors: Array, priors: Array, bins: Array, weights: Array) -> Array:
    """Maximise the likelihood over weights that are not negative, under a unit prior."""
    factors = np.array(factors - factors[:, bins, np.arange(len(bins))][:, None], float, order="C")
    flat = factors.reshape(len(factors), -1)

    def loss(pulls: Array) -> tuple[float, Array]:
        chances, totals = normalise(priors + (pulls @ flat).reshape(priors.shape))
        return totals @ weights + pulls @ pulls / 2, flat @ (chances * weights).ravel() + pulls

    start, options = np.full(len(factors), 1 / len(factors)), {"maxiter": POOLING_STEPS}
    return minimize(loss, start, jac=True, bounds=[(0, None)] * len(start), options=options).x
