"""The density of raw tables: text, gaps, totals, marginals and synthetic rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.neighbors import KernelDensity

from skstructest import BlockSteinDensity

TEAMS = {"legal": 0.1, "ops": 0.6, "sales": 0.3}
CENTRES = {"legal": 9.0, "ops": 0.0, "sales": 4.0}


def fit(X, weights=None, **params):
    return BlockSteinDensity(**params).fit(X, sample_weight=weights)


def staff(n, seed=0):
    """A team, a score that depends on it, a count, and a bonus that only sales can have."""
    rng = np.random.default_rng(seed)
    team = pd.Series(rng.choice(list(TEAMS), n, p=list(TEAMS.values())))
    score = team.map(CENTRES) + rng.normal(size=n)
    bonus = rng.lognormal(3, 0.5, n).round(2) * (team == "sales")
    return pd.DataFrame({"team": team, "score": score, "leave": rng.poisson(2, n), "bonus": bonus})


@pytest.fixture(scope="module")
def model():
    return fit(staff(1200))


def test_a_gap_is_summed_or_integrated_over():
    table = staff(1000)[["team", "score"]]
    model, grid = fit(table), np.linspace(-30, 40, 1401)
    slices = np.array([model.pdf(pd.DataFrame({"team": one, "score": grid})) for one in TEAMS])
    assert np.trapezoid(slices.sum(axis=0), grid) == pytest.approx(1, abs=2e-3)
    shares = model.pdf(pd.DataFrame({"team": list(TEAMS), "score": np.nan}))
    assert_allclose(shares, np.trapezoid(slices, grid), rtol=2e-3)
    assert_allclose(shares, table.team.value_counts(normalize=True)[list(TEAMS)], rtol=1e-3)
    alone = model.pdf(pd.DataFrame({"team": None, "score": grid}))
    assert_allclose(alone, slices.sum(axis=0), atol=1e-4)
    truth = sum(TEAMS[one] * stats.norm.pdf(grid, CENTRES[one]) for one in TEAMS)
    assert np.trapezoid(np.abs(alone - truth), grid) < 0.12


def test_gaps_at_fit_cost_only_the_cells_they_hide():
    truth = stats.multivariate_normal(cov=0.8 + 0.2 * np.eye(4), seed=0)
    X, fresh = truth.rvs(800), truth.rvs(2000)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    assert np.mean(truth.logpdf(fresh) - fit(X).score_samples(fresh)) < 0.06


def test_an_empty_row_scores_nan_and_is_skipped(model):
    rows = staff(3, seed=1).astype({"leave": float})
    rows.iloc[1] = np.nan
    scores = model.score_samples(rows)
    assert_array_equal(np.isnan(scores), [False, True, False])
    assert model.score(rows, sample_weight=[2, 1, 1]) == pytest.approx(2 * scores[0] + scores[2])


def test_a_row_with_many_gaps_is_scored_alike_in_any_company():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(600, 1)) + rng.normal(size=(600, 8))).round().clip(-2, 2)
    model, rows = fit(X), np.where(rng.random((30, 8)) < 0.6, np.nan, X[:30])
    assert_allclose(model.score_samples(rows), [model.score_samples([row])[0] for row in rows])
    rows = np.full((5, 8), np.nan)
    rows[:, 5] = np.arange(-2, 3)
    assert_allclose(model.pdf(rows), np.unique(X[:, 5], return_counts=True)[1] / 600, rtol=0.15)


def test_a_new_level_is_rarer_than_any_other(model):
    rows = pd.DataFrame({"team": ["legal", "new"], "score": np.nan, "leave": 2, "bonus": 0})
    rare, new = model.score_samples(rows)
    assert rare - 15 < new < rare - 3


def test_one_column_of_text_gets_its_frequencies():
    model = fit(pd.Series(["a"] * 300 + ["b"] * 100 + [None] * 100, name="kind"))
    assert_allclose(model.pdf(pd.DataFrame({"kind": ["a", "b"]})), [0.75, 0.25], rtol=1e-3)
    assert model.sample(2000, 0).kind.isna().mean() == pytest.approx(0.2, abs=0.03)
    assert not hasattr(model, "cdf")


def test_identifiers_cost_the_other_columns_nothing():
    table = staff(5000)[["team", "score"]]
    named = table.assign(name=[f"person {i}" for i in range(5000)])
    changes = fit(named).score_samples(named) - fit(table).score_samples(table)
    assert np.abs(changes).mean() < 0.05


def test_declared_codes_are_categories():
    codes = np.random.default_rng(0).choice([10.0, 500.0, 501.0], (300, 1))
    model = fit(codes, categorical_features=[0])
    assert model.pdf([[10], [500], [501]]).sum() == pytest.approx(1, abs=1e-3)
    assert set(model.sample(200, 0)[:, 0]) == {10, 500, 501}


@pytest.mark.parametrize("odd", [0.3, 0.01, 1e-9, 99])
def test_one_odd_cell_changes_little(odd):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=600), rng.random(600) < 0.3]
    before = fit(X).score_samples(X[1:])
    X[0, 1] = odd
    assert np.median(np.abs(fit(X).score_samples(X[1:]) - before)) < 0.05


def test_a_table_of_counts_equals_its_rows():
    rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    counts = np.array([4, 1, 2, 3]) * 10**8
    assert_allclose(fit(rows, counts).pdf(rows), counts / counts.sum(), rtol=1e-4)


def test_weak_dependence_among_many_answers_is_kept():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(2000, 1)) + 1.5 * rng.normal(size=(2000, 15)) > 0) * 1.0
    assert fit(X).sample(5000, 0).sum(axis=1).std() == pytest.approx(X.sum(axis=1).std(), rel=0.06)


@pytest.mark.parametrize("spoilt", [0, 1])
def test_totals_and_copies_add_nothing_to_a_score(spoilt):
    parts = np.random.default_rng(0).gamma(3, size=(400, 2))
    X = np.c_[parts, parts.sum(axis=1), 32 + 1.8 * parts[:, 0]]
    X[:spoilt, 2] += 1
    model = fit(X)
    assert np.abs(model.score_samples(X[1:]) - fit(parts).score_samples(parts[1:])).mean() < 0.1
    assert (
        model.score_samples(X[1:] + np.array([0, 0, 0.5, 0])) < model.score_samples(X[1:]) - 4
    ).all()
    drawn = model.sample(200, 0)
    assert_allclose(drawn[:, 2:], np.c_[drawn[:, :2].sum(axis=1), 32 + 1.8 * drawn[:, 0]])


def test_shares_of_a_whole_are_drawn_whole_and_not_negative():
    drawn = fit(np.random.default_rng(0).multinomial(100, [0.03, 0.5, 0.47], 300)).sample(2000, 0)
    assert_array_equal(drawn.sum(axis=1), 100)
    assert drawn.min() >= 0
    assert not (drawn % 1).any()


def test_synthetic_rows_could_have_been_recorded(model):
    drawn = model.sample(5000, 0)
    assert drawn.dtypes.equals(staff(5).dtypes)
    assert_allclose(
        drawn.team.value_counts(normalize=True)[list(TEAMS)], [0.1, 0.6, 0.3], atol=0.03
    )
    assert ((drawn.bonus > 0) == (drawn.team == "sales")).all()
    assert drawn.bonus.min() == drawn.leave.min() == 0
    assert_array_equal(drawn.bonus, drawn.bonus.round(2))
    assert_allclose(drawn.groupby("team").score.mean(), list(CENTRES.values()), atol=0.25)
    assert not drawn.score.isin(staff(1200).score).any()


def test_list_prices_recur_in_samples_and_leave_no_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    X[:75, 0] = 0.4321
    model = fit(X)
    assert np.mean(model.sample(10_000, 0)[:, 0] == 0.4321) == pytest.approx(0.05, abs=0.015)
    assert np.ptp(model.score_samples([[0.4321, 0], [0.41, 0], [0.45, 0]])) < 0.2


@pytest.mark.parametrize("dropped", [0, 1])
def test_wide_groups_of_dummies_stay_valid(dropped):
    rng = np.random.default_rng(0)
    dummies = np.eye(120)[rng.integers(120, size=400)][:, dropped:]
    drawn = fit(np.c_[rng.random(400) < 0.01, dummies]).sample(3000, 0)[:, 1:]
    assert set(np.unique(drawn)) == {0, 1}
    assert set(drawn.sum(axis=1)) <= set(dummies.sum(axis=1))


def test_gaps_are_drawn_where_the_data_have_them():
    table = staff(600)
    table["score"] = table.score.mask((table.team == "ops") & (np.arange(600) % 2 == 0))
    shares = fit(table).sample(4000, 0).groupby("team").score.agg(lambda x: x.isna().mean())
    assert_allclose(shares, [0, 0.5, 0], atol=0.05)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_each_library_gets_one_fit_and_its_own_frames(convert):
    table = staff(100).astype({"leave": "uint8"})
    table["team"] = " " + table.team
    model, reference = fit(convert(table)), fit(table)
    assert_allclose(model.score_samples(convert(table)), reference.score_samples(table))
    drawn = model.sample(50, 0)
    assert type(drawn) is type(convert(table))
    assert drawn.to_pandas().equals(reference.sample(50, 0))
    assert drawn.to_pandas().team.isin(table.team).all()


def test_draws_stay_within_an_integer_type():
    table = pd.DataFrame(np.random.default_rng(0).integers(200, 256, (60, 2)), dtype="uint8")
    assert fit(table).sample(3000, 0, as_frame=True).min(axis=None) > 100


def test_numbers_give_an_array_unless_a_frame_is_asked_for(model):
    numbers = fit(staff(50)[["score", "leave"]])
    assert numbers.sample(3, 0).dtype == float
    assert list(numbers.sample(3, 0, as_frame=True)) == ["score", "leave"]
    assert model.sample(3, 0, as_frame=False)[0, 0] in TEAMS
    assert model.sample(0).shape == (0, 4)
    with pytest.raises(ValueError, match="as_frame"):
        model.sample(3, as_frame="yes")


def test_a_marginal_scores_as_if_the_other_columns_were_gaps(model):
    rows, part = staff(20, seed=1), model.marginal(["score", "team"])
    blanked = model.score_samples(rows.assign(leave=np.nan, bonus=np.nan))
    assert_allclose(part.score_samples(rows[["score", "team"]]), blanked)
    assert list(part.sample(2, 0)) == ["score", "team"]
    assert part.marginal("team").pdf(pd.DataFrame({"team": ["ops"]})) == pytest.approx(
        0.6, abs=0.03
    )


def test_the_marginal_of_one_column_is_a_distribution(model):
    score, truth = model.marginal("score"), staff(20_000, seed=1).score
    assert stats.kstest(truth, score.cdf).statistic < 0.04
    assert score.ppf(score.cdf(2.0)) == pytest.approx(2)
    assert model.marginal([3]).ppf(0.5) == 0


def test_the_marginal_of_a_total_keeps_its_dependence():
    parts = np.random.default_rng(0).normal(size=(1000, 2))
    part = fit(np.c_[parts, parts.sum(axis=1)]).marginal([0, 2])
    truth = stats.multivariate_normal(cov=[[1, 1], [1, 2]], seed=0)
    fresh = truth.rvs(2000)
    assert np.mean(truth.logpdf(fresh) - part.score_samples(fresh)) < 0.03


@pytest.mark.parametrize("columns", [[], ["score", 1], "age", 7])
def test_a_marginal_needs_distinct_columns(model, columns):
    with pytest.raises(ValueError, match="columns"):
        model.marginal(columns)


def test_bounds_go_by_name_or_to_every_number():
    table = staff(200)[["team", "leave", "bonus"]]
    below = pd.DataFrame({"team": "ops", "leave": [-0.1, 1], "bonus": [0, -0.1]})
    by_name = fit(table, bounds={"bonus": (0, None)}).score_samples(below)
    assert_array_equal(np.isfinite(by_name), [True, False])
    assert_array_equal(fit(table, bounds=(0, None)).score_samples(below), -np.inf)
    for bounds, name in [
        ({"leave": (1, 99)}, "leave"),
        ({"team": (0, 1)}, "team"),
        ({"x": (0, 1)}, "x"),
    ]:
        with pytest.raises(ValueError, match=f"'{name}'"):
            fit(table, bounds=bounds)


def test_a_kernel_takes_booleans_and_refuses_text_and_gaps():
    table = pd.DataFrame({"x": np.arange(9.0), "flag": np.arange(9) > 4})
    expected = KernelDensity(bandwidth=1).fit(table).score_samples(table)
    assert_array_equal(fit(table, bandwidth=1).score_samples(table), expected)
    for spoilt in table.assign(x="a"), table.assign(x=np.nan):
        with pytest.raises(ValueError, match="'x'"):
            fit(spoilt, bandwidth=1)


@pytest.mark.parametrize("decimals", [0, 1])
def test_draws_have_the_last_digits_of_the_table(decimals):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[:, 0] = (X[:, 0].round(decimals) / 10).astype(np.float32)
    assert np.isin(fit(X).sample(1000, 0)[:, 0], X[:, 0]).mean() > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_mostly_agree_may_have_gaps(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    X[:, 2] = np.where(rng.random(300) < 0.04, X[:, 2], 2 * X[:, 0])
    X[rng.random(300) < 0.6, ::2] = np.nan
    drawn = fit(X).sample(2000, 0)
    assert np.nanmedian(np.abs(drawn[:, 2] - 2 * drawn[:, 0])) < 0.05


def test_booleans_that_are_set_once_join_their_group():
    dummies = pd.get_dummies(np.random.default_rng(0).integers(120, size=300))
    assert (dummies.sum() == 1).any()
    assert_array_equal(fit(dummies).sample(3000, 0).sum(axis=1), 1)


@pytest.mark.parametrize("shares", [[0.6, 0.6, 0, 0, 0, 0, 0, 0], [0, 0, *[0.48] * 6]])
def test_totals_are_found_among_many_gaps(shares):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 8)) < shares, np.nan, rng.normal(size=(300, 8)))
    X = np.c_[X, X[:, 0] + X[:, 1]]
    drawn = fit(X).sample(1000, 0)
    assert np.nanmax(np.abs(drawn[:, 0] + drawn[:, 1] - drawn[:, -1])) < 1e-9


def test_of_two_copies_the_fuller_keeps_its_dependence():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    X = np.c_[np.where(x > 0.3, np.nan, x), x, x + noise / 3]
    expected = stats.norm.logpdf(x) + stats.norm.logpdf(noise / 3, scale=1 / 3)
    assert fit(X).score(X) / 400 == pytest.approx(expected.mean(), abs=0.1)


def test_a_common_row_is_no_exception_to_a_total():
    parts = np.random.default_rng(0).poisson(20, size=(300, 2))
    X = np.r_[np.c_[parts, parts.sum(axis=1)], np.full((100, 3), 99)]
    drawn = fit(X).sample(2000, 0)
    assert (drawn == 99).all(axis=1).mean() == pytest.approx(0.25, abs=0.04)


def test_a_total_whose_term_is_mostly_missing_keeps_its_dependence():
    rng = np.random.default_rng(0)
    pay, bonus = rng.normal(50, 10, 400), np.where(rng.random(400) < 0.2, rng.random(400), np.nan)
    drawn = fit(np.c_[pay, bonus, pay + np.nan_to_num(bonus)]).sample(1000, 0)
    without = drawn[np.isnan(drawn[:, 1])]
    assert np.median(np.abs(without[:, 2] - without[:, 0])) < 0.25


def test_a_mask_is_not_read_as_positions():
    with pytest.raises(ValueError, match="names True, which is not a column"):
        fit(staff(50)[["team", "score"]]).marginal([True, False])
