"""What Stein's or Lepski's rule gains in each estimator, over a plainer rule in its place."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import Mock, patch

import numpy as np
from bench_cleaning import complete_tables, imputation_error
from bench_density import gaussian_filter
from bench_outliers import NORMAL, areas, stein
from bench_prediction import floored_log_loss
from bench_single_index import one_bandwidth
from real_tables import CLASSIFICATION, REGRESSION, TABLES, load, load_task
from sklearn.metrics import mean_squared_error

import skstructest
from skstructest.density.univariate import stack
from skstructest.oracles import mean_log_density
from skstructest.regression.index.link.lepski import Lepski

# Rows to train on, which are at most two thirds of a table. All the rest are held out.
TRAINING_ROWS = 1000
# The imputer is the slowest, so it gets fewer.
IMPUTED_ROWS = 600


@contextmanager
def without_stein():
    rule = Mock(side_effect=gaussian_filter)
    with patch.multiple(stack, shrink=rule, shrink_locally=rule):
        yield
    assert rule.called, "Stein's rule was not replaced."


@contextmanager
def without_lepski():
    rule, fit_link = Mock(side_effect=one_bandwidth), Lepski.__call__
    with patch.object(
        Lepski, "__call__", lambda self, *on: fit_link(replace(self, rule=rule), *on)
    ):
        yield
    assert rule.called, "Lepski's rule was not replaced."


def split(rows):
    cut = min(TRAINING_ROWS, len(rows) * 2 // 3)
    return rows[:cut], rows[cut:]


def log_density(name):
    train, test = split(load(name))
    return mean_log_density(skstructest.BlockSteinDensity().fit(train), test)


def area(name):
    return np.mean(list(areas(stein, name).values()))


def prediction_loss(kind, name):
    (X, queries), (y, truth) = map(split, load_task(name))
    model = kind().fit(X, y)
    if name in REGRESSION:
        return mean_squared_error(truth, model.predict(queries))
    return floored_log_loss(truth, model.predict_proba(queries), model.classes_)


def row(estimator, measure, figure, names, without_rule):
    """A measure in % is a loss, and its gain is the share saved. Any other is a score."""
    gains = {}
    for name in names:
        with without_rule():
            plain = figure(name)
        ours = figure(name)
        gains[name] = 100 * (1 - ours / plain) if measure.endswith("%") else ours - plain
    values, digits = np.array(list(gains.values())), 1 if measure.endswith("%") else 3
    error = values.std(ddof=1) / len(values) ** 0.5

    def extreme(choose):
        name = choose(gains, key=gains.get)
        return f"{gains[name]:z.{digits}f}" + f" ({name})" * bool(round(gains[name], digits))

    return {
        "Estimator": estimator,
        "Measure": measure,
        "Tables that change": f"{np.count_nonzero(values.round(digits))} of {len(values)}",
        "Mean gain": f"{values.mean():z.{digits}f} ± {error:.{digits}f}",
        "Best": extreme(max),
        "Worst": extreme(min),
    }


def measure():
    complete = {name: rows[:IMPUTED_ROWS] for name, rows in complete_tables()}

    def filling_error(name):
        return imputation_error(complete[name], skstructest.BlockSteinImputer().fit_transform)

    def regressor(kind):
        return "Squared error, %", partial(prediction_loss, kind), REGRESSION

    def classifier(kind):
        return "Log loss, %", partial(prediction_loss, kind), CLASSIFICATION

    by_stein = {
        "Joint density": ("Log density, nats a row", log_density, TABLES),
        "Imputer": ("Error, %", filling_error, complete),
        "Detector": ("Area under the curve", area, NORMAL),
        "Density classifier": classifier(skstructest.BlockSteinClassifier),
    }
    by_lepski = {
        "Additive regressor": regressor(skstructest.AdditiveIndexLepskiRegressor),
        "Additive classifier": classifier(skstructest.AdditiveIndexLepskiClassifier),
        "Single-index regressor": regressor(skstructest.SingleIndexLepskiRegressor),
        "Single-index classifier": classifier(skstructest.SingleIndexLepskiClassifier),
        "Multi-index regressor": regressor(skstructest.MultiIndexLepskiRegressor),
    }
    return {
        "rules": [
            *(row(label, *task, without_stein) for label, task in by_stein.items()),
            *(row(label, *task, without_lepski) for label, task in by_lepski.items()),
        ]
    }
