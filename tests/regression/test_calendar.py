"""The cycles of a date, and noise that is shared along it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from skstructest import AdditiveIndexLepskiRegressor
from skstructest._table.times import DATES, Clock
from skstructest.regression.index.terms.calendar import Cycle

NOISE = np.random.default_rng(0).normal(size=4000)
SECONDS = np.sort(np.random.default_rng(1).integers(4 * 365 * 86400, size=4000))
WHEN = pd.Series(pd.Timestamp("2019-03-01", tz="UTC") + pd.to_timedelta(SECONDS, unit="s"))
LOCAL = WHEN.dt.tz_convert("America/Chicago")
PARTS = {
    "when": SECONDS / 1e8,
    "when (time of day)": np.sin((LOCAL.dt.hour + LOCAL.dt.minute / 60) * np.pi / 12),
    "when (weekday)": 2.0 * (LOCAL.dt.day_of_week == 5),
    "when (time of year)": np.cos(LOCAL.dt.day_of_year * 2 * np.pi / 365),
}
X, TRUTH = pd.DataFrame({"when": LOCAL}), sum(PARTS.values()).to_numpy()


def names(dates, **parameters):
    model = AdditiveIndexLepskiRegressor(interactions=None, **parameters)
    return list(model.fit(pd.DataFrame({"d": dates}), NOISE[: len(dates)]).term_names_)


@pytest.fixture(scope="module")
def model():
    return AdditiveIndexLepskiRegressor().fit(X[:3000], TRUTH[:3000] + NOISE[:3000] / 3)


def test_each_cycle_is_a_term_on_the_local_clock(model):
    assert list(model.term_names_) == list(PARTS)
    assert model.term_columns_ == ((0,),) * 4
    assert_allclose(model.feature_importances_, [1])
    for found, part in zip(model.explain(X[:3000]).T, PARTS.values(), strict=True):
        assert np.std(found - part[:3000]) < 0.05


def test_next_year_is_forecast_from_any_zone_and_after_saving(model):
    forecast = model.predict(X[3000:])
    assert np.sqrt(np.mean((forecast - TRUTH[3000:]) ** 2)) < 0.1
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X.assign(when=WHEN)[3000:]), forecast)


def test_a_missing_date_has_the_average_of_every_term(model):
    assert_allclose(model.explain(X[:2].assign(when=LOCAL[:2].where([True, False])))[1], 0)


def test_phases_are_those_of_pandas():
    dates = pd.date_range("1965-01-01", "2032-01-01", freq="1001h")
    days = (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)
    hour, weekday, day = (
        Cycle(0, Clock(DATES), name).phases(days.to_numpy())
        for name in ("time of day", "weekday", "time of year")
    )
    assert_allclose(24 * hour, dates.hour, atol=1e-6)
    assert_array_equal(weekday, dates.day_of_week)
    assert_array_equal(day + 1, [date.replace(year=2000).day_of_year for date in dates])


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("h", 200, ["time of day"]),
        ("D", 300, ["weekday"]),
        ("MS", 60, ["time of year"]),
        ("YS", 60, []),
    ],
)
def test_only_cycles_that_the_dates_can_show_are_fitted(step, count, cycles):
    dates = pd.date_range("1990", periods=count, freq=step)
    assert names(dates) == ["d", *(f"d ({cycle})" for cycle in cycles)]


@pytest.mark.parametrize("steering", [{"monotonic_cst": {"d": 1}}, {"periods": {"d": 7}}])
def test_a_steered_date_keeps_the_shape_asked_for(steering):
    assert names(pd.date_range("1990", periods=800), **steering) == ["d"]


def test_a_yearly_holiday_is_forecast_and_a_single_storm_is_not():
    dates = pd.date_range("2015", "2021-12-31")
    y = (
        NOISE[: len(dates)] / 2
        - 6 * (dates.strftime("%m%d") == "1225")
        - 6 * (dates == "2018-02-09")
    )
    model = AdditiveIndexLepskiRegressor().fit(pd.DataFrame({"d": dates}), y)
    later = pd.DataFrame({"d": pd.to_datetime(["2022-12-25", "2022-12-27", "2022-02-09"])})
    assert_allclose(model.predict(later), [-6, 0, 0], atol=1.2)


def test_errors_allow_for_serial_correlation():
    dates, scores = pd.date_range("2015", periods=2000), []
    for seed in range(15):
        x, noise = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(size=(2, 2000)))
        model = AdditiveIndexLepskiRegressor(linear_features=["x"], remainder=False)
        table = model.fit(pd.DataFrame({"x": x, "d": dates}), x + noise).summary()
        scores.append(table["marginal_effect_error"][0])
    # Least squares on two such series has this standard error; independent rows would give half.
    assert np.median(scores) == pytest.approx(np.sqrt(1.64 / 0.36 / 2000), rel=0.2)
