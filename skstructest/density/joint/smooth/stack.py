"""The density of the smooth values: flows over mixtures, weighted by cross-validation."""

from dataclasses import dataclass
from math import log
from typing import TypeAlias

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.smooth.chain import Chain
from skstructest.density.joint.smooth.maps import Marginals, Unmixing
from skstructest.density.joint.smooth.mixture import Mixture, draw, normalise
from skstructest.density.joint.smooth.points import Points

Map: TypeAlias = Marginals | Unmixing | Chain
PARTS = ("mixture", "marginals", "directions", "chain")


@record("flow")
@dataclass(frozen=True, eq=False)
class Flow:
    """Invertible maps, and mixtures for the values that come out of them.

    Each mixture has two weights: for complete rows, and for rows with gaps. The second is zero
    if the maps blend the columns, because a gap cannot then be integrated over.
    """

    part: str
    maps: tuple[Map, ...]
    mixtures: tuple[Mixture, ...]
    weights: Array


def log_pdf(flows: tuple[Flow, ...], points: Points) -> Array:
    """Return the log density of the values that each row has."""
    if not points.missing.any():
        return _sum_flows(flows, 0, points)
    scores = np.empty(len(points))
    for kind, rows in enumerate([points.complete, ~points.complete]):
        if rows.any():
            scores[rows] = _sum_flows(flows, kind, points[rows])
    return scores


def sample(flows: tuple[Flow, ...], design: Array, complete: Array, rng: Random) -> Array:
    """Draw values for each column of covariates, of which some will be left with gaps."""
    sources = [(flow.maps, mixture) for flow in flows for mixture in flow.mixtures]
    chances = np.vstack([flow.weights for flow in flows])[:, np.where(complete, 0, 1)]
    labels = draw(chances, rng.random(len(complete)))
    values = np.empty((sources[0][1].whiteners.shape[1], len(labels)))
    for label in np.unique(labels):
        maps, mixture = sources[label]
        values[:, labels == label] = invert(maps, mixture.sample(design[:, labels == label], rng))
    return values


def apply(maps: tuple[Map, ...], points: Points) -> tuple[Points, Array]:
    """Send points through maps; return them, and the log of the Jacobian determinant."""
    values, total = points.values, np.zeros(len(points))
    for step in maps:
        values, log_slopes = step.forward(values)
        total += log_slopes
    return Points(values, points.design) if maps else points, total


def invert(maps: tuple[Map, ...], values: Array) -> Array:
    """Send values back through maps."""
    for step in reversed(maps):
        values = step.inverse(values)
    return values


def _sum_flows(flows: tuple[Flow, ...], kind: int, points: Points) -> Array:
    terms = []
    for flow in flows:
        weights = flow.weights[:, kind].tolist()
        if any(weights):
            mapped, log_slopes = apply(flow.maps, points)
            for mixture, weight in zip(flow.mixtures, weights, strict=True):
                if weight:
                    terms.append(mixture.log_pdf(mapped) + (log_slopes + log(weight)))
    return normalise(np.array(terms))[1]
