import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skstructest import datasets
from skstructest.datasets import (
    DENSITIES,
    NormalMixture,
    StandardDensity,
    make_multi_index,
    make_single_index,
)

FROZEN = {
    "norm": stats.norm(1, 0.5),
    "logistic": stats.logistic(scale=0.3),
    "triang": stats.triang(0.1, loc=-1, scale=3),
    "ramp": stats.triang(c=1),
    "chi2": stats.chi2(5, scale=0.2),
    "t": stats.t(df=100, loc=-1),
}
EVERY_DENSITY = DENSITIES | {name: StandardDensity.from_scipy(d) for name, d in FROZEN.items()}


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_distribution_keeps_its_parameters(name):
    at = np.linspace(-2, 2, 9)
    assert_array_equal(EVERY_DENSITY[name].cdf(at), FROZEN[name].cdf(at))


@pytest.mark.parametrize("name", EVERY_DENSITY)
def test_every_description_of_a_density_agrees(name):
    density = pickle.loads(pickle.dumps(EVERY_DENSITY[name]))
    near_zero = np.geomspace(1e-14, 1e5, 20000)
    edges = np.unique(np.r_[-near_zero, near_zero, np.linspace(-4, 4, 16001)])
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    heights = density.pdf(middles)
    assert_allclose(np.cumsum(heights * widths), density.cdf(edges[1:]), atol=1e-4)
    assert heights**2 @ widths == pytest.approx(density.squared_norm, rel=1e-4)
    frequencies = np.array([-2, 0, 1e-6, 0.3, 1, 7])
    transform = np.exp(1j * np.outer(frequencies, middles)) @ (heights * widths)
    assert_allclose(density.characteristic_function(frequencies), transform, atol=3e-4)
    sample = density.sample(5000, 0)
    assert sample.shape == (5000, 1)
    assert stats.kstest(sample[:, 0], density.cdf).pvalue > 1e-3


def test_the_fifteen_mixtures():
    assert len(datasets.MARRON_WAND) == 15
    claw = DENSITIES["asymmetric_claw"]
    assert_allclose(claw.weights, np.array([31, 1, 2, 4, 8, 16]) / 62)
    assert_allclose(claw.scales[1:], [0.025, 0.05, 0.1, 0.2, 0.4])


@pytest.mark.parametrize("link", datasets.LINKS)
def test_single_index_truth(link):
    X, y, truth = make_single_index(4000, 3, link=link, noise=0.2, random_state=0)
    truth = pickle.loads(pickle.dumps(truth))
    assert np.linalg.norm(truth.index) == pytest.approx(1)
    assert np.std(y - truth.predict(X)) == pytest.approx(0.2, rel=0.05)
    assert_array_equal(make_single_index(5, 3, random_state=0)[2].index, truth.index)


def test_multi_index_truth():
    X, y, truth = make_multi_index(n_indices=3, link="product", noise=0, design="normal")
    assert_allclose(truth.indices @ truth.indices.T, np.eye(3), atol=1e-12)
    assert_allclose(y, (X @ truth.indices.T).prod(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_multi_index(link="sine"), "link must be"),
        (lambda: make_multi_index(n_features=1), "n_features == 1, must be >= 2"),
        (lambda: make_single_index(noise=-1), "noise"),
        (lambda: make_single_index(design="grid"), "design"),
        (lambda: NormalMixture((1, 1), (0,), (1,)), "each component"),
        (lambda: NormalMixture((1,), (0,), (0,)), "positive"),
        (lambda: StandardDensity.from_scipy(stats.lognorm(1)), "closed-form"),
        (lambda: StandardDensity("gamma", (0.5,)), "square-integrable"),
        (lambda: StandardDensity("norm", scale=-1), "valid parameters"),
        (lambda: StandardDensity("t", (1000,)), "degrees of freedom"),
        (lambda: make_single_index()[2].predict([[1, 2]]), "2 columns; pass 5"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
