"""Links and additive terms of raw frames, of classes, and of a transformed response."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor

from skstructest import (
    AdditiveIndexLepskiClassifier,
    AdditiveIndexLepskiRegressor,
    SingleIndexLepskiClassifier,
    SingleIndexLepskiRegressor,
)
from skstructest.plotting import AdditiveDisplay, CoefficientDisplay, LinkDisplay

rng = np.random.default_rng(0)
a, b, c = rng.uniform(-2, 2, (3, 1000))
team = rng.choice(["ops", "$ales$", None], 1000)
X = pd.DataFrame({"a": a, "b": b, "c": np.where(c > 1.8, np.nan, c), "$team$": team})
noise = 0.1 * rng.normal(size=1000)


def draw(display, *arguments, **options):
    shown = display.from_estimator(*arguments, ax=Figure().subplots(), **options)
    shown.figure_.savefig(io.BytesIO(), format="png", dpi=30)
    return shown


def test_a_response_that_falls_with_its_one_column_is_drawn_falling():
    model = SingleIndexLepskiRegressor().fit(X[["a"]], noise - np.tanh(a))
    shown = draw(LinkDisplay, model, X[["a"]], noise - np.tanh(a))
    assert shown.ax_.get_xlabel() == "a"
    assert_allclose(shown.index, a)
    assert_allclose(shown.link, -np.tanh(shown.grid), atol=0.1)


@pytest.mark.parametrize(("forward", "back"), [(np.log, np.exp), (np.reciprocal, np.reciprocal)])
def test_a_transformed_response_is_drawn_in_its_own_units(forward, back):
    y = back(4 + a + noise)
    model = SingleIndexLepskiRegressor()
    model = TransformedTargetRegressor(model, func=forward, inverse_func=back).fit(X, y)
    shown = draw(LinkDisplay, model, X, y, coverage=0.8)
    assert_allclose(np.interp(shown.index, shown.grid, shown.link), model.predict(X), rtol=1e-3)
    low, high = (np.interp(shown.index, shown.grid, end) for end in shown.interval.T)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.8, abs=0.05)


def test_text_and_gaps_are_named():
    y = a + 8 * (team == "ops") + noise
    model = SingleIndexLepskiRegressor().fit(X, y)
    assert draw(LinkDisplay, model, X, y).index_name.startswith("index: [$team$] + 0.")
    assert {"a", "$team$ = ops", "c is missing"} < set(
        draw(CoefficientDisplay, model).feature_names
    )


@pytest.mark.parametrize("kind", [SingleIndexLepskiClassifier, AdditiveIndexLepskiClassifier])
@pytest.mark.parametrize(("target", "sign"), [(None, 1), ("no", -1)])
def test_the_link_of_two_classes_is_a_probability(kind, target, sign):
    y = np.where(rng.random(1000) < expit(2 * a), "yes", "no")
    shown = draw(LinkDisplay, kind().fit(X, y), X, y, target=target)
    drawn = np.interp(shown.index, shown.grid, shown.link)
    assert np.abs(drawn - expit(2 * sign * a)).mean() < 0.05
    index, means = shown.means_.get_data()
    assert_allclose(means, np.interp(index, shown.grid, shown.link), atol=0.15)
    assert shown.response_name == f"probability of {target or 'yes'}"


def test_one_of_three_classes_is_drawn_against_the_rest():
    y = np.array(["p", "q", "r"])[np.argmax([a, b, 5 * noise], axis=0)]
    model = SingleIndexLepskiClassifier().fit(X, y)
    shown = draw(LinkDisplay, model, X, y, target="q")
    assert_allclose(shown.y, y == "q")
    assert np.corrcoef(shown.index, b)[0, 1] > 0.7
    table = pd.DataFrame(model.summary())
    expected = table["coefficient"][table["class"] == "q"]
    assert_allclose(draw(CoefficientDisplay, model, target="q").coefficients, expected)
    terms = draw(AdditiveDisplay, AdditiveIndexLepskiClassifier().fit(X, y), X, y, target="q").terms
    assert terms[0].name == "b"
    assert terms[0].effect[-1] > terms[0].effect[0]


@pytest.fixture(scope="module")
def additive():
    y = np.sin(2 * a) + b * np.nan_to_num(X["c"]) / 2 + (team == "ops") + noise
    return AdditiveIndexLepskiRegressor(interactions=[("b", "c")]).fit(X, y), X, y


def test_each_term_is_drawn_as_explain_gives_it(additive):
    model = additive[0]
    shown = draw(AdditiveDisplay, *additive, coverage=0.9)
    effects, errors = (
        dict(zip(model.term_names_, own.T, strict=True))
        for own in model.explain(X, return_std=True)
    )
    grid, curve = shown.lines_["a"].get_data()
    assert_allclose(curve, model.explain(X[: len(grid)].assign(a=grid))[:, 0])
    assert_allclose(grid[[0, -1]], [a.min(), a.max()])
    band = shown.bands_["a"].get_paths()[0]
    for reach, inside in [(1.4, 1), (1.9, 0)]:
        points = np.c_[a, effects["a"] + reach * errors["a"]]
        assert band.contains_points(points).mean() == pytest.approx(inside, abs=0.05)
    levels = shown.lines_["$team$"]
    ticks = [tick.get_text() for tick in levels.axes.get_xticklabels()]
    assert ticks == [r"\$ales\$", "ops", "missing"]
    expected = [effects["$team$"][team == level][0] for level in ("$ales$", "ops", None)]
    assert_allclose(levels.get_ydata(), expected)
    (surface,) = shown.surfaces_.values()
    corners = surface.get_array()[[5, 5, -5, -5], [5, -5, 5, -5]]
    assert np.sign(corners).tolist() == [1, -1, -1, 1]
    assert shown.lines_["c"].axes.texts[0].get_text().startswith("missing: ")
    assert shown.link.ax_ is shown.axes_[-1]


def test_terms_and_panels_can_be_chosen(additive):
    model, given = additive[0], Figure().subplots(1, 2)
    rows = pl.from_pandas(X)
    shown = AdditiveDisplay.from_estimator(model, rows, terms=["b", "a"], link=False, ax=given)
    assert [ax.get_xlabel() for ax in given] == ["b", "a"]
    with pytest.raises(ValueError, match="one for each panel"):
        shown.plot(Figure().subplots(3))
    with pytest.raises(ValueError, match="'d', which is not in term_names_"):
        AdditiveDisplay.from_estimator(model, X, terms=["d"])
