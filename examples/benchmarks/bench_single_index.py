"""One index, simulated: error beside the peers', what Lepski's rule gains, and coverage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from skstructest import SingleIndexLepskiRegressor
from skstructest._parallel import Workers
from skstructest._validation import generator
from skstructest.regression.index.fit import fit_linear_index
from skstructest.regression.index.prepare import merge_rows

SEED, ROWS = 2718, 1000
# Shares of intervals need more samples than errors do.
REPLICATES, COVERAGE_REPLICATES = 10, 50


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def uniform(rng, n, d):
    return rng.uniform(-1.7, 1.7, (n, d))


def correlated(rng, n, d):
    return 0.7 * normal(rng, n, d) + 0.7 * normal(rng, n, 1)


def mixed(rng, n, d):
    """Dummies, counts and skewed columns, each standardised."""
    kinds = [
        lambda: 2.0 * rng.integers(2, size=n) - 1,
        lambda: (rng.poisson(4, n) - 4) / 2,
        lambda: rng.exponential(size=n) - 1,
    ]
    return np.column_stack([kinds[column % 3]() for column in range(d)])


class Problem(NamedTuple):
    link: Callable
    n_features: int
    design: Callable = normal
    noise: float = 0.3
    shape: Callable = lambda rng, index: rng.normal(size=len(index))

    def draw(self, n, replicate):
        """Return n training rows, 3,000 test rows with their means and responses, and the index."""
        rng = np.random.default_rng([SEED, n, replicate])
        direction = rng.normal(size=self.n_features)
        direction /= np.linalg.norm(direction)
        X = self.design(rng, n + 3000, self.n_features)
        mean = self.link(X @ direction)
        y = mean + self.noise * self.shape(rng, X @ direction)
        return (X[:n], y[:n]), (X[n:], mean[n:], y[n:]), direction


PROBLEMS = {
    "Line": Problem(lambda u: u, 8),
    "Weak line, correlated columns": Problem(lambda u: u / 4, 12, correlated, noise=1),
    "Sigmoid, 30 columns": Problem(lambda u: np.tanh(1.5 * u), 30, correlated),
    "Cubic": Problem(lambda u: u**3 / 3 - u, 5, uniform),
    "Symmetric bump": Problem(lambda u: 2 * np.exp(-(u**2)), 8),
    "Oscillating": Problem(lambda u: np.cos(3.5 * u), 6, uniform),
    "Kink": Problem(lambda u: 2 * np.abs(u - 0.5), 6),
    "Jump": Problem(lambda u: 1.5 * (u > -0.4), 4, uniform),
    "Discrete and skewed columns": Problem(lambda u: np.hypot(1, 2 * u + 1), 6, mixed),
    "Unequal noise": Problem(
        lambda u: np.arctan(2 * u),
        6,
        shape=lambda rng, u: np.exp(u / 1.5) * rng.normal(size=len(u)),
    ),
    "Heavy-tailed noise": Problem(np.sin, 6, shape=lambda rng, u: rng.standard_t(2.5, len(u))),
    "Skewed noise": Problem(
        np.tanh, 6, shape=lambda rng, u: rng.lognormal(size=len(u)) - np.exp(0.5)
    ),
}


def mean_error(make, problem):
    errors = []
    for replicate in range(REPLICATES):
        train, (X, mean, _), _ = problem.draw(ROWS, replicate)
        errors.append(np.mean((make().fit(*train).predict(X) - mean) ** 2))
    return np.mean(errors)


def one_bandwidth(ladder, workers):
    """Choose one rung for all nodes: that which best predicts each cell from the others."""
    own_pull = np.minimum(ladder.leverages * ladder.mass, 0.99)
    errors = ((ladder.means - ladder.values) / (1 - own_pull)) ** 2 @ ladder.mass
    errors[ladder.dof > len(ladder.mass) / 2] = np.inf  # no cell is then left out of its own fit
    return np.ones_like(ladder.values) * (np.arange(len(errors)) == errors.argmin())[:, None]


class WithoutLepski:
    """The default fit in all but Lepski's rule."""

    def fit(self, X, y):
        rows = merge_rows(X, [], y, None, None, "auto", Workers())
        levels, rng = (None,) * X.shape[1], generator(0)
        fit = fit_linear_index(rows, levels, "auto", range(1, 2), rng, rule=one_bandwidth)
        self.model = fit.model
        return self

    def predict(self, X):
        return self.model.mean(self.model.index(X))


def peers():
    from skpp import ProjectionPursuitRegressor

    makers = {
        "Projection pursuit": lambda: ProjectionPursuitRegressor(r=1, random_state=0),
        "Gradient boosting": lambda: HistGradientBoostingRegressor(random_state=0),
        "Least squares": LinearRegression,
    }
    return {
        name: {label: mean_error(make, problem) for label, make in makers.items()}
        for name, problem in PROBLEMS.items()
    }


def accuracy(peers):
    rows = []
    for name, problem in PROBLEMS.items():
        ours = mean_error(SingleIndexLepskiRegressor, problem)
        others = peers[name] | {"Ours without Lepski's rule": mean_error(WithoutLepski, problem)}
        rows.append({label: error / ours for label, error in others.items()})
        yield {"Problem": name} | rows[-1]
    yield {"Problem": "**Geometric mean**"} | {
        key: gmean([r[key] for r in rows]) for key in rows[0]
    }


def coverage():
    def share(limits, targets):
        return np.mean((limits[:, 0] <= targets) & (targets <= limits[:, 1]))

    for name, problem in PROBLEMS.items():
        runs = []
        for replicate in range(100, 100 + COVERAGE_REPLICATES):
            train, (X, mean, y), direction = problem.draw(ROWS, replicate)
            model = SingleIndexLepskiRegressor().fit(*train)
            missed_by = np.abs(model.index_ - direction * np.sign(model.index_ @ direction))
            runs.append(
                [
                    share(model.predict_interval(X), y),
                    share(model.predict_interval(X, kind="mean"), mean),
                    np.mean(missed_by < 1.96 * np.sqrt(model.index_covariance_.diagonal())),
                ]
            )
        headings = "A new response, %", "The mean, %", "Coefficients, %"
        yield {"Problem": name} | dict(zip(headings, 100 * np.mean(runs, axis=0), strict=True))


def measure(peers):
    return {"index_accuracy": list(accuracy(peers)), "index_coverage": list(coverage())}
