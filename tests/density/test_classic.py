import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from skstructest.density.classic.fit import fit_classic
from skstructest.density.classic.multipole import inverse_power_sums

rng = np.random.default_rng(0)
z = rng.normal(size=300)
queries = np.linspace(-3, 3, 31)
SAMPLES = {
    "normal": z,
    "cauchy": rng.standard_cauchy(300),
    "wild": np.r_[z, 1e9, -9999],
    "orders": np.exp(5 * z),
    "rounded": z.round(1),
    "nearly tied": np.r_[z[:100], z[:100] + 1e-15, z[:100] + 1e-10],
    "heap": np.r_[np.zeros(400), z[:100]],
    "two": np.array([2.0, 5.0]),
}


def fit(x, weights=None, block_parameter=None, cutoff=None):
    return fit_classic(x, weights, block_parameter=block_parameter, cutoff=cutoff)


def test_the_notes_formulas_by_quadrature():
    x, n = z[:60], 60
    spread = np.subtract(*np.quantile(x, [0.75, 0.25], method="averaged_inverted_cdf")) / 1.349
    nu, cutoff = np.log(np.log(n)), n**0.5 * np.log(n) ** 2
    edges = [0]
    while edges[-1] < cutoff:
        edges.append(min(edges[-1] + (1 + 1 / nu) ** (len(edges) - 1) * nu / 2, cutoff))
    edges = np.array(edges) / spread
    nodes, shares = np.polynomial.legendre.leggauss(300)
    weights, estimate = [], 0
    for j in range(len(edges) - 1):
        half = (edges[j + 1] - edges[j]) / 2
        omega = edges[j] + half * (1 + nodes)
        omega, d_omega = np.r_[-omega, omega], half * np.r_[shares, shares]
        phi = np.exp(1j * np.outer(omega, x)).mean(axis=1)
        weights.append(max(1 - d_omega.sum() / (n * np.abs(phi) ** 2 @ d_omega), 0))
        estimate += weights[-1] * np.exp(-1j * np.outer(queries, omega)) @ (phi * d_omega)
    found = fit(x)
    assert_allclose(found.block_edges, edges)
    assert_allclose(found.block_weights, weights, atol=1e-6)
    assert_allclose(found.signed(queries), estimate.real / (2 * np.pi), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in SAMPLES), ("nearly tied", {"block_parameter": 2, "cutoff": 1e4})],
)
def test_the_notes_formulas_in_closed_form(name, options):
    x = SAMPLES[name]
    found = fit(x, **options)
    at = np.r_[queries, x[-20:]]

    def band(points, low, high):
        d = np.subtract.outer(points, x) / np.pi
        return 2 * (high * np.sinc(high * d) - low * np.sinc(low * d)).mean(axis=1)

    blocks = list(zip(found.block_edges, found.block_edges[1:], strict=False))
    weights = [max(1 - 2 * (b - a) / band(x, a, b).sum(), 0) for a, b in blocks]
    estimate = sum(w * band(at, *b) for w, b in zip(weights, blocks, strict=True)) / (2 * np.pi)
    assert_allclose(found.block_weights, weights, atol=1e-5)
    assert_allclose(found.signed(at), estimate, atol=1e-5 * estimate.max())
    assert np.isfinite(found.curve.log_pdf(np.r_[at, -1e300, 1e300])).all()


@given(st.integers(1, 700), st.floats(0, 8), st.integers(1, 2))
def test_multipole_sums_equal_direct_ones(n, skew, power):
    draw = np.random.default_rng(n).normal
    points, charges = np.sort(draw(size=n) * np.exp(skew * draw(size=n))), draw(size=(n, 2))
    kernel = (np.subtract.outer(points, points) + np.diag(np.full(n, np.inf))) ** -power
    error = inverse_power_sums(points, charges, power) - kernel @ charges
    assert (np.abs(error) <= 1e-5 * np.abs(kernel) @ np.abs(charges)).all()


def test_the_curve_is_the_projected_estimate():
    found, grid = fit(z), np.linspace(-6, 6, 20001)
    signed, density = found.signed(grid), np.exp(found.curve.log_pdf(grid))
    share = 0.5 / len(z) ** 0.5
    kept = (density - share * stats.cauchy.pdf(grid, found.centre, found.spread)) / (1 - share)
    level = np.median((signed - kept)[signed > 0.1])
    assert 0 <= level < 0.02
    assert_allclose(kept, np.maximum(signed - level, 0), atol=3e-3)
    assert np.trapezoid(kept, grid) == pytest.approx(1, abs=0.01)  # The rest lies farther out.


@pytest.mark.parametrize("wild", [1e4, 1e12, 1e20, -1.7e308])
def test_a_wild_value_takes_no_mass_from_the_rest(wild):
    curve = fit(np.r_[z, wild]).curve
    assert_allclose(curve.cdf(queries), stats.norm.cdf(queries), atol=0.06)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (-1e200, 0), (60, 1.7e9)])
def test_a_change_of_units(scale, offset):
    plain, moved, at = fit(z), fit(z * scale + offset), queries * scale + offset
    assert_allclose(moved.signed(at) * abs(scale), plain.signed(queries), atol=1e-6)
    scores = moved.curve.log_pdf(at) + np.log(abs(scale))
    assert_allclose(scores, plain.curve.log_pdf(queries), atol=1e-3)


def test_whole_weights_are_repeats_and_others_are_relative():
    counts = np.random.default_rng(1).integers(0, 3, len(z))
    assert_allclose(fit(z, 1.0 * counts).signed(queries), fit(np.repeat(z, counts)).signed(queries))
    for weight in (1 / 300, 1e-300, 1e300):
        assert_allclose(fit(z, np.full(300, weight)).signed(queries), fit(z).signed(queries))
    assert fit(z, counts / 7).sample_size == pytest.approx(counts.sum() ** 2 / (counts @ counts))


def test_an_estimate_with_no_surviving_block_is_still_a_density():
    found = fit(np.array([0.0, 1.0]), np.array([0.1, 0.1]), block_parameter=7, cutoff=2.5)
    assert not found.block_weights.any()
    assert not found.signed(queries).any()
    assert found.curve.cdf(np.array([0.5])) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (z, {"cutoff": 1e12}, "limit"),
        (z, {"cutoff": 1e9, "block_parameter": 1000}, "500 blocks"),
        (z, {"cutoff": -1}, "cutoff == -1, must be > 0"),
        (z, {"block_parameter": "wide"}, "block_parameter must be an instance of float"),
        (z[:1], {}, "two distinct values"),
        (np.array([0.3, 0.1 + 0.2] * 9), {}, "two distinct values"),
        (z * 1e307, {}, "rescale"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(x, **options)
