"""Time and memory of every method, and the accuracy of streams."""

import pickle
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil
from joblib import Parallel, delayed
from KDEpy import FFTKDE
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

from skstructest import BlockSteinDensity, MultiIndexLepskiRegressor, SingleIndexLepskiRegressor
from skstructest.datasets import DENSITIES, make_multi_index, make_single_index

SEED = 8200


def seconds(job, *arguments, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_bytes(job, *arguments):
    tracemalloc.start()
    job(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def skewed(n, d):
    rng = np.random.default_rng(SEED)
    return rng.gamma(3, size=(n, d)) + rng.normal(size=(n, 1)), None


def one_index(n, d):
    return make_single_index(n, d, random_state=SEED)[:2]


def two_indices(n, d):
    return make_multi_index(n, d, random_state=SEED)[:2]


def growth():
    rows = []
    for name, model, make, n, d in [
        ("Density, one column", BlockSteinDensity(), skewed, 10**6, 1),
        ("Density, several columns", BlockSteinDensity(), skewed, 10**4, 4),
        ("Density, classic", BlockSteinDensity(method="classic"), skewed, 10**4, 1),
        ("Single index", SingleIndexLepskiRegressor(), one_index, 10**5, 4),
        ("Single index, pointwise", SingleIndexLepskiRegressor("pointwise"), one_index, 10**4, 2),
        ("Several indices", MultiIndexLepskiRegressor(), two_indices, 10**4, 4),
    ]:
        for shape in [(n, d), (10 * n, d)] + [(n, 10 * d)] * (d > 1):
            X, y = make(*shape)
            row = {"Method": name, "n": shape[0], "d": shape[1], "Fit, s": seconds(model.fit, X, y)}
            row["Memory, MB"] = peak_bytes(model.fit, X, y) / 1e6
            query = model.score_samples if y is None else model.predict
            for q in (10**4, 10**5):
                row[f"{q:,} queries, s"] = seconds(query, make(q, shape[1])[0])
            rows.append(row)
    return rows


def stein(X):
    BlockSteinDensity().fit(X).score_samples(X)


def tree(X):
    KernelDensity(bandwidth="scott").fit(X).score_samples(X)


def binned(X):
    np.log(np.interp(X[:, 0], *FFTKDE(bw="ISJ").fit(X).evaluate(4096)))


def one_column():
    rows = []
    for n in (10**3, 10**4, 10**6, 10**7):
        X = DENSITIES["claw"].sample(n, SEED)
        rows.append(
            {
                "n": n,
                "BlockSteinDensity, s": seconds(stein, X, repeats=5),
                "KernelDensity, s": seconds(tree, X, repeats=3) if n <= 10**4 else None,
                "KDEpy, s": seconds(binned, X, repeats=5),
                "Our memory, MB": peak_bytes(stein, X) / 1e6,
                "Our model, kB": len(pickle.dumps(BlockSteinDensity().fit(X))) / 1e3,
            }
        )
    return rows


def squared_error(model, truth):
    grid = np.linspace(-5, 5, 20001)
    return np.trapezoid((model.pdf(grid[:, None]) - truth.pdf(grid)) ** 2, grid)


def stream_errors(truth, seed):
    X = truth.sample(10**6, seed)
    drift = X[:, 0] + np.random.default_rng(seed).normal(size=len(X))
    errors = {}
    for name, rows in {
        "Shuffled": X,
        "Sorted": np.sort(X, axis=0),
        "Drifting": X[drift.argsort()],
        "Late outlier": np.r_[X, [[1e9]]],
        "Rounded": X.round(2),
    }.items():
        model = BlockSteinDensity()
        for chunk in np.array_split(rows, 50):
            model.partial_fit(chunk)
        errors[name] = [squared_error(fit, truth) for fit in (model, BlockSteinDensity().fit(rows))]
    return errors


def stream_row(name):
    runs = [stream_errors(DENSITIES[name], SEED + replicate) for replicate in range(5)]
    totals = {order: np.sum([run[order] for run in runs], axis=0) for order in runs[0]}
    return {"Density": name} | {order: stream / fit for order, (stream, fit) in totals.items()}


def long_stream():
    rng, model, resident = np.random.default_rng(SEED), BlockSteinDensity(), 0
    start = time.perf_counter()
    for _ in range(100):
        model.partial_fit(rng.normal(size=(10**6, 1)))
        resident = max(resident, psutil.Process().memory_info().rss)
    elapsed, error = time.perf_counter() - start, squared_error(model, DENSITIES["gaussian"])
    # What a call frees before it returns is not resident afterwards.
    passing = peak_bytes(lambda: model.partial_fit(rng.normal(size=(10**6, 1))))
    return {
        "Values": 10**8,
        "Time, s": elapsed,
        "Peak memory, MB": (resident + passing) / 1e6,
        "Squared error": error,
    }


def measure():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
        stream = fresh.submit(long_stream).result()
    with threadpool_limits(1):
        tables = {"cost_growth": growth(), "cost_one_column": one_column()}
    errors = Parallel(-1)(map(delayed(stream_row), ["gaussian", "claw", "gamma2", "student3"]))
    return tables | {"cost_stream_error": errors, "cost_long_stream": [stream]}
