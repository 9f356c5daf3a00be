"""Rare clusters, which gain the mean score too little for the search to find them."""

from dataclasses import replace

import numpy as np

from skstructest.density.joint.smooth.em import fit_mixture
from skstructest.density.joint.smooth.fold import Mapped, Sample
from skstructest.density.joint.smooth.stack import Flow, log_pdf
from skstructest.density.joint.smooth.starts import partition

# This share of the rows, the least likely, is split into this many groups, of at least this many.
UNLIKELY_SHARE, GROUPS, LEAST_ROWS = 0.01, 6, 8


def add_rare_clusters(
    flows: tuple[Flow, ...], sample: Sample, first: Mapped, rng: np.random.Generator
) -> tuple[Flow, ...]:
    """Add a component to the first part for each group that it would explain far better."""
    points, weights = sample.points, sample.weights
    if (count := int(UNLIKELY_SHARE * len(points))) < LEAST_ROWS:
        return flows
    scores = log_pdf(flows, points)
    unlikely = np.argsort(scores)[:count]
    mixtures, shares = [], []
    for members in partition(first.points[unlikely], GROUPS, slice(None), rng) > 0:
        rows = unlikely[members]
        if len(np.unique(sample.groups[rows])) < LEAST_ROWS:
            continue
        group, share = first.points[rows], weights[rows].sum() / weights.sum()
        # A stray neighbour may stand for many rows, so here each row counts once.
        mixture = fit_mixture(group, np.ones(len(rows)), np.ones((1, len(rows))), first.freedoms)
        gains = np.log(share) + mixture.log_pdf(group) + first.log_slopes[rows] - scores[rows]
        # The component's parameters would gain a nat each by chance.
        if np.median(gains) > 1 + (mixture.coefficients.size + mixture.whiteners.size) / len(rows):
            mixtures.append(mixture)
            shares.append([weights[rows] @ (gains > 0) / weights.sum()] * 2)
    if not mixtures:
        return flows
    rest = (replace(flow, weights=flow.weights * (1 - np.sum(shares, axis=0))) for flow in flows)
    return *rest, Flow(flows[0].part, first.maps, tuple(mixtures), np.array(shares))
