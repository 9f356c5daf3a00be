"""The report on a synthetic table finds the faults that are put into one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from skstructest.oracles import compare_tables
from skstructest.oracles._table_distances import nearest_distances
from skstructest.plotting import ComparisonDisplay


def people(seed, n=600):
    rng = np.random.default_rng(seed)
    age, noise = rng.normal(size=(2, n))
    return pd.DataFrame(
        {
            "name": [f"Person {seed}x{k}" for k in range(n)],
            "age": age,
            "pay $x$": np.where(rng.random(n) < 0.2, np.nan, age + noise / 2),
            "town": rng.choice(list("abc"), n),
            "hired": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(999, size=n), unit="D"),
        }
    )


REAL, FRESH, HOLDOUT = map(people, range(3))


@pytest.fixture(scope="module")
def honest():
    return compare_tables(REAL, FRESH, HOLDOUT)


def test_fresh_rows_look_as_the_report_says_fresh_rows_do(honest):
    assert honest.detection == pytest.approx(0.5, abs=0.05)
    assert honest.copies == (0, 0)
    assert all(0.025 < share < 0.12 for share in honest.near_copies)
    assert honest.identifiers == {"name": 0}
    for figures in (honest.margins, honest.pairs):
        synthetic, fresh = np.mean(list(figures.values()), axis=0)
        assert synthetic == pytest.approx(fresh, rel=0.35)


def test_the_distances_of_margins_are_kolmogorovs_and_the_total_variation(honest):
    assert honest.margins["age"][0] == pytest.approx(stats.kstest(REAL.age, FRESH.age).statistic)
    shares = REAL.town.value_counts(normalize=True) - FRESH.town.value_counts(normalize=True)
    assert honest.margins["town"][0] == pytest.approx(shares.abs().sum() / 2)


def test_lost_gaps_and_a_lost_relation_come_first():
    filled = compare_tables(REAL, FRESH.fillna({"pay $x$": 0.0}))
    assert next(iter(filled.margins)) == "pay $x$"
    shuffled = compare_tables(REAL, FRESH.assign(age=HOLDOUT.age))
    assert next(iter(shuffled.pairs)) == ("age", "pay $x$")
    assert shuffled.detection > 0.65


def test_copies_near_copies_and_real_names_are_counted():
    nudged = REAL[150:300].assign(age=REAL.age + 1e-6)
    report = compare_tables(REAL, pd.concat([REAL[:150], nudged, FRESH[:300]]))
    assert report.copies == (0.25, 0)
    assert report.near_copies[0] == pytest.approx(0.525, abs=0.02)
    assert report.identifiers == {"name": 0.5}


def test_fresh_values_of_one_column_are_no_near_copies():
    assert compare_tables(REAL[["age"]], FRESH[["age"]]).near_copies[0] < 0.1


def test_a_column_of_mostly_gaps_is_judged_by_its_values():
    sparse = [rows[["age"]].where(np.arange(600)[:, None] < 30) for rows in (REAL, FRESH)]
    assert compare_tables(sparse[0], sparse[1] + 100).margins["age"][0] == pytest.approx(1)


def test_codes_held_as_text_can_be_declared():
    tables = (
        pd.DataFrame({"zip": (10_000 + 20 * x.age).astype(int).astype(str)}) for x in (REAL, FRESH)
    )
    assert list(compare_tables(*tables, categorical_features=["zip"]).margins) == ["zip"]


def test_the_library_and_the_order_of_columns_change_nothing(honest):
    other = compare_tables(REAL, pl.from_pandas(FRESH.iloc[:, ::-1]), HOLDOUT)
    assert repr(other) == repr(honest)


@pytest.mark.parametrize(
    ("synthetic", "message"),
    [(FRESH.drop(columns="age"), "synthetic must have the columns"), (FRESH[:5], "needs 20")],
)
def test_a_table_that_cannot_be_compared_is_refused(synthetic, message):
    with pytest.raises(ValueError, match=message):
        compare_tables(REAL, synthetic)


def test_the_display_draws_the_figures_and_names_stay_text(honest):
    shown = ComparisonDisplay(honest).plot(Figure().subplots(1, 3))
    assert_allclose(shown.bars_[0].datavalues, [one[0] for one in honest.margins.values()])
    assert r"pay \$x\$" in [label.get_text() for label in shown.axes_[0].get_yticklabels()]
    lone = ComparisonDisplay.from_tables(REAL[["age"]], FRESH[["age"]], ax=Figure().subplots())
    assert len(lone.bars_[1]) == 0


@pytest.mark.parametrize("n_columns", [4, 600])
def test_nearest_distances_are_those_of_a_plain_loop(n_columns):
    rng, is_level = np.random.default_rng(0), np.arange(n_columns) % 4 > 0
    ranks = np.where(is_level, rng.integers(9, size=(30, n_columns)), rng.random((30, n_columns)))
    ranks[rng.random(ranks.shape) < 0.2] = np.nan

    def gower(x, y):
        apart = np.abs(np.nan_to_num(x, nan=0.5) - np.nan_to_num(y, nan=0.5))
        return np.mean(np.where(is_level, apart > 0, apart + (np.isnan(x) != np.isnan(y))))

    expected = [min(gower(x, y) for y in ranks[10:]) for x in ranks[:10]]
    assert nearest_distances(ranks[:10], ranks[10:], is_level) == pytest.approx(expected)
