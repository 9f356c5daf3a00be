from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skstructest.density.univariate import stein
from skstructest.density.univariate.normal_pilot import normal_pilot
from skstructest.density.univariate.stack import FOLDS, deal_folds, stack_weights

rng = np.random.default_rng(0)
edges = np.linspace(0, 1, 513)


def observe(truth, n, repeats=20):
    masses = rng.multinomial(n, truth / truth.sum(), size=repeats) / n
    return masses, masses / n


def test_block_weights_follow_the_penalised_rule():
    energy, size = rng.chisquare(1, 64) * np.geomspace(300, 1, 64), 2000
    expected = np.r_[1.0, np.zeros(63)]
    for stagger in (0, 0.25, 0.5, 0.75):
        fences = sorted({1, *(min(round(2 ** (j + stagger + 1) - 1), 64) for j in range(7))})
        for first, stop in pairwise(fences):
            noise = (stop - first) * (1.5 + 0.5 * first**2 / size)
            expected[first:stop] += max(1 - noise / energy[first:stop].sum(), 0) / 4
    assert_allclose(stein.block_weights(energy, size), expected)


def test_a_lone_fast_cycle_survives_its_long_block():
    truth = (1 + 0.3 * np.cos(400 * np.pi * (edges[1:] - 0.5 / 512))) / 512
    assert np.std(stein.shrink(*observe(truth, 5000, 1))[0] - truth) < 0.25 * np.std(truth)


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
    folds = np.diff(deal_folds(edges, n))
    assert_allclose(folds.sum(axis=0), 0, atol=1e-12)
    assert folds.var() == pytest.approx((FOLDS - 1) / FOLDS**2 / 512 / n, rel=0.15)


def test_stacking_recovers_the_weights_of_a_known_blend():
    totals = np.array([edges, edges**3, np.sqrt(edges)])
    fits = np.diff(totals)[:, None].repeat(FOLDS, axis=1)
    held_out = np.tile((0.25 * totals[0] + 0.75 * totals[1]) / FOLDS, (FOLDS, 3, 1))
    weights = stack_weights(np.tile(edges, (3, 1)), fits, held_out)
    assert_allclose(weights, [0.25, 0.75, 0], atol=1e-4)
