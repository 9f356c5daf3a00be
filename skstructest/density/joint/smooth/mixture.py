"""A mixture of Student distributions whose shares and means depend on covariates."""

from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, gammaln, ndtri

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.smooth.blocks import solve_blocks
from skstructest.density.joint.smooth.points import BATCH_CELLS, Points

# An inverse costs several solutions, and pays once a pattern of gaps has more rows than this.
SHARING_ROWS = 3


class Residuals(NamedTuple):
    """How each row (last axis) stands to each component (first axis)."""

    values: Array  # in a gap, the residual that the row's other values predict
    distances: Array  # squared, and over the values that are present
    log_determinants: Array
    gap_covariances: list[Array]  # of each group, by component, gap, gap and pattern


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

    @cached_property
    def precisions(self) -> Array:
        """The inverses of the scale matrices."""
        return self.whiteners.mT @ self.whiteners

    def log_pdf(self, points: Points) -> Array:
        """Return the log density of the values that each row has."""
        scores = np.empty(len(points))
        for rows, batch in points.batches(self.coefficients[..., 0].size):
            scores[rows] = normalise(self.log_terms(batch, self.residuals(batch)))[1]
        return scores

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
        residuals = self.residuals(points, with_covariances=True)
        values = np.full(uniforms[2:].shape, np.nan)
        labels = draw(normalise(self.log_terms(points, residuals))[0][:, source], uniforms[0])
        means = self.coefficients @ points.design + residuals.values
        for gaps, covariances in zip(points.gaps, residuals.gap_covariances, strict=True):
            draws = np.flatnonzero(np.isin(source, gaps.rows))
            rows, own = source[draws], labels[draws]
            pattern_of = gaps.pattern_of[gaps.rows.searchsorted(rows)]
            cells = gaps.patterns.T[pattern_of]
            noise = ndtri(uniforms[2 + cells, draws[:, None]])
            if self.freedom < np.inf:
                chi_square = chdtri(self.freedom + len(values) - cells.shape[1], uniforms[1, draws])
                widths = (self.freedom + residuals.distances[own, rows]) / chi_square
                noise *= np.sqrt(widths)[:, None]
            count = gaps.patterns.shape[1]
            used, place = np.unique(own * count + pattern_of, return_inverse=True)
            roots = _square_roots(covariances[used // count, ..., used % count])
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

    def residuals(self, points: Points, *, with_covariances: bool = False) -> Residuals:
        """Compare the rows with each component, and integrate over their gaps."""
        means, (p, n) = self.coefficients, points.design.shape
        if p > 1:
            means = (means.reshape(-1, p) @ points.design).reshape(*means.shape[:2], n)
        # In this order, the residuals can be flattened and still written to.
        values = np.subtract(points.filled, means, order="C")
        # A matrix that all components share need see each row only once.
        if is_shared := len(self.whiteners) < len(values) and p == 1:
            slopes = self.precisions @ points.filled - self.precisions @ means
        elif points.has_gaps:
            slopes = self.precisions @ values
        log_determinants = self.log_determinants[:, None]
        covariances: list[Array] = []
        if points.has_gaps:
            volumes, covariances = self._integrate(points, values, slopes, with_covariances)
            log_determinants = log_determinants - volumes / 2
        # Squares keep their precision along collinear columns. A shared matrix is always blurred.
        factors = (values, slopes) if is_shared else (self.whiteners @ values,) * 2
        return Residuals(values, np.einsum("kjn,kjn->kn", *factors), log_determinants, covariances)

    def log_terms(self, points: Points, residuals: Residuals) -> Array:
        """Return the log of each component's share times its density."""
        terms = log_student(residuals.distances, points.dimensions, self.freedom)
        terms += self.log_shares(points.design) + residuals.log_determinants
        return terms

    def _integrate(
        self, points: Points, values: Array, slopes: Array, with_covariances: bool
    ) -> tuple[Array, list[Array]]:
        """Move the residuals in gaps to their means. Return log determinants and covariances."""
        volumes, covariances = np.zeros((len(self.whiteners), len(points))), []
        for rows, patterns, pattern_of in points.gaps:
            cells = (own := patterns[:, pattern_of]) * len(points) + rows
            sides = slopes.reshape(len(values), -1).take(cells, axis=1)
            if with_covariances or len(rows) > SHARING_ROWS * patterns.shape[1]:
                identity = np.eye(len(own))[:, None, :, None]
                inverses, by_pattern = solve_blocks(self.precisions, patterns, identity)
                covariances.append(inverses.swapaxes(0, 1))
                steps = _products(covariances[-1], pattern_of, sides)
                volumes[:, rows] = by_pattern[:, pattern_of]
            else:
                stacked = sides.reshape(-1, len(volumes), *own.shape)
                steps, volumes[:, rows] = solve_blocks(self.precisions, own, stacked)
            values.reshape(len(values), -1)[:, cells] -= steps.reshape(sides.shape)
        return volumes, covariances


def _products(inverses: Array, pattern_of: Array, sides: Array) -> Array:
    """Multiply each row's vectors by the matrices of its pattern."""
    if inverses.shape[3] == 1:
        return inverses[..., 0] @ sides
    return np.einsum("kijn,kjn->kin", inverses.take(pattern_of, axis=3), sides)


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
    top = np.maximum.reduce(log_terms)
    # The floor avoids subnormal numbers, on which arithmetic is very slow.
    terms = np.exp(np.maximum(log_terms - top, -200))
    totals = np.add.reduce(terms)
    terms /= totals
    return terms, top + np.log(totals)


def draw(chances: Array, uniforms: Array | float) -> Array:
    """Pick a place along the first axis for each uniform number, in proportion to the chances."""
    totals = chances.cumsum(axis=0)
    if totals.shape[1] == 1:
        return totals[:-1, 0].searchsorted(uniforms * totals[-1], "right")
    return (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
