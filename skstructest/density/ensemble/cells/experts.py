"""Three ways to predict each column from the others, none of which needs a fit for each column.

Each returns, for every row and every bin, the log of the factor by which the row's other cells
raise that bin's chance. A constant for each row and column is left open.
"""

from dataclasses import dataclass
from functools import reduce
from math import ceil

import numpy as np
from scipy import sparse

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.cells.grid import Grid, block_diagonal
from skstructest.density.ensemble.clusters import cluster, fill_gaps
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.smooth.mixture import Mixture, normalise
from skstructest.density.joint.smooth.points import Points

# The features' variances grow as if this many rows were noise, and this many for each feature.
RIDGE_ROWS, RIDGE_ROWS_PER_FEATURE = 5, 0.3
# A neighbourhood has this many rows or more. There are at most this many, with this many counts.
NEIGHBOURS, MOST_NEIGHBOURHOODS, MOST_COUNTS = 4, 150, 2**19
# A row's count spreads to other bins at least this far, in standard units.
LEAST_WIDTH = 0.03
# Each column is compared with this many others.
PARTNERS = 4
# Counts lean towards independence as if they had this many more rows.
PRIOR_ROWS = 0.3


@record("discriminant")
@dataclass(frozen=True, eq=False)
class Discriminant:
    """Fisher's linear discriminant of each column's bins, from one covariance of all features."""

    normal: Mixture
    own_precisions: sparse.csr_array  # the block of each column
    offsets: Array

    def log_factors(self, grid: Grid, bins: Array) -> Array:
        """Return the evidence of straight and of monotone relations."""
        points = Points.plain(grid.points(bins))
        residuals = points.values - self.normal.coefficients[0]
        if points.has_gaps:
            residuals = self.normal.residuals(points).values[0]
        whitener = self.normal.whiteners[0]
        slopes = whitener.T @ (whitener @ residuals) - self.own_precisions @ residuals
        return self.offsets - (grid.features @ slopes).T


