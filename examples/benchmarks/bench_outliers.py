"""Outliers in real tables: one class stands for the normal rows, and the others for anomalies."""

import numpy as np
import pandas as pd
from real_tables import TABLES, encoded, load
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from skstructest import BlockSteinOutlierDetector

NORMAL = {
    "carData/Arrests": "Yes",
    "dslabs/olive": "South-Apulia",
    "ISLR/Default": "No",
    "MASS/biopsy": "benign",
    "modeldata/cells": "WS",
    "modeldata/hpc_data": "VF",
    "modeldata/wa_churn": "No",
    "openintro/email": 0,
}


def split(name):
    """Return normal rows to train on, fresh normal rows, and anomalies."""
    frame = load(name)
    is_normal = frame.pop(TABLES[name].target) == NORMAL[name]
    return frame[is_normal][::2], frame[is_normal][1::2], frame[~is_normal]


def areas(strangeness, name):
    """Rank anomalies after training on clean rows, and in one table of which they are 5%."""
    train, fresh, anomalies = split(name)
    test, mixed = pd.concat([fresh, anomalies]), pd.concat([fresh, anomalies[: len(fresh) // 19]])
    return {
        setting: roc_auc_score(np.arange(len(rows)) >= len(fresh), strangeness(seen, rows))
        for setting, seen, rows in [("clean", train, test), ("mixed", mixed, mixed)]
    }


def neighbours(train, rows):
    encoder = encoded().fit(train)
    search = NearestNeighbors(n_neighbors=5).fit(encoder.transform(train))
    # Without queries, a row is not its own neighbour.
    return search.kneighbors(None if rows is train else encoder.transform(rows))[0].mean(axis=1)


def forest(train, rows):
    return -encoded(IsolationForest(random_state=0)).fit(train).score_samples(rows)


def stein(train, rows):
    return -BlockSteinOutlierDetector().fit(train).score_samples(rows)


def peers():
    methods = {"Neighbours": neighbours, "Forest": forest}
    return {name: {key: areas(method, name) for key, method in methods.items()} for name in NORMAL}


def measure(peers):
    rows = []
    for name in NORMAL:
        results, (train, fresh, _) = {"Ours": areas(stein, name)} | peers[name], split(name)
        row = {f"{key}, {kind}": results[key][kind] for kind in results["Ours"] for key in results}
        alarms = BlockSteinOutlierDetector().fit(train).predict(fresh) == -1
        rows.append({"Table": name, **row, "False alarms, %": 100 * alarms.mean()})
    means = pd.DataFrame(rows).mean(numeric_only=True).to_dict()
    return {"outliers": [*rows, {"Table": "**Mean**", **means}]}
