"""Rank rows by three views of their density: by neighbours, by clusters and by single columns.

A fine view finds rows off the data's structure, but takes repeated anomalies for structure. The
coarser views do not, so the mean of the log densities serves clean and contaminated tables alike.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from skstructest._numerics.statistics import weighted_quantiles
from skstructest._parallel import map_chunks
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.ensemble.clusters import (
    Kernels,
    cluster,
    count_clusters,
    fill_gaps,
    fit_ellipses,
    fit_kernels,
)
from skstructest.density.ensemble.encoding import Encoding, fit_encoding
from skstructest.density.joint.columns import GAP, UNSEEN_ROWS
from skstructest.density.joint.smooth.maps import fit_present
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.subsample import draw_observations
from skstructest.density.univariate.curve import Curve

FOLDS = 3
# Each fold learns from at most this many rows.
FIT_ROWS = 2500
# The threshold rests on at most this many rows, unless it takes more to see this many false alarms.
HELD_ROWS, HELD_ALARMS = 8000, 100
# Nothing narrower than this many standard deviations counts as structure.
BLUR = 0.15
# The most kernels, and the rows for each.
KERNELS, KERNEL_ROWS = 250, 3
# A cluster's covariance leans towards the pooled one as if it had this many more rows.
POOLED_ROWS = 5
# The clusters leave out this share of the rows, the farthest, so that anomalies get no cluster.
TRIMMED = 0.1
# Training values are clipped here, where they are alone anyway, so that they stretch no covariance.
FARTHEST_SEEN = 30.0
# The columns' usual parts in a score are measured on this many cells.
USUAL_CELLS = 2000
BATCH_ROWS = 16384


@dataclass(frozen=True, eq=False)
class Views:
    """The densities that one fold learnt."""

    kernels: Kernels
    clusters: Mixture
    curves: tuple[Curve, ...]
    log_shares: tuple[Array, ...]  # of each category's levels

    def score(self, encoding: Encoding, columns: Array) -> Array:
        """Return the mean log density of the cells that each row has."""
        values = encoding.standardise(columns)
        points = Points.plain(np.vstack([values, encoding.dummies(columns, encoding.n_common)]))
        scores = self.kernels.log_pdf(points) + self.clusters.log_pdf(points)
        for curve, x in zip(self.curves, values, strict=True):
            scores += np.nan_to_num(curve.log_pdf(x))
        for (j, category), shares in zip(encoding.categories.items(), self.log_shares, strict=True):
            levels = category.split(columns[j]).levels
            scores += np.where(levels == GAP, 0, shares[levels])
        return scores / 3


@dataclass(frozen=True, eq=False)
class OutlierModel:
    """Each fold's views, and the fold that held out each training row, by its fingerprint."""

    encoding: Encoding
    folds: tuple[Views, ...]
    fingerprints: Array
    held_by: Array
    usual: Array  # what each column usually adds to a score, and so what stands in for a gap

    def score(self, X: Array) -> Array:
        """Return each row's score: the lower, the more unusual."""
        batches = (
            _columns(X[start : start + BATCH_ROWS]) for start in range(0, len(X), BATCH_ROWS)
        )
        return np.concatenate([self.score_by(one, self.voters(one)) for one in batches])

    def explain(self, X: Array) -> Array:
        """Return how much each row's score would rise if each cell were an ordinary one."""
        blames = np.zeros(X.shape)
        for batch in gen_batches(len(X), max(BATCH_ROWS // X.shape[1], 1)):
            columns = _columns(X[batch])
            cells = np.nonzero(~np.isnan(columns))
            blames[batch].T[cells] = self.rises(columns, self.voters(columns), *cells)
        return blames

    def rises(self, columns: Array, voters: Array, blanked: Array, rows: Array) -> Array:
        """Return the change in each listed row's score when its listed cell becomes a gap."""
        without, (used, place) = columns[:, rows], np.unique(rows, return_inverse=True)
        without[blanked, np.arange(len(rows))] = np.nan
        before = self.score_by(columns[:, used], voters[:, used])
        return self.score_by(without, voters[:, rows]) - before[place]

    def voters(self, columns: Array) -> Array:
        """Tell which folds score each row: all, or for a training row the one that held it out."""
        prints = _fingerprints(columns)
        place = self.fingerprints[:-1].searchsorted(prints)
        is_new = self.fingerprints[place] != prints
        return is_new | (np.arange(len(self.folds))[:, None] == self.held_by[place])

    def score_by(self, columns: Array, voters: Array) -> Array:
        """Average the scores of each row's voters."""
        totals = np.zeros(columns.shape[1])
        for views, rows in zip(self.folds, voters, strict=True):
            if rows.any():
                totals[rows] += views.score(self.encoding, columns[:, rows])
        return totals / voters.sum(axis=0) + self.usual @ np.isnan(columns)


def fit_outliers(
    X: Array,
    rows: Rows,
    categories: list[int],
    rate: float,
    rng: np.random.Generator,
    **workers: Any,
) -> tuple[OutlierModel, float]:
    """Return the model, and the score below which a share ``rate`` of fresh rows fall."""
    most = max(HELD_ROWS, ceil(HELD_ALARMS / rate))
    drawn, weights = draw_observations(rows.weights, rows.counts, 1, most, rng)
    columns, n = _columns(X[rows.first[drawn]]), len(drawn)
    encoding, held_by = (
        fit_encoding(columns, weights, categories),
        np.arange(n) % FOLDS,
    )
    # A lone row has to stand in for the others.
    seen = [np.flatnonzero((held_by != fold) | (n == 1))[:FIT_ROWS] for fold in range(FOLDS)]
    jobs = zip(seen, rng.spawn(FOLDS), strict=True)
    folds = tuple(map_chunks(_fit_views, jobs, encoding, columns, weights, **workers))

    # A row that was observed twice is no stranger to any fold. The last entry matches no row.
    once = np.flatnonzero(rows.counts[drawn] < 1.5)
    prints = _fingerprints(columns[:, once])
    order, usual = prints.argsort(), np.zeros(len(columns))
    known = np.append(prints[order], np.iinfo(np.uint64).max), np.append(held_by[once[order]], 0)
    model, voters = (
        OutlierModel(encoding, folds, *known, usual),
        np.arange(FOLDS)[:, None] == held_by,
    )
    model = replace(model, usual=_usual_parts(model, columns, voters))
    scores = model.score_by(columns, voters)
    # A fresh row falls below the k-th lowest of n held-out scores with chance k / (n + 1).
    threshold = weighted_quantiles(scores, weights, (rate * (n + 1) - 0.5) / n)
    return model, float(threshold)


def _fit_views(
    job: tuple[Array, np.random.Generator], encoding: Encoding, columns: Array, weights: Array
) -> Views:
    rows, rng = job
    columns, weights = columns[:, rows], weights[rows]
    numbers = encoding.standardise(columns).clip(-FARTHEST_SEEN, FARTHEST_SEEN)
    values = fill_gaps(np.vstack([numbers, encoding.dummies(columns, encoding.n_common)]), weights)
    members = cluster(values, min(KERNELS, ceil(len(rows) / KERNEL_ROWS)))
    kernels = fit_kernels(values, weights, members, BLUR / np.sqrt(2))

    squares = np.nansum(numbers**2, axis=0).astype(np.float32)
    inner = np.flatnonzero(squares <= np.quantile(squares, 1 - TRIMMED))[::-1]
    members = cluster(values[:, inner], count_clusters(len(inner), len(values)))
    clusters = fit_ellipses(values[:, inner], weights[inner], members, BLUR**2, POOLED_ROWS)

    curves = tuple(fit_present(x, weights) for x in rng.normal(numbers, BLUR))
    totals = (one + UNSEEN_ROWS for one in encoding.level_weights(columns, weights).values())
    return Views(kernels, clusters, curves, tuple(np.log(one / one.sum()) for one in totals))


def _usual_parts(model: OutlierModel, columns: Array, voters: Array) -> Array:
    """Return the median change in held-out scores that each column's presence makes."""
    most = max(USUAL_CELLS // len(columns), 3)
    chosen = [np.flatnonzero(~np.isnan(x))[:most] for x in columns]
    counts = [len(rows) for rows in chosen]
    rises = model.rises(
        columns, voters, np.arange(len(columns)).repeat(counts), np.concatenate(chosen)
    )
    return np.array(
        [-np.median(own) if len(own) else 0 for own in np.split(rises, np.cumsum(counts)[:-1])]
    )


def _columns(X: Array) -> Array:
    return np.array(X.T, dtype=float, order="C")


def _fingerprints(columns: Array) -> Array:
    """Hash each row, as FNV-1a would its cells' bits, with the high bits folded down."""
    prints = np.zeros(columns.shape[1], dtype=np.uint64)
    for bits in np.nan_to_num(columns + 0.0, nan=np.inf).view(np.uint64):
        prints = (prints ^ bits ^ (bits >> 32)) * np.uint64(0x100000001B3)
        prints ^= prints >> 29
    return prints
