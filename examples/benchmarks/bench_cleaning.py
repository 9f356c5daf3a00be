"""Cleaning real tables: fill cells that were blanked, and find cells that were swapped."""

import numpy as np
import pandas as pd
from bench_outliers import forest, neighbours, stein
from real_tables import TABLES, load
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score

from skstructest import BlockSteinImputer, BlockSteinOutlierDetector

MOST_ROWS, MOST_COLUMNS, BLANKED = 1200, 25, 0.2
# Rows, and the log odds of a gap: their level, and their slope in the other column.
DESIGNS = (500, 0, 0), (500, -0.5, 1), (120, 1, 1)
SAMPLES, IMPUTATIONS = 100, 5


def complete_tables():
    for name in TABLES:
        rows = load(name).dropna()[:MOST_ROWS].reset_index(drop=True)
        numbers = rows.select_dtypes("number").columns
        if rows.shape[1] <= MOST_COLUMNS:
            yield name, rows.astype({key: float if key in numbers else str for key in rows})


def filled_plainly(rows):
    return rows.fillna(rows.mean(numeric_only=True)).fillna(rows.mode().iloc[0])


def miss_forest(rows):
    """Stekhoven and Bühlmann's method, with 50 trees and three rounds."""
    filled = filled_plainly(rows)
    for name in 3 * list(rows):
        gaps, others = rows[name].isna(), pd.get_dummies(filled.drop(columns=name))
        kind = RandomForestRegressor if rows[name].dtype == float else RandomForestClassifier
        model = kind(50, max_features=0.4, min_samples_leaf=2, random_state=0)
        filled.loc[gaps, name] = model.fit(others[~gaps], rows[name][~gaps]).predict(others[gaps])
    return filled


def imputation_error(truth, impute):
    rows = truth.mask(np.random.default_rng(0).random(truth.shape) < BLANKED)

    def errors(filled):
        numbers = truth.select_dtypes(float)
        misses = (filled != truth).astype(float).assign(**(filled[numbers.columns] - numbers) ** 2)
        return misses[rows.isna()].mean() + 1e-9

    return float((errors(impute(rows)) / errors(filled_plainly(rows))).mean())


def swapped(truth):
    """Return training rows, then clean rows and their copies with one clearly different cell."""
    rng, cut = np.random.default_rng(0), len(truth) * 2 // 3
    train, clean, wrong = truth[:cut], truth[cut:], truth[cut:].copy()
    places = rng.integers(truth.shape[1], size=len(wrong))
    for row, j in enumerate(places):
        column, cell = train.iloc[:, j], wrong.iat[row, j]
        differs = abs(column - cell) > column.std() if column.dtype == float else column != cell
        wrong.iat[row, j] = rng.choice(column[differs]) if differs.any() else cell
    return train, pd.concat([clean, wrong]), places


def area(truth, strangeness):
    train, rows, places = swapped(truth)
    return roc_auc_score(np.arange(len(rows)) >= len(places), strangeness(train, rows))


def coverage(n, level, slope):
    """How often Rubin's 95% intervals hold the mean of y, and its slope on x."""
    hits = []
    for seed in range(SAMPLES):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, n))
        rows = np.c_[
            x, np.where(rng.random(n) < special.expit(level + slope * x), np.nan, x / 2 + noise)
        ]
        fits = (
            BlockSteinImputer(sample_posterior=True, random_state=k) for k in range(IMPUTATIONS)
        )
        ys = [imputer.fit_transform(rows)[:, 1] for imputer in fits]
        lines = [stats.linregress(x, y) for y in ys]
        errors = np.array([[y.mean() for y in ys], [line.slope - 0.5 for line in lines]])
        within = np.mean([stats.sem(ys, axis=1) ** 2, [line.stderr**2 for line in lines]], axis=1)
        between = (1 + 1 / IMPUTATIONS) * errors.var(axis=1, ddof=1)
        reach = stats.t((IMPUTATIONS - 1) * (1 + within / between) ** 2).ppf(0.975)
        hits.append(np.abs(errors.mean(axis=1)) < reach * np.sqrt(within + between))
    mean, line = (round(100 * share) for share in np.mean(hits, axis=0))
    missing = round(100 * stats.norm.expect(lambda x: special.expit(level + slope * x)))
    gaps = "follow x" if slope else "by chance"
    return {"Rows": n, "Missing, %": missing, "Gaps": gaps, "Mean, %": mean, "Slope, %": line}


def peers():
    return {
        name: {
            "missForest": imputation_error(truth, miss_forest),
            "Neighbours": area(truth, neighbours),
            "Forest": area(truth, forest),
        }
        for name, truth in complete_tables()
    }


def measure(peers):
    rows = []
    for name, truth in complete_tables():
        train, queries, places = swapped(truth)
        blames = BlockSteinOutlierDetector().fit(train).explain(queries[len(places) :])
        rows.append(
            {
                "Table": name,
                "Our error": imputation_error(truth, BlockSteinImputer().fit_transform),
                "missForest's": peers[name]["missForest"],
                "Our area": area(truth, stein),
                "Neighbours'": peers[name]["Neighbours"],
                "Forest's": peers[name]["Forest"],
                "Right cell blamed": np.mean(blames.argmax(axis=1) == places),
            }
        )
    medians = pd.DataFrame(rows).median(numeric_only=True).to_dict()
    return {
        "cleaning": [*rows, {"Table": "**Median**", **medians}],
        "pooled": [coverage(*design) for design in DESIGNS],
    }
