"""Pictures of fitted models, in scikit-learn's Display convention. They need the ``plot`` extra."""

from skstructest.plotting._additive import AdditiveDisplay
from skstructest.plotting._coefficients import CoefficientDisplay
from skstructest.plotting._comparison import ComparisonDisplay
from skstructest.plotting._density import DensityDisplay
from skstructest.plotting._directions import DirectionDisplay
from skstructest.plotting._distribution import DistributionDisplay
from skstructest.plotting._link import LinkDisplay
from skstructest.plotting._risk import RiskDisplay
from skstructest.plotting._spectrum import SpectrumDisplay
from skstructest.plotting._surface import SurfaceDisplay
from skstructest.plotting._waterfall import WaterfallDisplay

__all__ = [
    "AdditiveDisplay",
    "CoefficientDisplay",
    "ComparisonDisplay",
    "DensityDisplay",
    "DirectionDisplay",
    "DistributionDisplay",
    "LinkDisplay",
    "RiskDisplay",
    "SpectrumDisplay",
    "SurfaceDisplay",
    "WaterfallDisplay",
]
