"""Each step of the joint density, against a formula or a slow twin."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skstructest._table.rows import Rows
from skstructest.density.ensemble.clusters import Kernels, fit_ellipses, separate
from skstructest.density.joint.columns import GAP, Axis
from skstructest.density.joint.levels.search import fit_conditionals
from skstructest.density.joint.levels.sequence import complete, total_by_row
from skstructest.density.joint.smooth import em
from skstructest.density.joint.smooth.blocks import solve_blocks
from skstructest.density.joint.smooth.chain import fit_chain
from skstructest.density.joint.smooth.directions import fit_directions
from skstructest.density.joint.smooth.em import NORMAL, STUDENT, fit_mixture
from skstructest.density.joint.smooth.maps import fit_marginals
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.ranks import entropies
from skstructest.density.joint.smooth.subsample import draw_observations
from skstructest.density.joint.smooth.weighing import stacking_weights

seeds = pytest.mark.parametrize("seed", range(3))


@seeds
@pytest.mark.parametrize("freedom", [4.0, np.inf])
def test_a_mixture_with_gaps_and_covariates_agrees_with_scipy(seed, freedom):
    rng = np.random.default_rng(seed)
    gates, coefficients, whiteners = (rng.normal(size=s) for s in [(3, 2), (3, 4, 2), (3, 4, 4)])
    mixture = Mixture(gates, coefficients, whiteners, np.linalg.slogdet(whiteners)[1], freedom)
    values, design = rng.normal(size=(4, 20)), np.array([np.ones(20), rng.normal(size=20)])
    values[1:][rng.random((3, 20)) < 0.5] = np.nan
    expected = np.zeros(20)
    for i, k in itertools.product(range(20), range(3)):
        has = ~np.isnan(values[:, i])
        shape = np.linalg.inv(whiteners[k].T @ whiteners[k])[np.ix_(has, has)]
        law = stats.multivariate_t((coefficients[k] @ design[:, i])[has], shape, freedom)
        expected[i] += softmax(gates @ design[:, i])[k] * law.pdf(values[has, i])
    assert_allclose(mixture.log_pdf(Points(values, design)), np.log(expected), rtol=1e-6)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (1, 9), (5, 2), (5, 40), (40, 70)])
def test_few_and_many_blocks_are_solved_as_numpy_solves_them(size, count):
    rng = np.random.default_rng(0)
    roots, sides = rng.normal(size=(3, 50, 60)), rng.normal(size=(2, 3, size, count))
    matrices, patterns = roots @ roots.mT, rng.random((50, count)).argsort(axis=0)[:size]
    solved, volumes = solve_blocks(matrices, patterns, sides)
    for k, p in itertools.product(range(3), range(count)):
        block = matrices[k][np.ix_(patterns[:, p], patterns[:, p])]
        assert_allclose(solved[:, k, :, p] @ block, sides[:, k, :, p], atol=1e-10)
        assert volumes[k, p] == pytest.approx(np.linalg.slogdet(block)[1])


@pytest.mark.parametrize("n_whiteners", [1, 60])
@pytest.mark.parametrize("n_patterns", [1, 12, 700])
def test_batches_of_rows_with_gaps_agree_with_scipy_and_with_single_rows(n_whiteners, n_patterns):
    rng = np.random.default_rng(0)
    means, whiteners = rng.normal(size=(60, 10)), rng.normal(size=(n_whiteners, 10, 10))
    whiteners += 6 * np.eye(10)
    volumes = np.linalg.slogdet(whiteners)[1]
    mixture = Mixture(np.zeros((60, 1)), means[..., None], whiteners, volumes, np.inf)
    values = np.asfortranarray(rng.normal(size=(10, 700)))
    values[1:][(rng.random((9, n_patterns)) < 0.3)[:, np.arange(700) % n_patterns]] = np.nan
    scores = mixture.log_pdf(Points.plain(values))
    shapes = np.broadcast_to(np.linalg.inv(whiteners.mT @ whiteners), (60, 10, 10))
    for x, score in zip(values.T[::70], scores[::70], strict=True):
        has = ~np.isnan(x)
        laws = zip(means[:, has], shapes[:, has][..., has], strict=True)
        expected = np.mean([stats.multivariate_normal.pdf(x[has], *law) for law in laws])
        assert score == pytest.approx(np.log(expected))
        assert mixture.log_pdf(Points.plain(x[:, None]))[0] == pytest.approx(score, abs=1e-10)


def test_em_is_the_same_in_batches_as_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    design = np.array([np.ones(900), rng.normal(size=900)])
    values = rng.normal(size=(4, 900)) + design[1] + 3 * (second := rng.random(900) < 0.4)
    values[rng.random(values.shape) < 0.25] = np.nan
    data = Points(values, design), rng.random(900) + 0.5, 1.0 * np.array([second, ~second]), STUDENT
    whole = fit_mixture(*data)
    monkeypatch.setattr(em, "FIT_CELLS", 1)
    batched = fit_mixture(*data)
    for name in ("gates", "coefficients", "whiteners"):
        assert_allclose(getattr(batched, name), getattr(whole, name), atol=1e-9)


def test_laplace_kernels_with_gaps_agree_with_scipy():
    rng = np.random.default_rng(0)
    centres, widths, values = rng.normal(size=(5, 3)), rng.random(3) + 0.5, rng.normal(size=(3, 9))
    values[rng.random((3, 9)) < 0.3] = np.nan
    terms = np.nanprod(stats.laplace.pdf(values.T[:, None], centres, widths), axis=2)
    kernels = Kernels(np.full(5, np.log(0.2)), centres / widths, widths)
    assert_allclose(kernels.log_pdf(Points.plain(values)), np.log(terms.mean(axis=1)))


def test_em_recovers_a_covariance_from_rows_with_gaps():
    rng, covariance = np.random.default_rng(0), 0.7 + 0.3 * np.eye(3)
    values = rng.multivariate_normal(np.zeros(3), covariance, 4000).T
    values[1, values[0] > 0.5] = np.nan
    fitted = fit_mixture(Points.plain(values), np.ones(4000), np.ones((1, 4000)), NORMAL)
    assert_allclose(fitted.coefficients, 0, atol=0.06)
    assert_allclose(
        np.linalg.inv(fitted.whiteners[0].T @ fitted.whiteners[0]), covariance, atol=0.1
    )


def test_em_recovers_gates_slopes_and_tails():
    rng = np.random.default_rng(0)
    design = np.array([np.ones(4000), rng.normal(size=4000)])
    second = rng.random(4000) < softmax([0 * design[1], 1.5 * design[1]], axis=0)[1]
    values = (np.where(second, 4, -4) + design[1] / 2 + rng.standard_t(4, 4000) / 3)[None]
    members = np.array([values[0] < 0, values[0] > 0], dtype=float)
    fitted = fit_mixture(Points(values, design), np.ones(4000), members, STUDENT)
    assert_allclose(fitted.coefficients[:, 0], [[-4, 0.5], [4, 0.5]], atol=0.05)
    assert_allclose(fitted.gates[1] - fitted.gates[0], [0, 1.5], atol=0.2)
    assert fitted.freedom == 4


@pytest.mark.parametrize("fit_map", [fit_marginals, fit_directions, fit_chain])
def test_a_map_inverts_and_knows_its_jacobian(fit_map):
    values = np.random.default_rng(0).normal(size=(3, 400))
    values[1] += values[0] ** 2
    step, some = fit_map(values, np.ones(400)), values[:, :10]
    mapped, log_slopes = step.forward(some)
    assert np.abs(mapped - some).max() > 0.5
    assert_allclose(step.inverse(mapped), some, atol=1e-7)
    moved = [step.forward(some + 1e-7 * axis[:, None])[0] - mapped for axis in np.eye(3)]
    assert_allclose(np.linalg.slogdet(np.transpose(moved) / 1e-7)[1], log_slopes, atol=1e-3)


def test_directions_undo_a_blend_of_sources():
    rng = np.random.default_rng(0)
    sources = np.array([rng.uniform(-2, 2, 2000), rng.laplace(size=2000), rng.gamma(2, size=2000)])
    blend = rng.normal(size=(3, 3))
    product = np.abs(fit_directions(blend @ sources, np.ones(2000)).matrix @ blend)
    assert (np.sort(product)[:, -2] < 0.1 * product.max(axis=1)).all()


@seeds
def test_directions_of_collinear_columns_can_be_undone(seed):
    x = np.random.default_rng(seed).normal(size=100)
    values = np.array([x, 1.57 * x - 1.2])
    step = fit_directions(values, np.ones(100))
    assert np.abs(step.matrix).max() < 1e6
    assert_allclose(step.inverse(step.forward(values)[0]), values, atol=1e-8)


def test_spacings_give_the_entropy():
    laws = stats.norm(), stats.expon(), stats.uniform()
    values = np.array([law.rvs(2000, random_state=0) for law in laws])
    assert_allclose(entropies(values), [law.entropy() for law in laws], atol=0.05)


@seeds
def test_the_chances_of_all_rows_of_levels_sum_to_one_and_to_their_marginals(seed):
    rng, sizes = np.random.default_rng(seed), np.array([3, 4, 2, 3])
    table = (rng.integers(3, size=300) + (rng.random((4, 300)) < 0.3)) % sizes[:, None]
    conditionals, needed = (
        fit_conditionals(table, sizes, Rows(np.arange(300), np.ones(300), np.ones(300))),
        np.ones(4, bool),
    )
    assert any(one.contexts for one in conditionals)
    every = np.indices(sizes).reshape(4, -1)
    chances = np.exp(complete(conditionals, every, needed).log_chances).reshape(sizes)
    assert chances.sum() == pytest.approx(1)
    rows, _, scores = complete(conditionals, np.array([[2], [GAP], [1], [GAP]]), needed)
    assert np.exp(total_by_row(rows, scores)) == pytest.approx(chances[2, :, 1].sum())


def test_an_axis_closes_up_over_its_cells():
    axis, x = Axis(np.array([0.0, 5]), np.array([1.0, 7]), 0, 2), np.array([-4, 0.5, 3, 6, 9])
    assert_allclose(axis.place(x), [-2, 0, 1, 2, 3])
    assert_allclose(axis.value(axis.place(x))[::2], x[::2])


def test_stacking_finds_the_shares_of_a_mixture():
    rng = np.random.default_rng(0)
    x = rng.normal(3 * (rng.random(3000) < 0.3))
    scores = stats.norm.logpdf(x, [[0], [3], [-9], [0]])
    assert_allclose(stacking_weights(scores, np.ones(3000)), [0.35, 0.3, 0, 0.35], atol=0.02)


@seeds
def test_unequal_draws_keep_weighted_means(seed):
    rng = np.random.default_rng(seed)
    x, counts = np.sort(rng.normal(size=20_000)), rng.integers(1, 4, 20_000)
    rows, weights = draw_observations(counts * 1.0, counts, 1 + x**2, 2000, rng)
    assert abs(len(rows) - 2000) < 20
    assert np.average(x[rows] ** 2, weights=weights) == pytest.approx(
        np.average(x**2, weights=counts), rel=0.01
    )


def test_separated_means_give_the_probabilities_of_logistic_regression():
    rng = np.random.default_rng(0)
    values, weights = rng.exponential(size=(4, 300)), np.ones(300)
    labels = (values[:3] + rng.gumbel(size=(3, 300))).argmax(axis=0)
    members, points = np.eye(3)[labels].T, Points.plain(values)
    moved = separate(fit_ellipses(values, weights, members, 0.1), values, weights, members)
    chances = softmax(moved.log_terms(points, moved.residuals(points)), axis=0)
    expected = LogisticRegression(tol=1e-9).fit(values.T, labels).predict_proba(values.T)
    assert_allclose(chances.T, expected, atol=1e-4)
