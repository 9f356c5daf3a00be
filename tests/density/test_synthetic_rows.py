"""A sample keeps what is true of the table: its gaps, orders, nesting and regressions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from skstructest import BlockSteinDensity
from skstructest._table.rows import Rows
from skstructest.density.joint.levels.search import fit_conditionals
from skstructest.density.joint.levels.sequence import complete, draw_levels
from skstructest.density.joint.orders import Order, find_orders, reflect
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.points import Points

either_order = pytest.mark.parametrize("step", [1, -1], ids=["forwards", "backwards"])


def synthetic(table, n=6000, **options):
    return BlockSteinDensity().fit(table, **options).sample(n, random_state=0, as_frame=True)


def smokers(n=1500):
    rng = np.random.default_rng(0)
    smokes = rng.random(n) < 0.25
    kind = pd.Series(rng.choice(["packets", "rolled", "both", "pipe"], n)).where(smokes)
    daily = pd.Series(rng.gamma(3, 4, n).round()).where(smokes)
    return pd.DataFrame({"smokes": np.where(smokes, "yes", "no"), "kind": kind, "daily": daily})


@either_order
def test_a_group_whose_other_cells_are_blank_keeps_its_share(step):
    table = smokers().iloc[:, ::step]
    model, share = BlockSteinDensity().fit(table), np.mean(table.smokes == "no")
    assert model.marginal("smokes").pdf(pd.DataFrame({"smokes": ["no"]})) == pytest.approx(
        share, abs=0.01
    )
    drawn = model.sample(6000, 0)
    assert np.mean(drawn.smokes == "no") == pytest.approx(share, abs=0.02)
    assert drawn.kind.isna().equals(drawn.smokes == "no")
    assert drawn.daily.isna().equals(drawn.smokes == "no")


def test_counts_with_gaps_are_repeated_rows():
    table = smokers()[["smokes", "kind"]]
    counts = table.value_counts(dropna=False).reset_index()
    merged = BlockSteinDensity(weight_type="frequency")
    merged.fit(counts[["smokes", "kind"]], sample_weight=counts["count"])
    assert_allclose(merged.pdf(table), BlockSteinDensity().fit(table).pdf(table))


@either_order
@pytest.mark.parametrize("blank", [0.001, 0.6])
def test_gaps_follow_a_column_with_gaps_of_its_own(step, blank):
    rng = np.random.default_rng(0)
    fuel = pd.Series(rng.choice([f"fuel {k}" for k in range(30)], 3000))
    is_electric = fuel.isin(["fuel 3", "fuel 17", "fuel 18"])
    litres = pd.Series(rng.normal(7, 1, 3000)).mask(is_electric)
    table = pd.DataFrame({"fuel": fuel.mask(rng.random(3000) < blank), "litres": litres})
    drawn = synthetic(table.iloc[:, ::step]).dropna(subset="fuel")
    assert np.mean(drawn.litres.isna() != drawn.fuel.isin(fuel[is_electric])) < 0.003


@pytest.mark.parametrize("last", [64, 99])
def test_gaps_begin_at_the_same_values(last):
    age = np.random.default_rng(0).integers(90, size=2000)
    wage = pd.Series(stats.lognorm.rvs(0.5, size=2000, random_state=0)).where(
        (age >= 16) & (age <= last)
    )
    drawn = synthetic(pd.DataFrame({"age": age, "wage": wage}))
    assert np.mean(drawn.wage.isna() == drawn.age.between(16, last)) < 0.003


def test_a_level_that_is_blank_for_the_old_keeps_their_ages_in_the_density():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 90, 2000)
    is_blank = rng.random(2000) < expit((age - 60) / 5)
    wage = np.where(is_blank, np.nan, np.sin(age / 8) + rng.normal(size=2000) / 10)
    job = pd.Series(np.where(age + rng.normal(0, 10, 2000) > 50, "desk", "field")).mask(is_blank)
    model = BlockSteinDensity().fit(pd.DataFrame({"age": age, "wage": wage, "job": job}))
    assert stats.kstest(model.sample(6000, 0).age, age).statistic < 0.03
    ages = pd.DataFrame({"age": np.arange(70.5, 100), "wage": np.nan, "job": None})
    assert model.pdf(ages).sum() == pytest.approx(np.mean(age > 70), abs=0.03)


def loans(n=1000):
    rng = np.random.default_rng(0)
    price = rng.lognormal(7, 0.4, n).round()
    return pd.DataFrame(
        {"amount": (price * rng.beta(3, 0.7, n)).round(-1).clip(max=price), "price": price}
    )


@pytest.mark.parametrize("exceptions", [0, 5])
def test_an_order_holds_and_so_do_the_margins(exceptions):
    table = loans()
    table["amount"] = table.amount.mask(table.index < exceptions, table.price + 100)
    drawn = synthetic(table)
    assert (drawn.amount <= drawn.price).all()
    assert max(stats.kstest(drawn[name], table[name]).statistic for name in table) < 0.04


def test_an_order_that_a_heavy_row_breaks_is_none():
    table, weights = loans(), np.append(100, np.ones(999))
    table.loc[0, "amount"] = table.price[0] + 50
    drawn = synthetic(table, sample_weight=weights)
    assert np.mean(drawn.amount > drawn.price) > 0.03


def test_a_month_comes_no_later_than_a_day_in_it():
    days = pd.Series(pd.Timestamp("2015") + pd.to_timedelta(np.arange(0, 2400, 3), unit="D"))
    drawn = synthetic(pd.DataFrame({"month": days.dt.to_period("M").dt.start_time, "day": days}))
    assert (drawn.month <= drawn.day).all()
    assert (drawn.month.dt.day == 1).all()


def test_a_long_chain_of_running_totals_rises():
    rng = np.random.default_rng(0)
    totals = rng.poisson(rng.gamma(1, 2, (600, 1)), (600, 30)).cumsum(axis=1)
    drawn = BlockSteinDensity().fit(totals).sample(1000, 0)
    assert (np.diff(drawn) >= 0).all()
    assert_allclose(np.median(drawn, axis=0), np.median(totals, axis=0), rtol=0.15, atol=1)


def test_independent_columns_and_columns_that_lie_apart_have_no_order():
    columns = np.random.default_rng(0).normal([[0], [1], [100]], size=(3, 2000))
    assert find_orders(columns, np.ones(2000), [np.arange(3)]) == ()
    columns[1] = np.maximum(columns[0], columns[1])
    assert find_orders(columns, np.ones(2000), [np.arange(3)]) == (Order(0, 1, False),)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.permutations(range(6)), st.permutations(range(5)))
def test_reflection_sorts_a_chain_whatever_the_order_of_its_links(row, links):
    columns = np.array(row, dtype=float)[:, None]
    reflect(columns, tuple(Order(j, j + 1, False) for j in links))
    assert columns[:, 0].tolist() == list(range(6))


@either_order
def test_thousands_of_villages_stay_in_their_districts(step):
    rng = np.random.default_rng(0)
    village = (2000 * rng.random(9000) ** 2).astype(int)
    table = pd.DataFrame({"village": village, "district": village % 300, "road": village % 7})
    drawn = synthetic(table.astype(str).add("th").iloc[:, ::step]).map(lambda x: int(x[:-2]))
    assert (
        np.mean((drawn.village % 300 != drawn.district) | (drawn.village % 7 != drawn.road)) < 0.002
    )
    assert drawn.village.nunique() > 1500


def test_a_number_that_a_level_looks_up_stays_with_it():
    rng = np.random.default_rng(0)
    miles, route = rng.integers(100, 3000, 60), rng.integers(60, size=1500)
    drawn = synthetic(pd.DataFrame({"route": [f"r{k}" for k in route], "miles": miles[route]}))
    assert np.mean(miles[drawn.route.str[1:].astype(int)] != drawn.miles) < 0.002


def slopes(table):
    return np.linalg.lstsq(np.c_[table[:, :-1], np.ones(len(table))], table[:, -1])[0][:-1]


@pytest.mark.parametrize("seed", range(3))
def test_a_regression_on_close_and_heaped_columns_has_the_real_slopes(seed):
    rng = np.random.default_rng(seed)
    miles = rng.choice(rng.integers(100, 3000, 80), 2000)
    minutes = (miles / 8 + rng.normal(20, 12, 2000)).round()
    table = np.c_[miles, minutes, (0.7 * minutes - 0.09 * miles + rng.normal(0, 10, 2000)).round()]
    drawn = BlockSteinDensity().fit(table).sample(20_000, 0)
    assert_allclose(slopes(drawn), slopes(table), rtol=0.15)


def test_a_level_that_only_turns_a_correlation_is_heeded():
    rng = np.random.default_rng(0)
    sign, (x, noise) = rng.choice([-1, 1], 2000), rng.normal(size=(2, 2000))
    drawn = synthetic(pd.DataFrame({"sign": sign, "x": x, "y": 0.9 * sign * x + 0.44 * noise}))
    assert np.corrcoef(drawn.x * drawn.sign, drawn.y)[0, 1] > 0.85


def test_a_value_beside_an_atom_is_drawn():
    hours = np.tile([-0.25, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 6], 36)
    drawn = BlockSteinDensity().fit(np.c_[hours, stats.norm.rvs(size=360, random_state=0)])
    assert np.mean(drawn.sample(3000, 0)[:, 0] == 0) > 0.04


def test_a_column_with_a_floor_and_a_ceiling_is_no_dummy():
    rng = np.random.default_rng(0)
    months = rng.normal(9, 8, 800).clip(0, 12)
    drawn = synthetic(
        pd.DataFrame({"months": months, "ill": (months < 12) & (rng.random(800) < 0.5)})
    )
    assert stats.kstest(drawn.months, months).statistic < 0.05


def test_a_total_is_written_as_the_table_writes_it():
    rng = np.random.default_rng(0)
    year, month = rng.integers(2000, 2016, 800), rng.integers(1, 13, 800)
    drawn = synthetic(pd.DataFrame({"year": year, "month": month, "date": year + (month - 1) / 12}))
    assert np.mean(drawn.month == 1) == pytest.approx(np.mean(month == 1), abs=0.03)
    assert (drawn.date >= drawn.year).all()


def test_levels_are_drawn_with_the_chances_that_score_them():
    rng, sizes = np.random.default_rng(0), np.array([3, 4, 3])
    table = (rng.integers(12, size=300) + (rng.random((3, 300)) < 0.3)) % sizes[:, None]
    conditionals = fit_conditionals(table, sizes, Rows(np.arange(300), *np.ones((2, 300))))
    assert any(one.contexts for one in conditionals)
    every = np.indices(sizes).reshape(3, -1)
    chances = np.exp(complete(conditionals, every, np.ones(3, bool)).log_chances)
    drawn = np.ravel_multi_index(draw_levels(conditionals, 50_000, rng), sizes)
    assert stats.chisquare(np.bincount(drawn, minlength=36), 50_000 * chances).pvalue > 0.01


@pytest.mark.parametrize("freedom", [5.0, np.inf])
def test_a_gap_is_filled_from_its_conditional_law(freedom):
    scale = np.array([[1, 0.8], [0.8, 2]])
    whitener = np.linalg.inv(np.linalg.cholesky(scale))[None]
    mixture = Mixture(np.zeros((1, 1)), np.ones((1, 2, 1)), whitener, np.zeros(1), freedom)
    points, uniforms = (
        Points.plain(np.array([[3], [np.nan]])),
        np.random.default_rng(0).random((4, 5000)),
    )
    filled = mixture.fill(points, np.zeros(5000, dtype=int), uniforms)[1]
    width = np.sqrt((2 - 0.64) * (1 + 4 / freedom) / (1 + 1 / freedom))
    assert stats.kstest(filled, stats.t(freedom + 1, 2.6, width).cdf).pvalue > 0.01
