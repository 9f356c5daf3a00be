"""A mixture of Student distributions whose shares and means depend on covariates."""

from dataclasses import dataclass
from math import lgamma, log
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, gammaln, ndtri

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.smooth.points import Points

# Rows are scored in batches whose residuals hold this many numbers, and so stay in the cache.
BATCH_CELLS = 2**17
LEAST_BATCH = 256


class Residuals(NamedTuple):
    """How each row (last axis) stands to each component (first axis)."""

    values: Array  # in a gap, the residual that the row's other values predict
    distances: Array  # squared, and over the values that are present
    log_determinants: Array
    gap_covariances: list[Array]  # for each group and pattern of gaps, given the other values


@record("mixture")
@dataclass(frozen=True, eq=False)
class Mixture:
    """Student components with shared degrees of freedom, which are infinite for normal ones.

    Given covariates e, the shares are ``softmax(gates @ e)``, and under component k the scale
    matrix of ``whiteners[k] @ (x - coefficients[k] @ e)`` is the identity. One whitener may serve
    all components.
    """

    gates: Array
    coefficients: Array
    whiteners: Array
    log_determinants: Array
    freedom: float

    def log_pdf(self, points: Points) -> Array:
        """Return the log density of the values that each row has."""
        size = max(BATCH_CELLS // self.coefficients[..., 0].size, LEAST_BATCH)
        if len(points) > size:
            starts = range(0, len(points), size)
            return np.concatenate([self.log_pdf(points[start : start + size]) for start in starts])
        return normalise(self.log_terms(points, self.residuals(points)))[1]

    def sample(self, design: Array, rng: Random) -> Array:
        """Draw values for each column of covariates."""
        n = design.shape[1]
        labels = draw(np.exp(self.log_shares(design)), rng.uniform(size=n))
        values = rng.standard_normal((n, self.whiteners.shape[1])).T
        if self.freedom < np.inf:
            values /= np.sqrt(rng.chisquare(self.freedom, n) / self.freedom)
        for k in np.unique(labels):
            chosen = labels == k
            noise = np.linalg.solve(self.whiteners[k], values[:, chosen])
            values[:, chosen] = self.coefficients[k] @ design[:, chosen] + noise
        return values

    def fill(self, points: Points, source: Array, uniforms: Array) -> Array:
        """Draw the gaps of the rows at ``source``, which lists each. Other cells come back as NaN.

        Each draw takes a uniform number for each value, for its component and for its radius.
        """
        residuals, values = self.residuals(points), np.full(uniforms[2:].shape, np.nan)
        labels = draw(normalise(self.log_terms(points, residuals))[0][:, source], uniforms[0])
        means = self.coefficients @ points.design + residuals.values
        for gaps, covariances in zip(points.gaps, residuals.gap_covariances, strict=True):
            draws = np.flatnonzero(np.isin(source, gaps.rows))
            rows, own = source[draws], labels[draws]
            pattern_of = gaps.pattern_of[gaps.rows.searchsorted(rows)]
            cells = gaps.patterns[pattern_of]
            noise = ndtri(uniforms[2 + cells, draws[:, None]])
            if self.freedom < np.inf:
                chi_square = chdtri(self.freedom + len(values) - cells.shape[1], uniforms[1, draws])
                widths = (self.freedom + residuals.distances[own, rows]) / chi_square
                noise *= np.sqrt(widths)[:, None]
            used, place = np.unique(own * len(gaps.patterns) + pattern_of, return_inverse=True)
            roots = _square_roots(covariances.reshape(-1, *covariances.shape[2:])[used])
            length = BATCH_CELLS // roots[0].size + 1
            for run in (slice(start, start + length) for start in range(0, len(draws), length)):
                noise[run] = np.einsum("nij,nj->ni", roots[place[run]], noise[run])
            values[cells, draws[:, None]] = means[own[:, None], cells, rows[:, None]] + noise
        return values

    def log_shares(self, design: Array) -> Array:
        """Return the log of each component's share, in one column if it cannot vary."""
        if len(design) == 1:
            return self.gates - np.logaddexp.reduce(self.gates)
        odds = self.gates @ design
        return odds - normalise(odds)[1]

    def residuals(self, points: Points) -> Residuals:
        """Compare the rows with each component, and integrate over their gaps."""
        means = self.coefficients
        values = points.filled - (means @ points.design if len(points.design) > 1 else means)
        log_determinants, covariances = self.log_determinants[:, None], []
        if points.gaps:
            log_determinants = log_determinants.repeat(len(points), axis=1)
            precisions = self.whiteners.mT @ self.whiteners
            slopes = precisions @ values
        for rows, patterns, pattern_of in points.gaps:
            blocks = precisions[:, patterns[:, :, None], patterns[:, None]]
            covariances.append(np.linalg.inv(blocks))
            cells = slice(None), patterns[pattern_of], rows[:, None]
            if len(patterns) == 1:
                values[cells] -= slopes[cells] @ covariances[-1][:, 0]
            else:
                spread = covariances[-1][:, pattern_of]
                values[cells] -= np.einsum("knij,knj->kni", spread, slopes[cells])
            log_determinants[:, rows] -= np.linalg.slogdet(blocks)[1][:, pattern_of] / 2
        white = self.whiteners @ values
        distances = np.einsum("kjn,kjn->kn", white, white)
        return Residuals(values, distances, log_determinants, covariances)

    def log_terms(self, points: Points, residuals: Residuals) -> Array:
        """Return the log of each component's share times its density."""
        terms = log_student(residuals.distances, points.dimensions, self.freedom)
        terms += self.log_shares(points.design) + residuals.log_determinants
        return terms


def _square_roots(covariances: Array) -> Array:
    """Unlike Cholesky's, these roots survive collinear columns, and have no arbitrary signs."""
    spectra, axes = np.linalg.eigh(covariances)
    return axes * np.sqrt(spectra.clip(0))[:, None] @ axes.mT


def log_student(distances: Array, dimensions: Array | int, freedom: float) -> Array:
    """Return the standard Student log density at these squared distances."""
    if freedom == np.inf:
        return (distances + dimensions * np.log(2 * np.pi)) / -2
    power = (freedom + dimensions) / 2
    constant = gammaln(power) - (lgamma(freedom / 2) + dimensions / 2 * log(np.pi * freedom))
    return constant - power * np.log(1 + distances / freedom)


def normalise(log_terms: Array) -> tuple[Array, Array]:
    """Return the softmax and the log-sum-exp down the first axis, for the price of one."""
    if len(log_terms) == 1:
        return np.ones(log_terms.shape), log_terms[0]
    top = log_terms.max(axis=0)
    # The floor avoids subnormal numbers, on which arithmetic is very slow.
    terms = np.exp(np.maximum(log_terms - top, -200))
    totals = terms.sum(axis=0)
    terms /= totals
    return terms, top + np.log(totals)


def draw(chances: Array, uniforms: Array | float) -> Array:
    """Pick a place along the first axis for each uniform number, in proportion to the chances."""
    totals = chances.cumsum(axis=0)
    if totals.shape[1] == 1:
        return totals[:-1, 0].searchsorted(uniforms * totals[-1], "right")
    return (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
