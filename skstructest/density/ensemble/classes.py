"""Densities of each class at several levels of detail, pooled into calibrated probabilities."""

from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.utils import gen_batches

from skstructest._parallel import map_chunks
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.ensemble.clusters import cluster, fit_ellipses
from skstructest.density.ensemble.encoding import DUMMY, Encoding, fill_gaps, fit_encoding
from skstructest.density.joint.columns import MAX_LEVELS
from skstructest.density.joint.mixture import BATCH_CELLS, LEAST_BATCH, Mixture
from skstructest.density.joint.points import Points
from skstructest.density.joint.subsample import draw_observations
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.fit import fit_column

FOLDS = 5
# A larger table is thinned to this many rows, mostly from its larger classes.
MOST_ROWS = 30_000
# Standard values and normal scores are clipped here, so that no one cell decides a fit or a class.
FARTHEST_VALUE, FARTHEST_SCORE = 8.0, 4.0
# Standard values and squared scores join the features if each column has this many rows.
ROWS_PER_COLUMN = 8
# The variance added to every feature: little and much under a shared covariance, and otherwise.
SHARED_BLURS, OWN_BLUR = (0.02, 0.3), 0.1
# The most clusters in a class, and the rows for each. They ignore dummies rarer than this share.
CLUSTERS, CLUSTER_ROWS, RARE_SHARE = 12, 10, 0.02
# Before any held-out row, each density's weight is this, give or take as much. An offset is zero,
# give or take one.
PRIOR_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Features:
    """The same reading of the columns for every class."""

    encoding: Encoding
    laws: tuple[Column, ...]
    incomplete: Array  # the columns that had gaps, which may themselves tell of the class
    expanded: bool

    def of(self, columns: Array) -> Array:
        """Return normal scores, dummies and marks of gaps; then perhaps values and squared scores."""
        scores = np.full((len(self.laws), columns.shape[1]), np.nan)
        for law, x, out in zip(self.laws, columns[self.encoding.numbers], scores, strict=True):
            out[x == x] = law.to_normal(x[x == x]).clip(-FARTHEST_SCORE, FARTHEST_SCORE)
        blocks = [
            scores,
            self.encoding.dummies(columns),
            DUMMY * np.isnan(columns[self.incomplete]),
        ]
        if self.expanded:
            values = self.encoding.standardise(columns).clip(-FARTHEST_VALUE, FARTHEST_VALUE)
            blocks += [values, scores**2 / 2]
        return np.vstack(blocks)


