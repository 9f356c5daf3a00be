"""Neither a sample nor a saved model names anyone, or gives back what one person holds."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold

from skstructest import BlockSteinDensity

NAMES = [f"Passenger {k}" for k in range(200)]
AGES = np.random.default_rng(0).uniform(1, 80, 200).round()


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"name": NAMES, "age": AGES}),
        pd.DataFrame({"name": pd.Categorical(NAMES), "age": AGES}),
        pd.DataFrame({"name": pd.array([f" {name}" for name in NAMES], "string"), "age": AGES}),
        pl.DataFrame({"name": pl.Series(NAMES, dtype=pl.Enum(NAMES)), "age": AGES}),
        pl.DataFrame({"name": pl.Series(NAMES, dtype=pl.Categorical), "age": AGES}),
        pa.table({"name": pa.array(NAMES).dictionary_encode(), "age": AGES}),
        np.array([NAMES, AGES], dtype=object).T,
    ],
    ids=["text", "categorical", "padded", "enum", "polars", "dictionary", "array"],
)
def test_names_are_made_up_and_not_stored(table):
    model = BlockSteinDensity().fit(table)
    assert b"Passenger" not in pickle.dumps(model)
    drawn = model.sample(300, 0)
    assert type(drawn) is type(table)
    names = drawn[:, 0] if isinstance(drawn, np.ndarray) else np.asarray(drawn["name"])
    assert len(set(names)) == 300
    assert all(name.startswith("synthetic-") for name in names)
    assert np.isfinite(model.score_samples(drawn)).all()


def test_namesakes_are_forgotten_but_a_word_for_unknown_is_kept():
    names = [*NAMES[:130], *NAMES[:10], *["unknown"] * 40, *[None] * 20]
    model = BlockSteinDensity().fit(pd.DataFrame({"name": names, "age": AGES}))
    assert b"Passenger" not in pickle.dumps(model)
    drawn = model.sample(4000, 0).name
    assert_allclose([np.mean(drawn == "unknown"), drawn.isna().mean()], [0.2, 0.1], atol=0.025)


def test_a_table_of_counts_lists_each_level_once_and_names_nobody():
    table = pd.DataFrame({"town": list("abcdef")})
    model = BlockSteinDensity().fit(table, sample_weight=[50, 40, 30, 20, 10, 10])
    assert set(model.sample(500, 0).town) == set("abcdef")


@pytest.mark.parametrize("n_columns", [1, 2])
def test_a_round_price_that_one_house_has_returns_no_more_often_than_another(n_columns):
    rng = np.random.default_rng(0)
    steps = rng.choice([1, 500], 1600, p=[0.2, 0.8])
    prices = (rng.lognormal(12, 0.5, 1600) / steps).round() * steps
    table, (own, other) = np.c_[prices, rng.normal(size=1600)][:800], np.split(prices, 2)
    drawn = BlockSteinDensity().fit(table[:, :n_columns]).sample(8000, 0)[:, 0]
    values, counts = np.unique(prices, return_counts=True)
    lone = values[(counts == 1) & (values % 500 == 0)]
    rates = [
        np.isin(drawn, one).sum() / len(one)
        for one in (np.intersect1d(lone, x) for x in (own, other))
    ]
    assert rates[0] < 1.4 * rates[1]


def test_a_price_that_is_nearly_round_is_not_returned():
    rng = np.random.default_rng(0)
    steps = rng.choice([5, 500], 1500, p=[0.2, 0.8])
    prices = (rng.lognormal(12, 0.4, 1500) / steps).round() * steps
    prices[:3] = nearly = [419_005, 376_495, 441_505]
    assert np.isin(BlockSteinDensity().fit(prices[:, None]).sample(100_000, 0), nearly).sum() < 5


def visits(n_patients, n_visits=16):
    rng = np.random.default_rng(0)
    height = rng.normal(170, 9, n_patients)
    patients = pd.DataFrame(
        {
            "id": [f"Patient {k}" for k in range(n_patients)],
            "sex": rng.choice(["f", "m"], n_patients),
            "age": rng.integers(20, 80, n_patients),
            "height": height.round(),
            "weight": (height - 100 + rng.normal(0, 8, n_patients)).round(1),
        }
    )
    rows = patients.iloc[np.arange(n_patients).repeat(n_visits)].reset_index(drop=True)
    return rows.assign(dose=rng.gamma(2, 1, len(rows)) + rows.weight / 10)


@pytest.mark.parametrize("n_patients", [5, 32, 150])
def test_patients_do_not_reappear(n_patients):
    table, traits = visits(n_patients), ["sex", "age", "height", "weight"]
    model = BlockSteinDensity().fit(table, groups=table.id)
    assert b"Patient" not in pickle.dumps(model)
    drawn = model.sample(len(table), 0)
    assert (
        len(table[traits].drop_duplicates().merge(drawn[traits].drop_duplicates()))
        <= n_patients / 25
    )
    assert_allclose(drawn.dose.mean(), table.dose.mean(), rtol=0.05)


def test_groups_keep_what_is_true_of_many():
    table = visits(150)
    drawn = BlockSteinDensity().fit(table, groups=table.id).sample(5000, 0)
    numbers = ["age", "height", "weight", "dose"]
    assert_allclose(drawn[numbers].corr(), table[numbers].corr(), atol=0.12)


def test_one_column_does_not_return_a_groups_value():
    table = visits(32)
    drawn = BlockSteinDensity().fit(table[["weight"]], groups=table.id).sample(3000, 0)
    near = np.unique(np.r_[table.weight + 0.1, table.weight - 0.1].round(1))
    assert np.isin(drawn, table.weight).mean() < 0.75 * np.isin(drawn, near).mean()


def test_a_level_or_a_combination_that_is_one_groups_is_not_reproduced():
    rng, person = np.random.default_rng(0), np.arange(300).repeat(10)
    job = rng.integers(20, size=300)
    town = np.append((job[0] + 7) % 20, job[1:])
    illness = np.append("Rare disease", rng.choice(["flu", "cold"], 299))
    people = pd.DataFrame({"job": job, "town": town}).astype(str).add("x").assign(illness=illness)
    drawn = BlockSteinDensity().fit(people.iloc[person], groups=person).sample(30_000, 0)
    assert set(drawn.illness) == {"flu", "cold"}
    assert np.mean(drawn.job == drawn.town) > 0.95
    # The row's own share would give 100.
    assert np.sum((drawn.job == people.job[0]) & (drawn.town == people.town[0])) < 15


def test_names_beside_a_placeholder_are_names():
    model = BlockSteinDensity().fit(pd.DataFrame({"name": NAMES[:40] + ["unknown"] * 160}))
    assert b"Passenger" not in pickle.dumps(model)


def test_a_table_of_shares_keeps_its_levels():
    towns, shares = pd.DataFrame({"town": list("abc")}), [0.6, 0.3, 0.1]
    model = BlockSteinDensity().fit(towns, sample_weight=shares)
    assert_allclose(model.pdf(towns), shares, rtol=0.1)


def test_withholding_one_groups_level_keeps_the_columns_type():
    table = visits(32).assign(ill=lambda rows: rows.id == "Patient 3")
    table["ward"] = pd.Categorical(np.where(table.ill, "Isolation", table.sex), ordered=True)
    model = BlockSteinDensity().fit(table, groups=table.id)
    drawn = model.sample(2000, 0)
    assert b"Isolation" not in pickle.dumps(model)
    assert drawn.ill.dtype == bool
    assert not drawn.ill.any()
    assert drawn.ward.cat.ordered
    assert set(drawn.ward) == {"f", "m"}


@pytest.mark.parametrize("n_columns", [1, 2])
def test_the_only_debt_is_not_given_away(n_columns):
    person = np.arange(40).repeat(20)
    table = np.c_[(person == 3) * 73412.57, np.random.default_rng(0).normal(size=800)]
    drawn = BlockSteinDensity().fit(table[:, :n_columns], groups=person).sample(5000, 0)
    assert not np.isclose(drawn[:, 0], 73412.57, rtol=1e-9).any()


def test_draws_below_zero_do_not_become_the_lowest_salary():
    salaries = np.array([[6137.47], [27147.32], [61110.25]])
    drawn = BlockSteinDensity().fit(salaries).sample(5000, 0)
    assert drawn.min() >= 0
    assert not np.isin(drawn, salaries).any()


def test_one_group_is_refused():
    with pytest.raises(ValueError, match="groups holds one group"):
        BlockSteinDensity().fit(visits(5), groups=np.zeros(80))


def test_a_search_routes_its_groups_to_the_fit():
    table = visits(12, 4)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(BlockSteinDensity(), {}, cv=GroupKFold(2)).fit(table, groups=table.id)
    assert not search.best_estimator_.sample(50, 0).id.isin(table.id).any()
