"""A normal prior on each group of coefficients, with variances set by the evidence.

Groups of one kind share a law for their variance: a spike near zero and a lognormal slab. The
slab's share, centre and width are averaged over, so ridge and sparse fits are its two ends.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import softmax

from skstructest._numerics import triangles
from skstructest._numerics.cones import nearest_in_cone
from skstructest._typing import Array
from skstructest.regression.index.terms.base import Term

# Candidate variances run from one that keeps this share of a typical coefficient...
LEAST_KEPT = 0.01
# ...to one that explains this many times the variance of the index, or beyond any in use.
LARGEST_VARIANCE = 30.0
N_VARIANCES = 20
# The share of a family's groups that have an effect. A dense fit is about as likely as not.
SLAB_SHARES = (1.0, 1.0, 1.0, 1.0, 0.6, 0.3, 0.1, 0.03, 0.01, 0.001)
SLAB_WIDTHS = (0.3, 2.0)  # in steps between candidates


class Regression(NamedTuple):
    """Least squares with unit noise, in whichever form is smaller.

    With more coefficients than rows, it holds the design and the response. Otherwise it holds the
    design's sums of products, with itself and with the response.
    """

    matrix: Array
    target: Array
    total: float  # of the present residuals' squares, which before any step are the response

    @property
    def is_wide(self) -> bool:
        """Whether there are more coefficients than rows."""
        return len(self.matrix) < self.matrix.shape[1]

    @property
    def information(self) -> float:
        """The design's sum of squares."""
        return float(np.sum(self.matrix**2) if self.is_wide else self.matrix.trace())

    def under(self, noise: float) -> Self:
        """Return it rescaled, if its noise turns out to have this variance."""
        factor = noise**0.5 if self.is_wide else noise
        return type(self)(self.matrix / factor, self.target / factor, self.total / noise)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The coefficients' normal law.

    In units of the prior's standard deviations, its covariance is ``factor.T @ factor`` or, with
    more coefficients than rows, the identity less that. A square factor is a lower triangle.
    """

    mean: Array
    deviations: Array  # of the prior
    factor: Array

    def scaled(self, factors: Array) -> Self:
        """Return the law of the coefficients multiplied by factors."""
        return replace(self, mean=self.mean * factors, deviations=self.deviations * factors)

    def blocks(self, places: Array) -> Array:
        """Return that covariance within each row of ``places``."""
        parts = self.factor.T[places]
        squares = parts @ parts.mT
        return np.eye(places.shape[1]) - squares if self.is_wide else squares

    def covariances(self, gradients: Array) -> Array:
        """Return the covariance matrix times ``gradients``."""
        scaled = gradients * self.deviations[:, None]
        parts = self.factor.T @ (self.factor @ scaled)
        return (scaled - parts if self.is_wide else parts) * self.deviations[:, None]

    def variances(self, gradients: Array) -> Array:
        """Return the variance of each column's weighted sum of the coefficients."""
        factor = self.factor * self.deviations
        parts = factor @ gradients if self.is_wide else triangles.times(factor, gradients)
        squares = np.einsum("jn,jn->n", parts, parts)
        return self.deviations**2 @ gradients**2 - squares if self.is_wide else squares

    def overlaps(self, weights: Array) -> Array:
        """Sum the squares of how far the true coefficients move each estimate, under weights."""
        if self.is_wide:
            return np.einsum(
                "ij,ij->j", self.factor, (self.factor * weights) @ self.factor.T @ self.factor
            )
        return self._squared_influence @ weights

    @cached_property
    def _squared_influence(self) -> Array:
        influence = triangles.squared(self.factor)
        influence.flat[:: len(influence) + 1] -= 1
        return np.square(influence, out=influence)

    @property
    def is_wide(self) -> bool:
        """Whether there are more coefficients than rows."""
        return len(self.factor) < len(self.mean)

    @cached_property
    def dof(self) -> Array:
        """The share of each coefficient that the data determine."""
        squares = np.einsum("ij,ij->j", self.factor, self.factor)
        return squares if self.is_wide else 1 - squares


def solve(regression: Regression, variances: Array, constraints: Array | None = None) -> Posterior:
    """Return the posterior under a prior, keeping ``constraints @ mean >= 0``."""
    deviations, is_wide = np.sqrt(variances), regression.is_wide
    scaled = regression.matrix * deviations
    system = scaled @ scaled.T if is_wide else np.multiply(scaled, deviations[:, None], out=scaled)
    system.flat[:: len(system) + 1] += 1 + 1e-13 * system.diagonal()
    inverse = triangles.inverted(np.linalg.cholesky(system.T))
    factor = triangles.times(inverse, scaled) if is_wide else inverse
    mean = factor.T @ (inverse @ (regression.target * (1 if is_wide else deviations)))
    if constraints is not None and len(constraints):
        lower = np.linalg.cholesky(scaled.T @ scaled + np.eye(len(mean)) if is_wide else system)
        normals = linalg.solve_triangular(lower, (constraints * deviations).T, lower=True).T
        mean = linalg.solve_triangular(lower.T, nearest_in_cone(lower.T @ mean, normals))
    return Posterior(deviations * mean, deviations, factor)


