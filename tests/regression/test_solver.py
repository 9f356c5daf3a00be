"""The solver's parts against closed forms, and what its losses and prior are for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.feature_selection import RFE, SelectFromModel

from skstructest import (
    AdditiveIndexLepskiRegressor,
    MultiIndexLepskiRegressor,
    SingleIndexLepskiRegressor,
)
from skstructest.regression.index.losses import Gamma, Huber, LogLoss, Poisson, SquaredError
from skstructest.regression.index.means import Exponential, Identity, Logistic, Softplus
from skstructest.regression.index.solver.prior import Regression, solve

REGRESSORS = [SingleIndexLepskiRegressor, MultiIndexLepskiRegressor, AdditiveIndexLepskiRegressor]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_the_posterior_is_that_of_ridge_regression(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    root, target, variances = (
        rng.normal(size=(n_rows, n_columns)),
        rng.normal(size=n_rows),
        rng.lognormal(size=n_columns),
    )
    covariance = np.linalg.inv(root.T @ root + np.diag(1 / variances))
    parts = (root, target) if n_rows < n_columns else (root.T @ root, target @ root)
    regression = Regression(*parts, target @ target)
    posterior = solve(regression, variances)
    assert_allclose(posterior.mean, covariance @ root.T @ target, atol=1e-9)
    assert_allclose(posterior.covariances(np.eye(n_columns)), covariance, atol=1e-9)
    assert_allclose(posterior.dof, np.diag(covariance @ root.T @ root), atol=1e-9)
    stacked = np.r_[root, np.diag(variances**-0.5)], np.r_[target, np.zeros(n_columns)]
    assert_allclose(
        solve(regression, variances, np.eye(n_columns)).mean, nnls(*stacked)[0], atol=1e-8
    )


@pytest.mark.parametrize(
    "loss",
    [
        *(
            kind(0, 1, mean)
            for kind in (SquaredError, Poisson, Gamma)
            for mean in (Softplus(0.7), Exponential())
        ),
        *(Huber(0, 1, mean, 0.5) for mean in (Identity(), Exponential())),
        SquaredError(0, 1, Logistic()),
        LogLoss(0, 1, Logistic()),
    ],
    ids=lambda loss: loss.name,
)
def test_each_working_response_descends_its_own_deviance(loss):
    response, working = np.random.default_rng(0).random(20), np.linspace(-3, 3, 20)
    residuals, precisions = loss.linearise(response, working)
    slopes = (
        loss.deviance(response, working + 1e-6) - loss.deviance(response, working - 1e-6)
    ) / 2e-6
    assert_allclose(-2 * precisions * residuals, slopes, atol=1e-6)
    assert_allclose(loss.mean.inverse(loss.mean(working)), working)


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("squared_error", lambda rng, mean: rng.normal(20 + mean)),
        ("poisson", lambda rng, mean: rng.poisson(mean)),
        ("gamma", lambda rng, mean: rng.gamma(3, mean)),
        ("log_loss", lambda rng, mean: rng.random(len(mean)) < mean / (1 + mean)),
    ],
)
def test_the_noise_model_is_found_and_predictions_add_up(name, draw):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = draw(rng, np.exp(X @ [0.7, 0.4, 0]))
    model = SingleIndexLepskiRegressor().fit(X, y)
    assert model.loss_ == name
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    assert model.predict(-3 * np.abs(X)).min() > 0


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_intervals_for_counts_cover_in_the_busiest_rows(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 3))
    y = rng.poisson(mean := np.exp(1 + X @ [0.9, 0.5, 0]))
    lower, upper = estimator().fit(X[:1500], y[:1500]).predict_interval(X).T
    assert np.mean(((lower <= y) & (y <= upper))[mean > 15]) == pytest.approx(0.955, abs=0.025)


def test_steady_whole_numbers_do_not_get_poisson_intervals():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = rng.normal(mean := 25 * np.exp(X[:, 0] / 3), np.sqrt(mean) / 4).round()
    assert np.ptp(
        SingleIndexLepskiRegressor(loss="poisson").fit(X, y).predict_interval([[0, 0]])
    ) == pytest.approx(5, abs=1)


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_huber_ignores_outliers_that_the_default_keeps(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    truth = np.tanh(X[:, 0] - X[:, 1])
    y = np.where(np.arange(600) < 18, 1e4, truth[:600] + 0.1 * rng.normal(size=600))
    assert rms(estimator(loss="huber").fit(X[:600], y).predict(X[600:]) - truth[600:]) < 0.04
    assert estimator().fit(X[:600], y).predict(X[:600]).sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_few_useful_columns_are_found_among_many():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1200, 300))
    truth = np.tanh(X[:, :5] @ [0.6, -0.5, 0.4, 0.4, -0.3])
    selector = SelectFromModel(SingleIndexLepskiRegressor(), max_features=5).fit(
        X[:200], truth[:200] + 0.15 * rng.normal(size=200)
    )
    assert selector.get_support(indices=True).tolist() == [0, 1, 2, 3, 4]
    assert selector.estimator_.score(X[200:], truth[200:]) > 0.97
    assert (
        RFE(SingleIndexLepskiRegressor(), n_features_to_select=5, step=2)
        .fit(X[:200, :9], truth[:200])
        .support_[:5]
        .all()
    )


def test_very_wide_data_are_fitted_and_their_covariance_refused():
    X = np.random.default_rng(0).normal(size=(60, 5001))
    model = SingleIndexLepskiRegressor().fit(X, X[:, 7])
    assert model.feature_importances_.argmax() == 7
    with pytest.raises(ValueError, match="limit is 5,000"):
        _ = model.index_covariance_


def test_a_fast_wave_in_ten_columns_is_found():
    rng = np.random.default_rng(0)
    X, direction = rng.normal(size=(20_000, 10)), np.arange(-4, 6) / np.sqrt(85)
    y = np.sin(7 * X @ direction) + 0.3 * rng.normal(size=20_000)
    assert abs(SingleIndexLepskiRegressor().fit(X, y).index_ @ direction) > 0.9999


@pytest.mark.parametrize("estimator", [SingleIndexLepskiRegressor, AdditiveIndexLepskiRegressor])
def test_many_rows_all_count_and_a_rare_level_keeps_its_effect(estimator):
    rng, n = np.random.default_rng(0), 140_000
    frame = pd.DataFrame(
        {"a": rng.normal(size=n), "b": rng.normal(size=n), "rare": np.arange(n) < 30}
    )
    truth = frame.a + frame.b / 2 + 3 * frame.rare
    model = estimator().fit(frame, truth + rng.normal(size=n))
    errors, table = model.predict(frame) - truth, model.summary()
    assert rms(errors) < 0.015
    assert rms(errors[:30]) < 0.6
    assert table["marginal_effect_error"][2] == pytest.approx(30**-0.5, rel=0.4)


def staff(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "years": rng.normal(size=n),
            "team": rng.choice(["law", "ops", "pay"], n),
            "town": rng.integers(300, size=n),
        }
    )
    known = frame.years > -1
    truth = np.where(known, frame.years, 2) + (frame.team == "ops") + np.sin(frame.town) / 2
    return frame.assign(
        years=frame.years.where(known), badge=[f"no. {seed}-{k}" for k in range(n)]
    ), truth.to_numpy()


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_gaps_levels_and_identifiers_need_no_preparation(estimator):
    (frame, truth), (fresh, wanted) = staff(4000, 0), staff(1000, 1)
    model = estimator(categorical_features=["town"]).fit(
        frame, truth + 0.3 * np.random.default_rng(2).normal(size=4000)
    )
    assert rms(model.predict(fresh) - wanted) < 0.1
    assert model.feature_importances_[3] == 0
    law, new, ops = model.predict(fresh.iloc[[0] * 3].assign(team=["law", "tax", "ops"]))
    assert new == pytest.approx(law + (ops - law) / 3, abs=0.05)


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("count", [3, 100])
def test_rows_that_share_a_code_get_their_own_mean(estimator, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = 5 + X.sum(axis=1) + 0.3 * rng.normal(size=1000)
    X[:count, 0] = 99999
    predictions = estimator().fit(X, y).predict(X)
    assert predictions[:count].mean() == pytest.approx(y[:count].mean(), abs=1.5 / count**0.5)
    assert predictions.sum() == pytest.approx(y.sum(), rel=1e-3)


@pytest.mark.parametrize("estimator", [SingleIndexLepskiRegressor, MultiIndexLepskiRegressor])
def test_scores_of_many_levels_do_not_leak_a_discrete_response(estimator):
    rng = np.random.default_rng(1)
    X = np.c_[rng.integers(400, size=6000), rng.normal(size=6000)]
    mean = np.exp(-1 + 0.5 * rng.normal(size=400))[X[:, 0].astype(int)]
    assert (
        rms(estimator(categorical_features=[0]).fit(X, rng.poisson(mean)).predict(X) - mean)
        < 0.8 * mean.std()
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_search_does_not_memorise_groups(seed):
    rng = np.random.default_rng(seed)
    groups, X = rng.integers(8, size=2000), rng.normal(size=(2000, 3))
    X[:, 1] = rng.normal(size=8)[groups]
    y = X[:, 0] + rng.normal(size=8)[groups] + rng.normal(size=2000)
    assert SingleIndexLepskiRegressor().fit(X, y, groups=groups).summary()["marginal_effect"][
        0
    ] == pytest.approx(1, abs=0.15)


def test_huber_fits_a_response_that_is_mostly_tied():
    X = np.random.default_rng(0).normal(size=(800, 3))
    y = np.maximum(X[:, 0] - 0.5, 0)
    assert (
        SingleIndexLepskiRegressor(loss="huber").fit(X[:400], y[:400]).score(X[400:], y[400:])
        > 0.98
    )
