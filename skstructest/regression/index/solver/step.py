"""One Gauss-Newton step of the directions, with the update of their prior."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from skstructest._typing import Array
from skstructest.regression.index.link.noise import FLOOR
from skstructest.regression.index.link.working import IndexVariances
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.prior import ridge_start, solve, update_variances
from skstructest.regression.index.solver.state import Fit

# With this many more rows than functions, least squares leaves enough residuals to show the noise.
SPARE_ROWS = 10


def newton_step(fit: Fit) -> tuple[Fit, Array]:
    """Update the prior; return the fit with its new posterior, and that posterior's directions."""
    design, n_indices, working = fit.sample.design, len(fit.index), fit.working
    root, target, design_effects = _least_squares(fit)
    sizes = np.tile(design.sizes, n_indices)
    starts = sizes.cumsum() - sizes
    variances = fit.variances.ravel()
    if fit.posterior is None and not fit.directions.any():
        # Columns that nearly cancel may leave far less noise than the constant fit shows.
        is_known = fit.loss.known_dispersion or fit.sample.size < design.width + SPARE_ROWS
        variance, noise = ridge_start(root, target, None if is_known else fit.sample.size)
        variances, root, target = (
            np.full(len(sizes), variance),
            root / noise**0.5,
            target / noise**0.5,
        )
    variances = update_variances(
        solve(root, target, variances.repeat(sizes)),
        sizes,
        design.owners * n_indices,
        np.sum(root**2) / len(sizes) + FLOOR,
        np.add.reduceat(design_effects, starts) / sizes,
    )
    variances = np.maximum(variances, fit.least_variances)
    posterior = solve(root, target, variances.repeat(sizes), fit.sample.constraints)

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


def _least_squares(fit: Fit) -> tuple[Array, Array, Array]:
    """Reduce a step to a regression with unit noise, in which the link follows the directions.

    Also return the design effect of each coefficient.
    """
    part, working, basis = fit.condensed(), fit.working, fit.smooth.basis
    n_terms = 1 if basis is None else 1 + len(basis)
    roots = np.sqrt(part.working.weights / working.dispersion)
    if len(roots) <= n_terms + fit.directions.size:
        reduced = np.hstack(part.sample.over_batches(_jacobian, part, roots)).T
    else:
        reduced = square_root(np.sum(part.sample.over_batches(_products, part, roots), axis=0))
    if part is not fit:  # the curvature can come from a few rows, but the gradient needs them all
        scores = working.weights * working.residuals / working.dispersion
        by_link = np.empty(0) if basis is None else basis @ scores
        gradient = np.r_[scores.sum(), by_link, *fit.sample.collect(fit.smooth.slopes * scores)]
        reduced[:-1, -1] = solve_triangular(reduced[:-1, :-1], gradient, trans="T")

    constant = reduced[:, 0] / np.linalg.norm(reduced[:, 0])
    reduced = reduced - np.outer(constant, constant @ reduced)
    terms, root, residuals = reduced[:, 1:n_terms], reduced[:, n_terms:-1], reduced[:, -1]
    present = fit.directions.T.ravel()
    if basis is not None:
        # Stretching an index is left to its direction, so that the prior sees its length.
        stretches = (root * present).reshape(len(root), len(fit.index), -1).sum(axis=2)
        terms = terms - stretches @ np.linalg.lstsq(stretches, terms)[0]
        strengths, axes = np.linalg.eigh(terms.T @ terms)
        penalty = fit.smooth.penalty / working.dispersion
        penalty += 1e-10 * strengths[-1] + 1e-9 * roots @ roots
        left = np.sqrt(penalty / (np.maximum(strengths, 0) + penalty))
        terms = terms @ axes
        absorbed = terms * (left**2 / (1 + left) / penalty)
        root, residuals = (one - absorbed @ (terms.T @ one) for one in (root, residuals))
    return root, root @ present + residuals, _design_effects(part)


def _jacobian(batch: slice, sample: Sample, fit: Fit, roots: Array) -> Array:
    """Return a batch's weighted Jacobian in the link and the directions, and its residuals."""
    basis, matrix, roots = fit.smooth.basis, sample.matrix(batch), roots[batch]
    n_terms = 1 if basis is None else 1 + len(basis)
    rows = np.empty((n_terms + fit.directions.size + 1, len(roots)))
    rows[0], rows[-1] = roots, fit.working.residuals[batch] * roots
    if basis is not None:
        np.multiply(basis[:, batch], roots, out=rows[1:n_terms])
    levers = fit.smooth.slopes[:, None, batch] * roots
    np.multiply(matrix, levers, out=rows[n_terms:-1].reshape(len(levers), *matrix.shape))
    return rows


def _products(batch: slice, sample: Sample, fit: Fit, roots: Array) -> Array:
    rows = _jacobian(batch, sample, fit, roots)
    return rows @ rows.T


def _design_effects(fit: Fit) -> Array:
    """Return how many times noisier the groups make the score of each coefficient."""
    sample, pulls = fit.sample, fit.smooth.slopes * fit.working.weights * fit.working.residuals
    if sample.groups is None:
        return np.ones(fit.directions.size)
    grouped = apart = np.zeros(1)
    for batch in sample.batches:
        scores = (pulls[:, None, batch] * sample.matrix(batch)).reshape(fit.directions.size, -1)
        grouped = grouped + sample.group_sums(scores, batch)
        apart = apart + scores**2 @ (1 / sample.counts[batch])
    return np.maximum(np.sum(grouped**2, axis=1) / (apart + 1e-300), 1)


def square_root(products: Array) -> Array:
    """Return rows with these sums of products, which may be singular."""
    scales = np.sqrt(products.diagonal()) + np.finfo(float).tiny ** 0.25
    correlations = products / np.outer(scales, scales)
    correlations.flat[:: len(scales) + 1] += 1e-14 * len(scales) + 1e-12
    return np.linalg.cholesky(correlations).T * scales
