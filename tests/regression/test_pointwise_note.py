"""The published rule against a transcription of the note in plain loops."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skstructest.regression import SingleIndexLepskiRegressor
from skstructest.regression.pointwise.kernels import kernel
from skstructest.regression.pointwise.note import note_estimates

CLOSED_FORMS = {
    2: lambda z: 3 / 2 * (1 - z**2),
    4: lambda z: 15 / 16 * (1 - z**2) * (3 - 7 * z**2),
    6: lambda z: 105 / 128 * (1 - z**2) * (5 - 30 * z**2 + 33 * z**4),
}


def design_density(X):
    return np.exp(-0.5 * np.sum((X / 0.6) ** 2, axis=1)) / (2 * np.pi * 0.36)


def draw(n, seed):
    rng = np.random.default_rng(seed)
    X = 0.6 * rng.normal(size=(n, 2))
    return X, np.sin(7 * X @ [0.6, -0.8]) + 0.2 * rng.normal(size=n), rng.uniform(-0.5, 0.5, (5, 2))


def note(**params):
    return SingleIndexLepskiRegressor("pointwise", **({"design_density": design_density} | params))


def transcription(X, y, t, n_directions, order, threshold):
    n, weighted = len(y), y / design_density(X)
    H = [2.0**-k for k in range(40) if 2.0**-k >= np.log(n) ** 2 / n / 2]
    angles = np.arange(2 * n_directions) * np.pi / n_directions
    circle = [np.array([np.cos(angle), np.sin(angle)]) for angle in angles]

    def estimate(E):
        z = 2 * (X - t) @ E.T
        K = np.where(np.abs(z) <= 1, CLOSED_FORMS[order](z), 0).prod(axis=1)
        return np.linalg.det(E) * np.sum(weighted * K) / n

    def single(theta, h):
        return estimate(np.array([[theta[0] / h, theta[1] / h], [-theta[1], theta[0]]]))

    def pair(theta, nu, h):
        a, b = (theta if nu @ theta >= -1e-12 else -theta) + nu
        return estimate(np.array([[a / h, b / h], [-b, a]]) / (2 * (1 + abs(nu @ theta))))

    def TH(eta):
        return threshold / np.sqrt(eta * n)

    candidates = []
    for h in H:
        finer = [eta for eta in H if eta <= h]
        R2 = max(abs(single(v, h) - single(v, eta)) - TH(eta) for eta in finer for v in circle)
        for number, theta in enumerate(circle[:n_directions]):
            R1 = max(
                abs(pair(theta, nu, eta) - single(nu, eta)) - TH(eta)
                for eta in finer
                for nu in circle
            )
            objective = max(R1, 0) + max(R2, 0) + TH(h)
            candidates.append((round(objective, 10), -h, round(R1, 10), number))
    _, negative_h, _, number = min(candidates)
    return single(circle[number], -negative_h), circle[number], -negative_h


@pytest.mark.parametrize("order", [2, 4, 6, 8])
def test_kernels_meet_the_assumption(order):
    nodes, weights = np.polynomial.legendre.leggauss(20)
    moments = [
        weights / 2 @ (nodes**power * kernel(nodes / 2, order)) for power in range(order + 1)
    ]
    assert_allclose(moments[:-1], np.eye(order)[0], atol=1e-12)
    assert abs(moments[-1]) > 1e-4
    assert_array_equal(kernel(np.array([-3, -0.5, 0.5, 0.51]), order), 0)
    assert np.abs(np.diff(kernel(np.linspace(-1, 1, 20_001), order))).max() < 100 * 1e-4


@pytest.mark.parametrize(
    ("n_directions", "order", "threshold"),
    [(6, 2, 1.0), (5, 2, 0.2), (4, 4, 3.0), (3, 6, 8.0), (4, 2, 1e3), (1, 2, 1.0), (2, 2, 1.0)],
)
def test_selections_and_predictions_follow_the_note(n_directions, order, threshold):
    X, y, queries = draw(400, n_directions)
    model = note(threshold=threshold, kernel_order=order, n_directions=n_directions).fit(X, y)
    truths = [transcription(X, y, t, n_directions, order, threshold) for t in queries]
    for ours, truth in zip(model.select(queries), zip(*truths, strict=True), strict=True):
        assert_allclose(ours, truth, atol=1e-10)


def test_tied_directions_go_to_the_smallest_angle_whatever_the_rounding():
    X, y, _ = draw(300, 5)
    queries = np.random.default_rng(0).uniform(-0.5, 0.5, (12, 2))
    directions = [transcription(X, y, t, 6, 2, 8.0)[1] for t in queries]
    for unit in 1, 0.3, 7e5:
        model = note(threshold=8.0 * unit, n_directions=6).fit(X, unit * y)
        assert_allclose(model.select(queries).direction, directions, atol=1e-10)


@pytest.mark.filterwarnings("ignore:With both design_density")
@given(st.integers(1, 60), st.integers(0, 1000), st.sampled_from([2, 4]))
def test_prediction_is_the_selected_estimator_on_tied_rows_and_empty_windows(n, seed, order):
    X, y, queries = draw(n, seed)
    X, queries = np.round(4 * X) / 4, np.round(20 * queries) / 4
    chosen = note(threshold=0.3, kernel_order=order, n_directions=4).fit(X, y).select(queries)
    for t, prediction, (a, b), h in zip(queries, *chosen, strict=True):
        K = kernel((X - t) @ [a, b] / h, order) * kernel((X - t) @ [-b, a], order)
        assert prediction == pytest.approx(np.mean(y * K / design_density(X)) / h, abs=1e-9)


def test_a_row_left_out_is_as_if_its_response_were_zero():
    fit = note(threshold=1).fit(*draw(100, 0)[:2]).pointwise_
    without = replace(fit, values=np.r_[fit.values[:50], 0, fit.values[51:]])
    left_out = note_estimates(fit, fit.points[[50]], fit.values[[50]])
    for ours, truth in zip(left_out, note_estimates(without, fit.points[[50]]), strict=True):
        assert_allclose(ours, truth, atol=1e-12)


def test_calibrated_threshold_has_the_units_of_y_and_beats_the_extremes():
    X, y, _ = draw(3000, 1)
    queries = np.random.default_rng(2).uniform(-0.5, 0.5, (100, 2))
    model = note(n_directions=6).fit(X, y)
    threshold = model.pointwise_.threshold
    assert note(n_directions=6).fit(X, 1e3 * y).pointwise_.threshold == pytest.approx(
        1e3 * threshold
    )
    extremes = [note(n_directions=6, threshold=k * threshold).fit(X, y) for k in (1e-3, 1e3)]
    truth = np.sin(7 * queries @ [0.6, -0.8])
    ours, *others = (np.mean((m.predict(queries) - truth) ** 2) for m in (model, *extremes))
    assert ours < min(others)


def test_a_density_without_a_threshold_works_in_any_units():
    X, y, queries = draw(300, 5)
    scale, shift = np.array([1e-4, 1e6]), np.array([3, 2e13])
    plain = note(n_directions=6).fit(X, y).select(queries)
    model = note(n_directions=6, design_density=lambda Z: design_density((Z - shift) / scale) / 100)
    moved = model.fit(X * scale + shift, 50 * y + 1e4).select(queries * scale + shift)
    assert_allclose((moved.prediction - 1e4) / 50, plain.prediction, atol=1e-6)
    normals = plain.direction / scale / plain.bandwidth[:, None]
    assert_allclose(moved.direction / moved.bandwidth[:, None], normals, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-2, 1e2])
def test_the_exact_rule_warns_of_units_that_do_not_suit_its_windows(scale):
    X, y, _ = draw(50, 0)
    with pytest.warns(UserWarning, match="leave threshold as None"):
        note(design_density=scale**-2, threshold=1).fit(scale * X, y)


def test_weights_are_relative_and_whole_numbers_are_repeats():
    X, y, queries = draw(200, 3)
    counts = np.random.default_rng(0).integers(0, 4, 200)
    repeated = note().fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(queries)
    for scale in 1, 1e-7:
        assert_allclose(note().fit(X, y, scale * counts).predict(queries), repeated, atol=1e-10)


def test_queries_are_independent_and_empty_windows_give_zero():
    X, y, queries = draw(200, 4)
    model = note(threshold=1).fit(X, y)
    together = model.predict(np.r_[queries, [[1e300, -1e300]]])
    assert_allclose(together, [*(model.predict([t])[0] for t in queries), 0], atol=1e-12)


@pytest.mark.parametrize(
    ("density", "message"),
    [
        (0.0, "design_density.* must be > 0"),
        ("uniform", "function of X"),
        (lambda X: -design_density(X), "logarithm"),
        (lambda X: X, "one value per row"),
    ],
)
def test_bad_densities_are_refused(density, message):
    with pytest.raises((TypeError, ValueError), match=message):
        note(design_density=density).fit(*draw(30, 0)[:2])


def test_a_density_needs_two_columns():
    with pytest.raises(ValueError, match="two columns"):
        note(design_density=1.0).fit(np.eye(3), [1, 2, 3])
