"""Fixed links, against generalised linear models, and what the summary says of two values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import PoissonRegressor

from skstructest import AdditiveIndexLepskiClassifier, AdditiveIndexLepskiRegressor

rng = np.random.default_rng(0)
X = pd.DataFrame({"young": rng.choice(["no", "yes"], 4000), "power": rng.uniform(0, 2, 4000)})
YOUNG = (X.young == "yes").to_numpy()
SCORE = 0.7 * YOUNG + 0.5 * X.power.to_numpy() - 1
FAR = pd.concat([X, X.assign(power=20 * X.power - 20)])


def total(model, rows):
    return model.intercept_ + model.explain(rows).sum(axis=1)


@pytest.mark.parametrize(
    ("link", "loss", "y", "inverse"),
    [
        ("identity", "auto", SCORE + 1.5 + rng.uniform(-0.5, 0.5, 4000), lambda u: u),
        ("log", "auto", rng.poisson(np.exp(SCORE)), np.exp),
        ("log", "gamma", 500 * rng.gamma(5, np.exp(SCORE)), np.exp),
        ("log", "squared_error", np.exp(SCORE) + rng.uniform(-0.3, 0.3, 4000), np.exp),
        ("log", "huber", np.exp(SCORE) + rng.uniform(-0.3, 0.3, 4000), np.exp),
        ("logit", "auto", rng.binomial(20, expit(SCORE)) / 20, expit),
        ("logit", "auto", rng.random(4000) < expit(SCORE), expit),
    ],
)
def test_the_terms_add_up_on_the_scale_asked_for(link, loss, y, inverse):
    model = AdditiveIndexLepskiRegressor(link_function=link, loss=loss).fit(X, y)
    assert_allclose(inverse(total(model, FAR)), model.predict(FAR), rtol=1e-6, atol=1e-7)
    assert np.ptp(model.explain(X)[:, 0]) == pytest.approx(0.7, abs=0.1)
    lower, upper = model.predict_interval(FAR, kind="mean").T
    assert np.all((lower <= model.predict(FAR)) & (model.predict(FAR) <= upper))
    assert model.predict_interval(X).max() <= (1 if link == "logit" else np.inf)


def test_a_tariff_has_the_rate_ratios_of_poisson_regression():
    exposure = np.random.default_rng(1).uniform(0.1, 1, 4000)
    rates = np.random.default_rng(2).poisson(np.exp(SCORE) * exposure) / exposure
    options = {"link_function": "log", "loss": "poisson", "linear_features": ["power"]}
    terms = AdditiveIndexLepskiRegressor(**options).fit(X, rates, exposure).explain(X)
    exact = PoissonRegressor(alpha=0).fit(np.c_[YOUNG, X.power], rates, exposure).coef_
    assert_allclose(np.ptp(terms, axis=0) / [1, np.ptp(X.power)], exact, atol=0.015)


def test_a_scorecard_adds_up_to_the_log_odds():
    y = np.where(np.random.default_rng(1).random(4000) < expit(SCORE), "lapsed", "kept")
    model = AdditiveIndexLepskiClassifier(link_function="logit").fit(X, y)
    assert_allclose(total(model, FAR), model.decision_function(FAR), atol=1e-6)
    table = model.summary()
    assert (table["class"][0], table["effect_of"][0]) == ("lapsed", "young = yes")
    assert "lapsed" in str(table)


def test_the_scores_of_three_classes_pass_through_a_softmax():
    y = np.digitize(SCORE + np.random.default_rng(1).logistic(size=4000), [-1, 1])
    model = AdditiveIndexLepskiClassifier(link_function="logit").fit(X, y)
    assert_allclose(softmax(total(model, X), axis=1), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    "column", [X.young, YOUNG, 3.0 + 2 * YOUNG], ids=["text", "flag", "number"]
)
def test_two_values_have_their_average_effect_pairs_included(column):
    y = YOUNG * 3 * X.power**2 + np.random.default_rng(1).normal(size=4000)
    table = AdditiveIndexLepskiRegressor().fit(X.assign(young=column), y).summary()
    assert "young & power" in table["term"]
    gap = 2 if np.asarray(column).dtype == float else 1
    assert gap * table["marginal_effect"][0] == pytest.approx(np.mean(3 * X.power**2), abs=0.1)
    error = np.hypot(np.sqrt(4 / 4000), np.std(3 * X.power**2) / np.sqrt(4000))
    assert gap * table["marginal_effect_error"][0] == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (AdditiveIndexLepskiRegressor(link_function="log"), SCORE, "needs y between 0 and inf"),
        (AdditiveIndexLepskiRegressor(link_function="log"), 0 * SCORE, "strictly between"),
        (AdditiveIndexLepskiRegressor(link_function="logit"), SCORE + 1, "between 0 and 1"),
        (
            AdditiveIndexLepskiRegressor(link_function="identity", loss="gamma"),
            SCORE + 2,
            "outside",
        ),
        (AdditiveIndexLepskiRegressor(link_function="probit"), SCORE, "link_function must be"),
        (AdditiveIndexLepskiClassifier(link_function="log"), YOUNG, "outside"),
        (AdditiveIndexLepskiClassifier(link_function="identity"), YOUNG, "outside"),
    ],
)
def test_a_link_that_the_response_does_not_allow_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
