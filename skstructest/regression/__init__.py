"""Regression and classification on indices of the columns, smoothed by Lepski's rule."""

from skstructest.regression._additive import (
    AdditiveIndexLepskiClassifier,
    AdditiveIndexLepskiRegressor,
)
from skstructest.regression._multi_index import MultiIndexLepskiRegressor
from skstructest.regression._single_index import SingleIndexLepskiRegressor
from skstructest.regression._single_index_classifier import SingleIndexLepskiClassifier
from skstructest.regression._summary import IndexSummary
from skstructest.regression.index.law.predicted import PredictedDistribution
from skstructest.regression.pointwise.fit import Selection

__all__ = [
    "AdditiveIndexLepskiClassifier",
    "AdditiveIndexLepskiRegressor",
    "IndexSummary",
    "MultiIndexLepskiRegressor",
    "PredictedDistribution",
    "Selection",
    "SingleIndexLepskiClassifier",
    "SingleIndexLepskiRegressor",
]
