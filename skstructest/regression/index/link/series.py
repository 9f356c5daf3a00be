"""A cheap stand-in for the link, smooth enough to lead directions to their optimum.

It is a penalised series in the indices: low powers, and Chebyshev polynomials of a squashed axis.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebvander
from scipy.special import softmax

from skstructest._numerics.cones import nearest_in_cone
from skstructest._numerics.polynomials import exponents
from skstructest._typing import Array
from skstructest.regression.index.link.working import Smooth, Smoother, Working

# Highest order along one axis, and highest total order of a mixed term, by number of indices.
ORDERS = ((24, 24), (18, 10), (12, 7))
# The axis is squashed beyond this many standard deviations, and powers stop at five times that.
SQUASH = 2.0
# The radians a standard deviation that the series of one index follows over the bulk of the rows.
SERIES_FREQUENCY = 8.0
# The squared size of the powers of degree 0 to 3, beside 1 for the smoothest Chebyshev term.
POWER_VARIANCES = (1.0, 100.0, 10.0, 1.0)
# Penalties to try: from interpolation to a straight line.
PENALTIES = np.geomspace(1e-9, 1e6, 46)
# A monotonic series keeps this share of its mean slope, also across gaps in the index. Were it
# flat there, one term could widen a gap at no cost while the others shrank into the steps.
LEAST_SLOPE = 0.05
# That is checked at this many even steps of the index, and as many rows.
SLOPE_PROBES = 40


@dataclass(frozen=True)
class Series(Smoother):
    """Average the series over its penalty, by the evidence. ``order`` can make it stiffer."""

    monotonic: bool = False
    order: int | None = None

    def __call__(self, index: Array, working: Working) -> Smooth:  # noqa: D102
        terms, slopes = series(index, self.order)
        weights, line = working.weights, 1 + len(index)
        level = np.average(working.response, weights=weights)
        response, gram = working.response - level, _blurred_gram(index, terms, slopes, working)
        axes, strengths = _principal_axes(gram, line)
        scores = (terms @ (weights * response)) @ axes

        # Smaller penalties would be lost in the rounding of the largest term.
        penalties = np.maximum(PENALTIES * weights.sum() / working.sample.size, 1e-13 * gram.max())
        options = np.c_[np.ones((len(penalties), line)), 1 / (strengths + penalties[:, None])]
        occam, total = np.log1p(strengths / penalties[:, None]).sum(axis=1), weights @ response**2
        unexplained = np.maximum(total - options @ scores**2, 1e-12 * total + 1e-300)
        size = weights @ working.residuals**2 * working.optimism / working.dispersion
        chances = softmax(-(size / working.design_effect * np.log(unexplained) + occam) / 2)
        gains, penalty = chances @ options, np.exp(chances @ np.log(penalties))

        axes *= np.sqrt(gains)  # each now has a posterior variance of one dispersion
        estimates = scores * np.sqrt(gains)
        if self.monotonic:
            probes = series(np.linspace(index.min(), index.max(), SLOPE_PROBES)[None], self.order)[
                1
            ]
            margins = np.c_[probes[0], slopes[0][:, :: len(weights) // SLOPE_PROBES + 1]].T
            margins -= LEAST_SLOPE * np.average(slopes[0], axis=1, weights=weights)
            estimates = nearest_in_cone(estimates, margins @ axes)
        coefficients = axes @ estimates
        coefficients[0] += level

        def function(index: Array) -> tuple[Array, Array]:
            terms, slopes = series(index, self.order)
            return coefficients @ terms, coefficients @ slopes

        roughness = penalty * np.sum(coefficients[line:] ** 2) / working.dispersion
        return Smooth(
            function,
            coefficients @ terms,
            coefficients @ slopes,
            dof=line + strengths @ gains[line:],
            influence=np.sum((axes.T @ terms) ** 2, axis=0),
            complexity=roughness + chances @ occam,
            # A constrained link cannot follow the directions freely, so a step holds it still.
            basis=None if self.monotonic else terms[1:],
            penalty=penalty,
        )


# It can bend and level off, but has no steps in which a term could hide.
STIFF_SERIES = Series(monotonic=True, order=5)


def _blurred_gram(index: Array, terms: Array, slopes: Array, working: Working) -> Array:
    """Return the terms' weighted products, averaged over the error in the indices."""
    roots, (direction, length) = np.sqrt(working.weights), working.index_variances
    rooted, trends = terms * roots, working.trends(index) @ terms.T
    gram = rooted @ rooted.T + trends.T * length @ trends
    for axis in np.flatnonzero(direction):
        rooted = slopes[axis] * roots
        gram += direction[axis] * (rooted @ rooted.T)
    return gram


def _principal_axes(gram: Array, line: int) -> tuple[Array, Array]:
    """Whiten the first terms, which are free. Return axes for all, and the others' information."""
    whitener = np.linalg.inv(np.linalg.cholesky(gram[:line, :line])).T
    shared = whitener.T @ gram[:line, line:]
    strengths, rotation = np.linalg.eigh(gram[line:, line:] - shared.T @ shared)
    axes = np.zeros(gram.shape)
    axes[:line] = np.hstack([whitener, -whitener @ shared @ rotation])
    axes[line:, line:] = rotation
    return axes, strengths.clip(0)


def series(index: Array, order: int | None = None) -> tuple[Array, Array]:
    """Return the terms, times their prior deviations, and their slopes along each index."""
    along, mixed = ORDERS[len(index) - 1]
    picks, deviations = _layout(len(index), order or along, mixed)
    factors = [_along_axis(values, order or along) for values in index]
    heights = [table[0][rows] for table, rows in zip(factors, picks, strict=True)]
    slopes = np.empty((len(index), *heights[0].shape))
    for axis, out in enumerate(slopes):
        np.multiply(factors[axis][1][picks[axis]], deviations, out=out)
        for other in heights[:axis] + heights[axis + 1 :]:
            out *= other
    for factor in [*heights[1:], deviations]:
        heights[0] *= factor
    return heights[0], slopes


def _along_axis(values: Array, order: int) -> tuple[Array, Array]:
    """Return the powers up to the cube and then the Chebyshev polynomials, and their slopes."""
    radius, near = np.sqrt(SQUASH**2 + values**2), values.clip(-5 * SQUASH, 5 * SQUASH)
    waves, inside, square = chebvander(values / radius, order).T, near == values, near * near
    heights = [waves[0], values, square, square * near, waves[1:]]
    rises = _chebyshev_slopes(order) @ waves[:-1] * (SQUASH**2 / radius**3)
    slopes = [0 * near, waves[0], 2 * near * inside, 3 * square * inside, rises]
    return np.vstack(heights), np.vstack(slopes)


@cache
def _layout(n_indices: int, along: int, mixed: int) -> tuple[Array, Array]:
    """Return each term's factor along each axis, and its prior standard deviation."""
    every = np.array(list(product(range(along + 1), repeat=n_indices))[1:])
    orders = every[(every.sum(axis=1) <= mixed) | (np.count_nonzero(every, axis=1) == 1)]
    degrees = np.array(exponents(n_indices, 3))
    deviations = np.r_[
        np.sqrt(POWER_VARIANCES)[degrees.sum(axis=1)], (1 + np.sum(orders**2, axis=1) / 9) ** -1.25
    ]
    return np.r_[degrees, np.where(orders > 0, orders + 3, 0)].T, deviations[:, None]


@cache
def _chebyshev_slopes(highest: int) -> Array:
    """Return the matrix that gives the derivatives of Chebyshev polynomials 1, 2, and so on."""
    return chebder(np.eye(highest + 1)).T[1:]
