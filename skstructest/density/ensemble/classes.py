"""Densities of each class at several levels of detail, pooled into calibrated probabilities."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, kl_div, log_softmax
from sklearn.utils import gen_batches

from skstructest._parallel import map_chunks
from skstructest._saved.records import record
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.ensemble.clusters import (
    cluster,
    count_clusters,
    fill_gaps,
    fit_ellipses,
    separate,
    share_within,
)
from skstructest.density.ensemble.encoding import DUMMY, Encoding, fit_encoding
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.subsample import draw_observations
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.fit import fit_column

FOLDS = 5
# A larger table is thinned to this many rows, mostly from its larger classes.
MOST_ROWS = 30_000
# Standard values and normal scores are clipped here, so that no one cell decides a fit or a class.
FARTHEST_VALUE, FARTHEST_SCORE = 8.0, 4.0
# Values and squared scores join the features of up to this many columns, each with this many rows.
EXPANDED_COLUMNS, ROWS_PER_COLUMN = 150, 8
# The variance added to every feature: little and much under a shared covariance, and otherwise.
SHARED_BLURS, OWN_BLUR = (0.02, 0.3), 0.1
# The last is scaled by the share of the feature's variance that lies within classes, down to this.
LEAST_SHARE = 0.01
MOST_DUMMIES = 400
# A gap is evidence if chance would tie gaps to the classes so closely less often than this.
GAP_CHANCE = 0.003
# Before any held-out row, each density's weight is this, give or take twice as much. An offset is
# zero, give or take one.
PRIOR_WEIGHT = 0.2


@record("class features")
@dataclass(frozen=True, eq=False)
class Features:
    """The same reading of the columns for every class."""

    encoding: Encoding
    laws: tuple[Column, ...]
    marked: Array  # the columns whose gaps themselves tell of the class
    expanded: bool

    @property
    def n_main(self) -> int:
        """The number of first features, which suffice where each class has its own covariance."""
        return len(self.laws) + len(self.marked) + self.encoding.n_common

    def of(self, columns: Array) -> Array:
        """Return normal scores, marks of gaps and dummies; then values and squared scores."""
        scores = np.full((len(self.laws), columns.shape[1]), np.nan)
        for law, x, out in zip(self.laws, columns[self.encoding.numbers], scores, strict=True):
            out[x == x] = law.to_normal(x[x == x]).clip(-FARTHEST_SCORE, FARTHEST_SCORE)
        marks = DUMMY * np.isnan(columns[self.marked])
        blocks = [scores, marks, self.encoding.dummies(columns, MOST_DUMMIES)]
        if self.expanded:
            values = self.encoding.standardise(columns).clip(-FARTHEST_VALUE, FARTHEST_VALUE)
            blocks += [values, scores**2 / 2]
        return np.vstack(blocks)


class Training(NamedTuple):
    """Observations of the features, with and without their gaps, and the fold of each."""

    values: Array
    filled: Array
    labels: Array
    weights: Array
    folds: Array
    n_main: int
    n_classes: int


@record("class densities")
class ClassDensities(NamedTuple):
    """A mixture of the first features, whose components belong to the classes in order."""

    mixture: Mixture
    owners: Array

    def log_pdfs(self, values: Array, n_classes: int) -> Array:
        """Return each class's log density (rows), less the highest. An absent class gets zero."""
        classes, starts = np.unique(self.owners, return_index=True)
        priors = np.logaddexp.reduceat(self.mixture.log_shares(np.ones((1, 1))), starts)
        scores, means = np.zeros((n_classes, values.shape[1])), self.mixture.coefficients
        for batch, points in Points.plain(values[: means.shape[1]]).batches(means.size):
            terms = self.mixture.log_terms(points, self.mixture.residuals(points))
            own = np.logaddexp.reduceat(terms, starts) - priors
            scores[np.ix_(classes, np.arange(values.shape[1])[batch])] = own - own.max(axis=0)
        return scores