def ridge_start(regression: Regression, n_rows: float | None) -> tuple[float, float]:
    """Return the best variance for all coefficients to share, and the noise variance.

    Given ``n_rows``, both come from generalised cross-validation. Otherwise the noise is one, and
    the evidence decides.
    """
    matrix, is_wide = regression.matrix, regression.is_wide
    strengths, axes = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix)
    strengths = strengths.clip(1e-16 * strengths[-1] + np.finfo(float).tiny ** 0.5)
    ratios = np.geomspace(1, 1e12, 49) / strengths[-1]
    squares = (regression.target @ axes) ** 2 / (1 if is_wide else strengths)
    odds, total = ratios[:, None] * strengths, regression.total + 1e-300
    kept = odds / (1 + odds)
    if n_rows is None:
        return ratios[np.argmin(np.log1p(odds).sum(axis=1) - kept @ squares)], 1.0
    left = np.maximum(1 - kept * (2 - kept) @ squares / total, 1e-10)
    spare = 1 - kept.sum(axis=1) / n_rows
    best = np.argmin(left / spare**2)
    noise = min(left[best] / spare[best], 1)
    return ratios[best] * noise, noise


def update_variances(
    posterior: Posterior, sizes: Array, terms: list[Term], information: float, inflation: Array
) -> Array:
    """Return each group's variance, given what the data say of it beyond the other groups.

    ``information`` is that of a typical coefficient, and ``inflation`` each group's design effect.
    """
    least = min(LEAST_KEPT / information, LEAST_KEPT)
    candidates = np.geomspace(
        least, max(LARGEST_VARIANCE, 3 * posterior.deviations.max() ** 2), N_VARIANCES
    )
    starts = sizes.cumsum() - sizes
    evidence, kept, lost = np.empty((3, len(sizes), N_VARIANCES))
    own = np.empty(len(sizes))
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        places = starts[members, None] + np.arange(size)
        left, axes = np.linalg.eigh(posterior.blocks(places))
        left = left.clip(1e-15, 1 - 1e-10)
        own[members] = np.sum((1 - left) ** 2, axis=1)
        estimates = np.einsum("gi,gij->gj", (posterior.mean / posterior.deviations)[places], axes)
        squared_z = estimates**2 / (left * (1 - left)) / inflation[members, None]
        precision = (1 - left) / left / posterior.deviations[places] ** 2
        odds = precision[..., None] * candidates
        evidence[members] = -np.sum(squared_z[..., None] / (1 + odds) + np.log1p(odds), axis=1) / 2
        kept[members], lost[members] = np.sum([odds / (1 + odds), 1 / (1 + odds)], axis=2)
    # The best of many candidates looks good by chance, so it needs that many times the evidence.
    evidence[:, 0] += np.log([term.candidates for term in terms])
    chances, families = np.empty_like(evidence), np.array([term.family for term in terms])
    for family in np.unique(families):
        chances[families == family] = _pool(evidence[families == family])

    # The variance that keeps as many degrees of freedom as the candidates do on average.
    wanted = np.log(np.sum(chances * kept, axis=1) / np.sum(chances * lost, axis=1))
    ladder = np.log(kept / lost)
    steps = ((wanted[:, None] - ladder[:, :-1]) / np.diff(ladder)).clip(0, 1).sum(axis=1)
    present = posterior.deviations[starts] ** 2
    moves = np.log(least / present) + steps * np.log(candidates[1] / least)
    # Groups that can stand in for each other would overshoot together, so they share a common move.
    whole, joint = (
        np.add.reduceat(posterior.overlaps(one.repeat(sizes)), starts)
        for one in (np.ones(len(sizes)), moves)
    )
    others = (joint - own * moves) / np.maximum(whole, own)
    moves = np.clip(moves - others, np.minimum(moves, 0), np.maximum(moves, 0))
    # Each of two such groups looks idle beside the other. Lest both vanish at once, a variance
    # stays large enough for the coefficients that its group has now.
    return np.maximum(
        present * np.exp(moves), np.add.reduceat(posterior.mean**2, starts) / sizes / 2
    )


def _pool(evidence: Array) -> Array:
    """Return each group's chance of each candidate, learning their common law from all."""
    laws, likelihoods = _laws(), softmax(evidence, axis=1)
    marginals = likelihoods @ laws.T
    return likelihoods * ((softmax(np.log(marginals).sum(axis=0)) / marginals) @ laws)


@cache
def _laws() -> Array:
    """List the laws that a family's variances may follow, one to a row."""
    steps = np.arange(N_VARIANCES)
    # Student's tails let one group stand far from the rest.
    slabs = [(1 + ((steps - steps[:, None]) / width) ** 2 / 8) ** -4.5 for width in SLAB_WIDTHS]
    slab = np.vstack([one / one.sum(axis=1, keepdims=True) for one in slabs])
    return np.vstack([share * slab + (1 - share) * (steps == 0) for share in SLAB_SHARES])