class ClassDensities(NamedTuple):
    """A mixture of some features, whose components belong to the classes in order."""

    features: Array
    mixture: Mixture
    owners: Array

    def log_pdfs(self, values: Array, n_classes: int) -> Array:
        """Return each class's log density (rows), less the highest. An absent class gets zero."""
        classes, starts = np.unique(self.owners, return_index=True)
        priors = np.logaddexp.reduceat(self.mixture.log_shares(np.ones((1, 1))), starts)
        scores = np.zeros((n_classes, values.shape[1]))
        size = max(BATCH_CELLS // self.mixture.coefficients.size, LEAST_BATCH)
        for batch in gen_batches(values.shape[1], size):
            points = Points.plain(values[self.features, batch])
            terms = self.mixture.log_terms(points, self.mixture.residuals(points))
            own = np.logaddexp.reduceat(terms, starts) - priors
            scores[classes, batch] = own - own.max(axis=0)
        return scores


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The log odds are the offsets plus a weighted sum of the classes' log densities."""

    features: Features
    densities: tuple[ClassDensities, ...]
    weights: Array
    offsets: Array

    def log_proba(self, X: Array) -> Array:
        """Return the log probability of each class (columns) for each row."""
        odds = np.tile(self.offsets, (len(X), 1))
        for batch in gen_batches(len(X), MOST_ROWS):
            values = self.features.of(X[batch].T.astype(float))
            for density, weight in zip(self.densities, self.weights, strict=True):
                if weight:
                    odds[batch] += weight * density.log_pdfs(values, len(self.offsets)).T
        return log_softmax(odds, axis=1)


def fit_classes(
    X: Array,
    labels: Array,
    n_classes: int,
    rows: Rows,
    categories: list[int],
    rng: np.random.Generator,
    **workers: Any,
) -> ClassModel:
    """Fit the densities to each fold to calibrate them, and to all the rows to keep."""
    totals = np.bincount(labels[rows.first], rows.weights, n_classes)
    drawn, weights = draw_observations(
        rows.weights, rows.counts, 1 / totals[labels[rows.first]], MOST_ROWS, rng
    )
    columns, labels = X[rows.first[drawn]].T.astype(float), labels[rows.first[drawn]]
    encoding = fit_encoding(columns, weights, categories, MAX_LEVELS)
    laws = tuple(fit_column(x[x == x], weights[x == x]) for x in columns[encoding.numbers])
    incomplete = np.flatnonzero(np.isnan(columns).any(axis=1))
    features = Features(encoding, laws, incomplete, len(drawn) >= ROWS_PER_COLUMN * len(laws))
    values = features.of(columns)
    filled, n_plain = fill_gaps(values, weights), len(values) - 2 * len(laws) * features.expanded
    shares = np.average(filled[:n_plain], axis=1, weights=weights) / DUMMY
    common = np.flatnonzero(
        (np.arange(n_plain) < len(laws)) | (shares > min(RARE_SHARE, shares.max() / 2))
    )

    # Each class is dealt evenly among the folds. One of a single row cannot be held out.
    folds = labels.argsort(kind="stable").argsort() % FOLDS
    folds[np.bincount(labels)[labels] == 1] = FOLDS
    jobs = [*np.unique(folds[folds < FOLDS]), -1]
    fits = map_chunks(
        _fit_fold, jobs, folds, filled, values, labels, weights, common, n_classes, **workers
    )
    densities, held = fits[-1][0], folds < FOLDS
    scores = np.zeros((len(densities), n_classes, len(labels)))
    for fold, (_, own) in zip(jobs, fits, strict=True):
        scores[..., folds == fold] = own
    with np.errstate(divide="ignore"):
        priors = np.log(totals / totals.sum())
    return ClassModel(
        features, densities, *calibrate(scores[..., held], labels[held], weights[held], priors)
    )


def calibrate(scores: Array, labels: Array, weights: Array, priors: Array) -> tuple[Array, Array]:
    """Return the densities' weights and the classes' offsets that predict held-out labels best."""
    n_densities, n_classes, _ = scores.shape
    truth = np.arange(n_classes)[:, None] == labels
    centres = np.append(np.full(n_densities, PRIOR_WEIGHT), np.zeros(n_classes))
    precisions = np.append(np.full(n_densities, PRIOR_WEIGHT**-2 / 4), np.ones(n_classes))

    def loss(terms: Array) -> tuple[float, Array]:
        odds = (
            np.tensordot(terms[:n_densities], scores, 1) + (priors + terms[n_densities:])[:, None]
        )
        log_proba, pulls = log_softmax(odds, axis=0), precisions * (terms - centres)
        errors = (np.exp(log_proba) - truth) * weights
        slopes = np.append(np.tensordot(scores, errors, 2), errors.sum(axis=1)) + pulls
        return pulls @ (terms - centres) / 2 - log_proba.T[truth.T] @ weights, slopes

    bounds = [(0, None)] * n_densities + [(None, None)] * n_classes
    terms = (
        minimize(loss, 0 * centres, jac=True, bounds=bounds, tol=1e-13).x
        if len(labels)
        else centres
    )
    return terms[:n_densities], priors + terms[n_densities:]


def _fit_fold(
    fold: int,
    folds: Array,
    filled: Array,
    values: Array,
    labels: Array,
    weights: Array,
    common: Array,
    n_classes: int,
) -> tuple[tuple[ClassDensities, ...], Array]:
    """Fit the densities without one fold. Return them if it is empty, and its scores."""
    held = folds == fold
    densities = _fit_densities(filled[:, ~held], labels[~held], weights[~held], common)
    if not held.any():
        return densities, np.empty((len(densities), n_classes, 0))
    return (), np.array([density.log_pdfs(values[:, held], n_classes) for density in densities])


def _fit_densities(
    values: Array, labels: Array, weights: Array, common: Array
) -> tuple[ClassDensities, ...]:
    """Fit classes that share a covariance, that have their own, and that are split into clusters."""
    classes, every = np.unique(labels), np.arange(len(values))
    members = (classes[:, None] == labels).astype(float)
    shared = [
        ClassDensities(every, fit_ellipses(values, weights, members, blur), classes)
        for blur in SHARED_BLURS
    ]
    values, d, blocks = values[common], len(common), []
    for own in members > 0:
        split = cluster(values[:, own], min(CLUSTERS, ceil(own.sum() / max(CLUSTER_ROWS, d / 2))))
        blocks.append(np.zeros((len(split), len(labels))))
        blocks[-1][:, own] = split
    owners = classes.repeat(list(map(len, blocks)))
    return (
        *shared,
        ClassDensities(common, fit_ellipses(values, weights, members, OWN_BLUR, 2 * d), classes),
        ClassDensities(
            common, fit_ellipses(values, weights, np.vstack(blocks), OWN_BLUR, d), owners
        ),
    )
