import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skstructest.density.univariate import stein
from skstructest.density.univariate.histogram import Histogram
from skstructest.density.univariate.normal_pilot import normal_pilot
from skstructest.density.univariate.stack import FOLDS, Candidate, deal_folds, stack_weights

rng = np.random.default_rng(0)
edges = np.linspace(0, 1, 513)


def observe(truth, n, repeats=20):
    masses = rng.multinomial(n, truth / truth.sum(), size=repeats) / n
    return masses, masses / n


def test_block_weights_follow_the_penalised_rule():
    energy = rng.chisquare(1, 64) * np.geomspace(300, 1, 64)
    expected = np.zeros(64)
    for system in stein._block_systems(64):
        for j in range(len(system) - 1):
            block = range(system[j], system[j + 1])
            noise = len(block) * (1 + max(1.7 * np.sqrt(2 * np.log(j + 2) / len(block)), 1))
            expected[block] += max(1 - noise / energy[block].sum(), 0) / stein.BLOCK_SYSTEMS
    assert_allclose(stein.block_weights(energy[None])[0], expected)


@pytest.mark.parametrize("smooth", [stein.shrink, stein.shrink_locally])
def test_noise_goes_and_a_clear_signal_stays(smooth):
    masses, variances = observe(np.ones(512), 5000)
    assert np.var(smooth(masses, variances)) < 0.01 * np.var(masses)
    truth = (1 + np.cos(40 * np.pi * edges[1:]) / 2) / 512
    assert_allclose(smooth(*observe(truth, 10**7, 1))[0], truth, rtol=0.02)


def test_local_blocks_beat_global_ones_on_a_lone_spike():
    truth = np.diff(0.9 * edges + 0.1 * stats.norm.cdf(edges, 0.3, 0.004))
    sample = observe(truth, 5000)
    local, whole = (
        np.mean((f(*sample) - truth) ** 2) for f in (stein.shrink_locally, stein.shrink)
    )
    assert local < whole / 2


def test_the_pilot_recovers_a_normal_mixture():
    truth = np.diff(
        0.3 * stats.norm.cdf(edges, 0.25, 0.04) + 0.7 * stats.norm.cdf(edges, 0.7, 0.06)
    )
    assert_allclose(normal_pilot(truth[None], 10**4)[0], truth, atol=1e-3 * truth.max())


@pytest.mark.parametrize("n", [10**4, 10**9])
def test_folds_vary_as_a_random_split_of_the_rows_would(n):
    masses = np.full(512, 1 / 512)
    folds = deal_folds(Histogram(edges, masses, masses / n))
    assert_allclose(folds.sum(axis=0), masses)
    assert folds.var() == pytest.approx((FOLDS - 1) / FOLDS**2 / 512 / n, rel=0.15)


def test_stacking_recovers_the_weights_of_a_known_blend():
    parts = [np.diff(edges), np.diff(edges**3), np.diff(np.sqrt(edges))]
    candidates = [Candidate(edges, np.tile(part, (FOLDS + 1, 1)), 0) for part in parts]
    held_out = np.tile((0.25 * parts[0] + 0.75 * parts[1]) / FOLDS, (FOLDS, 1))
    assert_allclose(stack_weights(candidates, edges, held_out), [0.25, 0.75, 0], atol=1e-4)
