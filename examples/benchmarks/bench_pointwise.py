"""The pointwise method beside the global one and boosting, where the direction turns or not."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skstructest.regression import SingleIndexLepskiRegressor

# Functions of two rotated coordinates, each uniform on about [-1.5, 1.5].
SINGLE = {
    "line": lambda u, v: u,
    "wave": lambda u, v: np.sin(6 * u),
    "kink": lambda u, v: np.abs(u - 0.2),
    "jump": lambda u, v: 1.0 * (u > -0.2),
    "peak": lambda u, v: 1 / (1 + 30 * u**2),
}
TURNING = {
    "arcs": lambda u, v: np.sin(5 * np.hypot(u - 2, v)),
    "river": lambda u, v: np.tanh(4 * (u - np.sin(1.5 * v))),
    "roof": lambda u, v: np.cos(3 * (u + np.abs(v))),
}
NO_DIRECTION = {"egg box": lambda u, v: np.sin(3 * u) * np.sin(3 * v)}
ROWS, SIDE, NOISE, SEEDS = 1000, 3, 0.3, (101, 102, 103)
POINTWISE = SingleIndexLepskiRegressor("pointwise")
NEIGHBOURS = GridSearchCV(
    make_pipeline(StandardScaler(), KNeighborsRegressor()),
    {"kneighborsregressor__n_neighbors": [1, 2, 3, 5, 8, 12, 20, 32, 50]},
    cv=KFold(5, shuffle=True, random_state=0),
)
RIVALS = {
    "Pointwise": POINTWISE,
    "Global": SingleIndexLepskiRegressor(),
    "Boosting": HistGradientBoostingRegressor(random_state=0),
}


def error(model, function, d, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(d, 2)))[0]
    X, queries = (rng.uniform(-SIDE / 2, SIDE / 2, (n, d)) for n in (ROWS, 300))
    mean = function(*(X @ axes).T)
    model = clone(model).fit(X, mean + NOISE * mean.std() * rng.normal(size=ROWS))
    return np.mean((model.predict(queries) - function(*(queries @ axes).T)) ** 2)


def mean_error(model, function, d):
    return gmean([error(model, function, d, seed) for seed in SEEDS])


def accuracy():
    cases = [(name, f, 2) for name, f in (SINGLE | TURNING | NO_DIRECTION).items()]
    for name, function, d in [*cases, ("river, 8 columns", TURNING["river"], 8)]:
        reference = mean_error(NEIGHBOURS, function, d)
        ratios = {key: mean_error(model, function, d) / reference for key, model in RIVALS.items()}
        yield {"Function": name} | ratios


def measure():
    return {"pointwise_accuracy": list(accuracy())}


def draw(tables):
    rng, truth = np.random.default_rng(105), TURNING["river"]
    X = rng.uniform(-SIDE / 2, SIDE / 2, (2000, 2))
    y = truth(*X.T) + NOISE * rng.normal(size=len(X))
    fine, coarse = (np.dstack(np.meshgrid(*[np.linspace(-1.4, 1.4, k)] * 2)) for k in (150, 15))
    models = {name: clone(RIVALS[name]).fit(X, y) for name in ("Global", "Pointwise")}
    surfaces = {"Truth": truth(fine[..., 0], fine[..., 1])}
    surfaces |= {n: m.predict(fine.reshape(-1, 2)).reshape(150, 150) for n, m in models.items()}
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True, subplot_kw={"aspect": 1})
    for panel, (name, surface) in zip(panels, surfaces.items(), strict=True):
        panel.pcolormesh(fine[..., 0], fine[..., 1], surface, cmap="coolwarm", vmin=-1.3, vmax=1.3)
        panel.set_title(name)
    places = coarse.reshape(-1, 2)
    bars = {"pivot": "middle", "headwidth": 0, "headlength": 0, "headaxislength": 0, "scale": 22}
    panels[2].quiver(*places.T, *models["Pointwise"].select(places).direction.T, **bars)
    return {"pointwise_turning": figure}
