"""The model of how a column was recorded: roundings, atoms, and draws that look like the rows."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skstructest import BlockSteinDensity
from skstructest._table.grids import even_grid, join_blurred
from skstructest.density.univariate.fit import fit_column

rng = default_rng(0)
coin, amounts = rng.random(4000), rng.lognormal(3, 0.6, 4000)
COLUMNS = {
    "exact": amounts,
    "counts": rng.poisson(1.3, 4000) * 1.0,
    "logged counts": np.log1p(rng.poisson(9, 4000)),
    "mostly zero": np.where(coin < 0.8, 0, amounts.round(2)),
    "reported": np.where(coin < 0.4, (amounts / 5).round() * 5, amounts.round()),
    "floor and ceiling": amounts.clip(10, 40),
    "list prices": rng.choice(amounts[:25].round(2), 4000, p=rng.dirichlet(np.full(25, 5))),
    "many prices": rng.choice(amounts[:100].round(2), 4000),
}
each_column = pytest.mark.parametrize("x", COLUMNS.values(), ids=COLUMNS)


def fit(x, weights=None, **params):
    return BlockSteinDensity(**params).fit(np.reshape(x, (-1, 1)), sample_weight=weights)


def between_values(x):
    values = np.unique(x)
    return (values[:-1] + values[1:]) / 2


@each_column
def test_the_mass_stays_where_the_rows_are(x):
    model, at = fit(x), between_values(x)
    assert_allclose(model.cdf(at), stats.ecdf(x).cdf.evaluate(at), atol=0.05)
    assert_allclose([model.mean(), model.std()], [x.mean(), x.std()], rtol=0.015)


@each_column
def test_negating_a_column_mirrors_the_fit(x):
    levels = np.linspace(0.0031, 0.9969, 50)
    assert_allclose(-fit(-x).isf(levels), fit(x).ppf(levels), atol=1e-6)


@each_column
def test_a_nudge_changes_nothing_visible(x):
    nudged, at = x + 1e-9 * default_rng(1).normal(size=len(x)), between_values(x)
    assert_allclose(fit(nudged).cdf(at), fit(x).cdf(at), atol=1e-3)
    assert_allclose(fit(nudged).pdf(x), fit(x).pdf(x), rtol=0.02)


@each_column
def test_draws_are_distributed_and_tied_as_the_rows_are(x):
    drawn = fit(x).sample(20_000, random_state=0)[:, 0]
    assert drawn.min() >= 0
    assert stats.ks_2samp(drawn.round(6), x.round(6), method="asymp").statistic < 0.05
    values, counts = np.unique(x, return_counts=True)
    common = values[counts > 10].round(6)
    assert np.isin(drawn.round(6), common).mean() == pytest.approx(
        np.isin(x.round(6), common).mean(), abs=0.03
    )


@each_column
def test_normal_scores_stand_at_the_middle_ranks(x):
    middle_ranks = (stats.rankdata(x) - 0.5) / len(x)
    assert_allclose(special.ndtr(fit_column(x).to_normal(x)), middle_ranks, atol=0.05)


@pytest.mark.parametrize(
    ("name", "atoms"),
    [
        ("exact", []),
        ("counts", []),
        ("reported", []),
        ("mostly zero", [0]),
        ("floor and ceiling", [10, 40]),
    ],
)
def test_atoms_are_found_with_their_probabilities(name, atoms):
    x = COLUMNS[name]
    model = fit(x)
    assert_array_equal(model.atoms_[:, 0], atoms)
    assert_allclose(model.atoms_[:, 1], [np.mean(x == atom) for atom in atoms], atol=1e-3)
    assert_allclose(model.cdf(atoms) - model.cdf(np.nextafter(atoms, -99)), model.pmf(atoms))
    assert_allclose(model.pmf(atoms), [np.mean(x == atom) for atom in atoms], atol=1e-3)


def test_heaps_at_round_numbers_are_a_coarser_rounding():
    model, at = fit(COLUMNS["reported"]), np.arange(10, 40, 0.5)
    assert_allclose(model.pdf(at), stats.lognorm(0.6, scale=np.exp(3)).pdf(at), rtol=0.12)


@pytest.mark.parametrize("n", [200, 300_000])
def test_zeros_blurred_by_arithmetic_are_one_atom(n):
    rng = default_rng(0)
    zero = rng.random(n) < 0.9
    model = fit(np.where(zero, 1e-12 * rng.normal(size=n), rng.lognormal(size=n)))
    assert_allclose(model.atoms_, [[0, zero.mean()]])


def test_a_long_column_keeps_its_floor_and_ceiling():
    x = default_rng(0).normal(size=50_000).clip(-1, 1.5)
    assert_allclose(fit(x).atoms_, [[-1, np.mean(x == -1)], [1.5, np.mean(x == 1.5)]])


def test_a_small_sample_keeps_its_ceiling():
    scores = np.r_[default_rng(0).uniform(20, 99, 56), [100] * 4]
    assert_allclose(fit(scores).atoms_, [[100, 4 / 60]])


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_saturated_probabilities_keep_their_distribution(bounds):
    x = special.expit(25 * default_rng(3).normal(size=2000))
    at = special.expit(np.linspace(-20, 20, 9))
    assert_allclose(fit(x, bounds=bounds).cdf(at), stats.ecdf(x).cdf.evaluate(at), atol=0.03)


@pytest.mark.parametrize("odd", [0.3, 0.01, 1e-9, 7.5])
def test_one_odd_cell_does_not_change_how_a_column_is_read(odd):
    x = np.repeat([0.0, 1.0], [700, 300])
    assert_allclose(fit(np.r_[x, odd]).pdf([0, 1]), fit(x).pdf([0, 1]), rtol=0.02)


def test_a_frequency_table_is_its_rows_and_is_never_expanded():
    values, counts = np.unique(COLUMNS["counts"], return_counts=True)
    assert_allclose(fit(values, counts).cdf(values), fit(COLUMNS["counts"]).cdf(values))
    huge = fit(values, counts * 10**12)
    assert_allclose(huge.cdf(values + 0.5), counts.cumsum() / counts.sum(), atol=2e-3)


def test_whole_survey_weights_on_measurements_draw_no_spikes():
    rng, at = default_rng(0), np.linspace(-1.5, 1.5, 200)
    model = fit(rng.normal(size=1000), rng.integers(1500, 4500, 1000))
    assert_allclose(model.pdf(at), stats.norm.pdf(at), rtol=0.2)


def test_a_year_of_timestamps_keeps_its_daily_cycle():
    rng = default_rng(0)
    days = rng.integers(365, size=50_000) + rng.vonmises(0, 1, 50_000) / (2 * np.pi)
    drawn = (fit(1.7e9 + 86400 * days).sample(50_000, random_state=0) - 1.7e9) / 86400
    assert np.cos(2 * np.pi * drawn).mean() == pytest.approx(
        special.i1(1) / special.i0(1), rel=0.08
    )


def test_single_precision_is_fitted_and_scored_in_little_memory():
    X = default_rng(0).normal(size=(3_000_000, 1)).astype(np.float32)
    tracemalloc.start()
    scores = BlockSteinDensity().fit(X).score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.nbytes
    assert scores.mean() == pytest.approx(-stats.norm.entropy(), abs=2e-3)


@settings(max_examples=50)
@given(st.floats(1e-6, 1e6), st.floats(-100, 100), st.integers(0, 10**6))
def test_a_grid_is_found_in_any_units_despite_a_stray(step, offset, seed):
    points = np.unique(default_rng(seed).integers(60, size=40))
    values = np.sort(np.r_[points, 20.37] + offset) * step
    found, origin = even_grid(values, np.ones(len(values)), 0.9)
    assert found == pytest.approx(step, rel=1e-6)
    assert np.isclose(origin / step - offset, points, atol=1e-6).any()


@pytest.mark.parametrize(
    "values", [np.sort(amounts), np.geomspace(1e-40, 1, 500), np.array([0, 1, 1e21])]
)
def test_distinct_measurements_are_not_taken_for_blur(values):
    assert join_blurred(values) is None


def test_a_steep_fall_of_counts_has_no_atom():
    assert not len(fit(stats.geom(0.8).rvs(5000, random_state=0)).atoms_)


def test_a_light_heap_among_many_rows_is_an_atom():
    x = np.append(default_rng(0).normal(size=99_000), np.full(1000, 0.3))
    assert_allclose(fit(x).atoms_, [[0.3, 0.01]], rtol=0.01)


def test_many_light_heaps_at_uneven_steps_leave_the_curve_smooth():
    rng, truth = default_rng(0), stats.lognorm(0.6, scale=500)
    heaps = truth.rvs(300, random_state=rng)
    popular = rng.choice(heaps, 15_000, p=rng.dirichlet(np.full(300, 0.7)))
    model = fit(np.append(truth.rvs(10_000, random_state=rng), popular).round(2))
    at = np.linspace(100, 1500, 3000)
    smooth = np.exp(model.density_.curve.log_pdf(at))
    # A heap that stood in the curve would be several times as high as the law's own peak.
    assert_allclose(smooth, truth.pdf(at), atol=0.5 * truth.pdf(at).max())


def test_heaps_side_by_side_do_not_hide_each_other():
    x = np.append(default_rng(0).normal(50, 15, 1000).round(), [60] * 400 + [61] * 400)
    assert_allclose(fit(x).atoms_, [[60, 2 / 9], [61, 2 / 9]], atol=0.02)
