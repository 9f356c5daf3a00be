"""One sandwich, around an estimate from which a Newton step has taken the shrinkage.

Its parameters are a few functions that can be added to the link, and then the direction.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.regression.index.link import Link
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.series import SQUASH
from skstructest.regression.index.start import COLLINEAR
from skstructest.regression.index.state import Fit
from skstructest.regression.index.step import STRAIGHT_KINDS, square_root
from skstructest.regression.index.working import Working

# The link's error is that of a polynomial with twice its bends, of this degree at most. The
# spare ones take up its bias.
HIGHEST_DEGREE = 16
# Leverages are found for this many rows at a time, so that the Jacobian is never held twice.
LEVERAGE_ROWS = 1024


@dataclass(frozen=True, eq=False)
class LinkTerms:
    """The changes of a link that the sandwich allows for."""

    link: Link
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
    """The step that removes the shrinkage, and a factor of the covariance after it."""

    terms: LinkTerms
    step: Array
    factor: Array
    unidentified: Array  # columns span the changes of the direction that no row would notice
    freedom: float  # of Student's t

    def estimate(self, values: Array, gradients: Array) -> tuple[Array, Array]:
        """Return quantities without their shrinkage, and a factor of their covariance."""
        return values + gradients @ self.step, gradients @ self.factor

    def identifies(self, contrasts: Array) -> Array:
        """Tell whether the rows determine each contrast of the direction's coefficients."""
        largest = np.abs(contrasts).max(axis=1, initial=0)
        return (largest > 0) & (
            np.abs(contrasts @ self.unidentified).max(axis=1, initial=0) <= 1e-4 * largest
        )


def fit_sandwich(fit: Fit) -> Sandwich | None:
    """Return the sandwich of a fit with one index, or None if the rows are too few to have one."""
    sample, design, link = fit.sample, fit.sample.design, fit.smooth.link
    if link is None:
        return None
    # A few very noisy rows would otherwise carry the estimate, and their errors are poorly known.
    noise = link.read(link.noise, fit.index) ** 2
    reliability = 1 / np.maximum(noise / np.average(noise, weights=sample.weights), 1)
    whole = replace(fit, reliability=reliability)
    fit = whole.condensed()
    sample, working = fit.sample, fit.working()
    is_free = np.repeat([kind in STRAIGHT_KINDS for kind in design.kinds], design.sizes)
    n_straight = is_free.sum() - design.kinds.count("levels")
    level = np.average(fit.smooth.values, weights=working.weights)
    height = np.sqrt(np.average((fit.smooth.values - level) ** 2, weights=working.weights))
    if height < 1e-13 or n_straight + 2 > sample.counts.sum():
        return None
    terms = LinkTerms(
        link, level, height, int(np.clip(round(2 * fit.smooth.freedom) - 3, 1, HIGHEST_DEGREE))
    )
    information = np.sum(sample.over_batches(_products, fit, working, terms), axis=0)[:-1, :-1]
    score = _score(whole, terms)
    direction, own = fit.directions[:, 0], slice(len(score) - len(is_free), None)

    # The step of curves and bends is held by less than a row, since they may outnumber the rows.
    starts = design.sizes.cumsum() - design.sizes
    weak = np.add.reduceat(information.diagonal()[own], starts).repeat(design.sizes) * ~is_free / 10
    prior = np.r_[0, 0, np.full(own.start - 2, information[0, 0]), weak] / sample.size

    # The index keeps its length, because the link can stretch.
    centred = (
        information[own, own]
        - np.outer(information[0, own], information[0, own]) / information[0, 0]
    )
    length = np.r_[np.zeros(own.start), centred @ direction]
    system = (
        information + np.diag(prior) + np.outer(length, length) / (length[own] @ direction + 1e-300)
    )
    inverse, _ = _pseudo_inverse(system)
    _, annulled = _pseudo_inverse(centred[np.ix_(is_free, is_free)])
    unidentified = np.zeros((len(is_free), annulled.shape[1]))
    unidentified[is_free] = annulled
    step = inverse @ score

    parts = sample.over_batches(_scatter, fit, working, terms, inverse, step)
    scatter, freedom = (
        np.sum([part[0] for part in parts], axis=0),
        sample.counts.sum() - np.sum(inverse * information),
    )
    if sample.groups is not None:
        sums = np.sum([part[1] for part in parts], axis=0)
        freedom = min(freedom, sums.shape[1] - 1)
        scatter = scatter + sums @ sums.T * (sums.shape[1] + 1) / max(freedom, 1)
    factor = inverse @ square_root(scatter).T
    return Sandwich(terms, step, factor, unidentified, max(freedom, 1.0))


