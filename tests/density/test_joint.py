"""The joint density as users meet it."""

import pickle

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skstructest import BlockSteinDensity


def fit(X, weights=None, **params):
    return BlockSteinDensity(**params).fit(X, sample_weight=weights)


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def banana(n, seed=0):
    first, second = normal(n, 2, seed).T
    return np.c_[first, first**2 + second / 2]


def frame(n, seed=0):
    """A measurement, a rounded one, a count, a zero-heaped amount and three dummies."""
    rng = np.random.default_rng(seed)
    group, z = rng.integers(3, size=n), rng.normal(size=(n, 3))
    amount = np.exp(z[:, 2] / 2) * (z[:, 0] > 0)
    rounded = (z[:, 0] + z[:, 1]).round(1)
    return np.c_[z[:, 0] + 2 * group, rounded, rng.poisson(1 + group), amount, np.eye(3)[group]]


def masses_on_grid(model, edges):
    middles = np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")
    volumes = np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), axis=0)
    scores = model.score_samples(np.column_stack([middle.ravel() for middle in middles]))
    return np.exp(scores).reshape(volumes.shape) * volumes


def assert_normalised_and_sampled(model, edges, tolerance):
    """Compare the mass in every lower-left box of the grid with the share of draws in it."""
    masses = masses_on_grid(model, edges)
    assert masses.sum() == pytest.approx(1, abs=tolerance)
    # A sample goes on to select among the draws, towards the training rows.
    draws = model.density_.draw(30_000, np.random.RandomState(0))[0]
    gaps = np.histogramdd(draws.T, edges)[0] / 30_000 - masses
    for axis in range(len(edges)):
        gaps = gaps.cumsum(axis)
    assert np.abs(gaps).max() < 0.012 + tolerance


def stretched(n_edges, reach=4):
    return np.sinh(np.linspace(-reach, reach, n_edges))


@pytest.fixture(scope="module")
def curved():
    return fit(banana(300))


@pytest.fixture(scope="module")
def mixed():
    return fit(frame(400))


def test_two_columns_integrate_to_one_and_match_their_samples(curved):
    assert_normalised_and_sampled(curved, [stretched(200)] * 2, 2e-3)


def test_three_columns_integrate_to_one_and_match_their_samples():
    z = normal(100, 3)
    model = fit(np.c_[np.exp(z[:, 0] / 2) - 1, z[:, 0] / 2 + z[:, 1], z[:, 1] ** 2 / 2 + z[:, 2]])
    assert_normalised_and_sampled(model, [stretched(70, 4.5)] * 3, 3e-2)


def test_discrete_columns_integrate_to_one_and_match_their_samples():
    z = normal(300, 3)
    heaped = np.where(z[:, 0] > 0, 0, (20 * np.exp(z[:, 1] / 2)).round())
    model = fit(np.c_[z[:, 0], z[:, 0] + z[:, 2] > 0, heaped])
    edges = [stretched(50, 3), np.arange(-12.5, 13), np.arange(-40.5, 200)]
    assert_normalised_and_sampled(model, edges, 5e-3)


def test_six_columns_integrate_to_one_by_importance_sampling():
    z = normal(200, 6)
    X = z + np.abs(np.roll(z, 1, axis=1)) / 2
    model = fit(X)
    proposal = stats.multivariate_t(X.mean(axis=0), np.cov(X.T), df=4, seed=0)
    draws = proposal.rvs(30_000)
    ratios = np.exp(model.score_samples(draws) - proposal.logpdf(draws))
    assert ratios.mean() == pytest.approx(1, abs=0.02)
    assert_allclose(
        np.tanh(model.sample(30_000, 0)).mean(0), ratios @ np.tanh(draws) / 30_000, atol=0.03
    )


