"""The smoothers and the selection rule, against direct weighted least squares and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicHermiteSpline
from sklearn.preprocessing import PolynomialFeatures

from skstructest import MultiIndexLepskiRegressor, SingleIndexLepskiRegressor
from skstructest._parallel import Workers
from skstructest.regression.index.link.function import Link
from skstructest.regression.index.link.grid import FEWEST_CELLS, Grid, lay_grid
from skstructest.regression.index.link.ladder import Ladder, fit_ladder
from skstructest.regression.index.link.lepski import lepski_shares
from skstructest.regression.index.link.noise import noise_variance
from skstructest.regression.index.link.series import series


def grid_of(index):
    return lay_grid(index, np.zeros(index.shape[1]), np.ones(index.shape[1]), FEWEST_CELLS, 0)


def fit(x, truth, noise, seed=0, **parameters):
    y = truth + noise * np.random.default_rng(seed).normal(size=len(x))
    return SingleIndexLepskiRegressor(**parameters).fit(x[:, None], y)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("n_indices", [1, 2, 3])
def test_local_rungs_are_weighted_quadratic_fits(n_indices):
    rng = np.random.default_rng(0)
    index, response = rng.uniform(-2, 2, (n_indices, 1000)), rng.normal(size=1000)
    weights, noise = rng.uniform(0.5, 2, (2, 1000))
    grid, nodes = grid_of(index)
    ladder = fit_ladder(grid, nodes, index, response, weights, noise, Workers())
    cells = np.transpose(
        [
            places[at]
            for places, at in zip(grid.places, np.unravel_index(nodes, grid.shape), strict=True)
        ]
    )

    for rung in rng.choice(np.flatnonzero(np.isfinite(ladder.widths).any(axis=1)), 8):
        row = rng.choice(np.flatnonzero((np.abs(index) < 1.5).all(axis=0)))
        kernel = weights * np.exp(
            -np.sum(((cells - cells[row]) / ladder.widths[rung]) ** 2, axis=1) / 2
        )
        design = PolynomialFeatures(2).fit_transform(index.T - grid.nodes[:, nodes[row]])
        shares = np.linalg.solve((design.T * kernel) @ design, design.T * kernel)[0]
        assert ladder.values[rung, nodes[row]] == pytest.approx(shares @ response, abs=1e-3)
        assert ladder.variances[rung, nodes[row]] == pytest.approx(shares**2 @ noise, rel=1e-3)


def test_ladder_starts_with_global_polynomials():
    index, response = np.random.default_rng(0).normal(size=(2, 200))
    grid, nodes = grid_of(index[None])
    ladder = fit_ladder(grid, nodes, index[None], response, np.ones(200), np.ones(200), Workers())
    for degree in 1, 2, 3:
        expected = np.polyval(np.polyfit(index, response, degree), grid.knots[0])
        assert_allclose(ladder.values[degree - 1], expected, atol=1e-8)


@pytest.mark.parametrize("width", [0.8, 3.0, 40.0])
def test_a_fine_grid_smooths_as_the_gaussian_kernel_does(width):
    places = np.flatnonzero(np.random.default_rng(0).random(900) < 0.7)
    field, kernel = (
        2 + np.sin(places / 30),
        np.exp(-(((places - places[:, None]) / width) ** 2) / 2),
    )
    found = Grid((places / 9,), (places,)).smooth(field, [width])
    assert_allclose(found, kernel @ field, rtol=1e-4 if width < 4 else 0.15)


@pytest.mark.parametrize(
    ("values", "winner"), [([0, 0, 0], 0), ([9, 0, 0], 1), ([9, 0, 9], 2), ([0, 0, 9], 2)]
)
def test_stiffest_rung_that_agrees_with_all_finer_ones_wins(values, winner):
    grid, _ = grid_of(np.linspace(-1, 1, 20)[None])
    ones = np.ones(grid.shape)
    variances, fits = np.outer([0.01, 0.02, 0.04], ones), np.outer(values, ones)
    widths, freedom = np.array([[8.0], [4.0], [2.0]]), np.array([2, 4, 8])
    ladder = Ladder(grid, ones, widths, fits, variances, variances, freedom)
    assert_allclose(
        lepski_shares(ladder, Workers()), np.outer(np.arange(3) == winner, ones), atol=1e-3
    )


def test_bandwidth_narrows_at_a_jump_alone():
    x = np.random.default_rng(1).uniform(-2, 2, 3000)
    model = fit(x, np.sign(x), 0.2)
    left, jump, right = model.link_bandwidth([-1.2, 0, 1.2])
    assert 8 * jump < min(left, right)
    assert_allclose(model.link([-0.08, 0.08]), [-1, 1], atol=0.15)


def test_a_cubic_link_is_fitted_nearly_as_well_as_by_a_cubic():
    x = np.random.default_rng(1).uniform(-2, 2, 1000)
    errors = [fit(x, x**3, 0.1, seed).link(x) - x**3 for seed in range(20)]
    # Least squares with four coefficients has a mean squared error of 4 * 0.1**2 / 1000.
    assert np.mean(np.square(errors)) < 2 * 4e-5


def test_each_index_gets_its_own_bandwidth():
    rng = np.random.default_rng(1)
    X = rng.uniform(-2, 2, (3000, 2))
    model = MultiIndexLepskiRegressor(2).fit(
        X, np.sin(5 * X[:, 0]) + X[:, 1] / 2 + 0.2 * rng.normal(size=3000)
    )
    rough, smooth = np.sort(np.median(model.link_bandwidth(model.transform(X)), axis=0))
    assert 5 * rough < smooth


def test_resolution_follows_many_cycles_and_narrow_peaks():
    x = np.arange(3000.0)
    cycles, peaks = np.sin(x / 4), np.exp(-((x % 370 - 99) ** 2) / 18)
    assert rms(fit(x, cycles, 0.2).predict(x[:, None]) - cycles) < 0.13
    assert rms(fit(x, peaks, 0.05).predict(x[:, None]) - peaks) < 0.02


def test_a_monotonic_link_never_falls():
    x = np.random.default_rng(1).uniform(0, 10, 300)
    fitted = fit(x, -np.floor(x / 3), 0.3, monotonic=True).predict(
        np.linspace(-5, 15, 2000)[:, None]
    )
    assert np.diff(fitted).max() < 1e-9
    assert np.ptp(fitted) > 2.5


def test_noise_variance_follows_the_index_only_if_it_varies():
    rng = np.random.default_rng(2)
    index, squares = rng.uniform(-2, 2, 5000), rng.normal(size=5000) ** 2
    (grid, nodes), weights = grid_of(index[None]), np.ones(5000)
    found, inner = (
        noise_variance(grid, nodes, squares * np.exp(index), weights),
        np.abs(grid.knots[0]) < 1.5,
    )
    assert_allclose(found[inner], np.exp(grid.knots[0][inner]), rtol=0.3)
    assert_allclose(noise_variance(grid, nodes, squares, weights), squares.mean())


@given(st.integers(0, 999), st.integers(1, 3000))
def test_link_interpolates_as_scipy_does_and_keeps_a_rising_shape(seed, n_points):
    rng = np.random.default_rng(seed)
    knots, values = rng.lognormal(0, 2, (2, 40)).cumsum(axis=1)
    link = Link.through((knots,), values, np.ones((1, 40)), values, values)
    points = np.sort(rng.uniform(knots[0], knots[-1], n_points))
    spline, (found, slopes) = (
        CubicHermiteSpline(knots, values, link.slopes),
        link.evaluate(points[None]),
    )
    assert_allclose([found, slopes[0]], [spline(points), spline(points, 1)], atol=1e-8)
    assert_allclose(link.read(values, points[None]), np.interp(points, knots, values))
    assert slopes.min() > -1e-9


@pytest.mark.parametrize("n_indices", [1, 2, 3])
def test_the_slopes_of_the_series_are_its_derivatives(n_indices):
    index = 2 * np.random.default_rng(0).normal(size=(n_indices, 20))
    for slopes, nudge in zip(series(index)[1], 1e-5 * np.eye(n_indices)[..., None], strict=True):
        assert_allclose(
            slopes, (series(index + nudge)[0] - series(index - nudge)[0]) / 2e-5, atol=1e-7
        )
