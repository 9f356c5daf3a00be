"""Stein estimates on several warpings of the axis, combined by cross-validation."""

import numpy as np
from scipy.optimize import nnls

from skstructest._typing import Array
from skstructest.density._curve import Bounds, Curve, mix, project
from skstructest.density._histogram import Histogram, interpolate, rebin, running_total
from skstructest.density._normal_pilot import normal_pilot
from skstructest.density._stein import shrink, shrink_locally
from skstructest.density._warps import warp_axis

FOLDS = 5
# Rows of a bin that are dealt to the folds one by one. The deal is scaled to stand for the rest.
DEALT_ROWS = 8
# The stack minimises squared error divided by this power of the density. Zero is plain squared
# error and one is likelihood, to second order; users judge by both.
LOSS_POWER = 0.75
# The weight, times the root of the sample size, of a broad density that keeps scores finite.
# At this rate its squared error stays a small fraction of the sampling error.
FLOOR = 0.1
TAIL = 1.0
SOFT = 0.1


def stacked_curve(sample: Histogram, bounds: Bounds) -> Curve:
    """Estimate the density of a sample that has no heaps and no vast gaps."""
    size = sample.size
    held_out = deal_folds(sample)
    training = candidates(sample, held_out, bounds)
    weights = stack_weights(sample.edges, held_out, [(e, m[:-1]) for e, m in training])
    curves = [
        _curve(edges, masses[-1], (TAIL if i < 2 else SOFT) / size, bounds)
        for i, (edges, masses) in enumerate(training)
    ]
    return mix(curves, weights, bounds)


def candidates(sample: Histogram, held_out: Array, bounds: Bounds) -> list[tuple[Array, Array]]:
    """Return each candidate's bin edges and masses, fitted without each fold and then to all."""
    training = np.r_[np.maximum(sample.masses - held_out, 0), sample.masses[None]]
    shares = training.sum(axis=1, keepdims=True)

    def binned(edges: Array) -> tuple[Array, Array]:
        amounts = rebin(sample.edges, np.r_[training, sample.variances[None]], edges)
        return amounts[:-1] / shares, amounts[-1] / shares

    def towards_normals(masses: Array, variances: Array) -> Array:
        pilot = normal_pilot(masses, sample.size)
        return pilot + shrink(masses - pilot, variances)

    axes = warp_axis(sample, bounds)
    recipes = [
        (axes.tight, shrink),
        (axes.skewed, shrink),
        (axes.wide, towards_normals),
        (axes.centred, shrink_locally),
    ]
    return [(edges, _proper(smooth(*binned(edges)), edges, sample)) for edges, smooth in recipes]


def deal_folds(sample: Histogram) -> Array:
    """Split each bin's mass among the folds, as if its rows were dealt at random in sorted order."""
    counts = sample.counts
    dealt = np.minimum(counts, DEALT_ROWS)
    position = running_total(dealt)
    n_rows = round(position[-1]) + 1
    folds = np.random.default_rng(0).permutation(n_rows) % FOLDS == np.arange(FOLDS)[:, None]
    excess = rebin(np.arange(n_rows + 1), folds, position) - dealt / FOLDS
    rows = np.sqrt(np.maximum(dealt * counts, np.finfo(float).tiny))
    return sample.masses * (1 / FOLDS + excess / rows).clip(0, 1)


def stack_weights(sample_edges: Array, held_out: Array, fits: list[tuple[Array, Array]]) -> Array:
    """Return the convex weights whose blend of the fits best predicts the held-out folds."""
    edges = np.unique(np.concatenate([edges for edges, _ in fits]))
    widths = np.diff(edges) / np.ptp(edges)
    masses = np.array([rebin(own_edges, masses, edges) for own_edges, masses in fits])
    typical = masses.mean(axis=0) + 1e-12 * widths + 1e-300
    precision = typical**-LOSS_POWER * widths ** (LOSS_POWER - 1)
    weighted = (masses * precision).reshape(len(fits), -1)
    gram = weighted @ masses.reshape(len(fits), -1).T / FOLDS
    agreement = weighted @ rebin(sample_edges, held_out, edges).ravel()
    # A heavy penalty holds the weights' sum at one; a faint one separates identical fits.
    scale = gram.max()
    root = np.linalg.cholesky(gram / scale + 100 + 1e-9 * np.eye(len(fits)))
    weights = nnls(root.T, np.linalg.solve(root, agreement / scale + 100))[0]
    return weights / weights.sum()


def _proper(signed: Array, edges: Array, sample: Histogram) -> Array:
    even = np.full(signed.shape[-1], 1.0)
    masses = np.array([project(row, even) for row in signed])
    floor = FLOOR / np.sqrt(sample.size)
    return (1 - floor) * masses + floor / len(even)


def _curve(edges: Array, masses: Array, tail_mass: float, bounds: Bounds) -> Curve:
    widths = np.diff(edges)
    knots = np.r_[edges[0], edges[:-1] + widths / 2, edges[-1]]
    return Curve.through(knots, np.pad(masses / widths, 1, "edge"), tail_mass, bounds)
