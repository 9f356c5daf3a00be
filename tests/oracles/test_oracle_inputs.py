"""What users hand to the oracles: scipy distributions, dates, text and mismatched estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skstructest import oracles
from skstructest.datasets import make_single_index

X, y, truth = make_single_index(40, 1, random_state=0)
dates = pd.DataFrame({"day": pd.date_range("2020", periods=40)})
density = KernelDensity().fit(X)


def test_a_frozen_scipy_distribution_is_a_truth():
    frozen = stats.norm(50, scale=3)
    oracle = oracles.KernelOracleDensity(frozen).fit(frozen.rvs((100, 1), random_state=0))
    unit = oracles.kernel_oracle_bandwidth("gaussian", 100)
    assert oracle.bandwidth_ == pytest.approx(3 * unit, rel=1e-4)
    named, given = (
        oracles.compare_with_oracle({}, known, [20], n_repeats=2, verbose=0)
        for known in ("gamma2", stats.gamma(a=2))
    )
    assert given == named


@pytest.mark.parametrize(
    "call",
    [
        lambda: oracles.CrossValidatedKernelDensity().fit(dates),
        lambda: oracles.KernelOracleDensity("gaussian").fit(X).score(dates.to_numpy()),
        lambda: oracles.CrossValidatedKernelRegressor().fit(dates, y),
        lambda: oracles.KernelOracleRegressor(truth.index, truth.link).fit(X, y).predict(dates),
        lambda: oracles.mean_log_density(density, dates),
        lambda: oracles.neg_integrated_squared_error(density, dates),
    ],
)
def test_dates_are_refused(call):
    with pytest.raises(TypeError, match="dates or durations"):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: oracles.CrossValidatedKernelRegressor().fit(X, ["a"] * 40), "string to float"),
        (lambda: oracles.CrossValidatedKernelDensity().fit(X * np.nan), "'x0' has text or gaps"),
        (lambda: oracles.CrossValidatedKernelRegressor().fit([["a"]] * 40, y), "'x0' has text"),
        (lambda: oracles.KernelOracleRegressor([np.nan], "sine").fit(X, y), "index contains NaN"),
        (
            lambda: oracles.compare_with_oracle({"kernel": density}, truth),
            "'kernel' has no predict",
        ),
        (lambda: oracles.linear_risk("claw", 100, lambda t: t * np.nan), "one finite weight"),
        (lambda: oracles.linear_risk("claw", 100, lambda t: t[:, None]), "one finite weight"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_sizes_may_be_written_as_floats():
    assert oracles.index_rate(1e6, 2) == oracles.index_rate(10**6, 2)


def test_a_huge_bandwidth_has_the_risk_of_estimating_zero():
    assert oracles.kernel_risk("laplace", 100, 1e100, "silverman") == pytest.approx(1 / 4)


def test_scoring_leaves_the_rows_alone_behind_a_scaler_that_works_in_place():
    rows = X.copy()
    model = make_pipeline(StandardScaler(copy=False), KernelDensity()).fit(X.copy())
    oracles.mean_log_density(model, rows)
    assert_array_equal(rows, X)


def test_a_transformer_with_an_infinite_slope_at_a_row_is_refused():
    rows = X - X.min()
    model = make_pipeline(FunctionTransformer(np.sqrt), KernelDensity()).fit(rows)
    with pytest.raises(ValueError, match="one-to-one"):
        oracles.mean_log_density(model, rows)
