"""The steps of the joint density, each against an independent truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logsumexp

from skstructest.density.joint import rows as rows_module
from skstructest.density.joint.cells import fit_cells, is_discrete
from skstructest.density.joint.chain import fit_chain
from skstructest.density.joint.directions import fit_directions
from skstructest.density.joint.edges import Edges, fit_edges
from skstructest.density.joint.factors import earlier_siblings
from skstructest.density.joint.logit import fit_logit
from skstructest.density.joint.maps import Unbounding, fit_marginals
from skstructest.density.joint.mixture import STUDENT, _seed_centres, fit_mixture
from skstructest.density.joint.ridge import ridge_step
from skstructest.density.joint.rows import common_step, standard_rows
from skstructest.density.joint.stack import stacking_weights

OPEN = (-np.inf, np.inf)


@pytest.fixture
def rng():
    return np.random.RandomState(0)


@pytest.mark.parametrize(
    "fit_map",
    [
        fit_marginals,
        fit_directions,
        fit_chain,
        lambda *_: Unbounding(np.array([(0, np.inf), OPEN, (0, 1)])),
    ],
    ids=["marginals", "directions", "chain", "unbounding"],
)
def test_maps_invert_and_report_their_jacobians(fit_map, rng):
    x = rng.exponential(size=300)
    rows = np.c_[x, np.sin(2 * x) + x * rng.normal(size=300) / 4, rng.uniform(size=300)]
    step = fit_map(rows, np.ones(300))
    mapped, log_slopes = step.forward(rows)
    assert_allclose(step.inverse(mapped), rows, atol=1e-8)
    nudges = 1e-7 * np.eye(3)
    slopes = [(step.forward(rows + h)[0] - step.forward(rows - h)[0]) / 2e-7 for h in nudges]
    assert_allclose(np.linalg.slogdet(np.stack(slopes, axis=1))[1], log_slopes, atol=1e-4)


def test_mixture_recovers_student_clusters_and_scores_as_scipy_does(rng):
    rows = stats.multivariate_t(shape=[[1, 0.5], [0.5, 1]], df=4, seed=0).rvs(3000) / 4
    rows[:1000] += 3
    mixture = fit_mixture(rows, np.ones(3000), 2, STUDENT, rng)
    assert mixture.freedom == 4
    assert_allclose(np.sort(mixture.shares), [1 / 3, 2 / 3], atol=0.01)
    terms = [
        np.log(share) + stats.multivariate_t.logpdf(rows, mean, np.linalg.inv(w.T @ w), 4)
        for share, mean, w in zip(mixture.shares, mixture.means, mixture.whiteners, strict=True)
    ]
    assert_allclose(mixture.log_pdf(rows), logsumexp(terms, axis=0))


def test_rounding_error_does_not_choose_between_the_rows_of_an_isolated_pair(rng):
    rows = np.repeat(rng.uniform(-5, 5, (12, 2)), 2, axis=0) + rng.randn(24, 2) / 3
    for seed in range(20):
        plain, moved = (
            _seed_centres(rows + shift, np.ones(24), 10, np.random.RandomState(seed)) - shift
            for shift in (0, 0.1)
        )
        assert_allclose(moved, plain)


def test_ridge_reproduces_an_exact_fit_on_nearly_collinear_columns():
    basis = np.vander(np.linspace(0, 1, 50), 14)
    target, groups = basis.sum(axis=1), np.zeros(14, dtype=int)
    coefficients, _ = ridge_step(basis.T @ basis, basis.T @ target, np.zeros(14), groups)
    assert_allclose(basis @ coefficients, target, atol=1e-6)


def test_shrinkage_copes_with_more_columns_than_rows(rng):
    mixture, fresh = (
        fit_mixture(rng.randn(30, 40), np.ones(30), 1, STUDENT, rng),
        rng.randn(500, 40),
    )
    assert np.mean(stats.norm.logpdf(fresh).sum(axis=1) - mixture.log_pdf(fresh)) < 2.5


def test_directions_separate_independent_sources(rng):
    sources = np.c_[rng.uniform(-1.7, 1.7, 2000), rng.exponential(size=2000), rng.randn(2000)]
    mixing = np.eye(3) + rng.randn(3, 3) / 2
    recovered = fit_directions(sources @ mixing.T, np.ones(2000)).matrix @ mixing
    assert_allclose(np.sort(np.abs(recovered), axis=1), np.tile([0, 0, 1], (3, 1)), atol=0.12)


def test_chain_finds_the_parent_and_its_effect_on_centre_and_spread(rng):
    parent, other, noise = rng.randn(3, 2000)
    rows = np.c_[np.cos(2 * parent) + 0.2 * np.exp(parent / 2) * noise, other, parent]
    chain = fit_chain(rows, np.ones(2000))
    assert [(link.column, list(link.parents)) for link in chain.links] == [(0, [2])]
    assert np.corrcoef(chain.forward(rows)[0][:, 0], noise)[0, 1] > 0.98


def test_stacking_recovers_the_shares_of_a_mixture(rng):
    x = rng.randn(4000) + 3 * (np.arange(4000) < 1000)
    scores = stats.norm.logpdf(x, [[0], [3], [9]])
    assert_allclose(stacking_weights(scores, np.ones(4000), np.ones(3)), [0.75, 0.25, 0], atol=0.02)


def test_logit_recovers_a_logistic_law_among_idle_features(rng):
    features = rng.randn(12, 3000)
    truth = expit(2 * features[3] - 1)
    labels = (rng.rand(3000) < truth).astype(int)
    logit = fit_logit(labels, 2, stats.zscore(labels)[None], features, np.ones(3000))
    assert np.abs(logit.chances(features)[1] - truth).mean() < 0.02


@pytest.mark.parametrize(
    ("sizes", "step"),
    [([3, 16], 1), ([0.1, 0.3, 0.7], 0.1), ([240, 251, 260], 1), ([1, np.pi, np.e], None)],
)
def test_common_step(sizes, step):
    assert common_step(np.array(sizes, dtype=float)) == pytest.approx(step)


def test_columns_are_told_apart(rng):
    z = rng.randn(1000)
    discrete = [0 * z, z > 2, z.round(), np.where(z > 1.3, 0, z)]
    assert all(map(is_discrete, discrete))
    assert not any(map(is_discrete, [z, z.round(1), z[:4]]))
    assert not is_discrete(np.repeat(np.arange(7.0), [1, 3, 6, 10, 6, 3, 1]))


def test_siblings_are_runs_of_exclusive_dummies_that_cover_most_rows():
    row = np.arange(60)
    columns = [row % 3 == 0, row % 3 == 1, row % 3 == 2, row < 30, row >= 30, row == 0, row == 1]
    assert earlier_siblings(dict(enumerate(columns))) == {1: [0], 2: [0, 1], 4: [3]}


def test_levelling_the_edges_keeps_the_mass_and_matches_its_draws(rng):
    edges = Edges(np.array([[0.0, 1], [0, 1]]), np.array([[0.2, 0.4], [0.2, 0]]))
    grid = (np.indices((200, 200)).reshape(2, -1).T + 0.5) / 200
    masses = np.exp(edges.level(lambda x: np.log(4 * x.prod(axis=1)), grid)) / len(grid)
    assert masses.sum() == pytest.approx(1, abs=1e-9)
    drawn = edges.scatter(np.sqrt(rng.rand(100_000, 2)), rng)
    assert_allclose(drawn.mean(axis=0), masses @ grid, atol=0.002)


def test_a_peak_at_a_bound_is_not_levelled(rng):
    rows = np.c_[rng.gamma(0.1, size=1000), rng.exponential(size=1000)]
    assert_array_equal(fit_edges(rows, np.array([[0, np.inf]] * 2)).widths > 0, [[0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("x", "widths"),
    [
        ([0] * 20 + [3, 16], [1, 1, 1]),
        ([1, 2, 5, 10] * 5, [1, 1, 1, 1]),
        ([0, 1, 1 + np.e] * 5, [1, 1, np.e]),
        ([19, 22, 27, 32] * 5, [3, 3, 3, 3]),
        ([7] * 5, [1]),
    ],
    ids=["sparse", "counts", "uneven", "brackets", "constant"],
)
def test_cell_widths(x, widths):
    cells = fit_cells(np.array(x, dtype=float), np.ones(len(x)), OPEN)
    assert_allclose(cells.highs - cells.lows, widths)


def test_equal_rows_are_evidence_in_a_table_and_copies_elsewhere(rng):
    assert standard_rows(rng.randint(3, size=(500, 2)) * 1.0, None, rng)[1].sum() == 500
    assert standard_rows(rng.randn(100, 2).repeat(5, axis=0), None, rng)[1].sum() == 100


def test_rounding_error_neither_orders_rows_nor_parts_equal_values(rng):
    angles, (first, second) = np.arange(18) * np.pi / 9, rng.randint(900, 912, (2, 18)) / 100
    X = np.c_[np.cos(angles), np.sin(angles), first - second]
    rough, exact = (standard_rows(Y, None, np.random.RandomState(0))[0] for Y in (X, X.round(9)))
    assert_allclose(rough, exact, atol=1e-9)
    assert [len(set(x)) for x in rough.T] == [len(set(x)) for x in exact.T]


def test_a_value_midway_between_two_bins_keeps_its_side_in_any_units(rng):
    x, between = np.r_[np.zeros(90), np.arange(1, 180, 2)], np.arange(2, 180, 2)
    expected = fit_cells(x, np.ones(180), OPEN).category_of(between)
    for scale in rng.lognormal(size=5):
        cells = fit_cells(x * scale, np.ones(180), OPEN)
        assert_array_equal(cells.category_of(between * scale), expected)


def test_a_dense_sample_far_from_zero_is_not_taken_for_rounding_error(rng):
    X = rng.randn(20_000, 2) + np.array([1e13, 0])
    rows, _ = standard_rows(X, None, rng)
    assert stats.kstest(rows[:, 0] - 1e13, "norm").statistic < 0.02


def test_thinning_keeps_the_weights(rng, monkeypatch):
    monkeypatch.setattr(rows_module, "MAX_ROWS", 500)
    X = rng.rand(5000, 2)
    rows, counts = standard_rows(X, X[:, 0], rng)
    assert_array_equal(rows.shape, (500, 2))
    assert_allclose(np.average(rows, axis=0, weights=counts), [2 / 3, 1 / 2], atol=0.04)
