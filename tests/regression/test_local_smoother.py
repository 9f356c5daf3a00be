"""The remainder's local Gaussian processes, against plain loops and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import kernels

from skstructest._parallel import Workers
from skstructest.regression.index.remainder.cells import cells
from skstructest.regression.index.remainder.kernel import Block, Matern, covariances
from skstructest.regression.index.remainder.metric import Metric, held_out_error
from skstructest.regression.index.remainder.smoother import fit_smoother, smooth_held_out

KERNELS = Matern(np.array([1, 0.5, 2]), 3.0, 0.8), Matern(np.array([4, 4, 1.0]), 0.5, 0.2)


def block(n, groups=None):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (n, 3))
    targets = np.c_[np.sin(3 * points).prod(axis=1), points[:, 0]] + rng.normal(0, 0.1, (n, 2))
    return Block(points, targets, rng.uniform(0.5, 2, n), np.ones(n), groups)


def kriged(known, points):
    covariance = covariances(KERNELS, known.points, known.points) + np.diag(known.noise)
    return covariances(KERNELS, points, known.points) @ np.linalg.solve(covariance, known.targets)


@pytest.mark.parametrize(("smoothness", "order", "length"), [(0, 0.5, 1), (1, 1.5, np.sqrt(3))])
def test_the_kernel_runs_between_two_of_materns(smoothness, order, length):
    points, scales = block(20).points, KERNELS[0].scales
    expected = 2 * kernels.Matern(length / scales, nu=order)(points[:9], points[9:])
    assert_allclose(Matern(scales, 2, smoothness)(points[:9], points[9:]), expected, rtol=1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(100) % 7])
def test_held_out_values_are_those_of_refits(groups):
    rows, labels = block(100, groups), np.arange(100) if groups is None else groups
    refits = [kriged(rows.take(labels != labels[k]), rows.points[[k]])[0] for k in range(100)]
    assert_allclose(smooth_held_out(rows, KERNELS)[0], refits, atol=1e-8)


def test_a_counted_row_leaves_out_one_of_its_observations():
    rows, counts = block(30), 1 + np.arange(30) % 3
    counted = rows._replace(noise=rows.noise / counts, counts=counts)
    repeated = smooth_held_out(rows.take(np.arange(30).repeat(counts)), KERNELS)[0]
    assert_allclose(
        smooth_held_out(counted, KERNELS)[0].repeat(counts, axis=0), repeated, atol=1e-8
    )


def test_a_fraction_of_an_observation_is_left_out_whole():
    rows = block(30)
    fractions = rows._replace(counts=np.linspace(0.01, 1, 30))
    assert_allclose(smooth_held_out(fractions, KERNELS)[0], smooth_held_out(rows, KERNELS)[0])


@pytest.mark.parametrize("groups", [None, np.arange(40) % 7])
def test_the_gradient_of_the_held_out_error(groups):
    rows = block(40, groups)._replace(counts=0.1 + np.arange(40) % 3)
    metric = Metric.start(np.array([0, 0, 1]), np.array([3.0, 1]))

    def error(flat):
        return held_out_error(replace(metric, parameters=flat.reshape(2, -1)), [rows], Workers())[0]

    expected = approx_fprime(metric.parameters.ravel(), error, 1e-6)
    assert_allclose(held_out_error(metric, [rows], Workers())[1].ravel(), expected, atol=1e-5)


def test_one_leaf_is_the_whole_process_and_many_come_close():
    queries = np.random.default_rng(1).uniform(-1, 1, (200, 3))
    for n, tolerance in (300, 1e-8), (2000, 0.01):
        smoother = fit_smoother(block(n), KERNELS, Workers())[0]
        assert (len(smoother.leaves) > 1) == (n > 300)
        assert np.abs(smoother(queries, Workers()) - kriged(block(n), queries)).mean() < tolerance


def test_predictions_do_not_jump_between_leaves():
    smoother = fit_smoother(block(3000), KERNELS, Workers())[0]
    path = np.linspace([-1, -0.9, -1], [1, 0.8, 0.9], 20_000)
    steps = np.abs(np.diff(smoother(path, Workers())[:, 1]))
    assert steps.max() < 5 * np.median(steps)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 400), st.integers(2, 90), st.sampled_from([0, 1, 8]))
def test_cells_share_out_every_row_evenly(n, size, decimals):
    parts = cells(block(n).points.round(decimals), size)
    assert sorted(np.concatenate(parts)) == list(range(n))
    assert max(map(len, parts)) <= min(size, min(map(len, parts)) + 2)
