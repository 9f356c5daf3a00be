"""Density estimation by Stein's blockwise rule, and the estimators built on it."""

from skstructest.density._classifier import BlockSteinClassifier
from skstructest.density._estimator import BlockSteinDensity
from skstructest.density._imputer import BlockSteinImputer
from skstructest.density._outliers import BlockSteinOutlierDetector

__all__ = [
    "BlockSteinClassifier",
    "BlockSteinDensity",
    "BlockSteinImputer",
    "BlockSteinOutlierDetector",
]
