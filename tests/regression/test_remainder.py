"""The additive models' remainder, as users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter

from skstructest import AdditiveIndexLepskiClassifier as Classifier
from skstructest import AdditiveIndexLepskiRegressor as Regressor
from skstructest.plotting import AdditiveDisplay
from skstructest.regression.index.remainder.corrections import Weighing

N = 1500
rng = np.random.default_rng(0)
ROWS, NOISE = rng.uniform(-1, 1, (2 * N, 5)), rng.normal(size=2 * N)
DEEP = 4 * ROWS[:, 1:4].prod(axis=1)  # no curve and no pair can follow it
TRUTH = ROWS[:, 0] + DEEP
X, NEW, Y = ROWS[:N], ROWS[N:], TRUTH[:N] + NOISE[:N] / 5


def error(model, rows=NEW, truth=TRUTH):
    return np.mean((model.predict(rows) - truth[N:]) ** 2) / np.var(truth)


@pytest.fixture(scope="module")
def model():
    return Regressor().fit(X, Y)


def test_it_learns_what_pairs_miss_and_leaves_the_curves_alone(model):
    readable = Regressor(remainder=False).fit(X, Y)
    assert error(model) < 0.015 < 0.4 < error(readable)
    assert list(model.term_names_) == [*readable.term_names_, "remainder"]
    assert model.term_columns_[-1] == (0, 1, 2, 3, 4)
    ours, theirs = (np.array(one.explain(NEW, return_std=True)) for one in (model, readable))
    assert_allclose(ours[..., :-1], theirs, atol=1e-9)
    assert_allclose(model.link(model.intercept_ + ours[0].sum(axis=1)), model.predict(NEW))


def test_the_summary_says_how_large_it_is_and_what_it_uses(model):
    summary = model.summary(list("abcde"))
    assert summary["importance"][-1] == pytest.approx(DEEP.std(), rel=0.1)
    assert summary["remainder_share"][-1] == pytest.approx(DEEP.var() / TRUTH.var(), abs=0.05)
    assert sorted(one[0] for one in summary["remainder_columns"][-1].split(", ")) == list("bcd")
    assert f"The remainder is {summary['remainder_share'][-1]:.0%} of the fit" in str(summary)
    assert model.feature_importances_[:4].min() > 5 * model.feature_importances_[4]


def test_the_display_says_so_too(model):
    display = AdditiveDisplay.from_estimator(model, X, terms=2)
    panel, share = display.axes_[2], model.summary()["remainder_share"][-1]
    assert f"{share:.0%} of the fit" in panel.get_xlabel()
    assert {label.get_text() for label in panel.get_yticklabels()[:3]} == {"x1", "x2", "x3"}
    assert sum(bar.get_width() for bar in display.bars_) == pytest.approx(1)
    assert AdditiveDisplay.from_estimator(model, X, terms=["x0"]).bars_ is None


def test_intervals_cover_and_widen_where_it_fades(model):
    for kind, target, most in ("response", TRUTH + NOISE / 5, 0.93), ("mean", TRUTH, 0.99):
        low, high = model.predict_interval(NEW, 0.9, kind=kind).T
        assert 0.87 < np.mean((low < target[N:]) & (target[N:] < high)) < most
    far = NEW[:50] * [1, 1, 0, 1, 1] + [0, 0, 4, 0, 0]
    effects, errors = model.explain(far, return_std=True)
    assert_allclose(effects[:, -1], 0, atol=1e-6)
    assert_allclose(errors[:, -1], DEEP.std(), rtol=0.15)


def test_a_prediction_depends_on_its_row_alone(model):
    expected = model.predict(NEW[:20])
    assert_allclose([model.predict(row[None])[0] for row in NEW[:20]], expected, atol=1e-9)
    assert_allclose(model.predict(sparse.csr_array(NEW))[:20], expected, atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW[:20]), expected)


def test_the_fit_ignores_order_units_and_workers(model):
    units = np.array([1e-9, 1, 1e12, 3, 1])
    other = Regressor(n_jobs=2).fit(X[::-1] * units + 5 * units, 1e6 * Y[::-1])
    assert_allclose(other.predict(NEW * units + 5 * units) / 1e6, model.predict(NEW), atol=1e-3)


def test_counts_are_repeated_rows_and_a_copy_is_no_neighbour():
    counts = 1 + np.arange(500) % 3
    counted = Regressor().fit(X[:500], Y[:500], counts)
    repeated = Regressor().fit(X[:500].repeat(counts, 0), Y[:500].repeat(counts))
    assert_allclose(counted.predict(NEW), repeated.predict(NEW), atol=1e-6)
    assert error(counted) < 0.03
    copies = Regressor().fit(X[:500].repeat(counts, 0), NOISE[:500].repeat(counts))
    assert "remainder" not in copies.term_names_


@pytest.mark.parametrize("seed", range(4))
def test_it_stays_out_of_an_additive_table_unless_forced(seed):
    y = np.sin(3 * X[:600, seed]) + np.random.default_rng(seed).standard_t(3 + 9 * seed, 600) / 2
    assert "remainder" not in Regressor().fit(X[:600], y).term_names_
    forced = Regressor(remainder=True).fit(X[:600], y)
    assert forced.term_names_[-1] == "remainder"
    assert error(forced, truth=np.sin(3 * ROWS[:, seed])) < 0.06


def test_chosen_interactions_are_the_only_ones():
    assert "remainder" not in Regressor(interactions=None).fit(X, Y).term_names_
    assert error(Regressor(interactions=None, remainder=True).fit(X, Y)) < 0.015


def test_a_remainder_that_cannot_be_is_refused():
    with pytest.raises(ValueError, match="remainder must be 'auto', True or False"):
        Regressor(remainder="yes").fit(X, Y)
    with pytest.raises(ValueError, match="remainder=True needs a column"):
        Regressor(remainder=True, linear_features=[0]).fit(X[:, :1], Y)


def test_constrained_columns_keep_their_promises():
    model = Regressor(linear_features=[0], monotonic_cst={4: -1}).fit(X, Y - X[:, 4] ** 3)
    assert model.term_columns_[-1] == (1, 2, 3)
    moved = model.transform(NEW + np.eye(5)[0]) - model.transform(NEW)
    assert np.ptp(moved) < 1e-9
    assert np.all(model.predict(NEW + np.eye(5)[4] / 50) <= model.predict(NEW) + 1e-12)
    assert error(model, truth=TRUTH - ROWS[:, 4] ** 3) < 0.02


def test_the_rows_of_a_group_do_not_vouch_for_each_other():
    groups = np.arange(600) % 60
    rows, y = X[groups] + NEW[:600] / 100, X[groups, 0] + NOISE[groups] + NOISE[N : N + 600] / 5
    assert Regressor().fit(rows, y).term_names_[-1] == "remainder"
    assert "remainder" not in Regressor().fit(rows, y, groups=groups).term_names_


@pytest.mark.parametrize("loss", ["poisson", "gamma", "huber"])
def test_it_follows_the_loss(loss):
    rng, means = np.random.default_rng(1), 5 * np.exp(TRUTH / 2)
    y = {
        "poisson": rng.poisson(means),
        "gamma": means * rng.gamma(8, 1 / 8, 2 * N),
        "huber": means + rng.standard_cauchy(2 * N) / 2,
    }[loss][:N]
    errors = [
        error(Regressor(loss=loss, remainder=r).fit(X, y), truth=means) for r in ("auto", False)
    ]
    assert errors[0] < 0.4 * errors[1]


def test_a_link_that_mimics_the_interaction_gives_way():
    rows = np.random.default_rng(0).uniform(-1, 1, (3 * N, 30))
    truth = rows[:, :4].sum(axis=1) / 2 + 4 * rows[:, 1] * rows[:, 2] * np.sin(3 * rows[:, 3])
    model = Regressor().fit(rows[N:], truth[N:] + NOISE / 5)
    assert np.mean((model.predict(rows[:N]) - truth[:N]) ** 2) < 0.03


def test_it_reads_categories_gaps_and_dates():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((500 * ROWS[:, 1]).round(), unit="D")
    frame = pd.DataFrame({"day": days, "size": ROWS[:, 2], "price": ROWS[:, 0]})
    frame = frame.assign(kind=np.where(ROWS[:, 3] > 0, "new", "old"))
    frame.loc[ROWS[:, 4] > 0, "price"] = np.nan
    truth = 3 * ROWS[:, 1] * ROWS[:, 2] * np.sign(ROWS[:, 3]) * np.where(ROWS[:, 4] > 0, 1, -1)
    model = Regressor().fit(frame[:N], truth[:N] + NOISE[:N] / 5)
    assert error(model, frame[N:], truth) < 0.05
    assert np.abs(model.predict(frame[N:].assign(kind=None))).max() < 4


@pytest.mark.parametrize("cuts", [[0], [-0.3, 0.3]])
def test_classes(cuts):
    labels = np.digitize(DEEP, cuts)
    model = Classifier().fit(X, labels[:N])
    assert model.score(NEW, labels[N:]) > 0.87
    chances = model.link(model.intercept_ + model.explain(NEW).sum(axis=1)).reshape(N, -1)
    chances = chances if len(cuts) > 1 else np.c_[1 - chances, chances]
    assert_allclose(chances / chances.sum(axis=1, keepdims=True), model.predict_proba(NEW))
    assert model.predict_proba(NEW).max(axis=1).mean() == pytest.approx(
        model.score(NEW, labels[N:]), abs=0.03
    )


@pytest.mark.parametrize("seed", range(3))
def test_it_does_not_carry_the_last_days_noise_into_a_forecast(seed):
    x, shocks = np.random.default_rng(seed).normal(size=(2, 1100))
    frame = pd.DataFrame({"x": x, "day": pd.date_range("2020", periods=1100)})
    y = x + lfilter([0.4], [1, -0.9], shocks)  # the noise is forgotten within a month
    remainder = Regressor(remainder=True).fit(frame[:1000], y[:1000]).explain(frame)[:, -1]
    assert np.abs(remainder[1050:]).max() < 0.15 * remainder[:1000].std()


def test_a_gap_where_there_was_none_silences_it(model):
    effects, errors = model.explain(NEW * [1, np.nan, 1, 1, 1], return_std=True)
    assert effects[:, -1].std() < 0.03
    assert errors[:, -1].mean() > 0.85 * DEEP.std()


@pytest.mark.parametrize("mark", [1, -1e30])
def test_a_flag_may_be_a_mark_or_a_gap(mark):
    rows = np.c_[ROWS[:, :4], np.where(ROWS[:, 4] > 0, mark, np.nan)]
    truth = DEEP * np.sign(ROWS[:, 4])
    assert error(Regressor().fit(rows[:N], truth[:N] + NOISE[:N] / 5), rows[N:], truth) < 0.05


def test_survey_weights_do_not_widen_the_intervals():
    low, high = Regressor().fit(X, Y, np.exp(NOISE[N:])).predict_interval(NEW, 0.9).T
    y = TRUTH[N:] + NOISE[N:] / 5
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("values", [(0, 1), (3, 5), ("control", "treated")])
def test_the_effect_of_a_treatment_that_goes_with_the_interaction(values):
    treated = DEEP[:N] + NOISE[N:] / 2 > 0
    frame = pd.DataFrame(X).add_prefix("x").assign(arm=np.take(values, treated))
    effect = 0.5 if values == (3, 5) else 1
    ours, readable = (
        Regressor(remainder=r).fit(frame, Y + treated).summary() for r in ("auto", False)
    )
    assert readable["marginal_effect_lower"][5] > 1.3 * effect
    assert ours["marginal_effect"][5] == pytest.approx(effect, rel=0.1)


def test_a_better_link_is_no_reason_to_hold_the_rows():
    weighing = Weighing(np.ones(4), deviance=80.0, uncorrected=81.0, cost=10.0)
    assert weighing.share(readable_deviance=100.0) == 0
    assert weighing._replace(uncorrected=120.0).share(readable_deviance=100.0) == 0.75


@pytest.mark.parametrize("seed", range(3))
def test_it_corrects_amounts_that_are_wrong_by_orders_of_magnitude(seed):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (1000, 3))
    amounts = np.exp(6 * np.tanh(6 * rows.prod(axis=1) - 1) + rng.normal(size=1000))
    fitted = Regressor(loss="gamma", remainder=True).fit(rows[:500], amounts[:500])
    ratios = amounts[500:] / fitted.predict(rows[500:])
    # The true means would score 0.5.
    assert np.mean(ratios - 1 - np.log(ratios)) < 1.2