@record("neighbourhoods")
@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Small clusters, in each of which the columns are independent."""

    log_shares: Array
    lifts: Array  # each bin's chance (row) in each cluster, over its chance in all

    def log_factors(self, grid: Grid, bins: Array) -> Array:
        """Return the evidence of similar rows."""
        odds = self.log_shares + grid.marks(bins) @ np.log(self.lifts)
        posteriors = np.ascontiguousarray(normalise(odds.T)[0].T)
        factors = np.empty((len(odds), len(self.lifts)), dtype=np.float32)
        for own, span in zip(bins, grid.spans, strict=True):
            # In single precision, a product's last digits would depend on the other rows.
            lifts = self.lifts[span].astype(float)
            # Dividing by a cell's own lift leaves the posterior without it.
            own_lifts = lifts.take(own, axis=0)
            own_lifts[own == GAP] = 1
            factors[:, span] = np.divide(posteriors, own_lifts, out=own_lifts) @ lifts.T
        return np.log(factors, out=factors)


@record("pairs of cells")
@dataclass(frozen=True, eq=False)
class Pairs:
    """For each column, its partners and the log lift of each of their bins (rows) on its own."""

    partners: Array
    log_lifts: tuple[tuple[Array, ...], ...]  # each ends in a row of zeros, for a gap

    def log_factors(self, grid: Grid, bins: Array) -> Array:
        """Return the evidence of the least likely pair, which finds a rule without exceptions."""
        factors = np.zeros((bins.shape[1], len(grid.values)), dtype=np.float32)
        for partners, tables, span in zip(self.partners, self.log_lifts, grid.spans, strict=True):
            if tables:
                lifts = (table.take(bins[k], 0) for table, k in zip(tables, partners, strict=True))
                factors[:, span] = reduce(np.minimum, lifts)
        return factors


def fit_experts(
    grid: Grid, bins: Array, weights: Array, shares: Array
) -> tuple[Discriminant, Neighbourhoods, Pairs]:
    """Fit shuffled observations, whose bins have these shares of their columns."""
    points = grid.points(bins)
    filled = fill_gaps(points, weights)
    return (
        _fit_discriminant(grid, filled, weights),
        _fit_neighbourhoods(grid, bins, filled, weights, shares),
        _fit_pairs(grid, bins, points, weights, shares),
    )


def _fit_discriminant(grid: Grid, values: Array, weights: Array) -> Discriminant:
    means = np.average(values, axis=1, weights=weights)
    centred, ridge = values - means[:, None], RIDGE_ROWS + RIDGE_ROWS_PER_FEATURE * len(values)
    covariance = (centred * weights @ centred.T + ridge * np.eye(len(values))) / weights.sum()
    whitener, offsets = np.linalg.inv(np.linalg.cholesky(covariance)), np.empty(len(grid.values))
    ends, blocks = grid.owners.searchsorted(np.arange(len(grid.sizes) + 1)), []
    for own, span in zip(map(slice, ends[:-1], ends[1:]), grid.spans, strict=True):
        blocks.append(whitener[:, own].T @ whitener[:, own])
        # The density of the other features, given a bin, is the joint density over the bin's own.
        excess = blocks[-1] - np.linalg.inv(covariance[own, own])
        features = grid.features[span, own].toarray() - means[own]
        offsets[span] = np.vecdot(features @ excess, features) / -2
    normal = Mixture(np.zeros((1, 1)), means[None, :, None], whitener[None], np.zeros(1), np.inf)
    return Discriminant(normal, block_diagonal(blocks), offsets)


def _fit_neighbourhoods(
    grid: Grid, bins: Array, values: Array, weights: Array, shares: Array
) -> Neighbourhoods:
    size = ceil(min(len(weights) / NEIGHBOURS, MOST_NEIGHBOURHOODS, MOST_COUNTS / len(shares)))
    counts = (cluster(values, size) * weights) @ grid.marks(bins)
    masses = np.add.reduceat(counts, grid.starts, axis=1)
    for j in grid.edges:
        # A count spreads about as far as the rows lie from their cluster's mean.
        span = grid.spans[j]
        own, scores = counts[:, span], grid.scores[span]
        means = own @ scores / masses[:, j].clip(1e-300)
        width = np.vdot(own, np.abs(scores - means[:, None])) / max(own.sum(), 1e-300) + LEAST_WIDTH
        kernels = np.exp(-np.abs(scores - scores[:, None]) / width) * shares[span]
        counts[:, span] = own @ (kernels / kernels.sum(axis=1, keepdims=True))
    lifts = (counts / shares + PRIOR_ROWS) / (masses.repeat(grid.sizes, axis=1) + PRIOR_ROWS)
    log_shares = np.log(masses.max(axis=1) + 1e-300)
    return Neighbourhoods(log_shares, lifts.T.astype(np.float32, order="C"))


def _fit_pairs(grid: Grid, bins: Array, points: Array, weights: Array, shares: Array) -> Pairs:
    firsts = grid.owners.searchsorted(np.arange(len(bins)))
    # Whether a cell is recorded at all can be the clue, as when only women are asked.
    values = np.insert(np.nan_to_num(points), firsts, bins != GAP, axis=0)
    values -= np.average(values, axis=1, weights=weights)[:, None]
    values *= np.sqrt(weights / (values**2 @ weights + 1e-9)[:, None])
    starts, strengths = firsts + np.arange(len(bins)), np.abs(values @ values.T)
    strengths = np.maximum.reduceat(np.maximum.reduceat(strengths, starts), starts, axis=1).round(6)
    np.fill_diagonal(strengths, -1)
    partners = np.argsort(-strengths, axis=1, kind="stable")[:, : min(PARTNERS, len(bins) - 1)]

    def log_lifts(j: int, k: int) -> Array:
        counts = np.zeros((grid.sizes[k] + 1, grid.sizes[j] + 1))
        np.add.at(counts, (bins[k], bins[j]), weights * (bins[k] != GAP))
        expected = np.outer(counts[:, :-1].sum(axis=1), shares[grid.spans[j]])
        return np.log((counts[:, :-1] + PRIOR_ROWS) / (expected + PRIOR_ROWS), dtype=np.float32)

    tables = (tuple(log_lifts(j, k) for k in own) for j, own in enumerate(partners))
    return Pairs(partners, tuple(tables))
