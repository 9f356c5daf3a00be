"""The default density on few rows, tables, probabilities, bursts and hidden values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

from skstructest import BlockSteinDensity


def fit(x, weights=None, **params):
    return BlockSteinDensity(**params).fit(np.reshape(x, (-1, 1)), sample_weight=weights)


def scores(model, x):
    return model.score_samples(np.reshape(x, (-1, 1)))


def masses(model, edges):
    return np.diff(model.cdf(np.reshape(edges, (-1, 1))))


def count_modes(heights):
    return len(signal.find_peaks(np.pad(heights, 1), prominence=heights.max() / 200)[0])


@pytest.mark.parametrize(("n", "allowed"), [(4, 0.55), (8, 0.35), (20, 0.15)])
@pytest.mark.parametrize("truth", [stats.norm(), stats.poisson(4)], ids=["normal", "counts"])
def test_few_rows_predict_fresh_ones(truth, n, allowed):
    fresh = truth.rvs(2000, random_state=99)
    found = [scores(fit(truth.rvs(n, random_state=seed)), fresh).mean() for seed in range(20)]
    assert np.mean(found) > -truth.entropy() - allowed


@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize("logit", [stats.norm(0, 5), stats.norm(-3, 4)], ids=["even", "uneven"])
def test_probabilities_are_resolved_at_both_ends(logit, bounds):
    model = fit(special.expit(logit.rvs(3000, random_state=0)), bounds=bounds)
    at = np.linspace(-7, 7, 301)
    x = special.expit(at)
    heights = np.exp(scores(model, x))
    assert_allclose(heights * x * (1 - x), logit.pdf(at), atol=0.015)
    assert count_modes(heights) == 2


def test_many_bursts_stay_sharp():
    rng = np.random.default_rng(0)
    starts = 1.7e9 + 1e5 * np.arange(100)
    model = fit(rng.choice(starts, 100_000) + rng.exponential(10, 100_000))
    fresh = rng.choice(starts, 2000) + (delays := rng.exponential(10, 2000))
    assert np.mean(stats.expon(0, 10).logpdf(delays) - np.log(100) - scores(model, fresh)) < 0.05


def test_milliseconds_keep_their_shape_within_a_timestamp():
    x = np.random.default_rng(0).normal(size=2000) + 9 * (np.arange(2000) % 2)
    heights = np.exp(scores(fit(1.7e9 + x / 5000), 1.7e9 + np.array([0, 4.5, 9]) / 5000))
    assert_allclose(heights / 5000, [0.2, 0, 0.2], atol=0.02)


def test_levels_at_uneven_steps_keep_their_probabilities():
    counts = np.array([2013, 1490, 1002, 351, 144])
    model = fit([9.99, 14.99, 29.99, 99, 249], counts)
    assert_allclose(masses(model, [5, 12.5, 22, 60, 170, 400]), counts / 5000, atol=0.01)


@pytest.mark.parametrize("code", [99, -9999, -1e21, 9.97e36])
@pytest.mark.parametrize("counts", [[1] * 7, [50, 103, 171, 80, 66]], ids=["rows", "table"])
def test_a_missing_code_leaves_a_scale_alone(counts, code):
    model = fit(np.r_[np.arange(len(counts)), code], [*counts, counts[0]])
    share = sum(counts) / (sum(counts) + counts[0])
    assert masses(model, [-20, 25]) == pytest.approx(share, abs=0.01)


def test_many_irregular_heaps_keep_their_mass():
    rng, heaps = np.random.default_rng(0), np.array([-1.3, -0.2, 0.1, 0.47, 0.77, 1.9, 2.2])
    model = fit(np.r_[rng.normal(size=1400), heaps.repeat(200)])
    assert_allclose(masses(model, np.add.outer(heaps, [-0.02, 0.02]))[::2], 1 / 14, atol=0.01)
    assert_allclose(np.exp(scores(model, [-1, 0, 1])), stats.norm.pdf([-1, 0, 1]) / 2, rtol=0.1)


def graded_heaps(name, rng, n=5000):
    """Draw a column whose heaps come in all sizes, so that none dwarfs the next."""
    if name == "hours":
        x, steps = rng.normal(38, 11, n).clip(1), rng.choice([1, 5], n)
        return np.where(rng.random(n) < 0.45, 40, (x / steps).round() * steps)
    heaps, shares, rest = {
        "gifts": ([10, 25, 5, 50, 15, 20], [32, 13, 7, 4, 3, 2], rng.lognormal(2.6, 0.6, n)),
        "shares": ([0, 1, 0.25, 1 / 9, 4 / 9], [46, 21, 11, 5, 3], rng.random(n).round(2) ** 2),
    }[name]
    return np.r_[np.repeat(heaps, np.multiply(shares, n // 100)), rest[sum(shares) * n // 100 :]]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "heap"), [("hours", 40), ("shares", 0), ("shares", 1)])
def test_a_dominant_heap_keeps_its_mass_among_lesser_ones(name, heap, weighted):
    rng = np.random.default_rng(0)
    x = graded_heaps(name, rng)
    weights, reach = rng.uniform(1, 3, len(x)) if weighted else None, x.std() / 10
    share = np.average(np.abs(x - heap) < reach, weights=weights)
    near = masses(fit(x, weights), [heap - reach, heap + reach])
    assert near == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.37, 1e6)])
def test_heaps_at_round_numbers_leave_the_rest_its_shape(scale, shift):
    x, edges = graded_heaps("gifts", np.random.default_rng(1)), [0, 7, 12, 17, 22, 30, 45, 200]
    model = fit(shift + scale * x)
    found = masses(model, shift + scale * np.array(edges))
    assert_allclose(found, np.histogram(x, edges)[0] / len(x), atol=0.015)


@pytest.mark.parametrize("rounding", [np.ceil, np.abs], ids=["whole", "real"])
def test_very_uneven_weights_seldom_make_a_spike(rounding):
    rng = np.random.default_rng(0)
    samples = [(rng.normal(size=200), rounding(rng.lognormal(0, 2, 200))) for _ in range(20)]
    models = [fit(x, weights, weight_type="relative") for x, weights in samples]
    assert (
        sum(
            np.exp(scores(model, x).max()) > 3
            for model, (x, _) in zip(models, samples, strict=True)
        )
        <= 2
    )


@pytest.mark.parametrize("truth", [stats.nbinom(0.4, 0.1), stats.zipf(2)], ids=["nbinom", "zipf"])
@pytest.mark.parametrize("seed", range(3))
def test_a_steep_fall_of_counts_is_not_taken_for_noise(truth, seed):
    found = masses(fit(truth.rvs(20_000, random_state=seed)), np.arange(-1.5, 6))
    assert_allclose(found, truth.pmf(np.arange(-1, 6)), atol=0.014)


def test_a_smooth_density_seldom_gets_a_fine_ripple():
    rng, grid = np.random.default_rng(0), np.linspace(-1.3, 1.3, 50)
    bends = [np.diff(np.exp(scores(fit(rng.normal(size=300)), grid)), 2) for _ in range(30)]
    wiggles = [np.diff(bend > 0) & (np.abs(np.diff(bend)) > 0.002) for bend in bends]
    assert np.count_nonzero(np.sum(wiggles, axis=1) > 8) <= 1


def test_heavy_tailed_counts_have_no_spike_at_their_edge():
    model = fit(np.random.default_rng(0).zipf(1.8, 5000))
    x = model.ppf(np.geomspace(1e-5, 0.5, 2000))
    assert np.exp(scores(model, x).max()) < 1.3 * stats.zipf(1.8).pmf(1)


def test_a_heavy_tail_puts_no_needle_on_the_edge():
    rng, grid = np.random.default_rng(0), np.geomspace(1e-6, 1, 1000)
    tops = [np.exp(scores(fit(rng.pareto(1, 2000)), grid).max()) for _ in range(20)]
    assert np.mean(tops) < 1.35  # the true height is 1


@pytest.mark.parametrize("unit", [0.3048, 0.1, 1 / 7])
def test_whole_gaps_in_a_simple_ratio_follow_their_units(unit):
    x, counts = np.cumsum([5, 5, 9] * 4), [31, 52, 40, 77, 60, 95, 83, 71, 44, 58, 29, 36]
    moved = scores(fit(x * unit + 3, counts), x * unit + 3) + np.log(unit)
    assert_allclose(moved, scores(fit(x, counts), x), atol=1e-6)


def test_survey_weights_on_rounded_values_seldom_invent_a_mode():
    rng, grid = np.random.default_rng(0), np.linspace(-2, 12, 1000)
    models = [fit(rng.gamma(2, size=300).round(1), rng.exponential(size=300)) for _ in range(20)]
    assert np.mean([count_modes(np.exp(scores(model, grid))) for model in models]) < 1.4


def test_bad_weights_and_kernels_are_named():
    with pytest.raises(ValueError, match="sample_weight has masked"):
        fit([1, 2], np.ma.masked_equal([1, 9], 9))
    with pytest.raises(ValueError, match="Rescale"):
        fit([1], [1e308]).partial_fit([[2]], sample_weight=[1e308])
    with pytest.raises(ValueError, match="kernel must be one of"):
        fit([1, 2], kernel="gauss")


def test_methods_follow_the_fit_and_not_later_parameters():
    assert not hasattr(fit([1, 2], bandwidth=1).set_params(bandwidth="auto"), "cdf")
    assert not hasattr(fit([1, 2]).set_params(method="classic"), "signed_density")
    assert fit([1, 2]).set_params(bandwidth=1).ppf(0.7) == 2


@pytest.mark.parametrize("n", [30, 100, 2000])
@pytest.mark.parametrize("step", [1, 0.25])
def test_evenly_spaced_rows_without_ties_are_level(n, step):
    x = 1990 + step * np.arange(n)
    model = fit(x)
    within = np.linspace(x[n // 4], x[-n // 4], 1000)
    assert_allclose(model.pdf(within), 1 / (n * step), rtol=0.25 if n < 50 else 0.05)
    assert count_modes(model.pdf(within)) <= 2
    assert not np.any(model.sample(500, 0) % step)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("least", [1, 20, 21])
def test_a_mode_at_an_edge_is_the_last_value(least, sign):
    x = sign * (least + stats.geom(0.4, loc=-1).rvs(500, random_state=0))
    assert fit(x).modes()[::sign][0] == sign * least


@pytest.mark.parametrize("values", [[0, 1], [1, 2, 3, 4, 5], range(-128, 128)])
def test_a_scale_with_full_ends_is_drawn_within_them(values):
    model = fit(np.repeat(values, 30))
    assert set(model.sample(50_000, 0).ravel()) == set(values)
    assert model.std() == pytest.approx(np.std(values), rel=0.03)


@pytest.mark.parametrize("n", [1, 3, 100])
@pytest.mark.parametrize("value", [0, 1e-9, 5.5, -1e20])
def test_a_constant_is_its_own_mean_and_draws(value, n):
    model = fit(np.full(n, value))
    assert (model.mean(), model.std()) == (value, 0)
    assert (model.sample(100, 0) == value).all()


def test_whole_weights_on_measurements_make_no_floor_or_ceiling():
    rng = np.random.default_rng(0)
    for weights in (rng.integers(1, 2000, 1000), np.full(1000, 50)):
        assert not len(fit(rng.normal(size=1000), weights).atoms_)


def test_an_atom_at_midnight_reaches_both_sides_of_it():
    rng = np.random.default_rng(0)
    model = fit(np.append(np.zeros(1000), rng.uniform(0, 24, 1000)), period=24)
    assert model.pdf(-0.01) == pytest.approx(model.pdf(0.01), rel=0.01)
    assert model.pdf(np.linspace(0, 24, 240_001)).mean() * 24 == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("counts", [(60, 30), (20, 3), (2, 233), (500, 500)])
def test_a_column_of_two_values_keeps_their_shares(counts):
    x = np.repeat([2018, 2020], counts)
    model = fit(x)
    assert_allclose(2 * model.pdf([2018, 2020]), np.divide(counts, len(x)), atol=1 / len(x))
    assert model.mean() == pytest.approx(x.mean(), abs=1 / len(x))
    assert set(model.sample(5000, 0).ravel()) == {2018, 2020}


def waviness(heights):
    """The total rise and fall over that of a curve with one mode, which gives one."""
    return np.abs(np.diff(np.r_[0, heights, 0])).sum() / (2 * heights.max())


@pytest.mark.parametrize("seed", range(3))
def test_prices_of_uneven_popularity_give_a_smooth_curve(seed):
    rng, prices = np.random.default_rng(seed), np.arange(300.0, 5000)
    law = stats.lognorm(0.5, scale=1000)
    chances = law.pdf(prices) * rng.gamma(2, size=len(prices))
    x = rng.choice(prices, 50_000, p=chances / chances.sum())
    heights = BlockSteinDensity().fit(x[:, None]).pdf(prices)
    assert waviness(heights) < 1.2
    assert np.abs(heights - law.pdf(prices)).sum() < 0.1


def test_a_few_values_keep_their_uneven_shares():
    rng, ages = np.random.default_rng(0), np.arange(30.0, 60)
    chances = rng.dirichlet(np.full(30, 8))
    model = BlockSteinDensity().fit(rng.choice(ages, (20_000, 1), p=chances))
    assert np.abs(model.pmf(ages) - chances).sum() < 0.06


@pytest.mark.parametrize("seed", range(2))
def test_incomes_rounded_in_several_ways_leave_no_comb_beside_a_group(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(10, 150, 500)
    group, step = rng.integers(2, size=8000), rng.choice([1, 5, 10], 8000)
    incomes = step * np.round(rng.lognormal(4 + group / 4, 0.45) / step)
    model = BlockSteinDensity(categorical_features=[1]).fit(np.c_[incomes, group])
    heights = np.exp(model.score_samples(np.c_[grid, 0 * grid]))
    assert waviness(heights) < 1.05
    assert_allclose(heights, stats.lognorm(0.45, scale=np.exp(4)).pdf(grid) / 2, atol=1e-3)


def test_a_weekly_cycle_is_not_taken_for_roughness():
    days = np.arange(728.0)
    chances = np.where(days % 7 < 5, 1, 0.2) / 561.6
    x = np.random.default_rng(0).choice(days, (100_000, 1), p=chances)
    assert stats.entropy(chances, BlockSteinDensity().fit(x).pmf(days)) < 0.01
