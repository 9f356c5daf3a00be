import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skstructest import AdditiveIndexLepskiRegressor


def draw(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, 5)), columns=["wave", "jump", "line", "u", "idle"])
    frame["team"] = rng.choice(["law", "ops"], n)
    parts = {
        "wave": np.sin(3 * frame.wave),
        "jump": 1.0 * (frame.jump > 0.5),
        "line": frame.line / 2,
        "u & team": frame.u * (frame.team == "ops") - frame.u / 2,
    }
    return frame, sum(parts.values()) + 0.2 * rng.normal(size=n), parts


X, y, _ = draw(1500, 0)
FRESH, RESPONSES, PARTS = draw(3000, 1)


def fit(rows=X, response=y, **parameters):
    return AdditiveIndexLepskiRegressor(**parameters).fit(rows, response)


@pytest.fixture(scope="module")
def model():
    return fit()


def test_each_term_is_recovered(model):
    assert list(model.term_names_) == [*X, "u & team"]
    found = pd.DataFrame(model.explain(FRESH), columns=model.term_names_)
    for name, values in found.items():
        assert np.std(values - PARTS.get(name, 0)) < 0.07


def test_contributions_add_up_to_the_prediction(model):
    rows = FRESH.assign(wave=FRESH.wave.mask(FRESH.u > 1), line=3 * FRESH.line)
    index = model.explain(rows).sum(axis=1) + model.intercept_
    assert_allclose(model.transform(rows)[:, 0], index, atol=1e-12)
    assert_allclose(model.link(index), model.predict(rows), atol=1e-12)
    assert_allclose(model.explain(X).mean(axis=0), 0, atol=1e-9)


def test_the_summary_tells_curves_from_lines_and_idle_columns(model):
    table = pd.DataFrame(model.summary()).set_index("term")
    assert (
        table.degrees_of_freedom["idle"]
        < 1
        < table.degrees_of_freedom["line"] + 0.1
        < 4
        < table.degrees_of_freedom["wave"]
    )
    assert (table.p_value[list(PARTS)] < 1e-10).all()
    assert table.p_value["idle"] > 0.01
    assert table.importance["wave"] == pytest.approx(PARTS["wave"].std(), rel=0.05)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_bands_and_intervals_cover(model):
    values, errors = (part[:, 0] for part in model.explain(FRESH, return_std=True))
    misses = values - PARTS["wave"] + np.sin(3 * X.wave).mean()
    assert 0.5 < np.std(misses / errors) < 1.6
    lower, upper = model.predict_interval(FRESH, 0.9).T
    assert np.mean((lower < RESPONSES) & (upper > RESPONSES)) == pytest.approx(0.9, abs=0.03)


def test_the_link_does_the_work_of_many_pairs():
    truth = np.exp(FRESH.wave / 2 + np.sin(FRESH.u) + FRESH.line / 3).to_numpy()
    model = fit(
        FRESH[:1000],
        truth[:1000] + 0.1 * np.random.default_rng(0).normal(size=1000),
        interactions=None,
    )
    assert model.score(FRESH[1000:], truth[1000:]) > 0.998


@pytest.mark.parametrize(
    ("interactions", "count"), [(None, 0), (0, 0), (3, 3), ([("idle", "wave"), (0, 4)], 1)]
)
def test_interactions_can_be_counted_or_named(interactions, count):
    assert len(fit(interactions=interactions).term_names_) == 6 + count


def test_linear_features_give_the_partially_linear_effect():
    scores = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        z = rng.uniform(-2, 2, 600)
        dose = np.sin(2 * z) + rng.normal(size=600) / 2
        table = fit(
            np.c_[dose, z],
            dose / 2 + 2 * np.sin(2 * z) + rng.normal(size=600) / 3,
            linear_features=[0],
        ).summary()
        scores.append((table["marginal_effect"][0] - 0.5) / table["marginal_effect_error"][0])
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.4


@pytest.mark.parametrize("constraint", [{"wave": -1, "jump": 1}, [-1, 1, 0, 0, 0, 0]])
def test_constraints_hold_inside_and_beyond_the_data(constraint):
    model, grid = fit(monotonic_cst=constraint), np.linspace(-9, 9, 900)
    for name, sign in ("wave", -1), ("jump", 1):
        assert np.diff(sign * model.predict(X.iloc[[0] * 900].assign(**{name: grid}))).min() > -1e-9
    assert np.ptp(model.explain(X)[:, 1]) == pytest.approx(1, abs=0.25)


def test_a_period_joins_the_ends():
    model, grid = fit(periods={"wave": 2 * np.pi / 3}), np.linspace(-30, 30, 200)
    curve = model.explain(X.iloc[[0] * 200].assign(wave=grid))[:, 0]
    assert np.std(curve - np.sin(3 * grid)) < 0.03


def test_units_and_the_order_of_rows_do_not_matter(model):
    moved = fit(X.assign(wave=1e6 * X.wave + 3e9)[::-1], 1e-4 * y[::-1])
    assert_allclose(
        1e4 * moved.predict(FRESH.assign(wave=1e6 * FRESH.wave + 3e9)),
        model.predict(FRESH),
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"linear_features": ["lime"]}, "linear_features names 'lime'"),
        ({"linear_features": "line"}, "must be a list"),
        ({"interactions": [("u", "tem")]}, "interactions names 'tem'"),
        ({"interactions": [("u", "u")]}, "two different columns"),
        ({"interactions": "all"}, "interactions must be"),
        ({"interactions": [("u", "line")], "monotonic_cst": {"u": 1}}, "'u' has a monotonic_cst"),
        ({"monotonic_cst": {"team": 1}}, "'team' is a category"),
        ({"monotonic_cst": {"u": 2}}, "-1, 0 or 1"),
        ({"monotonic_cst": [1]}, "has 1 entries"),
        ({"periods": {"team": 7}}, "'team' is a category"),
        ({"periods": {"u": 0}}, r"periods\['u'\] == 0, must be > 0"),
    ],
)
def test_bad_steering_is_refused_by_name(parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**parameters)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 1,000"):
        fit(np.zeros((5, 1001)), np.arange(5))


def test_a_million_rows_are_fitted_in_five_times_their_memory():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 8))
    mean = X[:, :4].sum(axis=1) ** 2 / 4
    y = mean + rng.normal(size=len(X))
    tracemalloc.start()
    model = AdditiveIndexLepskiRegressor().fit(X[1000:], y[1000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * (X.nbytes + y.nbytes)
    assert np.mean((model.predict(X[:1000]) - mean[:1000]) ** 2) < 0.05