def test_bounds_hold_all_the_mass():
    rng = np.random.default_rng(0)
    X = np.c_[rng.exponential(size=500), rng.uniform(size=500)]
    model = fit(X, bounds=[(0, None), (0, 1)])
    edges = [np.r_[0, np.geomspace(1e-6, 100, 200)], (1 + np.tanh(np.linspace(-7, 7, 100))) / 2]
    assert_normalised_and_sampled(model, edges, 5e-3)
    assert_array_equal(model.score_samples([[-1e-9, 0.5], [1, 1.001]]), -np.inf)
    for gap in 0, 1e-12, 1e-6, 1e-3, 0.03:
        near_edges = model.score_samples([[gap, 0.5], [1, gap], [1, 1 - gap]])
        assert_allclose(near_edges, [0, -1, -1], atol=0.6)


def test_dependent_columns_keep_their_height_at_a_bound():
    errors = []
    for rng in map(np.random.default_rng, range(9)):
        x = rng.exponential(size=300)
        model = fit(np.c_[x, x + rng.normal(size=300) / 2], bounds=[(0, None), (None, None)])
        scores = model.score_samples(np.outer([0, 1e-12, 1e-6, 1e-3, 0.03], [1, 1]))
        errors.append(scores - stats.norm.logpdf(0, scale=0.5))
    assert np.median(np.abs(errors), axis=0).max() < 0.4
    # A component that closed in on the rows at the bound would tower over it.
    assert np.max(errors) < 0.7


def test_bounds_at_the_end_of_the_floats_change_nothing():
    X = normal(19, 2) * 1e-10
    assert_allclose(fit(X, bounds=(-1e308, 1e308)).score_samples(X), fit(X).score_samples(X))


@pytest.mark.parametrize(("share", "low"), [(0.05, None), (0.7, None), (0.3, 0)])
def test_a_repeated_row_gets_its_share_and_spares_the_others(share, low):
    X, fresh = np.split(np.exp(normal(1200, 2) / 4), [200])
    X[: int(200 * share)] = 0
    model = fit(X, bounds=[(low, None)] * 2)
    box = np.linspace(-0.01, 0.01, 201)
    assert masses_on_grid(model, [box, box]).sum() == pytest.approx(share, rel=0.06)
    drawn = model.sample(5000, 0)
    assert np.mean(np.abs(drawn).max(axis=1) < 0.01) == pytest.approx(share, abs=0.02)
    truth = stats.lognorm.logpdf(fresh, 0.25).sum(axis=1) + np.log1p(-share)
    assert np.mean(truth - model.score_samples(fresh)) < 0.2


def test_a_repeated_row_is_found_beside_a_factor():
    X = np.c_[normal(300, 2), np.eye(6)[np.arange(300) % 6]]
    X[:60, :2] = 0
    drawn = fit(X).sample(3000, 0)
    assert np.mean(np.abs(drawn[:, :2]).max(axis=1) < 0.02) == pytest.approx(0.2, abs=0.02)


def test_wild_values_may_lie_on_the_bounds():
    X = np.r_[normal(15, 2), [[1e20, -1e15]]]
    model = fit(X, bounds=np.c_[X.min(axis=0), X.max(axis=0)])
    assert np.isfinite(model.score_samples(X)).all()


def test_bounds_cut_the_cells_of_a_dummy():
    z = normal(100, 2)
    model = fit(np.c_[z[:, 0], z[:, 1] > 0], bounds=[(None, None), (0, 1)])
    assert_normalised_and_sampled(model, [stretched(200), np.linspace(0, 1, 3)], 2e-3)


def test_curved_dependence_is_captured(curved):
    fresh = banana(5000, seed=1)
    truth = stats.norm.logpdf(fresh[:, 0]) + stats.norm.logpdf(fresh[:, 1], fresh[:, 0] ** 2, 0.5)
    assert 0 < np.mean(truth - curved.score_samples(fresh)) < 0.08
    assert max(curved.part_weights_, key=curved.part_weights_.get) == "chain"
    assert sum(curved.part_weights_.values()) == pytest.approx(1)


@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -3)])
def test_scores_are_finite_and_fall_away(curved, direction):
    scores = curved.score_samples(np.outer(np.r_[0, np.geomspace(30, 1e30, 50), 1e307], direction))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


def test_far_scores_fall_with_the_logarithm_even_for_normal_rows():
    assert fit(normal(2000, 2)).score_samples([[1e9, 1e9]])[0] > -1e5


