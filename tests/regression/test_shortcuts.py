"""Each way of saving time or space, against the plain way."""

import pickle
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from skstructest import (
    AdditiveIndexLepskiClassifier,
    AdditiveIndexLepskiRegressor,
    SingleIndexLepskiClassifier,
)
from skstructest._numerics import triangles
from skstructest._parallel import Workers
from skstructest._saved.records import pack, unpack
from skstructest.regression.index import sample as samples
from skstructest.regression.index.link import working
from skstructest.regression.index.link.grid import Grid
from skstructest.regression.index.link.series import Series
from skstructest.regression.index.losses import LogLoss, SquaredError
from skstructest.regression.index.prepare import merge_rows, with_linear_design
from skstructest.regression.index.solver.classes import minimise_all, with_offset
from skstructest.regression.index.solver.criterion import held_out_values
from skstructest.regression.index.solver.descent import plain_fit, relinked
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.solver.step import newton_step
from skstructest.regression.index.terms.basis import Reader
from skstructest.regression.index.terms.curve import DECAY, Curve, knots_and_progress, waves


def sample_of(X, y):
    rows = merge_rows(X, [], y, None, None, "auto", Workers())
    return with_linear_design(rows, [None] * X.shape[1])


def curved(n_rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n_rows, 9))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n_rows)


@settings(max_examples=20)
@given(st.integers(1, 400))
def test_triangles_multiply_and_invert_as_whole_matrices_do(size):
    rng = np.random.default_rng(size)
    lower, other = np.tril(rng.normal(size=(size, size))) / size + 5 * np.eye(size), np.eye(size, 3)
    assert_allclose(triangles.times(lower, other), lower @ other, atol=1e-12)
    assert_allclose(triangles.squared(lower), lower.T @ lower, atol=1e-12)
    assert_allclose(triangles.inverted(lower.copy()), np.linalg.inv(lower), atol=1e-12)


