"""One Gauss-Newton step of the directions, with the update of their prior."""

from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.noise import FLOOR
from skstructest.regression.index.link.working import IndexVariances, Working
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.prior import (
    Regression,
    ridge_start,
    solve,
    update_variances,
)
from skstructest.regression.index.solver.state import Fit

# With this many more rows than functions, least squares leaves enough residuals to show the noise.
SPARE_ROWS = 10


def newton_step(fit: Fit, share: float = 1.0) -> tuple[Fit, Array]:
    """Update the prior; return the fit with its new posterior, and that posterior's directions.

    A prior that has been fitted before goes ``share`` of the way, in its logarithm.
    """
    design, n_indices, working = fit.sample.design, len(fit.index), fit.working
    regression, design_effects = _least_squares(fit)
    sizes = np.tile(design.sizes, n_indices)
    starts = sizes.cumsum() - sizes
    variances = fit.variances.ravel()
    if fit.posterior is None and not fit.directions.any():
        # Columns that nearly cancel may leave far less noise than the constant fit shows.
        is_known = fit.loss.known_dispersion or fit.sample.size < design.width + SPARE_ROWS
        variance, noise = ridge_start(regression, None if is_known else fit.sample.size)
        variances, regression = np.full(len(sizes), variance), regression.under(noise)
    variances = update_variances(
        solve(regression, variances.repeat(sizes)),
        sizes,
        design.owners * n_indices,
        regression.information / len(sizes) + FLOOR,
        np.add.reduceat(design_effects, starts) / sizes,
    )
    if fit.posterior is not None:
        variances *= (fit.variances.ravel() / variances) ** (1 - share)
    variances = np.maximum(variances, fit.least_variances)
    posterior = solve(regression, variances.repeat(sizes), fit.sample.constraints)

    # Each degree of freedom adds one dispersion to the weighted sum of the fit's variances.
    dof = posterior.dof.reshape(n_indices, -1).sum(axis=1)
    information = fit.smooth.slopes**2 @ working.weights / working.dispersion + FLOOR
    length = np.minimum(dof, 1)
    updated = replace(
        fit,
        variances=variances.reshape(n_indices, -1),
        index_variances=IndexVariances((dof - length) / information, length / information),
        posterior=posterior,
        design_effect=float(np.average(design_effects, weights=posterior.mean**2 + FLOOR)),
    )
    return updated, posterior.mean.reshape(n_indices, -1).T


def _least_squares(fit: Fit) -> tuple[Regression, Array]:
    """Reduce a step to a regression with unit noise, in which the link follows the directions.

    Also return the design effect of each coefficient.
    """
    working, present, basis = fit.working, fit.directions.T.ravel(), fit.smooth.basis
    first = 2 if basis is None else 2 + len(basis)  # of the directions, in the Jacobian
    if is_wide := len(working.weights) < len(present):
        part, rows = working, np.hstack(fit.sample.over_batches(_jacobian, working))
    else:
        part = working.condensed()[0]
        products = reduce(iadd, part.sample.over_batches(_products, part))
        products.flat[:: len(products) + 1] *= 1 + jitter(len(products))
    if part is not working:  # the curvature can come from a few rows, but the gradient needs all
        scores = working.weights * working.residuals / working.dispersion
        by_link = np.empty(0) if basis is None else basis @ scores
        by_directions = fit.sample.collect(fit.smooth.slopes * scores).ravel()
        products[0] = np.r_[scores @ working.residuals, scores.sum(), by_link, by_directions]
        products[:, 0] = products[0]

    moves = _moves(fit, first)
    overlaps = (moves @ rows) @ rows.T if is_wide else moves @ products
    axes, strengths, penalties = _link_axes(fit, overlaps @ moves.T)
    overlaps, left = axes @ overlaps, np.sqrt(penalties / (strengths + penalties))
    if is_wide:
        absorbed = overlaps.T / ((strengths + penalties) * (1 + left))
        rows -= absorbed @ (axes @ moves @ rows)
        matrix, target, total = rows[first:].T, rows[0], rows[0] @ rows[0]
    else:
        products -= (overlaps.T / (strengths + penalties)) @ overlaps
        matrix, target, total = products[first:, first:], products[0, first:], products[0, 0]
    return Regression(matrix, matrix @ present + target, total), _design_effects(part)


def jitter(size: int) -> float:
    """Return the share of its diagonal that keeps a sum of products positive, despite rounding."""
    return 1e-14 * size + 1e-12


def _moves(fit: Fit, first: int) -> Array:
    """Return, in the Jacobian's terms, the link's level and bends and each index's stretch."""
    moves = np.eye(first - 1 + len(fit.index), first + fit.directions.size, 1)
    moves[first - 1 :, first:] = np.eye(len(fit.index)).repeat(len(fit.directions), axis=1)
    moves[first - 1 :, first:] *= fit.directions.T.ravel()
    return moves


def _link_axes(fit: Fit, products: Array) -> tuple[Array, Array, Array]:
    """Combine those moves into orthogonal changes of the link, given their sums of products.

    Also return the sum of squares of each change, and its penalty. The level comes first.
    """
    centred, mass = np.eye(len(products)), products[0, 0]
    if fit.smooth.basis is None:
        return centred[:1], products[0, :1], np.zeros(1)
    centred[1:, 0] = -products[0, 1:] / mass
    bends, stretches = np.split(centred[1:], [len(fit.smooth.basis)])
    # Stretching an index is left to its direction, so that the prior sees its length.
    sums = stretches @ products
    bends = bends - np.linalg.lstsq(sums @ stretches.T, sums @ bends.T)[0].T @ stretches
    strengths, axes = np.linalg.eigh(bends @ products @ bends.T)
    penalty = fit.smooth.penalty / fit.working.dispersion + 1e-10 * strengths[-1] + 1e-9 * mass
    return (
        np.vstack([centred[0], axes.T @ bends]),
        np.append(mass, np.maximum(strengths, 0)),
        np.append(0, np.full(len(bends), penalty)),
    )


def _jacobian(batch: slice, sample: Sample, working: Working) -> Array:
    """Return a batch's weighted residuals, and its Jacobian in the link and the directions."""
    smooth, roots = working.smooth, np.sqrt(working.weights[batch] / working.dispersion)
    bends = () if smooth.basis is None else (smooth.basis[:, batch] * roots,)
    by_link = np.vstack([working.residuals[batch] * roots, roots, *bends])
    return sample.design.jacobian(sample.reader(batch), smooth.slopes[:, batch] * roots, by_link)


def _products(batch: slice, sample: Sample, working: Working) -> Array:
    rows = _jacobian(batch, sample, working)
    return rows @ rows.T


def _design_effects(working: Working) -> Array:
    """Return how many times noisier the groups make the score of each coefficient."""
    sample, slopes = working.sample, working.smooth.slopes
    if sample.groups is None:
        return np.ones(len(slopes) * sample.design.width)
    pulls = slopes * working.weights * working.residuals
    grouped = apart = np.zeros(1)
    for batch in sample.batches:
        scores = sample.design.jacobian(sample.reader(batch), pulls[:, batch], pulls[:0, batch])
        grouped = grouped + sample.group_sums(scores, batch)
        apart = apart + scores**2 @ (1 / sample.counts[batch])
    return np.maximum(np.sum(grouped**2, axis=1) / (apart + 1e-300), 1)
