"""Format-1 densities of one column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skstructest._table.grids import count_decimals
from skstructest._typing import Array
from skstructest.density.classic.fit import ClassicFit
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.histogram import Histogram
from skstructest.density.univariate.tally import Tally


def _curve(**fields: Any) -> Curve:
    return Curve(**fields, tail_power=3)


def _histogram(edges: Array, masses: Array, variances: Array) -> Histogram:
    return Histogram(edges[:-1], edges[1:], masses, variances).select(variances > 0)


def _tally(values: Array, masses: Array, pooled: Histogram | None, total_weight: float) -> Tally:
    """Recover the counts, which format 1 held only if the weights were whole numbers."""
    weights = masses * total_weight
    is_whole = np.allclose(weights, weights.round().clip(1), rtol=1e-9, atol=0)
    counts = weights.round() if is_whole else np.ones(len(values))
    seen = values if pooled is None else np.sort(np.append(values, pooled.lows))
    ends = float(seen[0]), float(seen[-1] if pooled is None else max(seen[-1], pooled.highs[-1]))
    return Tally(values, masses, counts, pooled, total_weight, ends, count_decimals(seen))


def _density(state: dict[str, Any]) -> dict[str, Any]:
    if isinstance(state.get("density_"), Curve):
        state["density_"] = Column(state["density_"])
    if "summary_" in state:
        state["tally_"] = state.pop("summary_")
    return state


RECORDS: dict[str, Callable[..., Any]] = {
    "density._curve.Curve": _curve,
    "density._adaptive.histogram.Histogram": _histogram,
    "density._adaptive.summary.Summary": _tally,
    "density._classic.fit.ClassicFit": ClassicFit,
}
ESTIMATORS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {"BlockSteinDensity": _density}
