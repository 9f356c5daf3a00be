"""The objective and the criterion against plain loops, and a loss and a term from outside."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from skstructest._parallel import Workers
from skstructest.regression.index.link.lepski import Lepski
from skstructest.regression.index.link.series import STIFF_SERIES, Series
from skstructest.regression.index.losses import Gamma, LogLoss, Loss, Poisson, SquaredError
from skstructest.regression.index.means import Exponential
from skstructest.regression.index.model import against_the_rest
from skstructest.regression.index.prepare import merge_rows, with_linear_design
from skstructest.regression.index.solver.criterion import (
    held_out_loss,
    held_out_values,
    merited_share,
    shrunk_to_plain,
)
from skstructest.regression.index.solver.descent import minimise, objective, plain_fit, relinked
from skstructest.regression.index.solver.growth import extended
from skstructest.regression.index.terms.base import Term

rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(400, 3)), rng.normal(size=400)
INDEX = X @ [0.6, -0.4, 0.3]


def fitted(y, kind=SquaredError, mean=None, rows=X):
    merged = merge_rows(rows, [], y, None, None, "auto", Workers())
    sample = with_linear_design(merged, [None] * rows.shape[1])
    return plain_fit(sample, kind.of(sample.y, sample.weights, mean))


def test_the_objective_is_the_formula_of_the_manual():
    fit = minimise(relinked(fitted(np.tanh(INDEX) + NOISE / 5), Series()))
    g, slopes, u, weights = (
        fit.smooth.values,
        fit.smooth.slopes[0],
        fit.index[0],
        fit.working.weights,
    )
    (of_direction,), (of_length,) = fit.index_variances
    trend = np.polyfit(u, g, 1, w=np.sqrt(weights))[0]
    total = 0.0
    for i, weight in enumerate(weights):
        blur = of_direction * slopes[i] ** 2 + of_length * trend**2
        total += weight * ((fit.response[i] - g[i]) ** 2 + blur) / fit.working.dispersion
    for coefficient, variance in zip(fit.directions[:, 0], fit.variances[0], strict=True):
        total += coefficient**2 / variance
    assert objective(fit, fit.working) == pytest.approx(total + fit.smooth.complexity)


@pytest.mark.parametrize(
    ("kind", "mean", "y"),
    [
        (SquaredError, None, INDEX + NOISE),
        (Poisson, Exponential(), rng.poisson(np.exp(INDEX)) * 1.0),
        (Gamma, None, rng.gamma(4, np.exp(INDEX))),
        (LogLoss, None, (INDEX > NOISE) * 1.0),
    ],
)
def test_a_general_optimiser_cannot_lower_the_objective(kind, mean, y):
    fit = fitted(y, kind, mean)

    def at(point):
        smooth = replace(fit.smooth, values=point[0] + point[1:] @ fit.sample.matrix())
        return objective(replace(fit, directions=point[1:, None], smooth=smooth), fit.working)

    assert objective(fit, fit.working) == pytest.approx(minimize(at, np.zeros(4)).fun, abs=0.3)


def test_a_flat_link_leaves_the_plain_fit_its_prior():
    plain = fitted(INDEX + NOISE).scaled(np.array([1.3]))  # so that shrinking it gains
    plain = replace(plain, smooth=plain.smooth.at(plain.index))
    # A rising link along a falling index is flat.
    flat = relinked(plain.scaled(np.array([-1.0])), Lepski(monotonic=True))
    assert 0 < merited_share(flat, plain, 0) < 0.5
    mixed = shrunk_to_plain(flat, plain, 0)
    assert_allclose(
        mixed.variances / mixed.directions.T**2, plain.variances / plain.directions.T**2
    )


def test_held_out_values_are_those_of_refits():
    fit = fitted((INDEX + NOISE.clip(-2, 2))[:60], rows=X[:60])
    design = np.c_[np.ones(60), fit.sample.matrix().T]
    penalty, refits = np.diag(np.r_[0, fit.working.dispersion / fit.variances[0]]), []
    for row in range(60):
        rest, y = np.delete(design, row, 0), np.delete(fit.response, row)
        refits.append(design[row] @ np.linalg.solve(rest.T @ rest + penalty, rest.T @ y))
    moves = held_out_values(fit) - fit.smooth.values
    assert_allclose(moves, refits - fit.smooth.values, atol=0.1 * np.abs(moves).max())


def test_held_out_loss_of_nearly_separable_classes_is_that_of_refits():
    fit = fitted(1.0 * (INDEX + NOISE / 20 > 1), LogLoss)
    rows, y = fit.sample.matrix().T * np.sqrt(fit.variances[0]), fit.sample.y
    ridge = LogisticRegression(solver="newton-cholesky")
    chances = cross_val_predict(ridge, rows, y, cv=LeaveOneOut(), method="predict_proba")
    assert held_out_loss(fit) == pytest.approx(2 * log_loss(y, chances, normalize=False), rel=0.15)


def test_a_bend_earns_its_share_gradually():
    shares = []
    for size in np.geomspace(0.01, 2, 30):
        plain = fitted(INDEX + size * INDEX**2 + NOISE / 2)
        shares.append(merited_share(minimise(relinked(plain, Series())), plain, 1))
    assert shares[0] == 0
    assert shares[-1] > 0.95
    assert np.sum((np.array(shares) > 0.1) & (np.array(shares) < 0.9)) >= 3
    assert np.diff(shares).min() > -0.02


def test_the_stiff_link_rises_even_across_a_gap():
    x = np.c_[INDEX + 30 * (NOISE > 1)]
    link = relinked(fitted(INDEX + 3 * (NOISE > 1), rows=x), STIFF_SERIES)
    grid = np.linspace(link.index.min(), link.index.max(), 40)
    assert link.smooth.function(grid[None])[1].min() > 0.04 * link.smooth.slopes.mean()


@dataclass(frozen=True)
class InverseGaussian(Loss):
    name, default_mean, range = "inverse_gaussian", Exponential(), (0, np.inf)

    def variance(self, mean):
        return mean**3

    def deviance(self, response, working):
        return (response - self.mean(working)) ** 2 / (response * self.mean(working) ** 2)


def test_a_new_loss_is_one_class():
    fit = fitted(np.random.default_rng(1).wald(np.exp(INDEX), 30), InverseGaussian)
    assert_allclose(fit.directions[:, 0] / X.std(axis=0), [0.6, -0.4, 0.3], atol=0.03)


def test_a_loss_without_a_deviance_is_no_loss():
    with pytest.raises(TypeError, match="abstract"):
        type("Unknown", (Loss,), {}).of(INDEX, np.ones(400))


@dataclass(frozen=True, eq=False)
class Triple(Term):
    family, columns, size = "triple", (0, 1, 2), 1

    def evaluate(self, reader):
        return reader.values.prod(axis=0, keepdims=True)


def test_a_new_term_is_one_class():
    fit = minimise(extended(fitted(INDEX + 2 * X.prod(axis=1) + NOISE / 5), [Triple()]))
    assert fit.loss.scale * fit.directions[-1, 0] == pytest.approx(2, abs=0.05)


@given(st.integers(2, 6), st.integers(0, 99))
def test_log_odds_against_the_rest(n_classes, seed):
    scores = 300 * np.random.default_rng(seed).normal(size=(n_classes, 5))
    rests = [logsumexp(np.delete(scores, own, 0), axis=0) for own in range(n_classes)]
    assert_allclose(against_the_rest(scores), scores - rests)


@settings(max_examples=50)
@given(st.integers(5, 300), st.floats(0, 8), st.integers(0, 99))
def test_votes_are_cut_only_as_far_as_the_limit(n_rows, spread, seed):
    weights = np.random.default_rng(seed).lognormal(0, spread, n_rows)
    rows = merge_rows(X[:n_rows], [], np.arange(n_rows * 1.0), weights, None, "relative", Workers())
    kept = rows.votes * np.ones(n_rows)
    shares = weights * kept / (weights @ kept)
    assert shares.max() < 2 / np.sqrt(n_rows) + 1e-9
    assert_allclose(shares[kept < 1], 2 / np.sqrt(n_rows))
