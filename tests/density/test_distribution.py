"""One column as a whole distribution, against scipy's closed forms and plain integrals."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import NotFittedError

from skstructest import BlockSteinDensity

METHODS = ["cdf", "sf", "ppf", "isf", "mean", "var", "std", "entropy", "modes"]
METHODS += ["highest_density_region", "partial_fit", "merge"]
rng = default_rng(0)
normal = rng.normal(size=5000)
claims = np.r_[np.zeros(1500), rng.gamma(6, size=3500)]


def fit(x, **params):
    return BlockSteinDensity(**params).fit(np.reshape(x, (-1, 1)))


@pytest.mark.parametrize("method", ["adaptive", "classic"])
def test_summaries_are_integrals_of_the_density(method):
    model, x = fit(normal[:200], method=method), np.sinh(np.linspace(-16, 16, 400_001))
    heights = model.pdf(x)
    mean = np.trapezoid(x * heights, x)
    assert model.mean() == pytest.approx(mean, abs=1e-4)
    assert model.var() == pytest.approx(np.trapezoid((x - mean) ** 2 * heights, x), rel=1e-3)
    assert model.std() ** 2 == pytest.approx(model.var())
    assert model.entropy() == pytest.approx(-np.trapezoid(heights * np.log(heights), x), abs=1e-4)


@pytest.mark.parametrize("truth", [stats.norm(), stats.expon(), stats.lognorm(1), stats.t(3)])
def test_tails_give_usable_moments_and_extreme_quantiles(truth):
    samples = [truth.rvs(1000, random_state=seed) for seed in range(15)]
    models = [fit(x) for x in samples]
    assert_allclose([model.std() for model in models], np.std(samples, axis=1), rtol=0.03)
    found = np.median([model.isf([1e-2, 1e-3]) for model in models], axis=0)
    assert_allclose(found, truth.isf([1e-2, 1e-3]), rtol=0.2)


@pytest.mark.parametrize("x", [normal, claims], ids=["smooth", "with an atom"])
def test_upper_tails_are_accurate_where_the_cdf_rounds_to_one(x):
    model, levels = fit(x), np.geomspace(1e-40, 0.5, 30)
    assert_allclose(model.sf(model.isf(levels)), levels, rtol=1e-8)
    assert_allclose(model.cdf(x) + model.sf(x), 1)
    assert_array_equal(model.cdf([-np.inf, np.inf, np.nan]), [0, 1, np.nan])


def test_an_atom_is_a_jump_a_mode_and_a_box_in_the_density():
    model, x = fit(claims), np.linspace(-5, 40, 450_001)
    assert_array_equal(model.ppf([0.01, 0.29]), 0)
    assert model.cdf(0) == pytest.approx(0.3, abs=1e-3)
    assert np.trapezoid(model.pdf(x), x) == pytest.approx(1, abs=2e-3)
    assert_allclose(model.modes(), [0, 5], rtol=0.1)
    assert_array_equal(model.highest_density_region(0.2), [[0, 0]])
    (_, _), (low, high) = model.highest_density_region(0.8)
    assert model.cdf(high) - model.cdf(low) == pytest.approx(0.5)


def test_modes_and_regions_of_two_groups():
    model = fit(normal + 8 * (np.arange(5000) % 2))
    assert_allclose(model.modes(), [0, 8], atol=0.1)
    region = model.highest_density_region(0.95)
    assert_allclose(region, [[-1.96, 1.96], [6.04, 9.96]], atol=0.1)
    assert_allclose(model.pdf(region.ravel()), model.pdf(region[0, 0]), rtol=1e-4)
    with pytest.raises(ValueError, match="coverage"):
        model.highest_density_region(95)


def test_modes_and_regions_of_counts_are_counts():
    model = fit(default_rng(0).poisson(3.5, 5000))
    assert_array_equal(model.modes(), [3])
    assert_array_equal(model.highest_density_region(0.88), [[1, 6]])


def test_numbers_arrays_and_columns_give_the_same_results():
    model = BlockSteinDensity().fit(pd.DataFrame({"x": normal}))
    for method in (model.pdf, model.cdf, model.sf):
        expected = method(pd.DataFrame({"x": [0.5, None]}))
        assert_array_equal(method([0.5, None]), expected)
        assert_array_equal(method(pd.Series([0.5, None], dtype="Float64")), expected)
        assert isinstance(method(0.5), float)
        assert method(0.5) == expected[0]
        with pytest.raises(TypeError, match="dates"):
            method(pd.date_range("2020", periods=2))
    assert stats.kstest(normal, model.cdf).pvalue > 0.05


@pytest.mark.parametrize("name", METHODS)
def test_an_absent_method_says_why(name):
    for model, reason in [
        (BlockSteinDensity().fit(normal[:60].reshape(-1, 2)), "one column"),
        (BlockSteinDensity().fit([["a"], ["b"]]), "categories"),
        (BlockSteinDensity(bandwidth=1), "bandwidth='auto'"),
    ]:
        with pytest.raises(AttributeError, match=f"^{name} needs.*{reason}"):
            getattr(model, name)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        BlockSteinDensity().mean()


@pytest.mark.parametrize("name", ["cdf", "sf", "ppf", "isf"])
def test_long_queries_take_little_memory(name):
    method, queries = getattr(fit(claims), name), default_rng(0).random(2_000_000, np.float32)
    tracemalloc.start()
    method(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * queries.nbytes


@pytest.mark.parametrize("centre", [0, 100, 180, 350])
def test_a_period_joins_the_ends_wherever_the_mode_lies(centre):
    truth, x = stats.vonmises(2, np.radians(centre)), np.linspace(0, 360, 721)
    model = fit(np.degrees(truth.rvs(3000, random_state=0)), period=360)
    assert_allclose(model.pdf(x), truth.pdf(np.radians(x)) * np.pi / 180, atol=1e-3)
    assert_allclose(model.pdf([360 - 1e-9, -360, 720]), model.pdf(0), rtol=1e-6)
    assert_array_equal(model.cdf([0, 360]), [0, 1])
    assert abs((model.mean() - centre + 180) % 360 - 180) < 3
    assert len(model.modes()) == 1


def test_whole_hours_are_drawn_within_the_day():
    hours = np.round(default_rng(0).vonmises(0, 2, 3000) * 12 / np.pi) % 24
    drawn = fit(hours, period=24).sample(20_000, random_state=0)[:, 0]
    assert_array_equal(np.unique(drawn), np.arange(24))
    assert_allclose(
        np.bincount(drawn.astype(int)) / 2e4, np.bincount(hours.astype(int)) / 3e3, atol=0.015
    )


@pytest.mark.parametrize(
    "params", [{"period": 0}, {"period": 9, "bounds": (-9, 9)}, {"period": 9, "bandwidth": 1}]
)
def test_a_period_that_cannot_be_honoured_is_refused(params):
    with pytest.raises(ValueError, match="period"):
        fit(normal, **params)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.floats(-1e100, 1e100) | st.integers(-9, 9), st.sampled_from([1, 2, 30, 1000])),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from([None, 7.0]),
)
def test_any_table_of_counts_gives_a_whole_distribution(table, period):
    x = np.repeat(*zip(*table, strict=True)).astype(float)
    model = fit(x, period=period)
    assert np.isfinite(np.log(model.pdf(x))).all()
    assert np.isfinite([model.mean(), model.std(), model.entropy(), *model.modes()]).all()
    assert np.isfinite(model.sample(50, random_state=0)).all()
    assert (np.diff(model.ppf(np.linspace(0.01, 0.99, 9))) >= 0).all()
    assert (np.diff(model.highest_density_region(0.9).ravel()) >= 0).all()


def recorded_columns():
    rng = default_rng(0)
    ages = rng.normal(40, 12, 3000)
    return {
        "counts": (rng.poisson(1.3, 3000), None),
        "heaped": (np.where(rng.random(3000) < 0.5, ages.round(), 5 * (ages / 5).round()), None),
        "censored": (ages.clip(30, 55).round(1), None),
        "positive": ((rng.exponential(size=60) + 0.01).round(2), None),
        "two values": (rng.choice([-3.0, 8.5], 500, p=[0.2, 0.8]), None),
        "thirds": ((rng.integers(0, 12, 3000) / 3).round(2), None),
        "hours": (rng.normal(0, 3, 3000).round() % 24, 24),
        "logged counts": (np.log1p(rng.poisson(6, 3000)), None),
    }


@pytest.mark.parametrize(("x", "period"), recorded_columns().values(), ids=recorded_columns())
def test_the_law_is_that_of_sample(x, period):
    model, at = fit(x, period=period), np.unique(x)
    draws = model.sample(200_000, random_state=0)[:, 0]
    below, up_to = (
        np.sort(draws).searchsorted(at, side) / len(draws) for side in ("left", "right")
    )
    assert_allclose(model.cdf(at), up_to, atol=0.004)
    assert_allclose(model.pmf(at), up_to - below, atol=0.004)
    assert_allclose(model.cdf(at) + model.sf(at), 1, atol=1e-12)
    held = at[model.pmf(at) > 1e-6]
    assert_array_equal(model.ppf(model.cdf(held[:-1])), held[:-1])
    assert_array_equal(model.isf(model.sf(held[:-1])), held[:-1])
    assert stats.ks_2samp(model.rvs(20_000, random_state=1), draws).statistic < 0.015
    assert model.median() == model.ppf(0.5)
    assert model.interval(0.9) == (model.ppf(0.05), model.ppf(0.95))


def test_tenths_in_single_precision_are_the_same_values():
    model, at = fit(default_rng(0).normal(5, 0.3, 1000).round(1)), np.arange(45, 56) / 10
    assert_array_equal(model.pmf(at.astype(np.float32)), model.pmf(at))
    assert model.pmf(at).min() > 0.01
    assert not model.pmf(at + 0.03).any()


@pytest.mark.parametrize("name", ["pdf", "logpdf", "pmf", "cdf", "sf", "ppf", "isf"])
def test_any_shape_goes_in_and_a_gap_gives_a_gap(name):
    method = getattr(fit(default_rng(0).random(500).round(1)), name)
    at = np.array([0.1, 0.2, np.nan, 0.4, 0.5, 0.6])
    assert_array_equal(np.isnan(method(at)), np.isnan(at))
    for shape in (2, 3), (3, 1, 2), (1, 6):
        assert_array_equal(method(at.reshape(shape)), method(at).reshape(shape))


def test_thirds_come_back_as_they_were_printed():
    x = (default_rng(0).integers(0, 12, 3000) / 3).round(2)
    assert_allclose(fit(x).pmf(np.unique(x)), 1 / 12, atol=0.015)


def test_heaps_rule_out_no_value_between_them():
    ages = default_rng(0).normal(40, 12, 600)
    x = np.where(np.arange(600) % 3 == 0, ages.round(), 5 * (ages / 5).round())
    assert fit(x).pmf(np.arange(15, 70)).min() > 1e-5
