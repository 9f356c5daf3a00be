"""Stein estimates on several warpings of the axis, blended by cross-validation."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import nnls

from skstructest._typing import Array
from skstructest.density.univariate.curve import project
from skstructest.density.univariate.histogram import Histogram, running_total
from skstructest.density.univariate.normal_pilot import normal_pilot
from skstructest.density.univariate.stein import shrink, shrink_locally
from skstructest.density.univariate.warps import Axes

# More folds cost more and were no more accurate. An even number can be dealt symmetrically.
FOLDS = 4
# At most this many rows are dealt to the folds. The deal is scaled to stand for any more.
DEALT_ROWS = 2**15
# The blend minimises squared error over this power of the density. Zero is plain squared error,
# and one is likelihood to second order; users judge by both.
LOSS_POWER = 0.75
# Above this height, over the interquartile range, the loss is likelihood alone.
TALL = 2
# Below about this many rows, cross-validation cannot tell an edge from chance, and the weight
# passes to the first candidate, the smoothest.
FEW_ROWS = 25

Rule = Callable[[Array, Array], Array]


def stack(sample: Histogram, size: float, axes: Axes, rule: Rule | None) -> tuple[Array, ...]:
    """Smooth a sample of unit mass on each axis; return the edges, masses and weight of each.

    The first axis shrinks towards normal components, the second locally, and the rest to zero.
    """
    edges = np.array([axis for axis in axes if axis is not None])
    totals, noise = sample.below(edges)
    # Open end bins catch a row that lies on a bound.
    totals[:, 0], totals[:, -1], noise[:, 0], noise[:, -1] = 0, 1, 0, 1 / size
    held_out = totals / FOLDS + deal_folds(noise * size, size)
    # A row for the sample without each fold, and a last for all of it.
    binned = np.diff(np.concatenate([totals - held_out, totals[None]]).swapaxes(0, 1))
    shares = binned.sum(axis=-1, keepdims=True)
    masses, variances = binned / shares, np.maximum(np.diff(noise), 0)[:, None] / shares

    pilot = normal_pilot(masses[0], size)
    masses[0] -= pilot
    local = (rule or shrink_locally)(masses[1], variances[1])
    signed = (rule or shrink)(masses, variances)
    signed[0] += pilot
    signed[1] = local
    # A row's worth of mass, spread over all of a candidate's bins, leaves none empty.
    floor = 1 / (size + 1)
    fits = (1 - floor) * project(signed, np.ones(signed.shape[-1])) + floor / signed.shape[-1]

    trust = 1 / (1 + (FEW_ROWS / size) ** 2)
    weights = trust * stack_weights(edges, fits[:, :-1], held_out)
    weights[0] += 1 - trust
    return edges, fits[:, -1], weights


def deal_folds(ranks: Array, size: float) -> Array:
    """Return each fold's mass below some ranks, from 0 to 1, less its fair share.

    The sorted rows are dealt outwards from the median, so a mirrored sample gets the same folds.
    """
    rows = min(size, DEALT_ROWS)
    places = (ranks - 0.5) * rows + DEALT_ROWS // 2 + 1
    row = places.astype(np.intp)
    first, last = _luck().take(row, axis=1), _luck().take(row + 1, axis=1)
    luck = (first + (places - row) * (last - first)) / np.sqrt(rows * size)
    return luck - luck[..., :1]


@cache
def _luck() -> Array:
    """Return how many rows each fold is ahead, in one fixed deal."""
    half = np.random.default_rng(0).integers(FOLDS, size=DEALT_ROWS // 2 + 2)
    hands = np.concatenate([FOLDS - 1 - half[-2::-1], half])
    return running_total((hands == np.arange(FOLDS)[:, None]) - 1 / FOLDS)


def stack_weights(edges: Array, fits: Array, held_out: Array) -> Array:
    """Return the convex weights whose blend best predicts the held-out folds.

    ``fits`` holds masses by axis, fold and bin. ``held_out`` holds the mass below each edge, by
    fold and axis.
    """
    # Every fourth edge is detail enough, as no candidate keeps frequencies near its bins' own.
    common, first = np.unique(edges[:, ::4], return_index=True)
    observed = np.diff(held_out[..., ::4].reshape(FOLDS, -1)[:, first])
    numbers, totals = np.arange(edges.shape[1]), running_total(fits)
    below = np.empty((len(edges), FOLDS, len(common)))
    for axis, own in enumerate(edges):
        places = np.interp(common, own, numbers)
        bins = np.minimum(places.astype(np.intp), len(own) - 2)
        below[axis] = totals[axis].take(bins, 1) + (places - bins) * fits[axis].take(bins, 1)
    masses = np.diff(below)
    typical = np.abs(masses.mean(axis=0)) + 1e-30
    quartiles = np.interp([0.25, 0.75], running_total(observed.sum(axis=0)), common)
    # A pole would otherwise be all that the loss sees.
    heights = np.minimum(typical / np.diff(common), TALL / max(np.diff(quartiles)[0], 1e-100))
    weighted = (masses * (heights ** (1 - LOSS_POWER) / typical)).reshape(len(edges), -1)
    gram = weighted @ (masses * observed.sum(axis=1)[:, None]).reshape(len(edges), -1).T
    # A heavy penalty holds the weights' sum at one; a faint one separates identical fits.
    scale, heavy, faint = gram.max(), 100, 1e-10
    root = np.linalg.cholesky(gram / scale + heavy + faint * np.eye(len(edges)))
    weights = nnls(root.T, np.linalg.solve(root, weighted @ observed.ravel() / scale + heavy))[0]
    return weights / weights.sum()
