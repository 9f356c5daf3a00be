import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers, sampled_from
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from skstructest._table.frequencies import are_frequencies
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
    assert_allclose(count_rows(distinct.T, counts)[1:3], count_rows(table.T, None)[1:3])


def test_weight_type_overrules_the_guess():
    table, weights = np.arange(4.0)[None], np.array([10.0, 20, 30, 0])
    assert count_rows(table, weights, "relative").size == pytest.approx(kish(weights))
    assert count_rows(
        np.repeat(table, 2, axis=1), np.repeat(weights, 2), "frequency"
    ).size == pytest.approx(120)


def reads_as_counts(table, weights, categories=()):
    return are_frequencies(np.transpose(table), weights, len(weights), "auto", categories)


@given(integers(0, 10**6), integers(1, 4), sampled_from([300, 10**4]), sampled_from([0.5, 2]))
def test_the_counts_of_any_rounded_sample_are_frequencies(seed, n_columns, n_rows, spread):
    rng = default_rng(seed)
    table = (spread * (rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1)))).round()
    distinct, counts = np.unique(0.1 * table, axis=0, return_counts=True)
    assert_allclose(count_rows(distinct.T, counts)[1:3], count_rows(0.1 * table.T, None)[1:3])


@pytest.mark.parametrize(
    "table",
    [
        np.arange(101.0)[:, None],
        np.geomspace(1, 1e6, 40)[:, None],
        np.c_[np.tile([0, 1.5, 10, 11, 80], 6), np.repeat(np.arange(6) ** 3, 5)],
        [[0, 0], [0, np.nan], [1, 0], [1, 1], [1, 2]],
    ],
    ids=["ages", "logarithmic bins", "irregular doses", "empty cells and gaps"],
)
def test_large_counts_that_fill_a_grid_are_frequencies(table):
    assert reads_as_counts(table, default_rng(0).integers(1000, 5000, len(table)))


@given(integers(0, 10**6))
def test_the_order_of_levels_does_not_decide_what_weights_are(seed):
    rng = default_rng(seed)
    town = np.repeat(np.arange(40), 2)
    # Each town has two of twenty shops.
    shop = rng.permutation(20)[(town + np.tile([0, 7], 40)) % 20]
    table = np.c_[rng.permutation(40)[town], shop]
    assert reads_as_counts(table, rng.integers(100, 500, 80), [0, 1])


def test_one_heap_among_single_rows_is_a_frequency():
    table = np.r_[np.zeros((1, 2)), default_rng(0).normal(size=(1000, 2))]
    assert reads_as_counts(table, np.r_[9000, np.ones(1000)])


def people(rng):
    return np.unique(rng.normal([45, 75, 170], [15, 12, 9], (1500, 3)).round(), axis=0), None


def claim_rates(rng, rate):
    cells, exposures = np.indices((10, 10, 4)).reshape(3, -1).T, rng.integers(20, 400, 400)
    return np.c_[rng.poisson(rate * exposures) / exposures, cells], exposures


@pytest.mark.parametrize(
    "make",
    [
        people,
        lambda rng: (rng.normal(size=(12, 1)), None),
        lambda rng: (np.unique(rng.lognormal(10, 1, 300).round())[:, None], None),
        lambda rng: (np.c_[np.arange(300), rng.integers(2, size=300)], None),
        lambda rng: (
            np.c_[[0, 0, 0.13, 0.2, 0.57, 0.9], np.tile([1, 2], 3), [5, 5, 7, 7, 9, 9]],
            None,
        ),
        lambda rng: claim_rates(rng, 0.1),
        lambda rng: claim_rates(rng, 0.0005),
    ],
    ids=[
        "people",
        "few measurements",
        "incomes",
        "numbered rows",
        "few rates",
        "rates",
        "rates that are mostly zero",
    ],
)
def test_large_whole_weights_on_lone_rows_are_relative(make):
    table, weights = make(rng := default_rng(0))
    weights = rng.integers(500, 5000, len(table)) if weights is None else weights
    assert not reads_as_counts(table, weights)
