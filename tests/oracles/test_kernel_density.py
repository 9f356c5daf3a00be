import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstructest.datasets import DENSITIES
from skstructest.oracles import CrossValidatedKernelDensity, KernelOracleDensity

KERNELS = ["gaussian", "epanechnikov", "fejer", "silverman", "sinc"]
X = DENSITIES["bimodal"].sample(300, 0)
grid = np.linspace(-4, 4, 401)[:, None]


def bandwidth(X):
    return CrossValidatedKernelDensity().fit(X).bandwidth_


def test_the_gaussian_oracle_is_the_plain_kernel_estimate():
    model = KernelOracleDensity("bimodal").fit(X)
    plain = stats.norm.pdf(grid, X.T, model.bandwidth_).mean(axis=1)
    assert_allclose(model.signed_density(grid), plain, atol=1e-12)
    assert_allclose(np.exp(model.score_samples(grid)), plain, atol=3e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_scores_are_the_estimate_made_proper(kernel):
    model = KernelOracleDensity("bimodal", kernel=kernel).fit(np.r_[X, [[1e12]]])
    density = np.exp(model.score_samples(grid))
    assert_allclose(density, model.signed_density(grid).clip(0), atol=0.012)
    wide = np.sinh(np.linspace(-8, 8, 20001))
    mass = np.trapezoid(np.exp(model.score_samples(wide[:, None])), wide)
    assert mass == pytest.approx(1 - 1 / 301, abs=4e-3)
    assert np.isfinite(model.score_samples([[-1e300], [1e6]])).all()
    assert np.mean(model.sample(4000, 0) < 0) == pytest.approx(np.mean(X < 0), abs=0.03)


def test_the_bandwidth_minimises_the_leave_one_out_criterion():
    def criterion(h):
        gaps, n = X - X.T, len(X)
        cross = stats.norm.pdf(gaps, scale=h).sum() - n * stats.norm.pdf(0, scale=h)
        return stats.norm.pdf(gaps, scale=h * 2**0.5).mean() - 2 * cross / (n * (n - 1))

    assert bandwidth(X) == pytest.approx(min(np.geomspace(0.1, 0.8, 70), key=criterion), rel=0.03)


@pytest.mark.parametrize("kernel", KERNELS)
def test_cross_validation_comes_near_the_oracle(kernel):
    rows = DENSITIES["claw"].sample(2000, 0)
    best = KernelOracleDensity("claw", kernel=kernel).fit(rows).bandwidth_
    found = CrossValidatedKernelDensity(kernel=kernel).fit(rows).bandwidth_
    assert found == pytest.approx(best, rel=0.3)


def test_rounding_does_not_shrink_the_bandwidth(rounded):
    rows, low, high = rounded
    assert low < bandwidth(rows) < high


def test_other_ties_and_outliers_leave_the_bandwidth_alone():
    copies = np.random.default_rng(0).integers(1, 4, len(X))
    for rows in [
        np.repeat(X, 10, axis=0),
        np.repeat(X, copies, axis=0),
        np.repeat(X.round(3), copies, axis=0),
        np.r_[X, np.zeros((200, 1))],
        np.r_[X, [[1e15]]],
    ]:
        assert bandwidth(rows) == pytest.approx(bandwidth(X), rel=0.4)
    assert bandwidth(1e-7 * X[::-1] + 5) == pytest.approx(1e-7 * bandwidth(X), rel=1e-3)


def test_large_counts_on_a_lattice_give_neither_a_comb_nor_a_blur():
    model = CrossValidatedKernelDensity().fit(np.round(2 * DENSITIES["gaussian"].sample(9000, 0)))
    assert_allclose(np.exp(model.score_samples(grid)), stats.norm.pdf(grid[:, 0], 0, 2), atol=0.015)


@pytest.mark.parametrize("model", [KernelOracleDensity("bimodal"), CrossValidatedKernelDensity()])
def test_in_a_search_and_a_pickle(model):
    pipeline = make_pipeline(model)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[0][0]}__kernel": KERNELS[:2]}, cv=2).fit(X)
    copy = pickle.loads(pickle.dumps(search))
    assert_array_equal(copy.score_samples(grid), search.score_samples(grid))


def test_misuse():
    with pytest.warns(UserWarning, match="remove any scaler"):
        KernelOracleDensity("bimodal").fit(X / 3)
    with pytest.raises(TypeError, match="truth must be"):
        KernelOracleDensity().fit(X)
    with pytest.raises(ValueError, match="two distinct values"):
        bandwidth(np.ones((5, 1)))
    model = CrossValidatedKernelDensity()
    with pytest.raises(ValueError, match="one column"):
        model.fit(np.c_[X, X])
    assert vars(model) == {"kernel": "gaussian"}
