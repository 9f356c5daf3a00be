"""Our time beside a peer's for the same work, taken in turn on one thread."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from bench_cleaning import miss_forest
from catboost import CatBoostClassifier, CatBoostRegressor
from KDEpy import FFTKDE
from real_tables import encoded, load_task
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import skstructest as sk
from skstructest.datasets import DENSITIES, make_multi_index, make_single_index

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


def with_gaps(n):
    (X,) = clusters(n)
    return (pd.DataFrame(X).mask(np.random.default_rng(1).random(X.shape) < 0.2),)


def ten_classes(n):
    return make_classification(n, 16, n_informative=10, n_classes=10, class_sep=2, random_state=0)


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
    ours = fit_and("transform", sk.BlockSteinImputer())
    yield "Filling gaps, 4,000 rows", ours, "missForest", miss_forest, with_gaps(4000)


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
    wide = make_friedman1(4000, 20, noise=1, random_state=0)
    yield "Additive, no remainder, 4,000 rows by 20", readable, "Boosting", job(boosting), wide
    weather = load_task("nycflights13/weather")
    yield "Additive, no remainder, a frame with many pairs", readable, "Boosting", theirs, weather
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    ours, theirs = job(sk.AdditiveIndexLepskiClassifier()), job(CatBoostClassifier(**quiet))
    for n in 4000, 20_000:
        yield f"Additive, ten classes, {n:,} rows", ours, "CatBoost", theirs, ten_classes(n)
    catboost = job(CatBoostRegressor(**quiet))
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


def queries():
    """Yield the name of each call, and the call on a fitted model."""
    X, y = deep(4000)
    density, imputer = sk.BlockSteinDensity().fit(X), sk.BlockSteinImputer().fit(X)
    yield "Density, `score_samples`", density.score_samples
    yield "Density, `conditional`", partial(conditional_scores, density)
    yield "Density, `sample`", lambda rows: density.sample(len(rows), 0)
    yield "Imputer, `transform`", lambda rows: imputer.transform(rows * [np.nan, np.nan, *[1] * 6])
    yield "Detector, `explain`", sk.BlockSteinOutlierDetector().fit(X).explain
    for name, model in (
        ("Single index", sk.SingleIndexLepskiRegressor()),
        ("Additive, no remainder", sk.AdditiveIndexLepskiRegressor(remainder=False)),
        ("Additive with a remainder", sk.AdditiveIndexLepskiRegressor()),
    ):
        yield f"{name}, `predict`", model.fit(X, y).predict
        yield f"{name}, a quantile", lambda rows, m=model: m.predict_distribution(rows).ppf(0.9)
    yield f"{name}, `explain`", model.explain


def conditional_scores(density, rows):
    return density.conditional({0: 0.5}).score_samples(rows[:, 1:])


def seconds(job, data, clock=time.process_time):
    start = clock()
    job(*data)
    return clock() - start


def query_row(name, call):
    one, many = ([deep(n)[0]] for n in (1, 20_000))
    return {
        "Call": name,
        "One row, ms": 1000 * np.median([seconds(call, one) for _ in range(9)]),
        "Each of 20,000 rows, µs": 1e6 * seconds(call, many) / 20_000,
    }


def core_rows():
    additive, classes = sk.AdditiveIndexLepskiRegressor(), sk.AdditiveIndexLepskiClassifier()
    pointwise, joint = sk.SingleIndexLepskiRegressor("pointwise"), sk.BlockSteinDensity()
    plane = make_single_index(10**5, 2, random_state=0)[:2]
    wide = make_multi_index(300_000, 20, random_state=0)[:2]
    for name, model, data in (
        ("Additive with a remainder, 100,000 rows", additive, deep(10**5)),
        ("Additive, ten classes, 4,000 rows", classes, ten_classes(4000)),
        ("Additive, ten classes, 20,000 rows", classes, ten_classes(20_000)),
        ("Pointwise, 100,000 rows", pointwise, plane),
        ("Single index, 300,000 rows by 20", sk.SingleIndexLepskiRegressor(), wide),
        ("Multi-index, 300,000 rows by 20", sk.MultiIndexLepskiRegressor(), wide),
        ("Six columns' density, 200,000 rows", joint, clusters(200_000)),
    ):
        fits = [clone(model).set_params(n_jobs=n).fit for n in (1, 2)]
        times = [[seconds(fit, data, time.perf_counter) for fit in fits] for _ in range(3)]
        yield {
            "Fit": name,
            "One core, s": np.median(times, axis=0)[0],
            "Times as fast on two": np.median(np.divide(*np.transpose(times))),
        }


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
    return {
        "speed": [row(*job) for jobs in (density_jobs, index_jobs) for job in jobs()],
        "queries": [query_row(*query) for query in queries()],
        "cores": list(core_rows()),
    }
