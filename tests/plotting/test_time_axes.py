"""Columns of time are drawn against dates and durations."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from skstructest import AdditiveIndexLepskiRegressor, BlockSteinDensity, SingleIndexLepskiRegressor
from skstructest.plotting import AdditiveDisplay, DensityDisplay, DirectionDisplay, LinkDisplay

rng = np.random.default_rng(0)
days, minutes = rng.integers(1500, size=200), rng.integers(50, size=200)
X = pd.DataFrame({"day": np.datetime64("2019-09-01") + days, "wait": minutes.astype("m8[m]")})
y = minutes / 20 - days / 500 + 0.1 * rng.normal(size=200)


def ticks(axis):
    low, high = axis.get_view_interval()
    places = axis.get_major_locator()()
    labels = axis.get_major_formatter().format_ticks(places)
    return {text: place for text, place in zip(labels, places, strict=True) if low <= place <= high}


def test_a_density_of_dates_has_unit_area_between_limits_given_as_dates():
    model, limits = BlockSteinDensity().fit(X.day), (dt.date(2019, 1, 1), dt.date(2025, 1, 1))
    shown = DensityDisplay.from_estimator(model, X.day, limits=limits, ax=Figure().gca())
    assert shown.ax_.get_xlim() == (17_897, 20_089)
    assert np.trapezoid(shown.density, shown.grid) == pytest.approx(1, abs=0.02)
    assert ticks(shown.ax_.xaxis)["2020"] == 18_262
    assert shown.ax_.get_ylabel() == "density per day"


@pytest.mark.parametrize(
    ("display", "model"),
    [
        (DensityDisplay, BlockSteinDensity()),
        (DirectionDisplay, SingleIndexLepskiRegressor("pointwise")),
    ],
)
def test_both_axes_may_hold_time(display, model):
    ax = display.from_estimator(model.fit(X, y), X, grid_resolution=5, ax=Figure().gca()).ax_
    assert ticks(ax.xaxis)["2021"] == 18_628
    assert ticks(ax.yaxis)["20 min"] == pytest.approx(20 / 1440)


def test_terms_and_links_are_drawn_against_time():
    model = AdditiveIndexLepskiRegressor().fit(X, y)
    shown = AdditiveDisplay.from_estimator(model, X, terms=["day", "wait"], ax=Figure().gca())
    assert ticks(shown.axes_[0].xaxis)["2021"] == 18_628
    assert ticks(shown.axes_[1].xaxis)["20 min"] == pytest.approx(20 / 1440)
    model = SingleIndexLepskiRegressor().fit(X[["day"]], y)
    shown = LinkDisplay.from_estimator(model, X[["day"]], y, ax=Figure().gca())
    assert ticks(shown.ax_.xaxis)["2021"] == 18_628
    assert shown.link[0] > shown.link[-1]


def test_each_cycle_is_drawn_over_one_turn():
    when = pd.date_range("2021", periods=3000, freq="5h")
    y = np.sin(when.hour * np.pi / 12) * (1 + (when.day_of_week > 4)) + 3.0 * (
        when.day_of_week == 2
    )
    X = pd.DataFrame({"when": when})
    model = AdditiveIndexLepskiRegressor().fit(
        X, y + np.random.default_rng(0).normal(size=3000) / 4
    )
    display = AdditiveDisplay.from_estimator(model, X)
    assert display.lines_["when (weekday)"].get_ydata().argmax() == 2
    hours, effect = display.lines_["when (time of day)"].get_data()
    assert hours[effect.argmax()] == pytest.approx(6, abs=1)
    assert display.surfaces_["when (time of day) & when (weekday)"].get_array().shape[0] == 7
