"""The practical pointwise rule: accuracy, invariances and awkward data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor

from skstructest.regression import SingleIndexLepskiRegressor
from skstructest.regression.pointwise import pairs
from skstructest.regression.pointwise.frames import Frame
from skstructest.regression.pointwise.ridges import local_polynomial

INDEX = np.array([0.6, -0.8])


def draw(truth, n=500, d=2, design="normal"):
    rng = np.random.default_rng(n + d)
    X, queries = (getattr(rng, design)(size=(rows, d)) for rows in (n, 300))
    return X, truth(X) + 0.15 * rng.normal(size=n), queries


def wave(X):
    return np.sin(3 * X[:, :2] @ INDEX)


def rings(X):
    return np.cos(3 * np.hypot(X[:, 0], X[:, 1]))


def fit(X, y, weights=None, **params):
    return SingleIndexLepskiRegressor("pointwise", **params).fit(X, y, weights)


def error(model, queries, truth):
    return np.mean((model.predict(queries) - truth(queries)) ** 2)


@pytest.mark.parametrize("degree", [0, 1, 2, 4])
def test_local_fits_are_weighted_least_squares(degree):
    rng = np.random.default_rng(degree)
    offsets, y, mass = np.sinh(np.linspace(-1, 1, 30)), rng.normal(size=30), np.full(30, 1e6)
    fits = local_polynomial(np.array([mass, mass * y, mass * y**2])[..., None], offsets, 16, degree)
    for node in 0, 11, 29:
        weights = mass * np.maximum(1 - ((np.arange(30) - node) / 8) ** 2, 0)
        design = np.vander(offsets - offsets[node], degree + 1, increasing=True)
        inverse = np.linalg.inv(design.T * weights @ design)
        coefficients = inverse @ design.T @ (weights * y)
        truth = coefficients[0], inverse[0, 0], weights @ (y - design @ coefficients) ** 2
        assert_allclose([field[node, 0] for field in fits[:3]], truth, rtol=1e-4)


def test_a_pair_compares_the_rivals_fit_to_the_responses_and_to_the_candidate():
    rng = np.random.default_rng(0)
    frame = pairs.common_frame(rng.uniform(-1, 1, (50, 2)))
    points = frame.nodes()
    y = wave(points) + 0.1 * rng.normal(size=len(points))
    fits = np.array([wave(points), wave(points[:, ::-1])])
    binned = np.dstack([np.ones_like(fits), y - fits, (y - fits) ** 2, 0 * fits])
    evidence = pairs.gather_evidence(frame, binned, len(y))

    pooling = np.kron(evidence.pooling, evidence.pooling)
    pooling += pairs.DISTANT_WEIGHT * pooling.sum(axis=1).max() / len(y)
    expected = np.zeros((len(y), 2))
    for nodes in pairs.RIVAL_NODES:
        reader = Frame.around(points, 2.0, (nodes, 6)).interpolator(points).toarray()
        kernel = reader @ (reader / (reader.sum(axis=0) + 1e-9)).T
        squares = pooling @ ((kernel @ y)[:, None] - kernel @ fits.T) ** 2
        allowance = pairs.THRESHOLD_SHARE**2 * pooling @ np.diag(kernel)[:, None]
        expected = np.maximum(expected, squares / evidence.noise - allowance)
    assert_allclose(pairs.direction_excess([2.0], evidence, 6, 1.0), expected, atol=1e-6)
    assert (expected[:, 0] < expected[:, 1] / 10).all()


def test_finds_a_direction_whose_waves_are_finer_than_the_common_grid():
    def truth(X):
        return np.sin(80 * X @ INDEX)

    X, y, queries = draw(truth, n=3000, design="uniform")
    assert error(fit(X, y), queries, truth) < 0.01


@pytest.mark.parametrize(
    ("link", "design"),
    [
        (lambda u: np.sin(4 * u), "normal"),
        (np.abs, "normal"),
        (lambda u: 1.0 * (u > 0), "uniform"),
        (np.sin, "lognormal"),
    ],
)
def test_beats_the_best_number_of_neighbours(link, design):
    def truth(X):
        return link(X @ INDEX)

    X, y, queries = draw(truth, design=design)
    rivals = [KNeighborsRegressor(k).fit(X, y) for k in (1, 2, 4, 8, 16, 32)]
    assert error(fit(X, y), queries, truth) < min(error(m, queries, truth) for m in rivals)


@pytest.mark.parametrize("d", [2, 5])
def test_follows_a_turning_direction_that_defeats_the_global_method(d):
    X, y, queries = draw(rings, n=2000, d=d)
    model, single = fit(X, y), SingleIndexLepskiRegressor().fit(X, y)
    assert error(model, queries, rings) < 0.2 * error(single, queries, rings)
    radial = queries[:, :2] / np.hypot(*queries.T[:2])[:, None]
    assert np.median(np.abs(np.sum(model.select(queries).direction[:, :2] * radial, 1))) > 0.95


def test_windows_narrow_at_a_jump():
    X, y, queries = draw(lambda X: 1.0 * (X @ INDEX > 0), n=2000)
    chosen, distance = fit(X, y).select(queries), np.abs(queries @ INDEX)
    near, far = distance < 0.1, distance > 1
    assert np.median(chosen.bandwidth[near]) < np.median(chosen.bandwidth[far]) / 3
    assert np.abs(chosen.direction[near] @ INDEX).min() > 0.99


def test_heavy_tails_do_not_hide_the_bulk():
    def truth(X):
        return np.tanh(X @ INDEX)

    X, y, queries = draw(truth, n=3000, design="standard_cauchy")
    assert error(fit(X, y), queries[np.abs(queries).max(axis=1) < 5], truth) < 0.002


@pytest.mark.parametrize("d", [2, 3])
def test_follows_a_change_of_units(d):
    X, y, queries = draw(wave, d=d)
    scale, offset = np.array([1e-6, 1e5, 1])[:d], np.array([0, 3e6, 5e5])[:d]
    plain = fit(X, y).select(queries)
    moved = fit(X * scale + offset, 1e4 * y + 1e7).select(queries * scale + offset)
    assert_allclose((moved.prediction - 1e7) / 1e4, plain.prediction, atol=5e-3)
    lengths = np.linalg.norm(plain.direction / scale, axis=1)
    cosines = np.sum(moved.direction * plain.direction / scale, axis=1) / lengths
    assert_allclose(np.abs(cosines), 1, atol=1e-4)
    assert np.median(moved.bandwidth * lengths / plain.bandwidth) == pytest.approx(1, abs=0.01)


def test_weights_are_relative_and_whole_numbers_are_repeats():
    X, y, queries = draw(wave, n=200)
    counts = np.random.default_rng(0).integers(0, 4, 200)
    repeated = fit(X.repeat(counts, axis=0)[::-1], y.repeat(counts)[::-1]).predict(queries)
    for scale in 1, 1e-7:
        assert_allclose(fit(X, y, scale * counts).predict(queries), repeated, atol=1e-6)


def test_one_column_has_one_direction():
    X, y, queries = draw(lambda X: np.abs(X[:, 0]), d=1)
    model = fit(X, y)
    assert_allclose(model.select(queries).direction ** 2, 1)
    assert error(model, queries, lambda X: np.abs(X[:, 0])) < 0.003


@pytest.mark.parametrize("order", [2, 4, 6, 8])
def test_every_kernel_order_fits(order):
    X, y, queries = draw(wave)
    assert error(fit(X, y, kernel_order=order, n_directions=4), queries, wave) < 0.02


def test_a_huge_threshold_accepts_the_widest_window():
    X, y, queries = draw(wave)
    assert fit(X, y, threshold=1e300).select(queries).bandwidth.min() > 2


@given(st.integers(1, 25), st.integers(1, 4), st.integers(0, 2), st.integers(0, 1000))
def test_tiny_and_tied_samples_give_bounded_answers_anywhere(n, d, top, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, top + 1, (n, d)), rng.integers(0, 3, n)
    chosen = fit(X, y).select(np.r_[X, [[1e150] * d], -1e9 * np.eye(d)])
    assert y.min() - 1e-9 <= chosen.prediction.min() <= chosen.prediction.max() <= y.max() + 1e-9
    assert_allclose(np.linalg.norm(chosen.direction, axis=1), 1)
    assert np.isfinite(chosen.bandwidth).all()
    assert chosen.bandwidth.min() > 0


def test_queries_are_independent_and_may_be_sparse():
    X, y, queries = draw(wave, n=100)
    model = fit(X, y, random_state=None)
    alone = [model.predict([query])[0] for query in queries[:5]]
    together = fit(X, y, random_state=None).predict(sparse.csr_array(queries))
    assert_allclose(together[:5], alone, atol=1e-12)


@pytest.mark.parametrize(
    "option",
    [
        {"threshold": 0},
        {"threshold": "auto"},
        {"kernel_order": 3},
        {"kernel_order": 2.0},
        {"n_directions": 0},
        {"n_directions": 10**6},
    ],
)
def test_bad_options_are_refused(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        fit(*draw(wave, n=20)[:2], **option)
