"""The fan chart and the calibration plot show the predicted law."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skstructest import SingleIndexLepskiRegressor as Single
from skstructest.plotting import DistributionDisplay

rng = np.random.default_rng(0)
X = pd.DataFrame({"day": pd.date_range("2020", periods=3000), "x": rng.random(3000), "kind": "a"})
LEVELS = np.linspace(0, 1, 101)


def test_the_fan_has_the_true_quantiles():
    y = 10 * X.x + np.random.default_rng(1).normal(size=3000)
    shown = DistributionDisplay.from_estimator(Single().fit(X, y), X, y)
    truth = stats.norm.ppf([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975], shown.grid[:, None])
    assert_allclose(shown.quantiles, truth, atol=0.3)
    assert_allclose(shown.median_.get_ydata(), shown.quantiles[:, 3])


def test_calibration_is_level_for_counts_and_shows_a_shift():
    y = np.random.default_rng(1).poisson(0.5 + X.x)
    model = Single().fit(X, y)
    assert_allclose(DistributionDisplay.from_estimator(model, X, y).observed, LEVELS, atol=0.03)
    assert DistributionDisplay.from_estimator(model, X, y + 1).observed[50] < 0.25


def test_the_fan_follows_a_column_row_by_row():
    y = pd.Series(np.random.default_rng(1).normal(X.x), name="cost in $ and $")
    model, rows = Single().fit(X, y), X[:50]
    shown = DistributionDisplay.from_estimator(model, rows, y[:50], feature="day")
    assert_allclose(shown.quantiles[:, 3], model.predict_distribution(rows).median(), atol=0.01)
    assert shown.axes_[0].get_ylabel() == r"cost in \$ and \$"
    with pytest.raises(ValueError, match="numbers or dates"):
        DistributionDisplay.from_estimator(model, X, y, feature="kind")


def test_wild_rows_leave_the_fan_readable():
    y = 10 * X.x + np.random.default_rng(1).normal(size=3000)
    model, rows, y = Single().fit(X, y), X[:500].copy(), y[:500].copy()
    rows.loc[0, "x"], y[1] = 1e4, -1e6
    fan = DistributionDisplay.from_estimator(model, rows, y, feature="x").axes_[0]
    assert np.abs(fan.axis()).max() < 20
    assert fan.texts[0].get_text() == "2 of 500 rows out of view"
