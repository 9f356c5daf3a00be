"""Multi-index regression: its error and its choice of the number of indices, on simulations."""

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.ensemble import HistGradientBoostingRegressor

from skstructest import MultiIndexLepskiRegressor
from skstructest.datasets import make_multi_index

SEED = 31_400
RUNS = 10
MODELS = {
    "Additive: sin 2u + v²/2": (2, lambda u, v: np.sin(2 * u) + v**2 / 2),
    "Product: u tanh 2v": (2, lambda u, v: u * np.tanh(2 * v)),
    "Ratio: u / (0.5 + (v + 1)²)": (2, lambda u, v: u / (0.5 + (v + 1) ** 2)),
    "Rough and smooth: sign u + cos v": (2, lambda u, v: np.sign(u) + np.cos(v)),
    "Additive: sin 2u + abs v + w²/2": (3, lambda u, v, w: np.sin(2 * u) + np.abs(v) + w**2 / 2),
    "Mixed: uv + tanh 2w": (3, lambda u, v, w: u * v + np.tanh(2 * w)),
    "One index: abs u": (1, np.abs),
    "Pure noise": (1, lambda u: 0 * u),
}


def error(model, truth, seed):
    X, _ = truth.sample(4000, seed)
    return np.mean((model.predict(X) - truth.predict(X)) ** 2)


def accuracy():
    for name, (count, link) in MODELS.items():
        runs = []
        for seed in range(SEED, SEED + RUNS):
            X, y, truth = make_multi_index(
                2000, 10, n_indices=count, link=link, noise=0.3, random_state=seed
            )
            ours = MultiIndexLepskiRegressor().fit(X, y)
            boosting = HistGradientBoostingRegressor(random_state=0).fit(X, y)
            runs.append(
                [error(ours, truth, 0), error(boosting, truth, 0), ours.n_indices_ == count]
            )
        ours, boosting, right = np.sum(runs, axis=0).tolist()
        yield {
            "Link": name,
            "Error": ours / RUNS,
            "Over boosting's": ours / boosting,
            f"Right count, of {RUNS}": round(right),
        }


def published():
    for d, best, mave in (4, 0.028, 0.284), (8, 0.060, 0.664), (12, 0.098, 0.693):
        losses = []
        for seed in range(SEED, SEED + 20):
            rng = np.random.default_rng(seed)
            X = rng.uniform(-40, 40, (300, d))
            y = (X[:, 0] - X[:, 1] ** 3) * (X[:, 0] ** 3 + X[:, 1]) + 0.1 * rng.normal(size=300)
            found = MultiIndexLepskiRegressor(2).fit(X, y).indices_
            # The spectral distance between two projectors is the sine of their widest angle.
            losses.append(np.sin(subspace_angles(found.T, np.eye(d, 2)).max()))
        yield {"Columns": d, "Ours": float(np.mean(losses)), "Their best": best, "MAVE": mave}


def measure():
    return {"multi_accuracy": list(accuracy()), "multi_published": list(published())}