def test_results_follow_a_change_of_units(mixed):
    scale, offset = np.array([1e-9, 60, 1e6, 0.3, 7, 1, 1e-3]), [0, 1.7e9, 0, 5, -3, 0, 0]
    moved, fresh = fit(frame(400) * scale + offset), frame(50, seed=1)
    scores = moved.score_samples(fresh * scale + offset) + np.log(scale).sum()
    assert_allclose(scores, mixed.score_samples(fresh), atol=1e-3)


@pytest.mark.parametrize(
    "X",
    [
        2.0 * (normal(40, 2) > 0) + 2.0 * (normal(40, 2) > 1),
        np.c_[np.r_[np.zeros(30), 1, 2, 3, 40], np.arange(34) > 30],
        np.r_[np.zeros((1, 30)), np.ones((1, 30)), normal(6, 30) > 0],
    ],
    ids=["skipped levels", "forty steps", "equally strong dummies"],
)
def test_rounding_error_breaks_no_tie(X):
    rng = np.random.default_rng(1)
    queries = np.r_[X, (X + np.roll(X, 1, axis=0)) / 2]
    expected = fit(X).score_samples(queries)
    for _ in range(4):
        scale, offset = rng.lognormal(size=(2, X.shape[1]))
        scores = fit(X * scale + offset).score_samples(queries * scale + offset)
        assert_allclose(scores + np.log(scale).sum(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "X", [banana(45), frame(45), frame(45)[:, [2, 4]]], ids=["curved", "mixed", "table"]
)
def test_frequencies_are_repeats_in_any_order(X):
    counts = np.random.default_rng(1).integers(0, 4, len(X))
    model = fit(X, counts, weight_type="frequency")
    repeated = fit(X.repeat(counts, axis=0)[::-1], weight_type="frequency")
    assert_allclose(model.score_samples(X), repeated.score_samples(X))
    assert_allclose(model.sample(20, 3), repeated.sample(20, 3))


def test_the_scale_of_relative_weights_changes_nothing():
    X, weights = frame(60), np.random.default_rng(1).uniform(1, 3, 60)
    assert_allclose(fit(X, weights * 1e-9).score_samples(X), fit(X, weights).score_samples(X))


def test_weights_tilt_the_density():
    X = normal(1500, 2)
    model = fit(X, np.exp(X[:, 0] / 2))
    assert_allclose(np.median(model.sample(5000, 0), axis=0), [0.5, 0], atol=0.12)


def test_one_hot_columns_get_their_frequencies():
    counts = np.array([601, 300, 99])
    model = fit(np.eye(3), counts)
    for offset in 0, 0.4:
        assert_allclose(np.exp(model.score_samples(np.eye(3) + offset)), counts / 1000, rtol=0.03)
    assert np.exp(model.score_samples([[1, 1, 0], [0, 0, 0]])).max() < 0.01


@pytest.mark.parametrize("dropped", [0, 1])
def test_factors_with_many_levels_cost_only_their_entropy(dropped):
    def table(n, rng):
        first, second = np.eye(40)[rng.integers(40, size=n)], np.eye(5)[rng.integers(5, size=n)]
        return np.c_[rng.normal(size=n), first[:, dropped:], second[:, dropped:]]

    rng = np.random.default_rng(0)
    model, fresh = fit(table(1500, rng)), table(1000, rng)
    truth = stats.norm.logpdf(fresh[:, 0]) - np.log(200)
    assert 0 < np.mean(truth - model.score_samples(fresh)) < 0.15


def test_samples_respect_dummies_and_heaps(mixed):
    drawn = mixed.sample(2000, 0)
    assert np.mean(drawn[:, 4:].round().sum(axis=1) == 1) > 0.97
    assert np.mean(np.abs(drawn[:, 3]) < 0.02) == pytest.approx(0.5, abs=0.06)
    assert np.corrcoef(drawn[:, 0], drawn[:, 6].round().clip(0, 1))[0, 1] > 0.6


def test_a_constant_dummy_counts_as_a_certain_one():
    x = normal(300, 1)[:, 0]
    never, sometimes = fit(np.c_[x, 0 * x]), fit(np.c_[x, np.arange(300) % 5 == 0])
    gaps = never.score_samples([[0, 0], [0, 1]]) - sometimes.score_samples([[0, 0], [0, 1]])
    assert gaps[0] == pytest.approx(-np.log(0.8), abs=0.05)
    assert -8 < gaps[1] < -3


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X.round(1),
        lambda X: (X * 3).round() / 3,
        lambda X: np.r_[X[:120], (X[120:] * 3).round() / 3],
        lambda X: np.r_[X, X[:200], X[:50]],
        lambda X: np.r_[X, [[1e9, 0], [0, -99999], [1e200, 1e200]]],
    ],
    ids=["rounded", "coarse", "partly", "copies", "wild"],
)
def test_spoiled_data_give_nearly_the_true_density(spoil):
    truth = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]], seed=0)
    model, fresh = fit(spoil(truth.rvs(400))), truth.rvs(3000)
    assert np.mean(truth.logpdf(fresh) - model.score_samples(fresh)) < 0.06


