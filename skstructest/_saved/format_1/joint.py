"""Format-1 densities of several columns.

Their maps and mixtures become today's. What has no counterpart today is in `joint_records`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skstructest._saved.format_1 import joint_records as old
from skstructest._typing import Array
from skstructest.density.joint.smooth.chain import Chain, Link
from skstructest.density.joint.smooth.maps import Marginals, Unmixing
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.stack import Flow
from skstructest.density.univariate.curve import Curve


def _mixture(
    shares: Array, means: Array, whiteners: Array, log_determinants: Array, freedom: float
) -> Mixture:
    gates = np.log(shares)[:, None]
    return Mixture(gates, means[..., None], whiteners, log_determinants, freedom)


def _marginals(curves: tuple[Curve, ...]) -> Marginals:
    return Marginals(curves, np.tile([-np.inf, np.inf], (len(curves), 1)))


def _flow(weights: Array, **fields: Any) -> Flow:
    return Flow(weights=np.column_stack([weights, weights]), **fields)


RECORDS: dict[str, Callable[..., Any]] = {
    "density._joint.cells.Cells": old.Cells,
    "density._joint.chain.Chain": Chain,
    "density._joint.chain.Link": Link,
    "density._joint.edges.Edges": old.Edges,
    "density._joint.fit.JointDensity": old.JointDensity,
    "density._joint.heaps.Heaps": old.Heaps,
    "density._joint.logit.Features": old.Features,
    "density._joint.logit.Logit": old.Logit,
    "density._joint.maps.Marginals": _marginals,
    "density._joint.maps.Unbounding": old.Unbounding,
    "density._joint.maps.Unmixing": Unmixing,
    "density._joint.mixture.Mixture": _mixture,
    "density._joint.stack.Flow": _flow,
    "density._joint.stack.Stack": old.Stack,
}
ESTIMATORS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
