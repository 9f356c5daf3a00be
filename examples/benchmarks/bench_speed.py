"""Our time beside a peer's for the same work, taken in turn on one thread."""

import time
import tracemalloc
from functools import partial

import numpy as np
from catboost import CatBoostRegressor
from KDEpy import FFTKDE
from real_tables import encoded, load_task
from sklearn import ensemble
from sklearn.base import clone
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import skstructest as sk
from skstructest.datasets import DENSITIES, make_single_index

# Pairs of runs are repeated for about this many seconds.
PATIENCE = 3


def claw(n, decimals=16):
    return (DENSITIES["claw"].sample(n, 0).round(decimals),)


def clusters(n):
    rng = np.random.default_rng(0)
    centres, shapes = 3 * rng.normal(size=(4, 6)), rng.normal(size=(4, 6, 6)) / 2
    labels = rng.integers(4, size=n)
    return (centres[labels] + np.einsum("nij,nj->ni", shapes[labels], rng.normal(size=(n, 6))),)


def one_index(n):
    return make_single_index(n, 8, noise=0.3, random_state=0)[:2]


def deep(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n, 8))
    return X, X[:, 0] + 4 * X[:, 1:4].prod(axis=1) + 0.2 * rng.normal(size=n)


def fit_and(method, model):
    """Return a job that fits a model and queries it on the same rows."""
    return lambda X, *y: getattr(clone(model).fit(X, *y), method)(X)


def binned(X):
    np.log(np.interp(X[:, 0], *FFTKDE(bw="ISJ").fit(X).evaluate(4096)))


def by_bic(X):
    fits = (GaussianMixture(k, random_state=0).fit(X) for k in (1, 2, 3, 4, 6, 8, 12))
    min(fits, key=lambda fit: fit.bic(X)).score_samples(X)


def density_jobs():
    """Yield each job's name, our function, the peer's name and function, and their data."""
    stein = fit_and("score_samples", sk.BlockSteinDensity())
    for n in 10**3, 10**4, 10**6, 10**7:
        yield f"One column, {n:,} values", stein, "KDEpy", binned, claw(n)
    yield "One column, 1,000,000 rounded", stein, "KDEpy", binned, claw(10**6, 2)
    ours, theirs = (m.fit(*claw(10**4)).sample for m in (sk.BlockSteinDensity(), KernelDensity()))
    yield "Drawing 3,000,000 values", ours, "`KernelDensity`", theirs, (3 * 10**6, 0)
    for n in 300, 3000:
        yield f"Six columns, {n:,} rows", stein, "Mixtures by BIC", by_bic, clusters(n)
    tree = fit_and("score_samples", KernelDensity(bandwidth="scott"))
    yield "Six columns, 10,000 rows", stein, "`KernelDensity`", tree, clusters(10**4)
    models = sk.BlockSteinDensity(), GaussianMixture(12, random_state=0)
    ours, theirs = (model.fit(*clusters(5000)).score_samples for model in models)
    for label, n in ("200,000 rows", 200_000), ("one row", 1):
        yield f"Scoring {label}", ours, "A mixture of 12", theirs, clusters(n)
    detectors = sk.BlockSteinOutlierDetector(), ensemble.IsolationForest(random_state=0)
    ours, theirs = (fit_and("predict", model) for model in detectors)
    yield "Outliers, 10,000 rows", ours, "`IsolationForest`", theirs, clusters(10**4)


def index_jobs():
    job = partial(fit_and, "predict")
    single, additive = job(sk.SingleIndexLepskiRegressor()), job(sk.AdditiveIndexLepskiRegressor())
    multi, classes = job(sk.MultiIndexLepskiRegressor()), job(sk.SingleIndexLepskiClassifier())
    boosting = ensemble.HistGradientBoostingRegressor(random_state=0)
    readable = job(sk.AdditiveIndexLepskiRegressor(remainder=False))
    for name, ours, n in (
        ("Single index", single, 10**3),
        ("Single index", single, 10**6),
        ("Additive, no remainder", readable, 10**6),
        ("Additive with a remainder", additive, 10**6),
    ):
        yield f"{name}, {n:,} rows", ours, "Boosting", job(boosting), one_index(n)
    houses, theirs = load_task("mosaicData/SaratogaHouses"), job(encoded(boosting))
    for name, ours in (
        ("Single index", single),
        ("Additive index", additive),
        ("Additive, no remainder", readable),
        ("Multi-index", multi),
    ):
        yield f"{name}, a real frame", ours, "Boosting", theirs, houses
    catboost = job(CatBoostRegressor(verbose=0, allow_writing_files=False, thread_count=1))
    for n in 3000, 100_000:
        yield f"Additive with a remainder, {n:,} rows", additive, "CatBoost", catboost, deep(n)
    theirs = job(encoded(ensemble.HistGradientBoostingClassifier(random_state=0)))
    yield (
        "Index classifier, a real frame",
        classes,
        "Boosting",
        theirs,
        load_task("carData/Arrests"),
    )


def seconds(job, data):
    start = time.process_time()
    job(*data)
    return time.process_time() - start


def row(name, ours, peer, theirs, data):
    pairs = []
    while np.sum(pairs) < PATIENCE and len(pairs) < 25:
        pairs.append([seconds(ours, data), seconds(theirs, data)])
    tracemalloc.start()
    ours(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "Work": name,
        "Our time, ms": 1000 * np.median(pairs, axis=0)[0],
        "Peer": peer,
        "Ours over the peer's": np.median(np.divide(*np.transpose(pairs))),
        "Our peak memory, MB": peak / 1e6,
    }


def measure():
    return {"speed": [row(*job) for jobs in (density_jobs, index_jobs) for job in jobs()]}
