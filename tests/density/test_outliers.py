"""The outlier detector as users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from skstructest import BlockSteinOutlierDetector
from skstructest._table.read import read_queries


def parcels(n, seed=0):
    """A weight, a price that follows it, an unrelated distance, and a depot within a region."""
    rng = np.random.default_rng(seed)
    weight, depot = rng.normal(10, 2, n), rng.choice(["N1", "N2", "S1"], n)
    numbers = {"weight": weight, "price": 3 * weight + rng.normal(size=n), "km": rng.gamma(4, 9, n)}
    return pd.DataFrame(numbers).assign(depot=depot, region=[one[0] for one in depot])


def flagged(detector, rows):
    return np.mean(detector.predict(rows) == -1)


@pytest.fixture(scope="module")
def detector():
    return BlockSteinOutlierDetector().fit(parcels(2000))


@pytest.mark.filterwarnings("ignore:false_alarm_rate")
@parametrize_with_checks([BlockSteinOutlierDetector()])
def test_common_checks(estimator, check):
    check(estimator)


def test_the_rate_holds_on_fresh_rows_and_on_the_training_rows(detector):
    assert flagged(detector, parcels(5000, seed=1)) == pytest.approx(0.05, abs=0.015)
    assert flagged(detector, parcels(2000)) == pytest.approx(0.05, abs=0.002)


def test_the_rate_holds_for_few_rows_of_many_columns():
    rng = np.random.default_rng(0)
    fits = (BlockSteinOutlierDetector(0.2).fit(rng.normal(size=(60, 10))) for _ in range(8))
    assert 0.12 < np.mean([flagged(one, rng.normal(size=(500, 10))) for one in fits]) < 0.25


@pytest.mark.parametrize("column", ["weight", "km", "depot"])
def test_a_gap_raises_no_alarm_and_takes_no_blame(detector, column):
    rows = parcels(2000, seed=1).assign(**{column: np.nan})
    assert 0.02 < flagged(detector, rows) < 0.08
    assert not detector.explain(rows[:5])[:, list(rows).index(column)].any()


@pytest.mark.parametrize(
    ("spoil", "culprits"),
    [
        ({"km": 900}, [2]),
        ({"km": 1e300}, [2]),
        ({"price": lambda rows: rows.price + 12}, [0, 1]),
        ({"depot": "W9"}, [3]),
        ({"region": lambda rows: rows.region.map({"N": "S", "S": "N"})}, [3, 4]),
    ],
    ids=["far", "absurd", "off the line", "new level", "wrong pair"],
)
def test_errors_are_flagged_and_blamed_on_their_cells(detector, spoil, culprits):
    rows = parcels(100, seed=1).assign(**spoil)
    assert flagged(detector, rows) > 0.95
    assert np.isin(detector.explain(rows).argmax(axis=1), culprits).mean() > 0.95


def test_a_row_scores_alike_alone_and_among_others(detector):
    rows = parcels(20, seed=1)
    alone = [detector.score_samples(rows[j : j + 1])[0] for j in range(20)]
    assert_allclose(alone, detector.score_samples(rows), atol=1e-10, rtol=0)


def test_an_ordinary_cell_takes_almost_no_blame(detector):
    blames = detector.explain(parcels(500, seed=1))
    assert blames.min() >= 0
    assert np.quantile(blames, 0.9) < 0.05


@pytest.mark.parametrize("is_asked_of_men", [True, False])
def test_entry_errors_are_flagged_at_a_low_rate_beside_a_long_tail(is_asked_of_men):
    rng = np.random.default_rng(0)
    sex, loan = rng.choice(["f", "m"], 3500), rng.integers(10, 400, 3500) * 100
    is_pregnant = pd.Series(np.where((sex == "f") & (rng.random(3500) < 0.1), "yes", "no"))
    rows = pd.DataFrame({"sex": sex, "loan": loan, "income": rng.lognormal(10, 1.2, 3500)})
    rows["pregnant"] = is_pregnant.where((sex == "f") | is_asked_of_men)
    detector, fresh = BlockSteinOutlierDetector(0.01).fit(rows[:3000]), rows[3000:]
    assert flagged(detector, fresh) < 0.025
    assert flagged(detector, fresh.assign(loan=-999)) > 0.95
    assert flagged(detector, fresh.assign(sex="m", pregnant="yes")) > 0.95


def test_suggest_mends_one_cell_of_each_flagged_row(detector):
    rows = parcels(200, seed=1).set_axis(range(1000, 1200))
    wrong = rows.assign(price=rows.price.mask(rows.index % 4 == 0, 999))
    wrong.loc[rows.index % 4 == 1, "depot"] = "W9"
    mended, is_flagged = detector.suggest(wrong), detector.predict(wrong) == -1
    assert mended.dtypes.equals(wrong.dtypes)
    assert_array_equal((mended != wrong).sum(axis=1), is_flagged)
    assert np.mean(np.abs(mended.price - 3 * rows.weight)[::4]) < 0.6
    assert np.mean(mended.depot.str[0][1::4] == rows.region[1::4]) > 0.95


def test_suggest_leaves_gaps_and_gives_values_that_the_column_could_hold():
    counts = np.random.default_rng(0).poisson(20, (500, 1)) * [1, 2, 1] + [0, 0, 5]
    detector = BlockSteinOutlierDetector().fit(counts)
    assert_allclose(detector.suggest([[20, 400, np.nan]]), [[20, 40, np.nan]], atol=2)
    assert detector.suggest(np.array([[20, 40, -999]])).dtype == int


def test_the_discriminant_is_bayess_rule_under_its_own_normal_law(detector):
    cells, rows = detector.model_.cells, parcels(3, seed=1)
    grid, expert = cells.grid, cells.folds[0].experts[0]
    bins = grid.bins(read_queries(detector, rows).T)
    mean, whitener = expert.normal.coefficients[0, :, 0], expert.normal.whiteners[0]
    covariance, own = np.linalg.inv(whitener.T @ whitener), grid.owners == 1
    joint = stats.multivariate_normal(mean, covariance)
    alone = stats.multivariate_normal(mean[own], covariance[own][:, own])
    found, expected = expert.log_factors(grid, bins)[:, grid.spans[1]], []
    for tried in range(grid.sizes[1]):
        bins[1] = tried
        points = grid.points(bins).T
        expected.append(joint.logpdf(points) - alone.logpdf(points[:, own]))
    assert np.ptp(found - np.transpose(expected), axis=1).max() < 1e-6


def test_anomalies_among_the_training_rows_are_found_despite_an_absurd_one():
    X = np.random.default_rng(0).normal(size=(600, 4))
    X[:25] = 4 + X[:25] / 3
    X[25, 0] = 1e12
    scores = BlockSteinOutlierDetector().fit(X).score_samples(X)
    assert roc_auc_score(np.arange(600) > 25, scores) > 0.97


def test_units_order_and_pickling_change_no_decision():
    X, fresh = np.random.default_rng(0).gamma(2, size=(2, 200, 3))
    plain = BlockSteinOutlierDetector().fit(X).decision_function(fresh)
    moved = pickle.loads(pickle.dumps(BlockSteinOutlierDetector().fit(1e6 * X[::-1] + 5e8)))
    assert_allclose(moved.decision_function(1e6 * fresh + 5e8), plain, atol=1e-4)


def test_common_rows_of_a_table_of_counts_are_never_flagged():
    rows = np.array([[0, 0], [1, 1], [0, 1], [1, 0]])
    detector = BlockSteinOutlierDetector().fit(rows, sample_weight=[600, 390, 9, 1])
    assert_array_equal(detector.predict(rows), [1, 1, -1, -1])


@pytest.mark.parametrize("rate", [0, -0.1, 0.51, np.nan, "5%"])
def test_a_rate_out_of_range_is_refused(rate):
    with pytest.raises((ValueError, TypeError), match="false_alarm_rate"):
        BlockSteinOutlierDetector(rate).fit(parcels(50))


def test_too_few_rows_are_told_how_many_are_needed():
    with pytest.warns(UserWarning, match="at least 99 rows"):
        BlockSteinOutlierDetector(0.01).fit(parcels(50))
    with pytest.raises(ValueError, match="at least 19 rows"):
        BlockSteinOutlierDetector().fit(parcels(1))
