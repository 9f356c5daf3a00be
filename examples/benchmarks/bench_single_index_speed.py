"""Time and memory of fit plus predict for both index regressors, beside gradient boosting."""

import time
import tracemalloc

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from skstructest import MultiIndexLepskiRegressor, SingleIndexLepskiRegressor
from skstructest.datasets import make_multi_index, make_single_index


def seconds(model, X, y):
    times = []
    for _ in range(3 if X.size < 1e6 else 1):
        start = time.process_time()
        model.fit(X, y).predict(X)
        times.append(time.process_time() - start)
    return float(np.median(times))


def cost(model, X, y):
    ours, boosting = seconds(model, X, y), seconds(HistGradientBoostingRegressor(), X, y)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "Rows": len(X),
        "Columns": X.shape[1],
        "Seconds": ours,
        "Over boosting's": ours / boosting,
        "Peak extra MB": peak / 1e6,
        "X, MB": X.nbytes / 1e6,
    }


def single():
    for n, d in (10**3, 8), (10**4, 8), (10**5, 8), (10**6, 8), (10**6, 20), (10**4, 200):
        X, y, _ = make_single_index(n, d, link="kink", noise=0.3, random_state=n + d)
        yield cost(SingleIndexLepskiRegressor(), X, y)


def multi():
    for n, true, asked in (
        (2000, 2, 2),
        (10**5, 2, 2),
        (10**5, 2, "auto"),
        (10**6, 2, 2),
        (10**5, 3, 3),
    ):
        X, y, _ = make_multi_index(n, 10, n_indices=true, noise=0.3, random_state=n)
        yield {"`n_indices`": str(asked)} | cost(MultiIndexLepskiRegressor(asked), X, y)


def measure():
    with threadpool_limits(1):
        return {"index_speed": list(single()), "multi_speed": list(multi())}
