from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, PowerTransformer, StandardScaler

from skstructest.datasets import DENSITIES
from skstructest.oracles import mean_log_density, neg_integrated_squared_error

both_scorers = pytest.mark.parametrize("scorer", [mean_log_density, neg_integrated_squared_error])
train, test = np.split(DENSITIES["separated"].sample(300, 0), [200])


def known(distribution):
    return SimpleNamespace(score_samples=lambda X: distribution.logpdf(X[:, 0]))


@pytest.mark.parametrize(("h", "tolerance"), [(0.003, 5e-3), (0.3, 1e-6), (300, 1e-6)])
def test_values_on_continuous_data(h, tolerance):
    model = KernelDensity(bandwidth=h).fit(train)
    assert mean_log_density(model, test) == pytest.approx(model.score(test) / len(test))
    squared_norm = stats.norm.pdf(train, train.T, h * 2**0.5).mean()
    expected = 2 * stats.norm.pdf(test, train.T, h).mean() - squared_norm
    assert neg_integrated_squared_error(model, test) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("name", ["cauchy", "uniform", "unbounded"])
def test_the_integral_copes_with_tails_edges_and_poles(name):
    truth = DENSITIES[name]
    model = SimpleNamespace(score_samples=lambda X: np.log(truth.pdf(X[:, 0]) + 1e-300))
    rows = truth.sample(50, 0)
    expected = 2 * truth.pdf(rows).mean() - truth.squared_norm
    assert neg_integrated_squared_error(model, rows) == pytest.approx(expected, rel=5e-3)


def test_the_integral_in_extreme_units():
    plain = neg_integrated_squared_error(known(stats.norm()), test)
    tiny = neg_integrated_squared_error(known(stats.norm(0, 1e-200)), 1e-200 * test)
    assert 1e-200 * tiny == pytest.approx(plain)


@both_scorers
def test_sums_and_means_compete_fairly(scorer):
    candidates = {"model": [GaussianMixture(1), KernelDensity(bandwidth=0.2)]}
    search = GridSearchCV(Pipeline([("model", KernelDensity())]), candidates, cv=3)
    assert search.fit(train).best_index_ == 0
    assert search.set_params(scoring=scorer).fit(train).best_index_ == 1


@both_scorers
def test_rounding_does_not_pick_the_smallest_bandwidth(scorer, rounded):
    rows, low, high = rounded
    offers = {"bandwidth": [low / 20, low / 2, (low * high) ** 0.5, 2 * high]}
    search = GridSearchCV(KernelDensity(), offers, scoring=scorer, cv=2, error_score="raise")
    assert search.fit(rows).best_index_ == 2


def test_rounded_columns_of_a_joint_density():
    rows = np.c_[train.round(1), np.random.default_rng(0).integers(0, 2, 200)]
    offers = {"reg_covar": [1e-9, 0.05]}
    search = GridSearchCV(GaussianMixture(4, random_state=0), offers, cv=2)
    assert search.fit(rows).best_index_ == 0
    assert search.set_params(scoring=mean_log_density).fit(rows).best_index_ == 1


@both_scorers
def test_a_point_mass_is_judged_by_its_mass_and_not_its_height(scorer):
    def spike(mass, width):
        def score_samples(X):
            heap = np.log(mass) + stats.norm.logpdf(X[:, 0], 0, width)
            return np.logaddexp(heap, np.log1p(-mass) + stats.norm.logpdf(X[:, 0], 5))

        rows = np.r_[np.zeros(40), np.random.default_rng(0).normal(5, size=60)]
        return scorer(SimpleNamespace(score_samples=score_samples), rows[:, None])

    assert spike(0.4, 1e-8) == pytest.approx(spike(0.4, 1e-3), rel=1e-3)
    assert spike(0.4, 1e-3) > max(spike(0.2, 1e-8), spike(0.6, 1e-8), spike(0.4, 0.5))


def test_cells_stay_within_an_estimators_bounds():
    counts = np.random.default_rng(0).poisson(1, (100, 1))
    assert mean_log_density(known(stats.uniform(0, 10)), counts) == pytest.approx(-np.log(10))


@both_scorers
def test_a_scaler_changes_no_score(scorer):
    rows, held_out = 1e-4 * train + 7, 1e-4 * test + 7
    plain = KernelDensity(bandwidth=0.2 * rows.std()).fit(rows)
    scaled = make_pipeline(make_pipeline(StandardScaler()), None, KernelDensity(bandwidth=0.2))
    assert scorer(scaled.fit(rows), held_out) == pytest.approx(scorer(plain, held_out))


@both_scorers
@pytest.mark.parametrize("transformer", [FunctionTransformer(np.log), PowerTransformer("box-cox")])
def test_a_logarithm_gives_a_lognormal_density(scorer, transformer):
    logs = np.random.default_rng(0).normal(size=(100, 1))
    logs = np.r_[logs, -logs]
    model = make_pipeline(transformer, GaussianMixture(reg_covar=0)).fit(np.exp(logs))
    expected = scorer(known(stats.lognorm(logs.std())), np.exp(logs))
    assert scorer(model, np.exp(logs)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_rotated_data_frame():
    frame = pd.DataFrame(np.c_[train, 50 * train[::-1] + train], columns=["a", "b"])
    whitened = make_pipeline(PCA(whiten=True), GaussianMixture(reg_covar=0)).fit(frame)
    plain = GaussianMixture(reg_covar=0).fit(frame)
    assert mean_log_density(whitened, frame) == pytest.approx(plain.score(frame))


@pytest.mark.parametrize("transformer", [PCA(1), Normalizer(), FunctionTransformer(np.abs)])
def test_a_transformer_that_loses_information_is_refused(transformer):
    rows = np.c_[train, train[::-1]]
    with pytest.raises(ValueError, match="one-to-one"):
        mean_log_density(make_pipeline(transformer, KernelDensity()).fit(rows), rows)


def test_what_cannot_be_scored_fairly_says_so():
    model = KernelDensity().fit(train)
    with pytest.warns(UserWarning, match="at least 10 rows"):
        mean_log_density(model, test[:1])
    with pytest.raises(ValueError, match="one column"):
        neg_integrated_squared_error(model, np.c_[test, test])
    unmarked = SimpleNamespace(
        score_samples=IsolationForest(n_estimators=2).fit(train).score_samples
    )
    with pytest.raises(ValueError, match="not log densities"):
        neg_integrated_squared_error(unmarked, test)


@both_scorers
def test_a_frozen_pipeline_keeps_its_jacobian(scorer):
    model = make_pipeline(StandardScaler(), GaussianMixture()).fit(50 * train)
    assert scorer(FrozenEstimator(model), 50 * test) == scorer(model, 50 * test)


@both_scorers
def test_an_outlier_detector_is_refused(scorer):
    with pytest.raises(TypeError, match="not log densities"):
        scorer(IsolationForest(n_estimators=2).fit(train), test)


def test_many_uneven_heaps_are_scored_about_as_the_exact_values_are():
    rng = np.random.default_rng(0)
    exact = rng.choice([-2, 2], (12_000, 1)) + rng.normal(size=(12_000, 1))
    marks = np.sort(rng.uniform(-7, 7, 200))
    heaped = marks[np.abs(exact - marks).argmin(axis=1), None]
    model = KernelDensity(bandwidth=0.25).fit(exact[:300])
    expected = model.score_samples(exact).mean()
    assert mean_log_density(model, heaped) == pytest.approx(expected, abs=0.02)
