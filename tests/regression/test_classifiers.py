import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from skstructest import AdditiveIndexLepskiClassifier, SingleIndexLepskiClassifier

rng = np.random.default_rng(0)
X, FRESH, CHANCE = rng.normal(size=(2000, 3)), rng.normal(size=(2000, 3)), rng.random(2000)


@pytest.fixture(params=[SingleIndexLepskiClassifier, AdditiveIndexLepskiClassifier])
def estimator(request):
    return request.param


def risk(rows):
    return 0.1 + 0.7 * expit(4 * (rows[:, 0] - rows[:, 1]))


def test_probabilities_follow_a_link_that_is_not_logistic(estimator):
    model = estimator().fit(X, np.where(risk(X) > CHANCE, "yes", "no"))
    chances = model.predict_proba(FRESH)[:, 1]
    assert np.mean(np.abs(chances - risk(FRESH))) < 0.035
    assert_allclose(expit(model.decision_function(FRESH)), chances)
    assert_allclose(model.link(model.transform(FRESH)), chances)


def test_three_classes_get_their_probabilities_and_a_summary_each(estimator):
    y = (softmax(X, axis=1).cumsum(axis=1) < CHANCE[:, None]).sum(axis=1)
    model = estimator().fit(X, y)
    assert np.mean(np.abs(model.predict_proba(FRESH) - softmax(FRESH, axis=1))) < 0.04
    assert set(model.summary()["class"]) == {0, 1, 2}
    assert model.link_interval(model.transform(FRESH)).shape == (2000, 3, 2)


def test_effects_are_changes_of_probability():
    treated = X[:, 2] > 0
    table = (
        SingleIndexLepskiClassifier()
        .fit(np.c_[treated, X[:, 0]], 0.3 + 0.2 * treated > CHANCE)
        .summary()
    )
    assert table["marginal_effect"][0] == pytest.approx(0.2, abs=0.05)
    assert table["marginal_effect_error"][0] == pytest.approx(np.sqrt(0.46 / 1000), rel=0.15)


@pytest.mark.parametrize(
    "y",
    [X[:200, 0] > 0, np.arange(200) == 0, np.r_[2, X[1:200, 0] > 0]],
    ids=["separable", "one row", "both"],
)
def test_extreme_classes_stay_strictly_uncertain(estimator, y):
    model = estimator().fit(X[:200], y)
    chances = model.predict_proba(np.r_[FRESH, 1e9 * FRESH])
    assert 0 < chances.min() < chances.max() < 1
    assert model.score(X[:200], y) > 0.98


def test_separable_classes_call_for_no_pairs():
    assert (
        len(AdditiveIndexLepskiClassifier().fit(X[:300], X[:300].sum(axis=1) > 0).term_names_) == 3
    )


@pytest.mark.parametrize("class_weight", ["balanced", {True: 4, False: 1}])
def test_class_weights_move_the_odds(estimator, class_weight):
    model = estimator(class_weight=class_weight).fit(X, np.arange(2000) % 5 == 0)
    assert model.predict_proba(FRESH).mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.01)


def test_one_class_and_measurements_are_refused(estimator):
    with pytest.raises(ValueError, match="only one class"):
        estimator().fit(X, np.ones(2000))
    with pytest.raises(ValueError, match="continuous"):
        estimator().fit(X, CHANCE)


def test_a_rare_strong_level_gets_its_rate(estimator):
    rows = np.c_[X[:, :2], np.arange(2000) < 30]
    y = expit(-4 + rows @ [1, 0, 5.5]) > CHANCE
    assert estimator().fit(rows, y).predict_proba(rows[:30])[:, 1].mean() == pytest.approx(
        y[:30].mean(), abs=0.1
    )


def test_constraints_on_three_classes_are_refused():
    with pytest.raises(ValueError, match="needs two classes"):
        AdditiveIndexLepskiClassifier(monotonic_cst=[1, 0, 0]).fit(X, np.arange(2000) % 3)
