"""Regression on a few linear combinations of the columns, smoothed by Lepski's rule."""

from skstructest.regression._global.summary import IndexSummary
from skstructest.regression._multi_index import MultiIndexLepskiRegressor
from skstructest.regression._pointwise.fit import Selection
from skstructest.regression._single_index import SingleIndexLepskiRegressor

__all__ = ["IndexSummary", "MultiIndexLepskiRegressor", "Selection", "SingleIndexLepskiRegressor"]
