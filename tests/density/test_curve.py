import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from skstructest.density.univariate.curve import UNBOUNDED, Curve, mix, project

seeds = st.integers(0, 10**6)


def random_curve(seed, bounds=UNBOUNDED):
    rng = np.random.default_rng(seed)
    return Curve.through(np.sort(rng.uniform(0, 3, 8)), rng.uniform(0.1, 2, 8), 0.05, bounds)


def mass_below(curve, x):
    def pdf(t):
        return np.exp(curve.log_pdf(np.array([t]))[0])

    fences = [curve.bounds[0], *curve.knots[curve.knots < x], x]
    return sum(integrate.quad(pdf, *fences[i : i + 2])[0] for i in range(len(fences) - 1))


@pytest.mark.parametrize("bounds", [UNBOUNDED, (-0.5, np.inf), (-np.inf, 4), (-0.5, 4)])
def test_cdf_is_the_integral_of_a_unit_mass(bounds):
    curve, x = random_curve(0, bounds), np.array([-0.2, 1, 2, 3.5])
    assert mass_below(curve, bounds[1]) == pytest.approx(1, abs=1e-8)
    assert_allclose(curve.cdf(x), [mass_below(curve, at) for at in x], atol=1e-8)
    assert_allclose(curve.ppf(np.array([0.0, 1.0])), bounds)


@given(seeds)
def test_quantiles_and_normal_scores_invert_the_cdf(seed):
    curve, x = random_curve(seed), np.linspace(-4, 7, 50)
    assert_allclose(curve.ppf(curve.cdf(x)), x, atol=1e-6)
    normal, log_pdf = curve.to_normal(x)
    assert_allclose(stats.norm.cdf(normal), curve.cdf(x), atol=1e-12)
    assert_allclose(log_pdf, curve.log_pdf(x))
    far = np.array([-1e80, -1e9, 1e9, 1e80])
    assert_allclose(curve.from_normal(curve.to_normal(far)[0]), far, rtol=1e-9)


@given(seeds)
def test_a_long_query_scores_as_its_parts_do(seed):
    curve = random_curve(seed, (-50, np.inf))
    x = np.r_[np.random.default_rng(seed).standard_cauchy(300), curve.knots, 1e308, -1e308]
    levels = np.r_[curve.cdf(x), 0, 1]
    for method, queries in [(curve.log_pdf, x), (curve.cdf, x), (curve.ppf, levels)]:
        parts = [method(part) for part in np.array_split(queries, 40)]
        assert_allclose(method(queries), np.concatenate(parts), rtol=1e-12)


def test_mix_adds_distant_curves_with_their_tails():
    near = random_curve(1)
    far = Curve.through(np.array([1e4, 1e4 + 1]), np.ones(2), 0.01)
    x = np.array([-30, 1, 2, 50, 5000, 1e4 + 0.5, 1.5e4])
    expected = 0.7 * np.exp(near.log_pdf(x)) + 0.3 * np.exp(far.log_pdf(x))
    mixed = mix([near, far], np.array([0.7, 0.3]), UNBOUNDED)
    assert_allclose(np.exp(mixed.log_pdf(x)), expected, rtol=0.03)


@given(seeds)
def test_projection_finds_the_level_of_unit_mass(seed):
    rng = np.random.default_rng(seed)
    signed, widths = rng.normal(size=30), rng.uniform(0.01, 0.3, 30)
    level = optimize.brentq(lambda c: np.maximum(signed - c, 0) @ widths - 1, -99, 99)
    assert_allclose(project(signed, widths), np.maximum(signed - level, 0), atol=1e-9)
