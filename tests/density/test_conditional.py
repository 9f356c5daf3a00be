"""Conditional densities and draws, against closed forms and Bayes's rule."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skstructest import BlockSteinDensity
from skstructest.plotting import DensityDisplay

COVARIANCE = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])


@pytest.fixture(scope="module")
def normal():
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, 4000)
    return BlockSteinDensity().fit(pd.DataFrame(rows, columns=list("abc")))


@pytest.fixture(scope="module")
def trips():
    rng = np.random.default_rng(0)
    mode = rng.choice(["bike", "train", "boat"], 3000, p=[0.3, 0.66, 0.04])
    km = rng.normal(pd.Series(mode).map({"bike": 5, "train": 9, "boat": 30}), 1.5).clip(0.1)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * rng.integers(0, 99, 3000), "D")
    rows = pd.DataFrame({"mode": mode, "km": km, "stops": rng.poisson(km), "day": day})
    return rows, BlockSteinDensity(bounds={"km": (0, None)}).fit(rows)


@settings(max_examples=10)
@given(b=st.floats(-1.5, 1.5), shift=st.floats(-1, 1))
def test_a_normal_column_has_the_law_of_its_regression(normal, b, shift):
    values = np.array([b, b / 2 + shift])
    slopes = np.linalg.solve(COVARIANCE[1:, 1:], COVARIANCE[0, 1:])
    truth = stats.norm(slopes @ values, np.sqrt(1 - slopes @ COVARIANCE[0, 1:]))
    law, levels = normal.conditional(dict(zip("bc", values, strict=True))), [0.1, 0.5, 0.9]
    assert_allclose(law.ppf(levels), truth.ppf(levels), atol=0.1)


def test_two_columns_have_a_density_in_proportion_to_the_joint_one(normal):
    law, rows = normal.conditional({"c": 1}), pd.DataFrame({"a": [0, 1, 2], "b": [0.5, 1, 0]})
    truth = stats.multivariate_normal([0.3, 0.5], [[0.91, 0.65], [0.65, 0.75]])
    assert_allclose(law.score_samples(rows[:2]), truth.logpdf(rows[:2]), atol=0.1)
    assert np.ptp(law.score_samples(rows) - normal.score_samples(rows.assign(c=1))) < 1e-9


def test_conditions_and_marginals_can_come_in_any_order(normal):
    laws = (
        normal.conditional({"b": 1}).marginal("a"),
        normal.marginal(["a", "b"]).conditional({"b": 1}),
        pickle.loads(pickle.dumps(normal.conditional({1: 1}))).marginal(0),
    )
    assert_allclose([law.mean() for law in laws], laws[0].mean())
    stepwise = normal.conditional({"b": 1}).conditional({"c": 0})
    assert stepwise.mean() == normal.conditional({"c": 0, "b": 1}).mean()


def test_a_density_that_blends_its_columns_still_integrates_to_one():
    x, noise, other = np.random.default_rng(0).normal(size=(3, 1500))
    model = BlockSteinDensity().fit(np.c_[x, np.sin(3 * x) + noise / 10, x**2 + other / 3])
    assert model.part_weights_["chain"] > 0.5
    axis = np.linspace(-3, 5, 161)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    for value in (-1, 0.3):
        law = model.conditional({0: value})
        assert law.pdf(grid).sum() * 0.05**2 == pytest.approx(1, abs=0.02)
        alone = law.pdf(np.c_[axis, np.full(161, np.nan)])
        assert alone.sum() * 0.05 == pytest.approx(1, abs=0.05)
        drawn = model.sample(1000, random_state=0, given={0: value})[:, 1]
        assert_allclose(
            np.quantile(drawn, [0.16, 0.84]), np.sin(3 * value) + np.r_[-0.1, 0.1], atol=0.06
        )


def test_levels_follow_bayess_rule(trips):
    law = trips[1].conditional({"km": 6}).marginal("mode")
    chances = law.pdf(pd.DataFrame({"mode": ["bike", "train", "boat"]}))
    odds = np.array([0.3, 0.66, 0.04]) * stats.norm([5, 9, 30], 1.5).pdf(6)
    assert_allclose(chances, odds / odds.sum(), atol=0.08)
    assert chances.sum() == pytest.approx(1, abs=1e-3)


def test_a_conditional_keeps_its_bounds_its_counts_and_its_calendar(trips):
    rows, model = trips
    law = model.conditional({"mode": "BIKE "})
    assert list(law.feature_names_in_) == ["km", "stops", "day"]
    assert law.score_samples(rows[:1].drop(columns="mode").assign(km=-1)) == -np.inf
    assert law.marginal("stops").pmf(np.arange(60)).sum() == pytest.approx(1, abs=1e-3)
    assert law.marginal("km").cdf(0) == 0
    assert (law.sample(200, random_state=0).day.dt.day_of_week == 0).all()


def test_a_conditional_can_be_drawn(trips):
    rows, model = trips
    bikes = rows.query("mode == 'bike'").drop(columns="mode")
    display = DensityDisplay.from_estimator(
        model.conditional({"mode": "bike"}), bikes, features="km"
    )
    assert display.grid[display.density.argmax()] == pytest.approx(5, abs=1)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_each_row_of_a_frame_gets_its_own_draw(trips, library):
    rows, model = trips
    conditions = library({"mode": ["boat", None, "bike"] * 200, "km": [None, 30.0, None] * 200})
    drawn = model.sample(given=conditions, random_state=0)
    assert drawn.dtypes.equals(rows.dtypes)
    assert np.mean(drawn["mode"] == ["boat", "boat", "bike"] * 200) > 0.9
    assert_allclose([drawn.km[start::3].median() for start in range(3)], [30, 30, 5], atol=1)
    assert drawn.km[::3].is_unique


def test_a_given_value_comes_back_as_it_is(trips):
    day = pd.Timestamp("2024-03-06")  # not a Monday
    drawn = trips[1].sample(5, random_state=0, given={"stops": 2.5, "day": day})
    assert (drawn.stops == 2.5).all()
    assert (drawn.day == day).all()


def test_a_rare_level_reaches_back_through_the_columns_before_it():
    rng = np.random.default_rng(0)
    town = rng.choice(150, 6000, p=np.r_[np.full(147, 0.994 / 147), [0.002] * 3])
    county = town // 3
    others = {f"x{j}": rng.choice(list("abcdefgh"), 6000) for j in range(3)}
    rows = pd.DataFrame({"town": town, "county": county, "is_isle": county == 49, **others})
    model = BlockSteinDensity(categorical_features=["town", "county"]).fit(rows)
    drawn = model.sample(1500, random_state=0, given={"is_isle": True})
    assert np.mean((drawn.town >= 147) & (drawn.county == 49)) > 0.97


def test_a_cell_that_only_some_rows_record_speaks_of_those_rows():
    rng = np.random.default_rng(0)
    smokes, kind = rng.random(2000) < 0.25, pd.Series(rng.choice(["pipe", "packets"], 2000))
    rows = pd.DataFrame(
        {"smokes": smokes, "kind": kind.where(smokes), "age": rng.normal(size=2000)}
    )
    model = BlockSteinDensity().fit(rows)
    assert model.sample(500, random_state=0, given={"kind": "pipe"}).smokes.mean() > 0.98
    assert model.sample(500, random_state=0, given={"smokes": False}).kind.isna().mean() > 0.98
    law = model.conditional({"kind": "pipe"}).marginal("smokes")
    assert_allclose(law.pdf(pd.DataFrame({"smokes": [True, False]})), [1, 0], atol=0.03)


def test_a_given_total_is_shared_among_its_terms():
    a, b = np.random.default_rng(0).normal(50, [[3], [4]], (2, 2000)).round(2)
    model = BlockSteinDensity().fit(pd.DataFrame({"a": a, "b": b, "total": (a + b).round(2)}))
    drawn = model.sample(2000, random_state=0, given={"total": 105}, as_frame=True)
    assert_allclose(drawn.a + drawn.b, 105)
    assert_allclose([drawn.a.mean(), drawn.a.std()], [50 + 5 * 9 / 25, 2.4], atol=0.25)
    assert model.conditional({"total": 105, "a": 51}).median() == 54


def test_a_total_within_bounds_is_shared_evenly_and_one_out_of_reach_is_named():
    terms = np.random.default_rng(0).exponential(10, (1000, 2))
    model = BlockSteinDensity(bounds=(0, None)).fit(np.c_[terms, terms.sum(axis=1)])
    assert_allclose(
        model.conditional({2: 20}).marginal(0).ppf([0.2, 0.5, 0.8]), [4, 10, 16], atol=1.5
    )
    assert_allclose(model.sample(50, random_state=0, given={2: 20})[:, :2].sum(axis=1), 20)
    with pytest.warns(UserWarning, match="'x2' is an exact total"):
        model.conditional({0: 30, 2: 20})


def test_beyond_the_data_a_mean_levels_off_and_does_not_turn_back():
    x, noise = np.random.default_rng(2).normal(size=(2, 1000))
    model = BlockSteinDensity().fit(np.c_[x, 3 * x + noise / 10])
    assert min(model.conditional({0: value}).mean() for value in (3.5, 5, 8)) > 9


def test_numbers_that_label_columns_are_no_positions():
    first, second = np.random.default_rng(0).normal([[0], [50]], size=(2, 200))
    model = BlockSteinDensity().fit(pd.DataFrame({1: first, 0: second}))
    assert list(model.sample(given=pd.DataFrame({0: [50, 51]}), as_frame=True)[0]) == [50, 51]


def test_dates_keep_their_order_when_they_move_to_working_days():
    rng = np.random.default_rng(0)
    start = pd.Series(rng.choice(pd.bdate_range("2023-01-01", periods=300), 1000))
    end = start + pd.to_timedelta(rng.poisson(3, 1000), "D")
    model = BlockSteinDensity().fit(
        pd.DataFrame({"start": start, "end": end, "x": rng.random(1000)})
    )
    drawn = model.sample(given=pd.DataFrame({"x": np.full(3000, 0.5)}), random_state=0)
    assert (drawn.start <= drawn.end).all()


def test_draws_keep_an_order_and_one_dummy_of_a_factor():
    rng = np.random.default_rng(0)
    price, kind = rng.gamma(9, size=1500), rng.integers(3, size=1500)
    model = BlockSteinDensity().fit(np.c_[price, price * rng.beta(5, 1, 1500), np.eye(3)[kind]])
    drawn = model.sample(1000, random_state=0, given={0: 8, 2: 0})
    assert drawn[:, 1].max() <= 8
    assert drawn[:, 1].mean() == pytest.approx(8 * 5 / 6, abs=0.3)
    assert_array_equal(drawn[:, 3] + drawn[:, 4], 1)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"km": -1}, "'km' holds -1.0, outside its bounds"),
        ({"miles": 1}, "'miles', which is not a column"),
        ({"mode": "bus"}, "'bus' for 'mode'"),
        ({"km": "far"}, "'km' must hold numbers"),
        ({"km": None}, "gap for 'km'"),
        ({"km": np.inf}, "'km' holds infinity"),
        ({"km": 1, 1: 2}, "each column once"),
        ({"day": 3}, "'day' held dates"),
        ({"km": [1, 2]}, "several values for 'km'"),
        (["km"], "dict"),
    ],
)
def test_a_wrong_condition_is_refused_by_name(trips, condition, message):
    for ask in (trips[1].conditional, lambda values: trips[1].sample(given=values)):
        with pytest.raises((ValueError, TypeError), match=message):
            ask(condition)


def test_questions_without_an_answer_are_refused(trips):
    rows, model = trips
    with pytest.raises(ValueError, match="every column"):
        model.conditional(rows[:1])
    with pytest.raises(ValueError, match="one condition"):
        model.conditional(rows[["km"]])
    with pytest.raises(ValueError, match="n_samples is 7"):
        model.sample(7, given=rows[["km"]])
    with pytest.raises(ValueError, match="several columns"):
        model.marginal("km").sample(given={"km": 1})


def test_draws_agree_with_the_conditional_just_beyond_the_rows():
    x, noise = np.random.default_rng(1).normal(size=(2, 600))
    model, given = BlockSteinDensity().fit(np.c_[x, 2 * x + noise / 10]), {0: x.max() + 0.4}
    draws = model.sample(300, given=given, random_state=0)[:, 1]
    assert draws.mean() == pytest.approx(model.conditional(given).mean(), abs=0.1)
