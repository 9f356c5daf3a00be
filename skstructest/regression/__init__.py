"""Regression on a few linear combinations of the columns, smoothed by Lepski's rule."""

from skstructest.regression._multi_index import MultiIndexLepskiRegressor
from skstructest.regression._single_index import SingleIndexLepskiRegressor
from skstructest.regression.index.summary import IndexSummary
from skstructest.regression.pointwise.fit import Selection

__all__ = ["IndexSummary", "MultiIndexLepskiRegressor", "Selection", "SingleIndexLepskiRegressor"]
