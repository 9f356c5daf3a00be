"""Synthetic rows: how well gradient boosting tells them from real rows that were held out."""

import numpy as np
import pandas as pd
from real_tables import TABLES, load
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skstructest import BlockSteinDensity


def coded(frame):
    """Return ranks for numbers and for levels alike, with gaps last."""
    return frame.rank(method="dense", na_option="bottom").to_numpy()


def from_donors(train, donors):
    """Take each cell from the training row that ``donors`` names."""
    cells = {name: train[name].to_numpy()[rows] for name, rows in zip(train, donors, strict=True)}
    return pd.DataFrame(cells).astype(train.dtypes)


def copula(train, n):
    """A Gaussian copula over the columns' own values."""
    rng, codes = np.random.default_rng(0), coded(train)
    order = np.argsort(codes + rng.random(codes.shape), axis=0)
    scores = norm.ppf((order.argsort(axis=0) + 0.5) / len(train))
    drawn = rng.multivariate_normal(np.zeros(train.shape[1]), np.corrcoef(scores.T), n)
    places = (norm.cdf(drawn) * len(train)).astype(int)
    return from_donors(train, np.take_along_axis(order, places, axis=0).T)


def trees(train, n):
    """Sequential trees: each column is drawn from a leaf of a tree on the columns before it."""
    rng, codes = np.random.default_rng(0), coded(train)
    donors = [rng.integers(len(train), size=n)]
    for j, name in enumerate(train.columns[1:], start=1):
        is_number = pd.api.types.is_numeric_dtype(train[name])
        kind = DecisionTreeRegressor if is_number else DecisionTreeClassifier
        tree = kind(min_samples_leaf=5, random_state=0).fit(codes[:, :j], codes[:, j])
        leaves, drawn = tree.apply(codes[:, :j]), codes[np.transpose(donors), np.arange(j)]
        donors.append([rng.choice(np.flatnonzero(leaves == leaf)) for leaf in tree.apply(drawn)])
    return from_donors(train, donors)


def stein(train, n):
    return BlockSteinDensity().fit(train).sample(n, random_state=0, as_frame=True)


def figures(synthesise, name):
    frame = load(name)
    train, test = frame[: len(frame) // 2], frame[len(frame) // 2 :]
    drawn = synthesise(train, len(test))
    both = pd.get_dummies(pd.concat([test, drawn], ignore_index=True)).to_numpy(float)
    judge = HistGradientBoostingClassifier(max_iter=50, random_state=0)
    is_real = np.arange(len(both)) < len(test)

    def copied(rows):
        matches = rows.merge(train.drop_duplicates(), how="left", indicator="found")
        return matches["found"].eq("both").mean()

    area = cross_val_score(judge, both, is_real, cv=3, scoring="roc_auc").mean()
    return {"area": area, "copies": copied(drawn) - copied(test)}


def peers():
    methods = {"Gaussian copula": copula, "Sequential trees": trees}
    return {
        name: {key: figures(method, name) for key, method in methods.items()} for name in TABLES
    }


def measure(peers):
    results = {name: {"BlockSteinDensity": figures(stein, name)} | peers[name] for name in TABLES}
    areas = pd.DataFrame(results).map(lambda own: own["area"])
    copies = pd.DataFrame(results).map(lambda own: own["copies"])
    return {
        "rows": [
            {
                "Method": method,
                "Mean area": own.mean(),
                "Tables where it is best": int((areas.idxmin() == method).sum()),
                "Furthest behind the best": f"{(own - areas.min()).idxmax()} "
                f"({(own - areas.min()).max():.2f})",
                "Excess copies, %": f"{100 * copies.loc[method].mean():.1f}",
            }
            for method, own in areas.iterrows()
        ]
    }