def standardised_coefficients(fit: Fit, sandwich: Sandwich) -> tuple[Array, Array]:
    """Return the direction times the spread of the fitted means over that of y, and its factor."""
    direction, part = fit.directions[:, 0], fit.condensed()
    signal, total = (
        spread(fit.sample, values) for values in (fit.loss.mean(fit.smooth.values), fit.response)
    )
    shares, values = part.sample.weights / part.sample.size, part.smooth.values
    pulls = (
        shares
        * (fit.loss.mean(values) - shares @ fit.loss.mean(values))
        * fit.loss.slope(values)
        / signal
    )
    by_link = sandwich.terms.at(part.index, values, part.smooth.slopes) @ pulls
    by_direction = part.sample.collect(pulls * part.smooth.slopes - shares * signal * part.index)[0]
    gradients = np.outer(direction, np.r_[by_link, by_direction])
    gradients[:, -len(direction) :] += signal * np.eye(len(direction))
    return sandwich.estimate(signal * direction / total, gradients / total)


def spread(sample: Sample, values: Array) -> float:
    """Return a standard deviation over the rows, which is never quite zero."""
    shares = sample.weights / sample.size
    return float(np.sqrt(shares @ (values - shares @ values) ** 2)) + 1e-150


def _score(fit: Fit, terms: LinkTerms) -> Array:
    residuals, precisions = fit.loss.linearise(fit.response, fit.smooth.values)
    scores = fit.sample.weights * fit.reliability * precisions * residuals
    by_link = fit.sample.over_runs(_link_sums, fit, terms, scores)
    return np.r_[np.sum(by_link, axis=0), fit.sample.collect(fit.smooth.slopes * scores)[0]]


def _link_sums(batch: slice, sample: Sample, fit: Fit, terms: LinkTerms, weights: Array) -> Array:
    return (
        terms.at(fit.index[:, batch], fit.smooth.values[batch], fit.smooth.slopes[:, batch])
        @ weights[batch]
    )


def _jacobian(batch: slice, sample: Sample, fit: Fit, working: Working, terms: LinkTerms) -> Array:
    """Return the weighted Jacobian of a batch, with its residuals as a last row."""
    slopes = fit.smooth.slopes[:, batch]
    by_link = terms.at(fit.index[:, batch], fit.smooth.values[batch], slopes)
    rows = np.vstack([by_link, sample.matrix(batch), working.residuals[batch]])
    rows[len(by_link) : -1] *= slopes
    rows *= np.sqrt(working.weights[batch])
    return rows


def _products(batch: slice, sample: Sample, fit: Fit, working: Working, terms: LinkTerms) -> Array:
    rows = _jacobian(batch, sample, fit, working, terms)
    return rows @ rows.T


def _scatter(
    batch: slice,
    sample: Sample,
    fit: Fit,
    working: Working,
    terms: LinkTerms,
    inverse: Array,
    step: Array,
) -> tuple[Array, Array]:
    """Return the scores' sums of products and, apart from that, their sums within any groups."""
    rows = _jacobian(batch, sample, fit, working, terms)
    jacobian, residuals = rows[:-1], rows[-1] - step @ rows[:-1]
    runs = (jacobian[:, run] for run in gen_batches(len(residuals), LEVERAGE_ROWS))
    leverage = np.concatenate([np.einsum("jn,jn->n", run, inverse @ run) for run in runs])
    leverage = leverage.clip(0, 1) / sample.counts[batch]
    # A residual lacks the share of noise that its row's leverage took: all of it at a lone level.
    squares = leverage * working.dispersion * sample.counts[batch]
    sums = np.empty(0)
    if sample.groups is None:
        squares += residuals**2 * (1 + leverage)
    else:
        sums = sample.group_sums(jacobian * residuals, batch)
    jacobian *= np.sqrt(squares / sample.counts[batch])
    return jacobian @ jacobian.T, sums


def _pseudo_inverse(matrix: Array) -> tuple[Array, Array]:
    """Invert a sum of products in any units, and also return the directions that it annuls."""
    scales = np.sqrt(matrix.diagonal().clip(0))
    scales = np.where(scales > 1e-100, scales, 1)
    strengths, axes = np.linalg.eigh(matrix / np.outer(scales, scales))
    known, axes = strengths > COLLINEAR, axes / scales[:, None]
    unknown = axes[:, ~known] / np.abs(axes[:, ~known]).max(axis=0)
    return axes[:, known] / strengths[known] @ axes[:, known].T, unknown
