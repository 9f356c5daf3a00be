"""Rank rows by three views of their density: by neighbours, by clusters and by single columns.

A fine view finds rows off the data's structure, but takes repeated anomalies for structure. The
coarser views do not, so the mean of the log densities serves clean and contaminated tables alike.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from skstructest._numerics.statistics import weighted_quantiles
from skstructest._parallel import map_chunks
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.ensemble.clusters import Kernels, cluster, fit_ellipses, fit_kernels
from skstructest.density.ensemble.encoding import Encoding, fill_gaps, fit_encoding
from skstructest.density.joint.columns import GAP, UNSEEN_ROWS
from skstructest.density.joint.mixture import Mixture
from skstructest.density.joint.points import Points
from skstructest.density.joint.subsample import draw_observations
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.fit import fit_column

FOLDS = 3
# Each fold learns from at most this many rows.
FIT_ROWS = 2500
# The threshold rests on at most this many rows, unless it takes more to see this many false alarms.
HELD_ROWS, HELD_ALARMS = 8000, 100
# Nothing narrower than this many standard deviations counts as structure.
BLUR = 0.15
# The most kernels and the rows for each; the same for clusters with their own covariance.
KERNELS, KERNEL_ROWS = 250, 3
CLUSTERS, CLUSTER_ROWS = 16, 5
# The clusters leave out this share of the rows, the farthest, so that anomalies get none of their own.
TRIMMED = 0.1
MOST_LEVELS = 30
# Training values are clipped here, where they are alone anyway, so that they stretch no covariance.
FARTHEST_SEEN = 30.0
# Each column's usual part in a score is measured on this many rows.
USUAL_ROWS = 40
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
        points = Points.plain(np.vstack([values, encoding.dummies(columns)]))
        scores = self.kernels.log_pdf(points) + self.clusters.log_pdf(points)
        for curve, x in zip(self.curves, values, strict=True):
            scores += np.nan_to_num(curve.log_pdf(x))
        for (j, category), shares in zip(encoding.categories.items(), self.log_shares, strict=True):
            levels = category.split(columns[j]).levels
            scores += np.where(levels == GAP, 0, shares[levels])
        return scores / 3


@dataclass(frozen=True, eq=False)
class OutlierModel:
    """Each fold's views, and the fold that held out each training row, by its sorted fingerprint."""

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
        blames = np.empty(X.shape)
        for start in range(0, len(X), BATCH_ROWS):
            columns = _columns(X[start : start + BATCH_ROWS])
            voters = self.voters(columns)
            scores = self.score_by(columns, voters)
            for j, out in enumerate(blames[start : start + BATCH_ROWS].T):
                without = np.where(np.arange(len(columns))[:, None] == j, np.nan, columns)
                out[:] = self.score_by(without, voters) - scores
        return np.where(np.isnan(X), 0, blames)

    def voters(self, columns: Array) -> Array:
        """Tell which folds score each row: all, or for a training row the one that did not see it."""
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
        fit_encoding(columns, weights, categories, MOST_LEVELS),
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
    scores = model.score_by(columns, voters)
    usual = _usual_parts(model, columns, voters, scores)
    scores += usual @ np.isnan(columns)
    # A fresh row falls below the k-th lowest of n held-out scores with chance k / (n + 1).
    threshold = weighted_quantiles(scores, weights, (rate * (n + 1) - 0.5) / n)
    return replace(model, usual=usual), float(threshold)


def _fit_views(
    job: tuple[Array, np.random.Generator], encoding: Encoding, columns: Array, weights: Array
) -> Views:
    rows, rng = job
    columns, weights = columns[:, rows], weights[rows]
    numbers = encoding.standardise(columns).clip(-FARTHEST_SEEN, FARTHEST_SEEN)
    values = fill_gaps(np.vstack([numbers, encoding.dummies(columns)]), weights)
    members = cluster(values, min(KERNELS, ceil(len(rows) / KERNEL_ROWS)))
    kernels = fit_kernels(values, weights, members, BLUR / np.sqrt(2))

    squares = np.nansum(numbers**2, axis=0).astype(np.float32)
    inner = np.flatnonzero(squares <= np.quantile(squares, 1 - TRIMMED))[::-1]
    size = min(CLUSTERS, ceil(len(inner) / max(CLUSTER_ROWS, len(values) / 4)))
    members = cluster(values[:, inner], size)
    clusters = fit_ellipses(values[:, inner], weights[inner], members, BLUR**2, CLUSTER_ROWS)

    curves = tuple(_blurred_curve(x, weights, rng) for x in numbers)
    log_shares = []
    for j, category in encoding.categories.items():
        levels = category.split(columns[j]).levels
        totals = np.bincount(levels - GAP, weights, category.size + 1)[1:] + UNSEEN_ROWS
        log_shares.append(np.log(totals / totals.sum()))
    return Views(kernels, clusters, curves, tuple(log_shares))


def _blurred_curve(x: Array, weights: Array, rng: np.random.Generator) -> Curve:
    # A fold may have no value of a column that is mostly gaps. The centre then stands in.
    used = ~np.isnan(x) | np.isnan(x).all()
    return fit_column(rng.normal(np.nan_to_num(x[used]), BLUR), weights[used]).curve


def _usual_parts(model: OutlierModel, columns: Array, voters: Array, scores: Array) -> Array:
    """Return the median change in held-out scores that each column's presence makes."""
    chosen = [np.flatnonzero(x == x)[:USUAL_ROWS] for x in columns]
    rows, blanked = np.concatenate(chosen), np.arange(len(columns)).repeat(list(map(len, chosen)))
    without = columns[:, rows]
    without[blanked, np.arange(len(rows))] = np.nan
    changes = scores[rows] - model.score_by(without, voters[:, rows])
    return np.array(
        [np.median(changes[blanked == j]) if len(own) else 0 for j, own in enumerate(chosen)]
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
