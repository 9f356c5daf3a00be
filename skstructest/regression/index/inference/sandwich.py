"""One sandwich, around an estimate from which a Newton step has taken the shrinkage.

Its parameters are a few functions that can be added to the link, and then the direction. Terms
that are not parametric keep their prior, whose bias then counts as error.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from skstructest._numerics import triangles
from skstructest._typing import Array
from skstructest.regression.index.link.series import SQUASH
from skstructest.regression.index.link.working import Working
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.starts import COLLINEAR
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.solver.step import jitter

# The link's error is that of a polynomial with twice its bends, of this degree at most. The
# spare ones take up its bias.
HIGHEST_DEGREE = 16


@dataclass(frozen=True, eq=False)
class LinkTerms:
    """The changes of a link that the sandwich allows for."""

    level: float
    height: float
    degree: int

    def at(self, index: Array, values: Array, slopes: Array) -> Array:
        """Return a shift, a change of height, a stretch and bends, given the link at the index."""
        shift, _, *curves = chebvander(index[0] / np.sqrt(SQUASH**2 + index[0] ** 2), self.degree).T
        return np.array(
            [
                shift,
                (values - self.level) / self.height,
                slopes[0] * index[0] / self.height,
                *curves,
            ]
        )


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The step that removes the shrinkage, and factors of the covariance after it."""

    terms: LinkTerms
    step: Array
    noise_factor: Array
    bias_factor: Array  # a column for each coefficient of the direction
    model_factor: Array  # of the whole covariance, if the noise were as the loss assumes
    unidentified: Array  # columns span the changes of the direction that no row would notice
    dof: float  # of Student's t

    def errors(self, gradients: Array) -> Array:
        """Return the standard errors of quantities with these gradients."""
        parts = (
            np.linalg.norm(gradients @ one, axis=1) for one in (self.noise_factor, self.bias_factor)
        )
        return np.hypot(*parts)

    def identifies(self, contrasts: Array) -> Array:
        """Tell whether the rows determine each contrast of the direction's coefficients."""
        largest = np.abs(contrasts).max(axis=1, initial=0)
        return (largest > 0) & (
            np.abs(contrasts @ self.unidentified).max(axis=1, initial=0) <= 1e-4 * largest
        )


def fit_sandwich(fit: Fit) -> Sandwich | None:
    """Return the sandwich of a fit with one index, or None if the rows are too few to have one."""
    design, link = fit.sample.design, fit.smooth.link
    if link is None:
        return None
    # A few very noisy rows would otherwise carry the estimate, and their errors are poorly known.
    noise = link.read(link.noise, fit.index) ** 2
    noise /= np.average(noise, weights=fit.sample.weights)
    # The slopes ignore detail finer than the index's error, so the residuals must too. Otherwise a
    # column that moves rows within that detail is credited with a far larger move.
    detail = link.read(link.values - link.blurred(fit.index_variances.reach[0]), fit.index)
    smooth = replace(fit.smooth, values=fit.smooth.values - detail)
    whole = replace(fit, smooth=smooth, robustness=1 / np.maximum(noise, 1))
    (working, rows), sample = whole.working.standing_in(), fit.sample
    part, index, values = working.sample, fit.index[:, rows], working.smooth.values
    level = np.average(values, weights=working.weights)
    height = np.sqrt(np.average((values - level) ** 2, weights=working.weights))
    is_free = np.repeat([term.is_parametric for term in design.owners], design.sizes)
    if not height > 1e-13 * max(abs(level), 1) or is_free.sum() + 2 > sample.counts.sum() + len(
        design.others
    ):
        return None
    terms = LinkTerms(level, height, int(np.clip(round(2 * fit.smooth.dof) - 3, 1, HIGHEST_DEGREE)))
    information = reduce(iadd, part.over_batches(_products, working, index, terms))[1:, 1:]
    direction, own = fit.directions[:, 0], slice(len(information) - design.width, None)
    prior = ~is_free * working.dispersion / fit.variances[0].repeat(design.sizes)
    # The link's stretch and bends may repeat its height, so each is held as firmly as by one row.
    held = np.r_[0, 0, np.full(own.start - 2, information[0, 0] / sample.size), prior]

    # The index keeps its length, because the link can stretch.
    sums = information[0, own]
    centred = information[own, own] - np.outer(sums, sums) / information[0, 0]
    length = np.r_[np.zeros(own.start), centred @ direction]
    length /= np.sqrt(abs(length[own] @ direction) + 1e-300)
    root, _ = _inverse_root(information + np.diag(held) + np.outer(length, length))
    inverse, annulled = root @ root.T, _inverse_root(centred[np.ix_(is_free, is_free)])[1]
    unidentified = np.zeros((design.width, annulled.shape[1]))
    unidentified[is_free] = annulled
    step = inverse @ (_score(whole, terms) - np.r_[np.zeros(own.start), prior * direction])

    dof = sample.counts.sum() - np.sum(inverse * information)
    half = np.tril(inverse) - np.diag(inverse.diagonal() / 2)  # plus its transpose, the inverse
    scatter = reduce(iadd, part.over_batches(_scatter, working, index, terms, half, step))
    if sample.groups is not None:
        sums = reduce(iadd, (_group_scores(batch, whole, terms, step) for batch in sample.batches))
        n_groups = sums.shape[1]
        dof = min(dof, n_groups - 1)
        scatter += np.inner(sums, sums) * (n_groups + 1) / max(dof, 1)
    deviation = np.sqrt(working.dispersion)
    factors = _square_root(scatter) @ inverse, inverse[own] * (deviation * np.sqrt(prior))[:, None]
    return Sandwich(
        terms, step, factors[0].T, factors[1].T, deviation * root, unidentified, max(dof, 1.0)
    )


