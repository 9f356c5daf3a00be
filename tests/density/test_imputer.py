"""The imputer as users meet it."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skstructest import BlockSteinImputer, SingleIndexLepskiRegressor

both_ways = pytest.mark.parametrize("sample_posterior", [False, True])


def staff(n=400, seed=0):
    rng = np.random.default_rng(seed)
    team, years = rng.choice(["sales", "shop"], n), rng.integers(1, 30, n)
    columns = {
        "team": team,
        "floor": pd.Categorical(np.where(team == "sales", "top", "low"), ["low", "top"], True),
        "years": pd.array(years, "Int16"),
        "pay": (20 + years + 9 * (team == "sales") + rng.normal(size=n)).round(1).astype("float32"),
        "is_senior": pd.array(years > 15, "boolean"),
        "start": pd.Timestamp("2025-01-01", tz="Europe/Paris") - pd.to_timedelta(years * 365, "D"),
    }
    return pd.DataFrame(columns).set_axis(rng.integers(0, 50, n))


def blanked(rows, share=0.15, seed=1):
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < share)


@pytest.fixture(scope="module")
def imputer():
    return BlockSteinImputer().fit(staff())


@estimator_checks.parametrize_with_checks([BlockSteinImputer(add_indicator=True)])
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "name",
    [
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "global_output_transform_pandas",
        "transformer_get_feature_names_out_pandas",
    ],
)
def test_common_checks_of_names(name):
    getattr(estimator_checks, f"check_{name}")("BlockSteinImputer", BlockSteinImputer())


def test_means_are_those_of_a_normal_law():
    covariance, rng = 0.7 + 0.3 * np.eye(4), np.random.default_rng(0)
    imputer = BlockSteinImputer().fit(rng.multivariate_normal(np.zeros(4), covariance, 3000))
    rows = blanked(
        pd.DataFrame(rng.multivariate_normal(np.zeros(4), covariance, 100)), 0.4
    ).to_numpy()
    expected = rows.copy()
    for row in expected:
        gaps = np.isnan(row)
        row[gaps] = covariance[gaps][:, ~gaps] @ np.linalg.solve(
            covariance[~gaps][:, ~gaps], row[~gaps]
        )
    assert np.abs(imputer.transform(rows) - expected)[np.isnan(rows)].mean() < 0.05


@both_ways
def test_a_frame_comes_back_whole_in_its_own_types(sample_posterior):
    rows = blanked(staff())
    before, filled = (
        rows.copy(),
        BlockSteinImputer(sample_posterior=sample_posterior).fit_transform(rows),
    )
    assert_frame_equal(rows, before)
    assert_frame_equal(filled.mask(rows.isna().to_numpy()), rows)
    assert filled.notna().all(axis=None)
    assert np.mean((filled.team == "sales") == (filled.floor == "top")) > 0.99
    assert_allclose(filled.pay, filled.pay.round(1))
    assert np.median(np.abs(filled.pay - staff().pay)[rows.pay.isna()]) < 2


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_libraries_get_the_same_values(imputer, convert):
    rows = blanked(staff(50, 1)).reset_index(drop=True)
    filled = imputer.transform(table := convert(rows))
    assert filled.schema == table.schema
    assert_array_equal(filled.to_pandas().astype(object), imputer.transform(rows).astype(object))


@settings(max_examples=15)
@given(gaps=st.lists(st.booleans(), min_size=6, max_size=6), row=st.integers(0, 19))
def test_a_row_is_filled_alike_alone_and_among_others(imputer, gaps, row):
    rows = blanked(staff(20, 2))
    rows = rows.mask((np.arange(20) == row)[:, None] & gaps)
    assert_frame_equal(
        imputer.transform(rows[row : row + 1]), imputer.transform(rows)[row : row + 1]
    )


@pytest.mark.parametrize("gap", [np.nan, None])
@pytest.mark.parametrize("column", ["team", "floor", "is_senior", "years", "start"])
def test_a_whole_column_is_filled_whatever_type_its_gaps_have(imputer, column, gap):
    rows = staff(50, 1)
    found, truth = imputer.transform(rows.assign(**{column: gap}))[column], rows[column]
    if column in ("years", "start"):
        errors = found.astype(truth.dtype) - truth
        assert errors.abs().median() < truth.std() / 5
    else:
        assert np.mean(found.to_numpy() == truth.to_numpy()) > 0.9


def test_a_level_is_added_to_a_type_that_lacks_it(imputer):
    rows = staff(50, 1).assign(
        floor=lambda rows: pd.Categorical(rows.floor.astype(str).where(rows.floor == "low"))
    )
    assert list(imputer.transform(rows).floor) == list(staff(50, 1).floor)


def test_arrays_of_objects_and_new_levels_pass_through():
    rows = np.array([["a", 1.0, dt.date(2020, 1, 1)], ["b", 9.0, dt.date(2021, 1, 1)]] * 20, object)
    filled = BlockSteinImputer().fit(rows).transform([[" ", 9, None], ["c", None, None]])
    assert list(filled[0]) == ["b", 9, np.datetime64("2021-01-01")]
    assert filled[1, 0] == "c"


def test_no_identifier_is_invented_and_an_empty_column_stays_empty():
    rows = staff(100).assign(name=[None, *(f"n{j}" for j in range(99))], notes=np.nan)
    filled = BlockSteinImputer().fit_transform(rows)
    assert list(filled.name) == ["unknown", *rows.name[1:]]
    assert filled.notes.isna().all()


@both_ways
@pytest.mark.parametrize("means", [[20, 30, 2], [1, 1, 1]], ids=["smooth", "coarse"])
def test_totals_dummies_and_signs_hold(sample_posterior, means):
    rng = np.random.default_rng(0)
    parts, kind = rng.poisson(means, (600, 3)), rng.integers(3, size=600)
    whole = np.c_[parts, parts.sum(axis=1), np.eye(3)[kind]]
    rows = blanked(pd.DataFrame(whole[:200]), 0.4).to_numpy()
    filled = BlockSteinImputer(sample_posterior=sample_posterior).fit(whole).transform(rows)
    assert_array_equal(filled[:, :3].sum(axis=1), filled[:, 3])
    assert_array_equal(filled[:, 4:].sum(axis=1), 1)
    assert_array_equal(filled, filled.round().clip(0))


def test_an_absurd_cell_gives_no_absurd_neighbour(imputer):
    filled = imputer.transform(staff(3).assign(pay=[1e9, -1e30, 0], years=np.nan))
    assert filled.years.between(0, 60).all()


def test_imputations_differ_by_what_is_unknown_of_the_model():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    rows = np.c_[x, np.where(np.arange(500) < 125, x / 2 + noise, np.nan)]
    fits = (BlockSteinImputer(sample_posterior=True, random_state=k) for k in range(16))
    means = [one.fit_transform(rows)[:, 1].mean() for one in fits]
    # The mean of 375 unseen values, given 125. One model's draws alone would vary by half of this.
    assert np.std(means, ddof=1) == pytest.approx(0.75 * np.sqrt(1 / 125 + 1 / 375), rel=0.35)


def test_draws_keep_a_slope_when_gaps_follow_the_other_column():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 4000))
    y, is_seen = x / 2 + noise, rng.random(4000) < special.expit(-x)
    fits = (BlockSteinImputer(sample_posterior=True, random_state=k) for k in range(4))
    filled = [one.fit_transform(np.c_[x, np.where(is_seen, y, np.nan)])[:, 1] for one in fits]
    line = np.polyfit(x, np.mean(filled, axis=0), 1)
    assert_allclose(line, np.polyfit(x[is_seen], y[is_seen], 1), atol=0.03)


def test_draws_differ_between_rows_that_come_one_at_a_time():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    imputer = BlockSteinImputer(sample_posterior=True).fit(rows)
    assert np.std([imputer.transform([[x, np.nan]])[0, 1] for x in rows[:30, 0]]) > 0.6


def test_indicators_have_names_and_the_model_survives_a_pickle():
    rows = staff().assign(pay=lambda rows: rows.pay.mask(rows.years == 3))
    imputer = pickle.loads(pickle.dumps(BlockSteinImputer(add_indicator=True).fit(rows)))
    filled = imputer.set_output(transform="pandas").transform(rows)
    assert list(filled) == list(imputer.get_feature_names_out()) == [*rows, "missingindicator_pay"]
    assert_array_equal(filled.missingindicator_pay, rows.years == 3)
    with pytest.raises(ValueError, match="already has a column"):
        imputer.fit(filled.assign(pay=rows.pay))


def test_it_feeds_a_pipeline():
    rows = staff(200).drop(columns="start")
    model = make_pipeline(BlockSteinImputer(), SingleIndexLepskiRegressor())
    assert cross_val_score(model, blanked(rows.drop(columns="pay")), rows.pay, cv=2).min() > 0.8


@pytest.mark.parametrize("sample_posterior", [False, True])
def test_a_curve_levels_off_beyond_the_rows_and_does_not_fall_back(sample_posterior):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    imputer = BlockSteinImputer(sample_posterior=sample_posterior).fit(np.c_[x, x**2 + noise / 3])
    filled = imputer.transform(np.c_[[4, 5, 8, 100], np.full(4, np.nan)])
    assert_allclose(filled[:, 1], x.max() ** 2, rtol=0.3)
    assert filled[:, 0].tolist() == [4, 5, 8, 100]


@pytest.mark.parametrize("seed", range(3))
def test_one_vast_row_does_not_enter_the_fills_of_others(seed):
    rng = np.random.default_rng(seed)
    gifts = np.exp(2 + rng.normal(size=(600, 1)) / 2 + rng.normal(size=(600, 2)) / 3)
    high = np.c_[np.sort(gifts[:, 0])[-10:], np.full(10, np.nan)]
    filled = BlockSteinImputer().fit(np.r_[gifts, [[9000, 5000]]]).transform(high)
    assert filled[:, 1].max() < 1.5 * gifts[:, 1].max()