@pytest.mark.parametrize(
    "X",
    [
        normal(60, 1) * [1, 2],
        normal(60, 2) @ [[1, 0, 1], [0, 1, 1]],
        normal(60, 2) * [1, 0],
        normal(8, 20),
        normal(3, 2),
        normal(2, 2),
        normal(1, 3),
        np.c_[normal(30, 1), np.tile([0.3, 0.1 + 0.2], 15)],
    ],
    ids=["line", "plane", "flat", "wide", "three", "two", "one", "nearly constant"],
)
def test_singular_data_score_above_their_surroundings(X):
    model = fit(X)
    on, off = model.score_samples(X), model.score_samples(X + 50)
    assert np.isfinite(off).all()
    assert off.max() < on.min() <= on.max() < 15
    assert np.isfinite(model.sample(50, 0)).all()


@settings(max_examples=20, phases=[Phase.generate])
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 45), st.integers(2, 3)),
        elements=st.integers(-2, 2).map(float) | st.floats(-1e9, 1e9, width=32),
    )
)
def test_any_table_gets_finite_scores_and_samples(X):
    model = fit(X)
    assert np.isfinite(model.score_samples(np.r_[X, X + 1, model.sample(10, 0)])).all()


def test_a_score_depends_on_its_own_row_and_survives_pickling(mixed):
    fresh = frame(9000, seed=1)
    alone = pickle.loads(pickle.dumps(mixed)).score_samples(fresh[-1:])
    assert_allclose(alone, mixed.score_samples(fresh)[-1:])


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match=r"at most 2,000.*PCA"):
        fit(np.zeros((5, 2001)))


def test_a_rare_far_cluster_survives_the_subsample(monkeypatch):
    monkeypatch.setattr("skstructest.density.joint.smooth.fit.SEARCH_ROWS", 2000)
    X = normal(100_000, 2)
    X[:20] = 12 + X[:20] / 2
    truth = np.log(2e-4 / (np.pi / 2))
    assert fit(X).score_samples([[12, 12]])[0] == pytest.approx(truth, abs=2)


def test_many_remote_rows_do_not_push_the_others_out_of_the_subsample(monkeypatch):
    monkeypatch.setattr("skstructest.density.joint.smooth.fit.SEARCH_ROWS", 1000)
    X, fresh = normal(30_000, 2), normal(2000, 2, seed=1)
    X[:900] *= 1000
    assert np.mean(stats.norm.logpdf(fresh).sum(axis=1) - fit(X).score_samples(fresh)) < 0.06


def test_workers_change_nothing_and_report_progress(monkeypatch, capsys):
    monkeypatch.setattr("skstructest.density.joint.smooth.fit.SEARCH_ROWS", 100)
    X = normal(200, 2)
    with parallel_config(backend="threading"):
        shared = fit(X, n_jobs=2, verbose=10)
    assert "Done" in "".join(capsys.readouterr())
    assert_array_equal(shared.score_samples(X), fit(X).score_samples(X))
