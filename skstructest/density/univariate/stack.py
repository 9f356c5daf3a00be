"""Stein estimates on several warpings of the axis, blended by cross-validation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from skstructest._typing import Array
from skstructest.density.univariate.curve import TINY, Bounds, Curve, mix, project
from skstructest.density.univariate.histogram import Histogram, rebin, running_total
from skstructest.density.univariate.modes import level_ripples
from skstructest.density.univariate.normal_pilot import normal_pilot
from skstructest.density.univariate.stein import shrink, shrink_locally
from skstructest.density.univariate.warps import warp_axis

# Ten folds cost more and were no more accurate.
FOLDS = 5
# At most this many rows are dealt to the folds. The deal is scaled to stand for any more.
DEALT_ROWS = 2**15
# The blend minimises squared error over this power of the density. Zero is plain squared error,
# and one is likelihood to second order; users judge by both.
LOSS_POWER = 0.75
# Below about this many rows, cross-validation cannot tell an edge from chance, and the weight
# passes to the first candidate, the smoothest.
FEW_ROWS = 25
# Rows' worth of mass spread over all of a candidate's bins, so that none is empty.
FLOOR_ROWS = 1.0
# Rows' worth of mass past the end of an axis: the expected mass past the last row if the axis
# ends there, and little if it runs on.
PAST_HARD_END, PAST_OPEN_END = 1.0, 0.1
# The relative error allowed in dropping knots, times the root of the sample size: a few
# hundredths of the sampling error, and never enough to see. Fewer knots score faster.
TOLERANCE, VISIBLE = 0.2, 1e-3


class Candidate(NamedTuple):
    """Masses in bins: a row for the fit without each fold, and a last for the fit to all."""

    edges: Array
    masses: Array
    tail_rows: float


def stacked_curve(sample: Histogram, bounds: Bounds) -> Curve:
    """Estimate the density of a sample that has no heaps and no vast gaps."""
    held_out = deal_folds(sample)
    candidates = fit_candidates(sample, held_out, bounds)
    trust = 1 / (1 + (FEW_ROWS / sample.size) ** 2)
    weights = trust * stack_weights(candidates, sample.edges, held_out)
    weights[0] += 1 - trust
    blend = mix([_curve(fit, sample.size, bounds) for fit in candidates], weights, bounds)
    heights = level_ripples(blend.knots, blend.heights, sample)
    # Past the data, even a level stretch must fall with distance.
    distances = np.abs(blend.knots - blend.knots.clip(*sample.edges[[0, -1]]))
    heights /= 1 + distances / np.ptp(sample.edges)
    return replace(blend, heights=heights).thinned(min(TOLERANCE / np.sqrt(sample.size), VISIBLE))


def deal_folds(sample: Histogram) -> Array:
    """Split each bin's mass among the folds, by dealing the sorted rows with a fixed seed."""
    counts = sample.counts
    share = min(DEALT_ROWS / counts.sum(), 1)
    position = running_total(counts * share)
    hands = np.random.default_rng(0).integers(FOLDS, size=int(position[-1]) + 1)
    dealt = rebin(np.arange(len(hands) + 1), hands == np.arange(FOLDS)[:, None], position)
    luck = (dealt - counts * share / FOLDS) / (counts * np.sqrt(share) + TINY)
    return sample.masses * (1 / FOLDS + luck).clip(0, 1)


def fit_candidates(sample: Histogram, held_out: Array, bounds: Bounds) -> list[Candidate]:
    """Pair each axis with the form of Stein's rule that suits it."""
    amounts = np.r_[sample.masses - held_out, [sample.masses, sample.variances]]
    shares = amounts[:-1].sum(axis=1, keepdims=True)
    floor = FLOOR_ROWS / (sample.size + FLOOR_ROWS)

    def shrink_to_normals(masses: Array, variances: Array) -> Array:
        pilot = normal_pilot(masses, sample.size)
        return pilot + shrink(masses - pilot, variances)

    axes, candidates = warp_axis(sample, bounds), []
    for edges, smooth, tail_rows in [
        (axes.wide, shrink_to_normals, PAST_OPEN_END),
        (axes.tight, shrink, PAST_HARD_END),
        (axes.skewed, shrink, PAST_HARD_END),
        (axes.centred, shrink_locally, PAST_OPEN_END),
        (axes.piled, shrink, PAST_HARD_END),
    ]:
        if edges is None:
            continue
        # Open end bins catch a row that lies on a bound.
        binned = rebin(sample.edges, amounts, np.r_[-np.inf, edges[1:-1], np.inf])
        signed = smooth(binned[:-1] / shares, binned[-1] / shares)
        masses = project(signed, np.ones(len(edges) - 1))
        masses = (1 - floor) * masses + floor / masses.shape[1]
        candidates.append(Candidate(edges, masses, tail_rows))
    return candidates


def stack_weights(candidates: list[Candidate], sample_edges: Array, held_out: Array) -> Array:
    """Return the convex weights whose blend best predicts the held-out folds."""
    # Every fourth edge is detail enough, as no candidate keeps frequencies near its bins' own.
    edges = np.unique(np.concatenate([fit.edges[::4] for fit in candidates]))
    masses = np.array([rebin(fit.edges, fit.masses[:-1], edges) for fit in candidates])
    widths = np.diff(edges) / np.ptp(edges)
    precision = (masses.mean(axis=0) + 1e-30) ** -LOSS_POWER * widths ** (LOSS_POWER - 1)
    weighted = (masses * precision).reshape(len(candidates), -1)
    gram = weighted @ (masses * held_out.sum(axis=1)[:, None]).reshape(len(candidates), -1).T
    agreement = weighted @ rebin(sample_edges, held_out, edges).ravel()
    # A heavy penalty holds the weights' sum at one; a faint one separates identical fits.
    scale, heavy, faint = gram.max(), 100, 1e-10
    root = np.linalg.cholesky(gram / scale + heavy + faint * np.eye(len(candidates)))
    weights = nnls(root.T, np.linalg.solve(root, agreement / scale + heavy))[0]
    return weights / weights.sum()


def _curve(fit: Candidate, size: float, bounds: Bounds) -> Curve:
    widths = np.diff(fit.edges)
    knots = np.r_[fit.edges[0], fit.edges[:-1] + widths / 2, fit.edges[-1]]
    heights = np.pad(fit.masses[-1] / widths, 1, "edge")
    return Curve.through(knots, heights, fit.tail_rows / size, bounds)
