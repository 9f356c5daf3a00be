import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from skstructest._table.rows import count_rows


def kish(weights):
    return weights.sum() ** 2 / (weights @ weights)


@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=30),
        elements=sampled_from([-1, 0, 2, np.nan]),
    )
)
def test_rows_are_merged_and_sorted_as_numpy_does(table):
    rows = count_rows(table.T, None, "frequency")
    distinct, counts = np.unique(np.nan_to_num(table, nan=9), axis=0, return_counts=True)
    assert_array_equal(np.nan_to_num(table[rows.first], nan=9), distinct)
    assert_allclose(rows.weights, counts)


@pytest.mark.parametrize(
    "table",
    [
        np.repeat([[0.0], [1]], 5000, axis=0),
        default_rng(0).integers(2, size=(10_000, 4)),
        default_rng(0).normal(size=(10_000, 1)).round(2),
        np.r_[np.zeros((9000, 2)), default_rng(0).normal(size=(1000, 2))],
        np.c_[np.tile(100 / 3.0 ** np.arange(10), 1000), default_rng(0).integers(2, size=10_000)],
    ],
    ids=["balanced", "poll", "rounded", "idle customers", "doses"],
)
def test_rows_that_are_equal_by_chance_all_count(table):
    assert count_rows(table.T, None).size == pytest.approx(10_000, rel=1e-3)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_copies_of_measurements_are_one_heavier_row(n_columns):
    table = default_rng(0).normal(size=(1000, n_columns))
    assert count_rows(np.repeat(table, 5, axis=0).T, None).size == pytest.approx(1000)
    resampled = table[default_rng(1).integers(1000, size=1000)]
    assert count_rows(resampled.T, None).size == pytest.approx(500, rel=0.1)


def test_survey_weights_give_kish_size_whole_or_not():
    weights = default_rng(0).uniform(1500, 4500, 2000).round()
    for table in (
        default_rng(1).integers(2, size=(2000, 3)),
        default_rng(1).normal(size=(2000, 3)),
    ):
        for scale in (1, 1 / 7):
            assert count_rows(table.T, scale * weights).size == pytest.approx(
                kish(weights), rel=0.01
            )


def test_a_frequency_table_equals_its_rows():
    table = default_rng(0).integers(2, size=(5000, 4))
    distinct, counts = np.unique(table, axis=0, return_counts=True)
    assert_allclose(count_rows(distinct.T, counts)[1:], count_rows(table.T, None)[1:])


def test_weight_type_overrules_the_guess():
    table, weights = np.arange(4.0)[None], np.array([10.0, 20, 30, 0])
    assert count_rows(table, weights, "relative").size == pytest.approx(kish(weights))
    assert count_rows(
        np.repeat(table, 2, axis=1), np.repeat(weights, 2), "frequency"
    ).size == pytest.approx(120)
