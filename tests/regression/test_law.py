"""The predicted distribution of y, against known laws and against its own draws."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skstructest import AdditiveIndexLepskiRegressor as Additive
from skstructest import MultiIndexLepskiRegressor as Multi
from skstructest import SingleIndexLepskiRegressor as Single

X, FRESH = default_rng(0).uniform(-1, 1, (2, 3000, 3))
DOSES = np.array([0, 0.3, 1, 2.5, 7, 20, 55])
LAWS = {
    "normal": lambda x: stats.norm(3 * x[:, 0], np.exp(x[:, 1])),
    "noisy at both ends": lambda x: stats.norm(3 * x[:, 0], 0.2 + 2 * x[:, 2] ** 2),
    "heavy": lambda x: stats.t(3, 3 * x[:, 0]),
    "amounts": lambda x: stats.gamma(2, scale=np.exp(x[:, 0])),
    "counts": lambda x: stats.poisson(np.exp(1 + x[:, 0])),
    "rare counts": lambda x: stats.poisson(np.exp(x[:, 0] - 2)),
    "ratings": lambda x: stats.binom(5, special.expit(2 * x[:, 0]), loc=1),
    "two values": lambda x: stats.bernoulli(special.expit(2 * x[:, 0]), loc=1000),
}
RECORDED = {
    "censored": lambda rng: (X[:, 0] + rng.normal(0, 0.5, 3000)).clip(-0.7, 0.8),
    "mostly zero": lambda rng: (rng.random(3000) < 0.3 + X[:, 1] / 5) * rng.gamma(3, 2 + X[:, 0]),
    "doses": lambda rng: DOSES[rng.binomial(6, special.expit(X[:, 0]))],
    "hours": lambda rng: np.where(rng.random(3000) < 0.4, 40, rng.poisson(35 + 9 * X[:, 0])),
}


@cache
def fitted(name, Regressor=Single):
    rng = default_rng(1)
    y = LAWS[name](X).rvs(random_state=rng) if name in LAWS else RECORDED[name](rng)
    return Regressor().fit(X, y)


@pytest.mark.parametrize(
    ("name", "Regressor"),
    [
        *((name, Single) for name in LAWS),
        ("normal", Additive),
        ("counts", Additive),
        ("normal", Multi),
    ],
)
def test_the_likelihood_is_nearly_that_of_the_truth(name, Regressor):
    truth, law = LAWS[name](FRESH), fitted(name, Regressor).predict_distribution(FRESH)
    y = truth.rvs(random_state=2)
    if hasattr(truth, "pmf"):
        assert np.mean(truth.logpmf(y) - np.log(law.pmf(y))) < 0.03
    else:
        assert np.mean(truth.logpdf(y) - law.logpdf(y)) < 0.04
    assert np.abs(law.cdf(y) - truth.cdf(y)).mean() < 0.025


@pytest.mark.parametrize("name", [*LAWS, *RECORDED])
def test_every_method_describes_the_same_law(name):
    model = fitted(name)
    law = model.predict_distribution(FRESH[:4])
    draws = law.rvs((100_000, 4), random_state=0)
    assert_allclose(law.mean(), model.predict(FRESH[:4]), atol=1e-5)
    assert_allclose((draws.mean(axis=0) - law.mean()) / law.std(), 0, atol=0.015)
    assert_allclose(draws.std(axis=0), law.std(), rtol=0.05)
    at = draws[:20]
    assert_allclose(law.cdf(at), np.mean(draws[:, None] <= at, axis=0), atol=0.006)
    assert_allclose(law.pmf(at), np.mean(draws[:, None] == at, axis=0), atol=0.006)
    assert_allclose(law.cdf(at) + law.sf(at), 1)
    assert_allclose(law.ppf(law.cdf(at)), at, atol=1e-6)
    assert_allclose(law.isf(law.sf(at)), at, atol=1e-6)
    assert_array_equal(model.predict_interval(FRESH[:4], 0.8).T, law.interval(0.8))


@pytest.mark.parametrize("name", ["normal", "heavy", "amounts"])
def test_the_density_integrates_to_the_distribution_function(name):
    law = fitted(name).predict_distribution(FRESH[:3])
    grid = np.linspace(law.ppf(0.01), law.ppf(0.97), 50_000)
    assert_allclose(np.trapezoid(law.pdf(grid), grid, axis=0), 0.96, atol=2e-3)


def test_values_are_those_that_y_can_take():
    def draws(name):
        far = np.r_[FRESH[:200], 50 * FRESH[:200]]
        return fitted(name).predict_distribution(far).rvs((50, 400), random_state=0)

    assert set(draws("ratings").flat) == {1, 2, 3, 4, 5, 6}
    assert set(draws("two values").flat) == {1000, 1001}
    # Few rows have the top dose, so it is not taken for a ceiling.
    assert set(draws("doses")[draws("doses") <= 55]) == set(DOSES)
    assert fitted("doses").predict_distribution(FRESH).sf(55).mean() < 0.01
    assert not np.any(draws("counts") % 1)
    assert draws("amounts")[:, :200].min() > 0
    assert (draws("censored").min(), draws("censored").max()) == (-0.7, 0.8)
    assert fitted("censored").predict(50 * FRESH).max() <= 0.8


def test_each_atom_has_its_own_chance_in_each_row():
    zero = fitted("mostly zero").predict_distribution(FRESH).pmf(0)
    assert np.abs(zero - 0.7 + FRESH[:, 1] / 5).mean() < 0.025
    law, latent = fitted("censored").predict_distribution(FRESH), stats.norm(FRESH[:, 0], 0.5)
    assert np.abs(law.pmf(-0.7) - latent.cdf(-0.7)).mean() < 0.02
    assert np.abs(law.pmf(0.8) - latent.sf(0.8)).mean() < 0.02
    forty = 0.4 + 0.6 * stats.poisson.pmf(40, 35 + 9 * FRESH[:, 0])
    assert np.abs(fitted("hours").predict_distribution(FRESH).pmf(40) - forty).mean() < 0.03


def test_the_shape_changes_along_the_prediction():
    y = 5 * X[:, 0] + np.sign(X[:, 0]) * (default_rng(0).exponential(size=3000) - 1)
    law = Single().fit(X, y).predict_distribution([[-0.9, 0, 0], [0.9, 0, 0]])
    assert_allclose(law.mean() - law.median(), np.array([-1, 1]) * (1 - np.log(2)), atol=0.1)


def test_a_rate_is_a_count_over_its_exposure():
    rng = default_rng(0)
    exposure = np.exp(rng.uniform(0, 6, 3000))
    y = rng.poisson(0.1 * np.exp(X[:, 0] / 2) * exposure) / exposure
    model, new = Single().fit(X, y, exposure), np.array([3.0, 30, 200])
    law, counts = model.predict_distribution(np.zeros((3, 3)), new), np.arange(40)[:, None]
    assert_allclose(law.pmf(counts / new), stats.poisson.pmf(counts, 0.1 * new), atol=0.06)


def test_survey_weights_describe_the_population():
    rng = default_rng(0)
    y = (rng.random(3000) < 0.5) * rng.gamma(3, size=3000)
    model = Single().fit(X, y, np.where(y > 0, 1.1, 9.9))
    assert model.predict_distribution(FRESH).sf(0).mean() == pytest.approx(0.1, abs=0.015)


def test_an_exposure_needs_a_fit_that_had_some():
    with pytest.raises(ValueError, match="no unequal exposures"):
        fitted("normal").predict_interval(FRESH, sample_weight=np.ones(3000))


@pytest.mark.parametrize("Regressor", [Single, Additive])
def test_a_new_level_is_as_uncertain_as_the_levels_differ(Regressor):
    rng = default_rng(0)
    shops, effects = rng.integers(15, size=600), rng.normal(0, 3, 15)
    rows = pd.DataFrame({"shop": [f"s{k}" for k in shops]})
    model = Regressor().fit(rows, effects[shops] + rng.normal(0, 0.3, 600))
    known, new = model.predict_distribution(pd.DataFrame({"shop": ["s1", "other"]})).std()
    assert known < 0.5
    assert 0.6 < new / effects.std() < 1.5


def test_the_law_at_an_index_is_that_of_its_rows_together():
    model, y = fitted("normal"), LAWS["normal"](FRESH).rvs(random_state=0)
    low, high = model.link_interval(model.transform(FRESH), 0.9).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.025)


def test_arguments_broadcast_against_the_rows():
    model = fitted("mostly zero")
    law, levels = model.predict_distribution(FRESH[:5]), np.array([[0.5], [0.9], [np.nan]])
    quantiles = law.ppf(levels)
    assert (len(law), quantiles.shape, law.rvs().shape, np.shape(law[2].mean())) == (
        5,
        (3, 5),
        (5,),
        (),
    )
    assert np.isnan(quantiles[2]).all()
    assert_array_equal(law[3].ppf(levels[:, 0]), quantiles[:, 3])
    assert_array_equal(law[[4, 0]].ppf(levels), quantiles[:, [4, 0]])
    assert_allclose(model.predict_distribution(FRESH[[3]]).ppf(levels), quantiles[:, [3]])
    assert_array_equal(law.cdf([[-np.inf], [np.inf]]), np.tile([[0], [1]], 5))


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([-2, 0, 0, 0, 0.5, 1, 3, 1e4]), min_size=1, max_size=60),
    st.sampled_from([1e-9, 1, 1e12]),
)
def test_any_responses_give_a_proper_law(values, unit):
    y = unit * np.array(values, dtype=float)
    law = Single().fit(X[: len(y)], y).predict_distribution(np.r_[FRESH[:3], 1e6 * FRESH[:1]])
    levels = np.linspace(0.01, 0.99, 15)[:, None]
    quantiles = law.ppf(levels)
    assert np.isfinite([*quantiles, law.mean(), law.std()]).all()
    assert np.all(np.diff(quantiles, axis=0) >= 0)
    assert np.all(law.cdf(quantiles) > levels - 1e-3)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("Regressor", [Single, Additive])
def test_the_last_value_of_a_trend_is_no_ceiling(Regressor, noise):
    time = np.arange(1000.0)[:, None]
    y = (100 + time[:, 0] // 20 + noise * default_rng(0).normal(size=1000)).round()
    assert Regressor().fit(time, y).predict([[1200]])[0] == pytest.approx(160, abs=2)


def test_ratings_keep_their_scale_when_nothing_predicts_them():
    law = Single().fit(X, default_rng(0).integers(1, 6, 3000)).predict_distribution(FRESH[:9])
    assert_allclose(law.pmf(np.arange(7)[:, None]).mean(axis=1), [0, *[0.2] * 5, 0], atol=0.025)


@pytest.mark.parametrize("whole", [1, 100])
def test_shares_stay_below_the_whole(whole):
    means = special.expit(2.5 * X[:, 0])
    y = whole * default_rng(0).beta(10 * means + 1, 11 - 10 * means)
    law = Single().fit(X, y).predict_distribution(2 * FRESH)
    assert not law.sf(whole).any()


def test_a_very_skewed_amount_keeps_its_lower_tail():
    truth = stats.lognorm(2, scale=np.exp(X[:, 0]))
    law = Single().fit(X, truth.rvs(random_state=0)).predict_distribution(X)
    assert np.mean(law.cdf(truth.rvs(random_state=1)) < 0.02) == pytest.approx(0.02, abs=0.01)


def test_the_law_follows_the_prediction_away_from_an_atom():
    y = np.maximum(5 * X[:, 0] + default_rng(0).normal(size=3000), 0)
    model, far = Additive().fit(X, y), [[2, 0, 0], [30, 0, 0]]
    assert_allclose(model.predict_distribution(far).mean(), model.predict(far), rtol=1e-3)
    assert model.predict_distribution(far).pmf(0).max() < 0.01


def test_each_listed_value_gets_its_share():
    prices, cuts = np.array([5, 10, 20, 50, 100]), [-1.5, -0.5, 0.5, 1.5]
    y = prices[np.digitize(X[:, 0] + default_rng(0).normal(size=3000), cuts)]
    chances = Single().fit(X, y).predict_distribution(X).pmf(prices[:, None])
    assert_allclose(chances.mean(axis=1), np.mean(y == prices[:, None], axis=1), atol=0.04)
    assert_allclose(chances.sum(axis=0), 1)


@pytest.mark.parametrize("per", [1, 1000])
def test_claims_are_whole_at_any_exposure(per):
    rng = default_rng(0)
    years = np.where(rng.random(3000) < 0.6, 1, rng.uniform(0.05, 1, 3000))
    model = Single().fit(X, per * rng.poisson(0.3 * years) / years, years)
    claims = np.arange(4)[:, None]
    chances = model.predict_distribution(FRESH[:1], [0.7]).pmf(per * claims / 0.7)
    assert_allclose(chances, stats.poisson.pmf(claims, 0.21), atol=0.04)


def test_round_survey_weights_do_not_make_ratings_into_rates():
    rng = default_rng(0)
    y, weights = rng.binomial(10, 0.6, 3000) / 2, 10.0 * rng.integers(5, 50, 3000)
    law = Single().fit(X, y, weights).predict_distribution(X, weights)
    assert not np.any(law.rvs(random_state=0) % 0.5)


def test_intervals_widen_beyond_a_curve():
    y = X[:, 0] ** 2 + X[:, 1] + 0.05 * default_rng(0).normal(size=3000)
    inside, beyond = Additive().fit(X, y).predict_distribution([[1, 0, 0], [2, 0, 0]]).std()
    assert beyond > 5 * inside
