"""The distribution of y on real tables: beside quantile models, and beside a normal shape."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from bench_prediction import CATBOOST, NUMBERS
from real_tables import encoded, load_task
from scipy.stats import gmean
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold

from skstructest import AdditiveIndexLepskiRegressor
from skstructest.oracles import mean_log_likelihood
from skstructest.regression.index.law.shape import NORMAL

LEVELS = (np.arange(10) + 0.5) / 10


def folds(name):
    X, y = load_task(name)
    y = np.asarray(y, dtype=float)
    for train, test in KFold(3).split(X):
        yield X.iloc[train], y[train], X.iloc[test], y[test]


def pinball(quantiles, y):
    misses = y[:, None] - quantiles
    return np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean()


def forest(X, y, queries):
    """Meinshausen's quantile forest: y is weighed by how often it shares the query's leaf."""
    options = {"max_features": 1 / 3, "min_samples_leaf": 5, "random_state": 0}
    model = encoded(RandomForestRegressor(200, **options)).fit(X, y)
    known, asked = (model[-1].apply(model[:-1].transform(rows)) for rows in (X, queries))
    weights = ((known == leaves) @ (1 / np.sum(known == leaves, axis=0)) for leaves in asked)
    return np.array([np.quantile(y, LEVELS, weights=own, method="inverted_cdf") for own in weights])


def boosting(X, y, queries):
    import catboost

    text = list(X.select_dtypes(exclude="number"))
    X, queries = (rows.assign(**{c: rows[c].map(str) for c in text}) for rows in (X, queries))
    loss = "MultiQuantile:alpha=" + ",".join(f"{level:g}" for level in LEVELS)
    model = catboost.CatBoostRegressor(loss_function=loss, cat_features=text, **CATBOOST)
    return np.sort(model.fit(X, y).predict(queries), axis=1)


def peers():
    return {
        name: {
            label: np.mean([pinball(peer(X, y, T), t) for X, y, T, t in folds(name)])
            for label, peer in {"Forest": forest, "CatBoost": boosting}.items()
        }
        for name in NUMBERS
    }


def normal_shape(cells, positions):
    """Stand in for Stein's estimate, with a normal law of the same mean square."""
    squares = (cells.lows**2 + cells.lows * cells.highs + cells.highs**2) / 3
    return replace(NORMAL, quantiles=NORMAL.quantiles * np.sqrt(cells.masses @ squares))


def figures(name):
    """Return the pinball loss, the log likelihood and the coverage of 90% intervals."""
    found = []
    for X, y, T, t in folds(name):
        model = AdditiveIndexLepskiRegressor().fit(X, y)
        law = model.predict_distribution(T)
        low, high = law.interval(0.9)
        loss, covered = pinball(law.ppf(LEVELS[:, None]).T, t), np.mean((low <= t) & (t <= high))
        found.append([loss, mean_log_likelihood(model, T, t), covered])
    return np.mean(found, axis=0)


def measure(peers):
    rows = []
    for name in NUMBERS:
        loss, likelihood, covered = figures(name)
        with patch("skstructest.regression.index.law.fit.fit_shape", normal_shape):
            normal_loss, normal_likelihood, _ = figures(name)
        losses = {"Additive index": loss, "With a normal shape": normal_loss} | peers[name]
        rows.append(
            {"Table": name}
            | {label: own / min(peers[name].values()) for label, own in losses.items()}
            | {"Stein's gain, nats": likelihood - normal_likelihood, "Covered, %": 100 * covered}
        )
    columns = {key: [row[key] for row in rows] for key in list(rows[0])[1:]}
    means = {key: (gmean if key in losses else np.mean)(own) for key, own in columns.items()}
    medians = {key: np.median(own) for key, own in columns.items()}
    return {
        "distribution": [*rows, {"Table": "**Mean**"} | means, {"Table": "**Median**"} | medians]
    }