def standardised_coefficients(fit: Fit, sandwich: Sandwich) -> tuple[Array, Array]:
    """Return the direction times the spread of the fitted means over that of y, and gradients."""
    direction, sample = fit.directions[:, 0], fit.sample
    signal, total = (
        spread(fit.sample, values) for values in (fit.loss.mean(fit.smooth.values), fit.response)
    )
    shares, values = sample.weights / sample.size, fit.smooth.values
    pulls = (
        shares
        * (fit.loss.mean(values) - shares @ fit.loss.mean(values))
        * fit.loss.mean.derivative(values)
        / signal
    )
    by_link = np.sum(sample.over_runs(_link_sums, fit, sandwich.terms, pulls), axis=0)
    by_direction = sample.collect(pulls * fit.smooth.slopes - shares * signal * fit.index)[0]
    gradients = np.outer(direction, np.r_[by_link, by_direction])
    gradients[:, -len(direction) :] += signal * np.eye(len(direction))
    return (signal * direction + gradients @ sandwich.step) / total, gradients / total


def spread(sample: Sample, values: Array) -> float:
    """Return a standard deviation over the rows, which is never quite zero."""
    shares = sample.weights / sample.size
    return float(np.sqrt(shares @ (values - shares @ values) ** 2)) + 1e-150


def _score(fit: Fit, terms: LinkTerms) -> Array:
    residuals, precisions = fit.loss.linearise(fit.response, fit.smooth.values)
    scores = fit.sample.weights * fit.robustness * precisions * residuals
    by_link = fit.sample.over_runs(_link_sums, fit, terms, scores)
    return np.r_[np.sum(by_link, axis=0), fit.sample.collect(fit.smooth.slopes * scores)[0]]


def _link_sums(batch: slice, sample: Sample, fit: Fit, terms: LinkTerms, weights: Array) -> Array:
    return (
        terms.at(fit.index[:, batch], fit.smooth.values[batch], fit.smooth.slopes[:, batch])
        @ weights[batch]
    )


def _jacobian(batch: slice, working: Working, index: Array, terms: LinkTerms) -> Array:
    """Return the weighted residuals of a batch, and then its Jacobian."""
    sample, slopes = working.sample, working.smooth.slopes[:, batch]
    by_link = terms.at(index[:, batch], working.smooth.values[batch], slopes)
    roots = np.sqrt(working.weights[batch])
    before = np.vstack([working.residuals[batch], by_link]) * roots
    return sample.design.jacobian(sample.reader(batch), slopes * roots, before)


def _products(batch: slice, _: Sample, working: Working, index: Array, terms: LinkTerms) -> Array:
    rows = _jacobian(batch, working, index, terms)
    return rows @ rows.T


def _scatter(
    batch: slice,
    sample: Sample,
    working: Working,
    index: Array,
    terms: LinkTerms,
    half: Array,
    step: Array,
) -> Array:
    """Return the scores' sums of products. With groups, this is only what their sums lack."""
    rows, counts = _jacobian(batch, working, index, terms), sample.counts[batch]
    jacobian, residuals = rows[1:], rows[0] - step @ rows[1:]
    leverage = (2 * np.einsum("jn,jn->n", jacobian, triangles.times(half, jacobian))).clip(0, 1)
    # A residual lacks the share of noise that its row's leverage took: all of it at a lone level.
    squares = leverage * working.dispersion
    if sample.groups is None:
        squares += residuals**2 * (1 + leverage / counts)
    jacobian *= np.sqrt(squares / counts)
    return jacobian @ jacobian.T


def _group_scores(batch: slice, fit: Fit, terms: LinkTerms, step: Array) -> Array:
    rows = _jacobian(batch, fit.working, fit.index, terms)
    return fit.sample.group_sums(rows[1:] * (rows[0] - step @ rows[1:]), batch)


def _square_root(products: Array) -> Array:
    """Return rows with these sums of products, which may be singular."""
    scales = np.sqrt(products.diagonal()) + np.finfo(float).tiny ** 0.25
    correlations = products / np.outer(scales, scales)
    return np.linalg.cholesky(correlations + jitter(len(scales)) * np.eye(len(scales))).T * scales


def _inverse_root(matrix: Array) -> tuple[Array, Array]:
    """Factor the pseudo-inverse of a sum of products in any units, and return its null space."""
    scales = np.sqrt(matrix.diagonal().clip(0))
    scales = np.where(scales > 1e-100, scales, 1)
    strengths, axes = np.linalg.eigh(matrix / np.outer(scales, scales))
    known, axes = strengths > COLLINEAR, axes / scales[:, None]
    unknown = axes[:, ~known] / np.abs(axes[:, ~known]).max(axis=0)
    return axes[:, known] / np.sqrt(strengths[known]), unknown
