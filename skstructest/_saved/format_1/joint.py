"""Format-1 densities of several columns."""

from collections.abc import Callable
from typing import Any

from skstructest.density.joint.cells import Cells
from skstructest.density.joint.chain import Chain, Link
from skstructest.density.joint.edges import Edges
from skstructest.density.joint.fit import JointDensity
from skstructest.density.joint.heaps import Heaps
from skstructest.density.joint.logit import Features, Logit
from skstructest.density.joint.maps import Marginals, Unbounding, Unmixing
from skstructest.density.joint.mixture import Mixture
from skstructest.density.joint.stack import Flow, Stack

RECORDS: dict[str, Callable[..., Any]] = {
    "density._joint.cells.Cells": Cells,
    "density._joint.chain.Chain": Chain,
    "density._joint.chain.Link": Link,
    "density._joint.edges.Edges": Edges,
    "density._joint.fit.JointDensity": JointDensity,
    "density._joint.heaps.Heaps": Heaps,
    "density._joint.logit.Features": Features,
    "density._joint.logit.Logit": Logit,
    "density._joint.maps.Marginals": Marginals,
    "density._joint.maps.Unbounding": Unbounding,
    "density._joint.maps.Unmixing": Unmixing,
    "density._joint.mixture.Mixture": Mixture,
    "density._joint.stack.Flow": Flow,
    "density._joint.stack.Stack": Stack,
}
ESTIMATORS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
