"""Multi-index regression: how its error falls with n, and how it does on real data."""

import numpy as np
from bench_multi_index import SEED, error
from bench_single_index import cross_validated, real_data
from sklearn.ensemble import HistGradientBoostingRegressor

from skstructest import MultiIndexLepskiRegressor, SingleIndexLepskiRegressor
from skstructest.datasets import make_multi_index
from skstructest.oracles import index_rate

SIZES = (1000, 4000, 16_000, 64_000)
# Hölder exponents of the link below: a kink along u, and a jump in curvature along v.
SMOOTHNESS = (1, 2)


def link(u, v):
    return np.abs(u) + v * np.abs(v) / 2


def root_error(n, d):
    errors = []
    for seed in range(SEED, SEED + 4):
        X, y, truth = make_multi_index(n, d, link=link, noise=0.5, random_state=seed)
        errors.append(error(MultiIndexLepskiRegressor(2).fit(X, y), truth, 0))
    return np.sqrt(np.mean(errors))


def rate():
    curves = {f"Ours, d = {d}": [root_error(n, d) for n in SIZES] for d in (4, 10, 20)}
    curves["Theorem 3, m = 2"] = [index_rate(n, SMOOTHNESS, n_features=10) for n in SIZES]
    curves["No structure, d = 10, smoothness 2"] = [n ** (-2 / 14) for n in SIZES]
    for name, values in curves.items():
        row = {f"n = {n:,}": float(value) for n, value in zip(SIZES, values, strict=True)}
        slope = np.polyfit(np.log(SIZES), np.log(values), 1)[0]
        yield {"Root mean squared error": name} | row | {"Power of n": float(slope)}


def real():
    for name, X, y in real_data():
        yield {
            "Data": name,
            "Indices chosen": MultiIndexLepskiRegressor().fit(X, y).n_indices_,
            "Multi-index": cross_validated(MultiIndexLepskiRegressor(), X, y),
            "Single-index": cross_validated(SingleIndexLepskiRegressor(), X, y),
            "Gradient boosting": cross_validated(
                HistGradientBoostingRegressor(random_state=0), X, y
            ),
        }


def measure():
    return {"multi_rate": list(rate()), "multi_real": list(real())}
