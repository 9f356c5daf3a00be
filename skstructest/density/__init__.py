"""Density estimation by Stein's blockwise rule, and the classifier and detector built on it."""

from skstructest.density._classifier import BlockSteinClassifier
from skstructest.density._estimator import BlockSteinDensity
from skstructest.density._outliers import BlockSteinOutlierDetector

__all__ = ["BlockSteinClassifier", "BlockSteinDensity", "BlockSteinOutlierDetector"]