@record("class model")
@dataclass(frozen=True, eq=False)
class ClassModel:
    """The log odds are the offsets plus a weighted sum of the classes' log densities."""

    features: Features
    densities: tuple[ClassDensities, ...]
    weights: Array
    offsets: Array
    floors: Array  # the least probability of each class

    def log_proba(self, X: Array) -> Array:
        """Return the log probability of each class (columns) for each row."""
        odds = np.tile(self.offsets, (len(X), 1))
        for batch in gen_batches(len(X), MOST_ROWS):
            values = self.features.of(X[batch].T.astype(float))
            for density, weight in zip(self.densities, self.weights, strict=True):
                if weight:
                    odds[batch] += weight * density.log_pdfs(values, len(self.offsets)).T
        with np.errstate(divide="ignore"):
            floors = np.log(self.floors)
        return np.logaddexp(log_softmax(odds, axis=1) + np.log1p(-self.floors.sum()), floors)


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
    features = _fit_features(columns, labels, weights, categories)
    values = features.of(columns)
    # Each class is dealt evenly among the folds. One of a single row cannot be held out.
    held = np.bincount(labels)[labels] > 1
    folds = np.where(held, labels.argsort(kind="stable").argsort() % FOLDS, FOLDS)
    filled = fill_gaps(values, weights)
    training = Training(values, filled, labels, weights, folds, features.n_main, n_classes)

    densities = _fit_densities(training, np.ones(len(labels), dtype=bool))
    scores, used = np.zeros((len(densities), n_classes, len(labels))), np.unique(folds[held])
    for fold, own in zip(used, map_chunks(_score_fold, used, training, **workers), strict=True):
        scores[..., folds == fold] = own
    with np.errstate(divide="ignore"):
        priors = np.log(totals / totals.sum())
    pooling = calibrate(scores[..., held], labels[held], weights[held], priors)
    # With a chance of 1 in n + 1, a new row is unlike all n, and has just the classes' shares.
    return ClassModel(features, densities, *pooling, np.exp(priors) / (rows.size + 1))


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
    terms = centres
    if len(labels):
        terms = minimize(loss, 0 * centres, jac=True, bounds=bounds, tol=1e-13).x
    return terms[:n_densities], priors + terms[n_densities:]


def _fit_features(columns: Array, labels: Array, weights: Array, categories: list[int]) -> Features:
    encoding = fit_encoding(columns, weights, categories)
    laws = tuple(fit_column(x[x == x], weights[x == x]) for x in columns[encoding.numbers])
    expanded = len(laws) <= min(len(weights) / ROWS_PER_COLUMN, EXPANDED_COLUMNS)
    marked = [j for j, gaps in enumerate(np.isnan(columns)) if _tell_class(gaps, labels, weights)]
    return Features(encoding, laws, np.array(marked, dtype=int), expanded)


def _tell_class(gaps: Array, labels: Array, weights: Array) -> bool:
    """Tell whether a column's gaps depend on the class, by the likelihood ratio test."""
    table = np.array([np.bincount(labels, weights * side) for side in (gaps, ~gaps)])
    table = table[:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return bool(2 * kl_div(table, expected).sum() > chdtri(max(table.shape[1] - 1, 1), GAP_CHANCE))


def _score_fold(fold: int, training: Training) -> Array:
    held = training.folds == fold
    densities = _fit_densities(training, ~held)
    return np.array(
        [one.log_pdfs(training.values[:, held], training.n_classes) for one in densities]
    )


def _fit_densities(training: Training, rows: Array) -> tuple[ClassDensities, ...]:
    """Fit classes that share a covariance, that have their own, and that split into clusters."""
    values = training.filled[:, rows]
    labels, weights = training.labels[rows], training.weights[rows]
    classes, d = np.unique(labels), training.n_main
    members, main, blocks = (classes[:, None] == labels).astype(float), values[:d], []
    for own in members > 0:
        split = cluster(main[:, own], count_clusters(own.sum(), d))
        blocks.append(np.zeros((len(split), len(labels))))
        blocks[-1][:, own] = split
    owners = classes.repeat([len(block) for block in blocks])
    shared = [fit_ellipses(values, weights, members, blur) for blur in SHARED_BLURS]
    shared.append(separate(shared[0], values, weights, members))
    # Where classes lie apart, as on a map, a blur on the table's scale would hide their shapes.
    blurs = OWN_BLUR * np.maximum(share_within(main, weights, members), LEAST_SHARE)
    return (
        *(ClassDensities(mixture, classes) for mixture in shared),
        ClassDensities(fit_ellipses(main, weights, members, blurs, 2 * d), classes),
        ClassDensities(fit_ellipses(main, weights, np.vstack(blocks), blurs, d), owners),
    )
