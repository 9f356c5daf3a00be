"""Average marginal effects against the truth of a simulation."""

import numpy as np
from numpy.testing import assert_allclose

from skstructest import SingleIndexLepskiRegressor

# A measurement, a dummy, and two of a factor's three levels.
SLOPES = np.array([0.8, -2.0, 1.0, 1.6])


def draw(n, seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(3, size=n)
    X = np.c_[rng.normal(size=n), rng.random(n) < 0.2, level == 1, level == 2]
    return X, np.tanh(X @ SLOPES - 0.5) + 0.2 * rng.normal(size=n)


def true_effects():
    X, _ = draw(400_000, 99)

    def mean(*switches):
        rows = X.copy()
        for column, value in switches:
            rows[:, column] = value
        return np.tanh(rows @ SLOPES - 0.5).mean()

    return [
        SLOPES[0] * np.mean(np.cosh(X @ SLOPES - 0.5) ** -2),
        mean((1, 1)) - mean((1, 0)),
        mean((2, 1), (3, 0)) - mean((2, 0), (3, 0)),
        mean((2, 0), (3, 1)) - mean((2, 0), (3, 0)),
    ]


def summary(X, y):
    return SingleIndexLepskiRegressor().fit(X, y).summary()


def test_dummies_give_differences_from_the_baseline_with_honest_errors():
    tables = [summary(*draw(800, seed)) for seed in range(20)]
    effects = np.array([table["marginal_effect"] for table in tables])
    errors = np.array([table["marginal_effect_error"] for table in tables])
    truth = true_effects()
    assert_allclose(effects.mean(axis=0), truth, atol=0.025)
    assert 0.7 < np.sqrt(np.mean(((effects - truth) / errors) ** 2)) < 1.35


def test_any_two_values_give_the_difference_per_unit():
    X, y = draw(400, 0)
    scale = np.array([3, -10, 0.1, 1e6])
    plain, moved = summary(X, y), summary(X * scale + 7, 5 * y)
    assert_allclose(moved["marginal_effect"] * scale / 5, plain["marginal_effect"], rtol=1e-4)
    assert_allclose(
        moved["marginal_effect_error"] * abs(scale) / 5, plain["marginal_effect_error"], rtol=1e-3
    )
