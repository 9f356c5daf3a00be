from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, stats

from skstructest import oracles
from skstructest.datasets import DENSITIES, MARRON_WAND, NormalMixture

KERNELS = ["gaussian", "epanechnikov", "fejer", "silverman", "sinc"]


def closed_form_risk(mixture, n, h):
    """Theorem 2.1 of Marron and Wand (1992)."""
    weights, means, variances = mixture.weights, mixture.means, np.square(mixture.scales)

    def overlap(copies):
        scale = np.sqrt(copies * h**2 + np.add.outer(variances, variances))
        return weights @ stats.norm.pdf(np.subtract.outer(means, means), scale=scale) @ weights

    return 1 / (2 * np.pi**0.5 * n * h) + (1 - 1 / n) * overlap(2) - 2 * overlap(1) + overlap(0)


@pytest.mark.parametrize("name", MARRON_WAND)
def test_gaussian_kernel_on_normal_mixtures(name):
    mixture = DENSITIES[name]
    for n, h in [(10, 1), (10**6, 0.02)]:
        expected = closed_form_risk(mixture, n, h)
        assert oracles.kernel_risk(name, n, h) == pytest.approx(expected, rel=1e-8)
    least = min(closed_form_risk(mixture, 50, h) for h in np.geomspace(0.01, 2, 60))
    assert 0.99 * least < oracles.kernel_oracle_risk(name, 50) <= least


@pytest.mark.parametrize("kernel", KERNELS)
def test_risk_against_simulation(kernel):
    truth, grid, n = DENSITIES["laplace"], np.linspace(-20, 20, 401), 30
    oracle = oracles.KernelOracleDensity(truth, kernel=kernel).fit(truth.sample(n, 0))
    single = oracles.KernelOracleDensity(truth, kernel=kernel).fit([[0.0]])
    shrink = single.bandwidth_ / oracle.bandwidth_
    offsets = np.subtract.outer(grid, truth.sample(100 * n, 1)[:, 0])
    table = np.linspace(-40, 40, 8001)
    bumps = np.interp(offsets, table, shrink * single.signed_density(shrink * table[:, None]))
    estimates = bumps.reshape(len(grid), -1, n).mean(axis=2).T
    losses = np.trapezoid((estimates - truth.pdf(grid)) ** 2, grid)
    assert oracle.risk_ == pytest.approx(losses.mean(), abs=3 * stats.sem(losses))


@pytest.mark.parametrize(
    ("name", "n"), [("gaussian", 10**6), ("claw", 20), ("uniform", 500), ("unbounded", 10**6)]
)
def test_a_larger_class_has_a_smaller_risk(name, n):
    linear, monotone = oracles.linear_oracle_risk(name, n), oracles.monotone_oracle_risk(name, n)
    assert 0 < linear <= monotone * (1 + 1e-9)
    for kernel in ("gaussian", "fejer", "silverman", "sinc"):
        assert monotone < oracles.kernel_oracle_risk(name, n, kernel)
    edges = np.geomspace(0.01, 1e7, 1001)
    fine, coarse = (oracles.block_oracle_risk(name, n, edges[::step]) for step in (1, 50))
    assert linear < fine < coarse
    assert fine == pytest.approx(linear, rel=0.15)


def test_closed_forms_for_the_cauchy_density():
    n, cut = 40, 1.5
    energy, total = (1 - np.exp(-2 * cut)) / 2, 1 / 2
    best = total - energy**2 / (energy + (cut - energy) / n)
    assert oracles.block_oracle_risk("cauchy", n, [0, cut]) == pytest.approx(best / np.pi)
    sharp = oracles.linear_risk("cauchy", n, lambda t: t < cut, breaks=[cut])
    assert sharp == pytest.approx((total - energy + (cut - energy) / n) / np.pi)
    free = (n * np.log(n) / (n - 1) - 1) / (2 * np.pi * (n - 1))
    assert oracles.monotone_oracle_risk("cauchy", n) == pytest.approx(free)


def test_bandwidth_follows_the_units():
    tiny = NormalMixture((1,), (1.0,), (1e-9,))
    expected = 1e-9 * oracles.kernel_oracle_bandwidth("gaussian", 500)
    assert oracles.kernel_oracle_bandwidth(tiny, 500) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("beta", [0.75, 2])
