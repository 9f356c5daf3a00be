"""Regression on a few linear combinations of the columns, smoothed by Lepski's rule."""

from skstructest.regression._single_index import SingleIndexLepskiRegressor

__all__ = ["SingleIndexLepskiRegressor"]