@pytest.mark.parametrize("shape", [(200, 5), (30, 30), (30, 45)])
def test_a_step_is_that_of_least_squares_in_the_link_and_the_direction_together(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    sample = sample_of(X, np.tanh(X[:, 0] - X[:, 1]) + 0.1 * rng.normal(size=len(X)))
    fit = relinked(plain_fit(sample, SquaredError.of(sample.y, sample.weights)), Series())
    updated, target = newton_step(fit)

    roots = np.sqrt(fit.working.weights / fit.working.dispersion)
    columns = fit.smooth.slopes * sample.matrix() * roots
    stretch = fit.directions[:, 0] @ columns
    held = np.c_[roots, stretch]  # the link's bends may repeat neither
    bends = (fit.smooth.basis * roots).T
    bends = bends - held @ np.linalg.lstsq(held, bends)[0]
    design = np.c_[roots, bends, columns.T]
    penalty = np.full(bends.shape[1], fit.smooth.penalty / fit.working.dispersion)
    normal = design.T @ design + np.diag(np.r_[0, penalty, 1 / updated.variances[0]])
    expected = np.linalg.solve(normal, design.T @ (stretch + roots * fit.working.residuals))
    assert_allclose(target[:, 0], expected[-shape[1] :], atol=1e-4)


def test_rows_that_are_sure_of_their_class_can_be_left_out_of_the_curvature(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    sample = sample_of(X, 1.0 * (X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=2000) > 1))
    few = plain_fit(sample, LogLoss.of(sample.y, sample.weights))
    assert len(few.working.condensed()[0].weights) < 500
    values = held_out_values(few)
    monkeypatch.setattr(working, "IDLE_INFORMATION", 0)
    every = plain_fit(sample, few.loss)
    assert_allclose(few.directions, every.directions, rtol=0.01, atol=0.01)
    assert_allclose(values, held_out_values(every), rtol=0.01, atol=0.05)


def test_the_classes_reach_the_optimum_of_the_multinomial_loss():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    rows = sample_of(X, 1.0 * np.argmax(X + rng.gumbel(size=X.shape), axis=1))
    marks, loss = 1.0 * (rows.y == np.arange(3)[:, None]), LogLoss.of(np.arange(2.0), np.ones(2))
    fits = [Fit.constant(replace(rows, y=y), loss) for y in marks]
    fits = [with_offset(fit, np.logaddexp(0, fit.smooth.values)) for fit in fits]
    for _ in range(30):
        fits = minimise_all(fits, 1)
    chances = softmax([fit.smooth.values - fit.offset for fit in fits], axis=0)
    for fit, residuals in zip(fits, marks - chances, strict=True):
        # The gradient starts at about a hundred.
        pull = fit.directions[:, 0] / fit.variances[0]
        assert_allclose(rows.matrix() @ residuals, pull, atol=0.5)
        assert abs(residuals.sum()) < 0.5


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_classes_fitted_side_by_side_equal_those_fitted_in_turn(backend, monkeypatch):
    X, y = curved(400)
    model, classes = AdditiveIndexLepskiClassifier(remainder=True), np.digitize(y, [-1, 1])
    serial = model.fit(X[:, :3], classes).predict_proba(X[:, :3])
    monkeypatch.setattr(samples, "TASK_ENTRIES", 1)
    with parallel_config(backend, n_jobs=2):
        assert_allclose(model.fit(X[:, :3], classes).predict_proba(X[:, :3]), serial, atol=1e-9)


def test_a_sample_keeps_functions_only_for_its_own_values():
    sample = sample_of(*curved(50))
    curve = Curve(waves(sample.values, sample.weights, 0, 4, None))
    sample = replace(sample, design=sample.design.extended([curve]))
    assert curve.evaluate(sample.reader()) is curve.evaluate(sample.reader())
    rows = np.array([7, 3, 20])
    for other in sample.take(rows, np.ones(3)), replace(sample, values=-sample.values):
        assert_array_equal(other.matrix(), other.design.matrix(Reader(other.values.copy())))


def test_widths_that_share_their_first_sums_give_each_kernel_its_own():
    places = np.array([0, 1, 4]), np.array([0, 2]), np.arange(4)
    grid, rungs = Grid(places, places), np.array(list(product([0.8, 2.0, np.inf], repeat=3)))
    fields, nodes = np.random.default_rng(0).normal(size=(2, 24)), grid.nodes.T
    for sums, widths in zip(grid.smooth_each(fields, rungs), rungs, strict=True):
        kernel = np.exp(-np.sum(((nodes[:, None] - nodes) / widths) ** 2, axis=2) / 2)
        assert_allclose(sums, fields @ kernel, atol=1e-12)


@given(st.integers(0, 99), st.booleans())
def test_waves_are_rebuilt_as_centred_cosines(seed, has_gaps):
    rng = np.random.default_rng(seed)
    x, weights = np.append(rng.lognormal(size=30), [np.nan] * has_gaps), np.ones(30 + has_gaps)
    knots, progress = knots_and_progress(x, weights)
    orders = np.arange(1, 7)[:, None]
    cosines = np.nan_to_num(np.cos(np.pi * orders * np.interp(x, knots, progress)) / orders**DECAY)
    expected = (cosines.T - cosines.mean(axis=1)).T / np.sqrt(cosines.var(axis=1).sum())
    saved = pack(waves(x[None], weights, 0, 6, None))
    assert "table" not in saved
    assert_allclose(unpack(saved).evaluate(x[None]), expected, atol=1e-10)


def test_an_additive_model_is_saved_small_and_whole():
    X, y = curved(2000)
    model = AdditiveIndexLepskiRegressor(remainder=False).fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < 320_000
    assert_array_equal(pickle.loads(saved).predict_interval(X), model.predict_interval(X))


def test_an_additive_fit_holds_its_functions_only_once():
    X, y = curved(20_000)
    tracemalloc.start()
    AdditiveIndexLepskiRegressor(remainder=False).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


@pytest.mark.parametrize("kind", [SingleIndexLepskiClassifier, AdditiveIndexLepskiClassifier])
def test_a_rare_flag_among_rows_that_are_sure_of_their_class_has_no_effect(kind):
    rng = np.random.default_rng(15)
    X = np.c_[rng.normal(size=(2000, 2)), np.arange(2000) < 10]
    summary = kind().fit(X, X[:, 0] + 0.15 * rng.logistic(size=2000) > 1.8).summary()
    assert summary["p_value"][0] < 1e-4 < 0.05 < summary["p_value"][2]
    assert abs(summary["marginal_effect"][2]) < 0.05