def test_pinskers_risk_is_that_of_the_hardest_spectrum(beta):
    n, cutoff = 1000, 17
    omega = cutoff * (np.arange(0.5, 1e5) / 1e5)
    power = ((cutoff / omega) ** beta - 1) / n
    radius = 2 * cutoff * np.mean(power * omega ** (2 * beta))
    risk = cutoff * np.mean(power / (1 + n * power)) / np.pi
    assert oracles.pinsker_risk(n, beta, radius) == pytest.approx(risk, rel=1e-4)


def test_sobolev_radius():
    assert oracles.sobolev_radius("gaussian", 2) == pytest.approx(0.75 * np.pi**0.5)
    assert oracles.sobolev_radius("laplace", 1) == pytest.approx(np.pi / 2)
    assert oracles.sobolev_radius("laplace", 1.5) == oracles.sobolev_radius("uniform", 9) == np.inf


def test_index_rates():
    base = np.log(500) / 500
    assert oracles.index_rate(500, 2, lipschitz=3) == pytest.approx(3**0.2 * base**0.4)
    isotropic = oracles.index_rate(500, [2, 2], 3, lipschitz=3)
    assert isotropic == pytest.approx(3 ** (2 / 6) * base ** (2 / 6))
    for n_features in (2, 4, 5):
        assert oracles.index_rate(500, [1, 2], n_features) == pytest.approx(base ** (2 / 7))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (oracles.index_rate, (500, [2, 2], 2), "Assumption 2"),
        (oracles.index_rate, (500, [2, 2, 2], 3), "Assumption 2"),
        (oracles.index_rate, (500, [1, 2], 3), "does not cover"),
        (oracles.index_rate, (500, [1, 2]), "pass n_features"),
        (oracles.index_rate, (500, [1, 2, 3], 2), "n_features == 2, must be >= 3"),
        (oracles.index_rate, (500, 0), "smoothness == 0.*, must be > 0"),
        (oracles.pinsker_risk, (500, 0.5, 1), "above 1/2"),
        (oracles.kernel_risk, ("claw", 10, 1, "box"), "kernel must be"),
        (oracles.kernel_risk, (stats.norm().pdf, 10, 1), "KnownDensity"),
        (oracles.block_oracle_risk, ("claw", 10, [2, 1]), "increasing"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(*arguments)


def test_a_truth_that_contradicts_itself_is_refused():
    claw = DENSITIES["claw"]
    members = ("pdf", "cdf", "sample", "characteristic_function")
    wrong = SimpleNamespace(squared_norm=1, **{name: getattr(claw, name) for name in members})
    with pytest.raises(ValueError, match="squared_norm"):
        oracles.linear_oracle_risk(wrong, 10)


def uniform_risk(n, h):
    """The Gaussian kernel's risk on the unit interval, by integrating in space."""

    def overlap(scale):
        edge = stats.norm.pdf(0) - stats.norm.pdf(1 / scale)
        return 2 * stats.norm.cdf(1 / scale) - 1 - 2 * scale * edge

    return 1 / (2 * np.pi**0.5 * n * h) + (1 - 1 / n) * overlap(2**0.5 * h) - 2 * overlap(h) + 1


@pytest.mark.parametrize(
    ("n", "h"), [(100, 0.1), (10**6, 8e-4), (10**6, 1e-4), (10**6, 1e-6), (10**8, 1e-4)]
)
def test_a_rippling_spectrum_at_large_n(n, h):
    assert oracles.kernel_risk("uniform", n, h) == pytest.approx(uniform_risk(n, h), rel=1e-5)


def test_a_squared_norm_of_few_digits_does_not_reach_the_risk():
    claw = DENSITIES["claw"]
    members = ("pdf", "cdf", "sample", "characteristic_function")
    rough = SimpleNamespace(
        squared_norm=round(claw.squared_norm, 4), **{name: getattr(claw, name) for name in members}
    )
    expected = closed_form_risk(claw, 10**6, 0.01)
    assert oracles.kernel_risk(rough, 10**6, 0.01) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["separated", "claw", "discrete_comb", "uniform"])
@pytest.mark.parametrize("n", [30, 10**4])
def test_the_sinc_oracle_is_the_best_of_all_cutoffs(name, n):
    truth, cutoffs = DENSITIES[name], np.linspace(0, 400, 200_001)
    power = np.abs(truth.characteristic_function(cutoffs)) ** 2
    changes = integrate.cumulative_trapezoid((1 - power) / n - power, cutoffs)
    least = truth.squared_norm + changes.min() / np.pi
    assert oracles.kernel_oracle_risk(name, n, "sinc") == pytest.approx(least, rel=1e-4)
