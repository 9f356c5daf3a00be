"""The chance of each category of a discrete column, given the columns before it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skstructest._typing import Array
from skstructest.density.joint.cells import Cells
from skstructest.density.joint.mixture import normalise
from skstructest.density.joint.ridge import ridge_step
from skstructest.density.joint.rows import TIE, first_largest, quantiles
from skstructest.density.univariate.summary import merge_ties

# A column predicts others through its normal score, the square of that, and its commonest cell.
FEATURES_PER_COLUMN = 3
SCORE_LEVELS = np.r_[0.001, 0.005, np.linspace(0.02, 0.98, 25), 0.995, 0.999]
# The most slopes in one model. A dummy needs one for each predictor, other columns up to three.
MAX_SLOPES = 96
# Dummies of one factor determine each other, so single coefficients may escape the penalty.
INDEPENDENCE = 1.0
INTERCEPT_PENALTY = 0.05
START_PENALTY = 4.0
MAX_ROUNDS = 15
# Newton's method stops when a round gains fewer nats a row than this.
TOLERANCE = 2e-4
HALVINGS = 10


@dataclass(frozen=True, eq=False)
class Features:
    """Bounded, centred functions of one column, as straight lines between knots."""

    knots: Array
    values: Array

    def evaluate(self, x: Array) -> Array:
        """Return one row for each function."""
        return np.array([np.interp(x, self.knots, row) for row in self.values])


@dataclass(frozen=True, eq=False)
class Logit:
    """A multinomial logistic model, with one row of ``slopes`` for each category."""

    predictors: Array
    intercepts: Array
    slopes: Array

    def chances(self, features: Array) -> Array:
        """Return each category's chance (rows) for each column of ``features``."""
        return normalise(self.intercepts[:, None] + self.slopes @ features[self.predictors])[0]


def fit_features(x: Array, counts: Array, cells: Cells | None) -> Features:
    """Tabulate a column's features. They are flat over each cell."""
    knots = points = np.unique(quantiles(x, counts, SCORE_LEVELS))
    if cells is not None:
        inset = (cells.highs - cells.lows) / 1000
        loose = points[cells.cell_of(points) < 0]
        knots = np.unique(np.r_[loose, cells.lows + inset, cells.highs - inset])
        x, points = cells.snap(x), cells.snap(knots)
    values, shares = merge_ties(x, counts / counts.sum())
    ranks = np.interp(points, values, np.cumsum(shares) - shares / 2)
    scores = ndtri(ranks.clip(SCORE_LEVELS[0], SCORE_LEVELS[-1]))
    commonest = (points == values[first_largest(shares)]) & (cells is not None)
    table = np.array([scores, scores**2, commonest])
    seen = Features(knots, table).evaluate(x)
    means = seen @ counts / counts.sum()
    mixing = _orthonormaliser(seen - means[:, None], counts / counts.sum())
    return Features(knots, mixing @ (table - means[:, None]))


def fit_logit(categories: Array, size: int, own: Array, features: Array, counts: Array) -> Logit:
    """Fit ``size`` categories, whose slopes vary as the column's ``own`` features do."""
    members = (np.arange(size)[:, None] == categories) * counts
    totals = members.sum(axis=1)
    start = np.log(totals + 0.5)
    shapes = own @ members.T / np.maximum(totals, 1e-12)
    shapes = shapes[(shapes**2) @ totals > 0.1 * counts.sum()]
    strengths = ((shapes @ members @ features.T / counts.sum()) ** 2).sum(axis=0)
    # Dummies are often exactly as strong as each other, or in a balanced design of no use at all.
    strengths = np.round(strengths / TIE)
    limit = min(MAX_SLOPES // max(len(shapes), 1), len(counts) // 2, np.count_nonzero(strengths))
    predictors = np.sort(np.argsort(-strengths, kind="stable")[:limit])
    if not len(predictors):
        return Logit(predictors, start, np.zeros((size, 0)))
    features = features[predictors]

    def unpack(coefficients: Array) -> Logit:
        slopes = shapes.T @ coefficients[size:].reshape(len(shapes), -1)
        return Logit(np.arange(len(predictors)), start + coefficients[:size], slopes)

    def fit_of(coefficients: Array) -> tuple[Array, float]:
        chances = unpack(coefficients).chances(features)
        return chances, float(counts @ np.log(chances[categories, np.arange(len(counts))]))

    kinds = 2 * np.arange(len(shapes))[:, None] + (predictors % FEATURES_PER_COLUMN > 0)
    groups = np.r_[np.zeros(size, dtype=int), 1 + kinds.ravel()]
    penalties = np.where(groups == 0, INTERCEPT_PENALTY, START_PENALTY)
    coefficients = np.zeros(len(groups))
    chances, fit = fit_of(coefficients)
    for _ in range(MAX_ROUNDS):
        errors = members - chances * counts
        gradient = np.r_[errors.sum(axis=1), (shapes @ errors @ features.T).ravel()]
        curvature = _curvature(chances, shapes, features, counts)
        trial, updated = ridge_step(
            curvature, curvature @ coefficients + gradient, penalties, groups, INDEPENDENCE
        )
        previous = fit
        for _ in range(HALVINGS):
            chances, fit = fit_of(trial)
            if fit - previous >= penalties @ (trial**2 - coefficients**2) / 2:
                break
            trial = (trial + coefficients) / 2
        coefficients, penalties = trial, updated
        if abs(fit - previous) < TOLERANCE * counts.sum():
            break
    fitted = unpack(coefficients)
    return Logit(predictors, fitted.intercepts, fitted.slopes)


def _orthonormaliser(centred: Array, shares: Array) -> Array:
    """Return the matrix of Gram and Schmidt's process, with zeros for redundant functions."""
    gram, mixing = (centred * shares) @ centred.T, np.eye(len(centred))
    for k in range(len(mixing)):
        mixing[k] -= (mixing[:k] @ gram[k]) @ mixing[:k]
        left = mixing[k] @ gram @ mixing[k]
        mixing[k] *= left**-0.5 if left > 1e-6 else 0
    return mixing


def _curvature(chances: Array, shapes: Array, features: Array, counts: Array) -> Array:
    """Return the information matrix of the intercepts, then of each shape's slopes."""
    weighted = chances * counts
    deviations = [shape[:, None] - shape @ chances for shape in shapes]
    corner = np.diag(weighted.sum(axis=1)) - weighted @ chances.T
    edge = np.hstack([(weighted * deviation) @ features.T for deviation in deviations])
    body = [
        [(features * (weighted * one * other).sum(axis=0)) @ features.T for other in deviations]
        for one in deviations
    ]
    return np.block([[corner, edge], [edge.T, np.block(body)]])
