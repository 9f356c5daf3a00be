"""Format-1 densities of one column."""

from collections.abc import Callable
from typing import Any

from skstructest.density.classic.fit import ClassicFit
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.histogram import Histogram
from skstructest.density.univariate.summary import Summary

RECORDS: dict[str, Callable[..., Any]] = {
    "density._curve.Curve": Curve,
    "density._adaptive.histogram.Histogram": Histogram,
    "density._adaptive.summary.Summary": Summary,
    "density._classic.fit.ClassicFit": ClassicFit,
}
ESTIMATORS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
