"""Regression and classification of real tables: held-out loss beside the usual models'."""

import numpy as np
from real_tables import (
    CLASSIFICATION,
    DEEP,
    DEEP_REGRESSION,
    REGRESSION,
    TABLES,
    encoded,
    load_task,
)
from scipy.stats import gmean
from sklearn import ensemble, linear_model
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skstructest

# EBM's defaults, 14 bags and 50,000 rounds, take many times longer.
EBM = {"outer_bags": 2, "max_rounds": 4000, "n_jobs": 1}
CATBOOST = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
NUMBERS = REGRESSION | DEEP_REGRESSION
# One confident mistake must not decide a table.
LEAST_PROBABILITY = 1e-6


def floored_log_loss(y, chances, labels=None):
    chances = np.maximum(chances, LEAST_PROBABILITY)
    return log_loss(y, chances / chances.sum(axis=1, keepdims=True), labels=labels)


def held_out_loss(model, name):
    X, y = load_task(name)
    if name in NUMBERS:
        return mean_squared_error(y, cross_val_predict(model, X, y, cv=KFold(5)))
    return floored_log_loss(y, cross_val_predict(model, X, y, cv=KFold(5), method="predict_proba"))


def catboost_loss(name):
    """Give CatBoost its defaults, and the text as its own categories."""
    import catboost

    kind = catboost.CatBoostRegressor if name in NUMBERS else catboost.CatBoostClassifier
    text = tuple(load_task(name)[0].select_dtypes(exclude="number"))
    as_text = FunctionTransformer(lambda X: X.assign(**{c: X[c].map(str) for c in text}))
    return held_out_loss(make_pipeline(as_text, kind(cat_features=text, **CATBOOST)), name)


def peers():
    from interpret import glassbox

    forest = {"n_estimators": 200, "min_samples_leaf": 3, "random_state": 0}
    logistic = linear_model.LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=1000)
    regressors = {
        "Linear": encoded(linear_model.RidgeCV(np.logspace(-3, 4, 22))),
        "Boosting": encoded(ensemble.HistGradientBoostingRegressor(random_state=0)),
        "Forest": encoded(ensemble.RandomForestRegressor(max_features=1 / 3, **forest)),
        "EBM": glassbox.ExplainableBoostingRegressor(**EBM),
    }
    classifiers = {
        "Linear": encoded(logistic),
        "Boosting": encoded(ensemble.HistGradientBoostingClassifier(random_state=0)),
        "Forest": encoded(ensemble.RandomForestClassifier(**forest)),
        "EBM": glassbox.ExplainableBoostingClassifier(**EBM),
    }
    return {
        name: {
            label: held_out_loss(model, name)
            for label, model in (regressors if name in NUMBERS else classifiers).items()
        }
        | {"CatBoost": catboost_loss(name)}
        for name in TABLES | DEEP
    }


def compare(models, names, peers):
    """Return a row for each table, of every model's loss over the best peer's, and a summary."""
    rows = []
    for name in names:
        losses = {label: held_out_loss(model, name) for label, model in models(name).items()}
        best = min(peers[name].values())
        rows.append({label: loss / best for label, loss in (losses | peers[name]).items()})
    summaries = {"Geometric mean": gmean, "Median": np.median, "Worst": max}
    return [
        *({"Table": name} | row for name, row in zip(names, rows, strict=True)),
        *(
            {"Table": f"**{title}**"}
            | {key: summary([row[key] for row in rows]) for key in rows[0]}
            for title, summary in summaries.items()
        ),
    ]


def additive(name, **parameters):
    if name in NUMBERS:
        return skstructest.AdditiveIndexLepskiRegressor(**parameters)
    return skstructest.AdditiveIndexLepskiClassifier(**parameters)


def regressors(name):
    return {
        "Additive index": additive(name),
        "Single index": skstructest.SingleIndexLepskiRegressor(),
        "Multi-index": skstructest.MultiIndexLepskiRegressor(),
    }


def classifiers(name):
    return {
        "Additive index": additive(name),
        "Single index": skstructest.SingleIndexLepskiClassifier(),
        "Density": skstructest.BlockSteinClassifier(),
    }


def with_and_without_remainder(name):
    return {"Additive index": additive(name), "No remainder": additive(name, remainder=False)}


def measure(peers):
    return {
        "regression": compare(regressors, REGRESSION, peers),
        "classes": compare(classifiers, CLASSIFICATION, peers),
        "interactions": compare(with_and_without_remainder, DEEP, peers),
    }
