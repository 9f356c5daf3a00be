"""The waterfall of one row: its bars, its labels and its refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skstructest as sk
from skstructest.plotting import WaterfallDisplay

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.integers(20, 60, 400), "dose": rng.normal(size=400).round(2)})
X["plan"] = rng.choice(["$a_1$", "b"], 400)
X.loc[0], X.loc[1] = (59, 0.25, "$a_1$"), (40, np.nan, None)
y = X.age / 4 - X.dose.fillna(0) + (X.plan == "b") + rng.normal(size=400) / 5
SINGLE = sk.SingleIndexLepskiRegressor().fit(X, y)


def draw(model, X, **options):
    return WaterfallDisplay.from_estimator(model, X, ax=Figure().subplots(), **options)


def ticks(shown):
    return [label.get_text() for label in shown.ax_.get_yticklabels()]


@pytest.mark.parametrize("max_terms", [1, 2, 10])
def test_the_bars_lead_from_the_baseline_to_the_rows_index(max_terms):
    shown = draw(SINGLE, X, row=0, max_terms=max_terms)
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in shown.bars_]).T
    assert len(starts) == min(max_terms, 3)
    assert_allclose(starts, np.append(SINGLE.transform(X).mean(), (starts + widths)[:-1]))
    assert_allclose(starts[-1] + widths[-1], SINGLE.transform(X)[0, 0])
    assert ("2 other terms" in ticks(shown)) == (max_terms == 2)
    assert f"{SINGLE.predict(X)[0]:.4g}, from" in shown.ax_.get_title()


@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_labels_hold_the_rows_own_values_as_text(library):
    assert ticks(draw(SINGLE, library(X), row=0))[1:3] == ["age = 59", r"plan = \$a_1\$"]
    assert draw(SINGLE, library(X[1:2])).labels == ["age = 40", "dose = missing", "plan = missing"]


def test_pairs_dates_and_the_remainder_are_labelled():
    dated = X.assign(day=pd.date_range("2024-02-29", periods=400))
    model = sk.AdditiveIndexLepskiRegressor(interactions=[("age", "dose")], remainder=True)
    labels = draw(model.fit(dated, y), dated, row=0).labels
    assert {"day = 2024-02-29", "age = 59 & dose = 0.25", "remainder"} <= set(labels)


def test_a_pipeline_shows_values_and_predictions_in_the_users_units():
    scaled = make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough")
    inner = make_pipeline(scaled, sk.SingleIndexLepskiRegressor())
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, y)
    shown = draw(model, X, row=0)
    assert shown.labels[0] == "standardscaler__age = 59"
    assert f"{model.predict(X)[0]:.4g}, from" in shown.outcome


def test_sparse_rows_are_drawn():
    numbers = sparse.csr_array(X[["age", "dose"]].fillna(0).to_numpy())
    model = sk.SingleIndexLepskiRegressor().fit(numbers, y)
    assert draw(model, numbers, row=1).labels == ["x0 = 40", "x1 = 0"]


@pytest.mark.parametrize("names", [["low", "top"], ["low", "mid", "top"]])
def test_a_class_is_set_against_its_rival_in_log_odds(names):
    labels = pd.qcut(y + 3 * np.random.default_rng(1).normal(size=400), len(names), names)
    model = sk.AdditiveIndexLepskiClassifier(link_function="logit").fit(X, labels.astype(str))
    chances = model.predict_proba(X[:1])[0]
    for place, target in enumerate(names):
        shown = draw(model, X[:1], target=target)
        odds = np.log(chances[place] / np.delete(chances, place).max())
        assert_allclose(shown.baseline + shown.contributions.sum(), odds)
        assert f"probability of {target}: {chances[place]:.2g}" in shown.outcome
    assert "probability of top" in draw(model, X[:1]).outcome


def test_refusals_say_what_to_change():
    with pytest.raises(ValueError, match="400 rows"):
        draw(SINGLE, X)
    with pytest.raises(ValueError, match="row == 400"):
        draw(SINGLE, X, row=400)
    for other in Ridge(), sk.BlockSteinOutlierDetector():
        with pytest.raises(TypeError, match="an additive model"):
            draw(other.fit(X[["age"]], y), X[["age"]], row=0)


def test_bars_point_as_the_prediction_where_the_link_falls():
    model = sk.SingleIndexLepskiRegressor().fit(X[["age"]], 2000 + (X.age - 43) ** 2 / 1000)
    for age in 20, 59:
        shown = draw(model, pd.DataFrame({"age": [age]}))
        own, usual = (part.split()[1] for part in shown.outcome.split(", "))
        assert shown.contributions[0] > 0
        assert float(own) > float(usual)


def test_a_name_that_looks_prefixed_keeps_its_own_value():
    both = X[["age"]].assign(partner__age=X.age + 100 + X.index)
    model = make_pipeline(StandardScaler(), sk.SingleIndexLepskiRegressor()).fit(both, y)
    assert draw(model, both, row=0).labels == ["age = 59", "partner__age = 159"]
