"""The scorers of a predicted distribution, against closed forms."""

import numpy as np
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skstructest import SingleIndexLepskiRegressor as Single
from skstructest.oracles import make_pinball_scorer, mean_log_likelihood, neg_crps, neg_pinball_loss

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 2))
y = X[:, 0] + 2 * rng.normal(size=4000)
SCORERS = neg_pinball_loss, neg_crps, mean_log_likelihood


def test_normal_noise_gives_the_known_scores():
    model = Single().fit(X, y)
    assert neg_crps(model, X, y) == pytest.approx(-2 / np.sqrt(np.pi), rel=0.03)
    assert mean_log_likelihood(model, X, y) == pytest.approx(-stats.norm(0, 2).entropy(), abs=0.03)
    quantiles, weights = model.predict_distribution(X).ppf(0.8), 1 + X[:, 1] ** 2
    loss = mean_pinball_loss(y, quantiles, alpha=0.8, sample_weight=weights)
    assert neg_pinball_loss(model, X, y, weights, levels=0.8) == pytest.approx(-loss)


def test_rates_are_scored_by_the_probability_of_their_counts():
    exposure = np.exp(np.random.default_rng(1).uniform(0, 4, 4000))
    truth = stats.poisson(0.3 * exposure)
    counts = truth.rvs(random_state=0)
    model = Single().fit(X, counts / exposure, exposure)
    best = np.average(truth.logpmf(counts), weights=exposure)
    score = mean_log_likelihood(model, X, counts / exposure, exposure)
    assert score == pytest.approx(best, abs=0.05)


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_search_prefers_the_column_that_sets_the_spread(scorer):
    steps = make_pipeline(FunctionTransformer(), Single())
    grid = {"functiontransformer__func": [lambda rows: rows[:, :1], None]}
    search = GridSearchCV(steps, grid, scoring=scorer, cv=2).fit(
        X[:600], (y * np.exp(X[:, 1]))[:600]
    )
    assert search.best_index_ == 1


def test_a_transformed_response_is_scored_in_its_own_units():
    model = TransformedTargetRegressor(
        Single(), func=lambda v: v / 10, inverse_func=lambda v: 10 * v
    )
    assert neg_crps(model.fit(X, y), X, y) == pytest.approx(
        neg_crps(Single().fit(X, y), X, y), 1e-3
    )
    with pytest.raises(ValueError, match="Use neg_crps"):
        mean_log_likelihood(model, X, y)


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_model_without_a_law_is_refused(scorer):
    with pytest.raises(TypeError, match="predict_distribution"):
        scorer(Ridge().fit(X, y), X, y)


def test_chosen_levels_keep_their_weights_under_routing():
    weights, folds = 1 + X[:, 1] ** 2, [(np.arange(2000), np.arange(2000, 4000))]
    with config_context(enable_metadata_routing=True):
        model = Single().set_fit_request(sample_weight=True)
        search = GridSearchCV(model, {}, scoring=make_pinball_scorer(0.9), cv=folds, refit=False)
        search.fit(X, y, sample_weight=weights)
    model.fit(X[:2000], y[:2000], weights[:2000])
    score = neg_pinball_loss(model, X[2000:], y[2000:], weights[2000:], levels=0.9)
    assert search.best_score_ == pytest.approx(score)
