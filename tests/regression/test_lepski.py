"""The smoothers and the selection rule, against direct weighted least squares and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from sklearn.preprocessing import PolynomialFeatures
from skstructest.regression.index.sketch import series
from skstructest.regression.index.smoothers import Ladder, fit_ladder

from skstructest.regression.index.grid import lay_grid
from skstructest.regression.index.lepski import fit_link, rung_shares
from skstructest.regression.index.link import Link
from skstructest.regression.index.noise import noise_variance, tame


def link_of(index, truth, noise, seed=0):
    errors = noise * np.random.default_rng(seed).normal(size=len(index))
    return fit_link(index, truth + errors, np.ones(len(index)), errors).link


@pytest.mark.parametrize("n_indices", [1, 2, 3])
def test_local_rungs_are_weighted_quadratic_fits(n_indices):
    rng = np.random.default_rng(0)
    index, response = rng.uniform(-2, 2, (300, n_indices)), rng.normal(size=300)
    weights, noise = rng.uniform(0.5, 2, (2, 300))
    grid = lay_grid(index)
    ladder = fit_ladder(grid, index, response, weights, noise)
    row_nodes = np.transpose(np.unravel_index(grid.cells, grid.shape))

    for rung in rng.choice(np.flatnonzero(np.isfinite(ladder.widths).any(axis=1)), 8):
        node = grid.cells[rng.integers(300)]
        distances = (row_nodes - np.unravel_index(node, grid.shape)) / ladder.widths[rung]
        kernel = weights * np.exp(-np.sum(distances**2, axis=1) / 2)
        design = PolynomialFeatures(2).fit_transform(index - grid.nodes[:, node])
        row_shares = np.linalg.solve((design.T * kernel) @ design, design.T * kernel)[0]
        assert ladder.values[rung, node] == pytest.approx(row_shares @ response, abs=1e-4)
        assert ladder.variances[rung, node] == pytest.approx(row_shares**2 @ noise, rel=1e-3)


def test_ladder_starts_with_global_polynomials():
    rng = np.random.default_rng(0)
    index, response = rng.normal(size=(2, 200))
    grid = lay_grid(index[:, None])
    ladder = fit_ladder(grid, index[:, None], response, np.ones(200), np.ones(200))
    for degree in range(4):
        expected = np.polyval(np.polyfit(index, response, degree), grid.knots[0])
        assert_allclose(ladder.values[degree], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("values", "winner"), [([0, 0, 0], 0), ([9, 0, 0], 1), ([9, 0, 9], 2), ([0, 0, 9], 2)]
)
def test_stiffest_rung_that_agrees_with_all_finer_ones_wins(values, winner):
    grid = lay_grid(np.linspace(-1, 1, 20)[:, None])
    ones = np.ones(grid.shape)
    variances = np.outer([0.01, 0.02, 0.04], ones)
    widths, freedom = np.array([[8.0], [4.0], [2.0]]), np.array([2, 4, 8])
    fits = np.outer(values, ones)
    ladder = Ladder(widths, fits, fits - fits[0], variances, variances, freedom, highest=0)
    shares = rung_shares(ladder, grid, ones, ones, caution=1.0)
    assert_allclose(shares, np.outer(np.arange(3) == winner, ones), atol=1e-3)


def test_bandwidth_narrows_at_a_jump_alone():
    index = np.random.default_rng(1).uniform(-2, 2, (3000, 1))
    link = link_of(index, np.sign(index[:, 0]), 0.2)
    points = np.array([[-1.2], [0], [1.2]])
    left, jump, right = link.bandwidth(points)[:, 0]
    assert 8 * jump < min(left, right)
    assert_allclose(link.value(np.array([[-0.08], [0.08]])), [-1, 1], atol=0.15)


def test_a_cubic_link_is_fitted_nearly_as_well_as_by_a_cubic():
    index = np.random.default_rng(1).uniform(-2, 2, 1000)
    links = [link_of(index[:, None], index**3, 0.1, seed) for seed in range(20)]
    errors = [link.value(index[:, None]) - index**3 for link in links]
    # Least squares with four coefficients has a mean squared error of 4 * 0.1**2 / 1000.
    assert np.mean(np.square(errors)) < 2 * 4e-5


def test_each_index_gets_its_own_bandwidth():
    index = np.random.default_rng(1).uniform(-2, 2, (3000, 2))
    link = link_of(index, np.sin(5 * index[:, 0]) + index[:, 1] / 2, 0.2)
    rough, smooth = np.median(link.bandwidth(index), axis=0)
    assert 5 * rough < smooth


def test_noise_variance_follows_the_index_only_if_it_varies():
    rng = np.random.default_rng(2)
    index, errors = rng.uniform(-2, 2, 5000), rng.normal(size=5000)
    grid, weights = lay_grid(index[:, None]), np.ones(5000)
    found = noise_variance(grid, errors * np.exp(index / 2), weights)
    inner = np.abs(grid.knots[0]) < 1.5
    assert_allclose(found[inner], np.exp(grid.knots[0, inner]), rtol=0.3)
    assert_allclose(noise_variance(grid, errors, weights), np.mean(errors**2))


def test_taming_spares_normal_noise_and_keeps_skewed_noise_centred():
    normal, weights = np.random.default_rng(3).normal(size=5000), np.ones(5000)
    assert_allclose(tame(normal, weights), normal)
    skewed = np.exp(normal) - np.exp(normal).mean()
    assert tame(skewed, weights).mean() == pytest.approx(0, abs=1e-12)
    assert tame(skewed, weights).var() < skewed.var() / 3


@given(st.integers(0, 999), st.integers(1, 3000))
def test_link_interpolates_as_scipy_does(seed, n_points):
    rng = np.random.default_rng(seed)
    knots, values = np.sinh(np.linspace(-2, 6, 40)), rng.normal(size=40)
    link = Link(knots[None], values, np.ones((40, 1)), values**2, values**2)
    points = np.sinh(rng.uniform(-2, 6, n_points))
    spline = CubicSpline(knots, values)
    assert_allclose(link.value(points[:, None]), spline(points), atol=1e-9)
    assert_allclose(link.slope(points[:, None])[:, 0], spline(points, 1), atol=1e-9)
    assert_allclose(link.read(values, points[:, None]), np.interp(points, knots, values), atol=1e-9)
    assert_allclose(link.mirrored(0).value(-points[:, None]), spline(points), atol=1e-9)


@pytest.mark.parametrize("n_indices", [1, 2, 3])
def test_the_slopes_of_the_series_are_its_derivatives(n_indices):
    index = 2 * np.random.default_rng(0).normal(size=(20, n_indices))
    for axis, nudge in enumerate(1e-5 * np.eye(n_indices)):
        difference = (series(index + nudge) - series(index - nudge)) / 2e-5
        assert_allclose(series(index, axis), difference, atol=1e-7)
