"""Estimators that adapt to unknown smoothness and structure, with nothing to tune."""

from skstructest._saved import format_2_counts, format_2_outliers  # noqa: F401  (saved records)
from skstructest._saved.old_classes import answer_for_old_classes
from skstructest.density import (
    BlockSteinClassifier,
    BlockSteinDensity,
    BlockSteinImputer,
    BlockSteinOutlierDetector,
)
from skstructest.regression import (
    AdditiveIndexLepskiClassifier,
    AdditiveIndexLepskiRegressor,
    MultiIndexLepskiRegressor,
    SingleIndexLepskiClassifier,
    SingleIndexLepskiRegressor,
)

__all__ = [
    "AdditiveIndexLepskiClassifier",
    "AdditiveIndexLepskiRegressor",
    "BlockSteinClassifier",
    "BlockSteinDensity",
    "BlockSteinImputer",
    "BlockSteinOutlierDetector",
    "MultiIndexLepskiRegressor",
    "SingleIndexLepskiClassifier",
    "SingleIndexLepskiRegressor",
]
__version__ = "0.3.0"

answer_for_old_classes()
