"""The density of the smooth values: flows over mixtures, weighted by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log
from typing import NamedTuple, TypeAlias

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.smooth.chain import Chain
from skstructest.density.joint.smooth.maps import Marginals, Unmixing
from skstructest.density.joint.smooth.mixture import Mixture, draw, normalise
from skstructest.density.joint.smooth.points import Points

Map: TypeAlias = Marginals | Unmixing | Chain
PARTS = ("mixture", "marginals", "directions", "chain")
# The kinds of row, each with its own weights.
COMPLETE, INCOMPLETE = 0, 1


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


class Term(NamedTuple):
    """A mixture, the points as its maps leave them, and its log share of their density."""

    maps: tuple[Map, ...]
    mixture: Mixture
    mapped: Points
    scores: Array


def log_pdf(flows: tuple[Flow, ...], points: Points) -> Array:
    """Return the log density of the values that each row has."""
    if not points.missing.any():
        return log_pdf_as(COMPLETE, flows, points)
    scores = np.empty(len(points))
    for kind, rows in ((COMPLETE, points.complete), (INCOMPLETE, ~points.complete)):
        if rows.any():
            scores[rows] = log_pdf_as(kind, flows, points[rows])
    return scores


def log_pdf_as(kind: int, flows: tuple[Flow, ...], points: Points) -> Array:
    """Return the log density under the weights for one kind of row."""
    return normalise(np.array([term.scores for term in _terms(kind, flows, points)]))[1]


def sample(flows: tuple[Flow, ...], design: Array, complete: Array, rng: Random) -> Array:
    """Draw values for each column of covariates, of which some will be left with gaps."""
    sources = [(flow.maps, mixture) for flow in flows for mixture in flow.mixtures]
    kinds = np.where(complete, COMPLETE, INCOMPLETE)
    chances = np.vstack([flow.weights for flow in flows])[:, kinds]
    labels = draw(chances, rng.random(len(complete)))
    values = np.empty((sources[0][1].whiteners.shape[1], len(labels)))
    for label in np.unique(labels):
        maps, mixture = sources[label]
        values[:, labels == label] = invert(maps, mixture.sample(design[:, labels == label], rng))
    return values


def fill(
    flows: tuple[Flow, ...], points: Points, source: Array, uniforms: Array
) -> tuple[Array, Array]:
    """Draw the gaps of the rows at ``source``, from the flows that can integrate over gaps.

    Each draw takes three uniform numbers, and one for each value. Also return each row's `log_pdf`.
    """
    terms, values = list(_terms(INCOMPLETE, flows, points)), points.values[:, source]
    chances, scores = normalise(np.array([term.scores for term in terms]))
    labels = draw(chances[:, source], uniforms[0])
    for label in np.unique(labels):
        (maps, mixture, mapped, _), own = terms[label], np.flatnonzero(labels == label)
        rows, places = np.unique(source[own], return_inverse=True)
        drawn = invert(maps, mixture.fill(mapped[rows], places, uniforms[1:, own]))
        values[:, own] = np.where(np.isnan(drawn), values[:, own], drawn)
    return values, scores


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


def _terms(kind: int, flows: tuple[Flow, ...], points: Points) -> Iterator[Term]:
    for flow in flows:
        weights = flow.weights[:, kind].tolist()
        if any(weights):
            mapped, log_slopes = apply(flow.maps, points)
            for mixture, weight in zip(flow.mixtures, weights, strict=True):
                if weight:
                    scores = mixture.log_pdf(mapped) + (log_slopes + log(weight))
                    yield Term(flow.maps, mixture, mapped, scores)
