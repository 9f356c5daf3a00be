"""One Gauss-Newton step of the directions, with the update of their prior."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from skstructest._typing import Array
from skstructest.regression.index.noise import FLOOR
from skstructest.regression.index.penalty import ridge_variance, solve, update_variances
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.state import Fit
from skstructest.regression.index.working import IndexVariances, Working

# With this many rows for each degree of freedom, no row has any leverage to speak of.
ROWS_PER_FREEDOM = 1_000
# Groups of these kinds add a straight effect, and learn their prior together.
STRAIGHT_KINDS = ("linear", "gap", "levels")


def turn(fit: Fit, working: Working, rising: Array | None) -> tuple[Fit, Array]:
    """Update the prior; return the fit with its new posterior, and that posterior's directions."""
    design, n_indices = fit.sample.design, len(fit.index)
    root, target, inflation = _least_squares(fit, working)
    sizes = np.tile(design.sizes, n_indices)
    starts = sizes.cumsum() - sizes
    families = np.array(
        [STRAIGHT_KINDS[0] if kind in STRAIGHT_KINDS else kind for kind in design.kinds] * n_indices
    )
    information = np.add.reduceat(np.einsum("ij,ij->j", root, root), starts)
    design_effects = np.add.reduceat(inflation, starts) / sizes
    variances = fit.variances.ravel()
    if fit.posterior is None and not fit.directions.any():
        variances = np.full(len(sizes), ridge_variance(root, target))
    posterior = solve(root, target, variances.repeat(sizes))
    variances = update_variances(
        posterior, sizes, families, information.mean() + FLOOR, design_effects
    )
    posterior = solve(root, target, variances.repeat(sizes), rising)

    # Each degree of freedom adds one dispersion to the weighted sum of the fit's variances.
    freedom = posterior.freedom.reshape(n_indices, -1).sum(axis=1)
    steepness = fit.smooth.slopes**2 @ working.weights / working.dispersion
    stretching = np.minimum(freedom, 1)
    directions = posterior.mean.reshape(n_indices, -1).T
    shares = directions.T.ravel() ** 2 + FLOOR
    updated = replace(
        fit,
        variances=variances.reshape(n_indices, -1),
        index_variances=IndexVariances(
            *np.array([freedom - stretching, stretching]) / (steepness + FLOOR)
        ),
        posterior=posterior,
        design_effect=float(inflation @ shares / shares.sum()),
    )
    return updated, directions


def leverages(fit: Fit, working: Working) -> Array | float:
    """Return each row's pull on its own fit through the directions, if that is any."""
    sample, posterior = fit.sample, fit.posterior
    if (
        posterior is None
        or len(sample.batches) > 1
        or fit.freedom * ROWS_PER_FREEDOM < len(sample.y)
    ):
        return 0.0
    gradients = (fit.smooth.slopes[:, None] * sample.matrix()).reshape(-1, len(sample.y))
    return posterior.variances(gradients) * working.weights / (working.dispersion * sample.counts)


def _least_squares(fit: Fit, working: Working) -> tuple[Array, Array, Array]:
    """Reduce a step to a regression with unit noise, in which the link follows the directions.

    Also return the design effect of each coefficient.
    """
    part, n_terms = fit.condensed(), len(fit.smooth.terms)
    near = working if part is fit else part.working()
    roots = np.sqrt(near.weights / working.dispersion)
    is_wide = len(roots) <= n_terms + fit.directions.size
    rows, grouped, apart = zip(
        *part.sample.over_batches(_linearised, part, roots, near.residuals, is_wide), strict=True
    )
    inflation = np.maximum(
        np.sum(np.sum(grouped, axis=0) ** 2, axis=-1) / (np.sum(apart, axis=0) + FLOOR), 1
    )
    reduced = np.hstack(rows).T if is_wide else square_root(np.sum(rows, axis=0))
    if part is not fit:  # the curvature can come from a few rows, but the gradient needs them all
        scores = working.weights * working.residuals / working.dispersion
        gradient = np.r_[
            fit.smooth.terms @ scores, fit.sample.collect(fit.smooth.slopes * scores).ravel()
        ]
        reduced[:-1, -1] = solve_triangular(reduced[:-1, :-1], gradient, trans="T")

    constant = reduced[:, 0] / np.linalg.norm(reduced[:, 0])
    reduced = reduced - np.outer(constant, constant @ reduced)
    terms, root, residuals = reduced[:, 1:n_terms], reduced[:, n_terms:-1], reduced[:, -1]
    present = fit.directions.T.ravel()
    if n_terms > 1:
        # Stretching an index is left to its direction, so that the prior sees its length.
        stretches = (root * present).reshape(len(root), len(fit.index), -1).sum(axis=2)
        terms = terms - stretches @ np.linalg.lstsq(stretches, terms)[0]
        strengths, axes = np.linalg.eigh(terms.T @ terms)
        penalty = (
            fit.smooth.penalty / working.dispersion + 1e-10 * strengths[-1] + 1e-9 * roots @ roots
        )
        left = np.sqrt(penalty / (np.maximum(strengths, 0) + penalty))
        terms = terms @ axes
        absorbed = terms * (left**2 / (1 + left) / penalty)
        root, residuals = (part - absorbed @ (terms.T @ part) for part in (root, residuals))
    return root, root @ present + residuals, inflation


def _linearised(
    batch: slice, sample: Sample, fit: Fit, roots: Array, residuals: Array, is_wide: bool
) -> tuple[Array, Array, Array]:
    """Return a batch's weighted Jacobian and residuals or, unless wide, their products.

    Also return the directions' scores summed within groups, and their sum of squares without.
    """
    terms, matrix, roots = fit.smooth.terms[:, batch], sample.matrix(batch), roots[batch]
    rows = np.empty((len(terms) + fit.directions.size + 1, len(roots)))
    np.multiply(terms, roots, out=rows[: len(terms)])
    turning = rows[len(terms) : -1]
    levers = fit.smooth.slopes[:, None, batch] * roots
    np.multiply(matrix, levers, out=turning.reshape(len(levers), *matrix.shape))
    rows[-1] = residuals[batch] * roots
    grouped, apart = np.zeros((len(turning), 1)), np.ones(len(turning))
    if sample.groups is not None:
        scores = turning * rows[-1]
        grouped, apart = sample.group_sums(scores, batch), scores**2 @ (1 / sample.counts[batch])
    return rows if is_wide else rows @ rows.T, grouped, apart


def square_root(products: Array) -> Array:
    """Return rows with these sums of products, which may be singular."""
    scales = np.sqrt(products.diagonal()) + np.finfo(float).tiny ** 0.25
    correlations = products / np.outer(scales, scales)
    correlations.flat[:: len(scales) + 1] += 1e-14 * len(scales) + 1e-12
    return np.linalg.cholesky(correlations).T * scales
