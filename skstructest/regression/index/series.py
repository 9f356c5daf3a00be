"""A cheap stand-in for the link, on which directions climb to the nearest optimum.

It is a penalised series in the indices: low powers, and Chebyshev polynomials of a squashed axis.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebvander
from scipy.special import softmax

from skstructest._numerics.polynomials import exponents
from skstructest._typing import Array
from skstructest.regression.index.working import Smooth, Working

# Highest order along one axis, and highest total order of a mixed term, by number of indices.
ORDERS = ((24, 24), (18, 10), (12, 7))
# The axis is squashed beyond this many standard deviations. Squares and cubes stop at five times
# it.
SQUASH = 2.0
# The radians a standard deviation that the series of one index follows over the bulk of the rows.
SERIES_FREQUENCY = 8.0
# The squared size of the powers of degree 0 to 3, beside 1 for the smoothest Chebyshev term.
POWER_VARIANCES = (1.0, 100.0, 10.0, 1.0)
# Penalties to try: from interpolation to a straight line.
PENALTIES = np.geomspace(1e-9, 1e6, 46)


def fit_series(index: Array, working: Working) -> Smooth:
    """Fit the series with the penalty of greatest evidence, allowing for error in the indices."""
    terms, slopes = series(index)
    weights, response = working.weights, working.response
    roots = np.sqrt(weights)
    response = response - (level := np.average(response, weights=weights))
    gram = (rooted := terms * roots) @ rooted.T
    trends, (turning, stretching) = working.trends(index) @ terms.T, working.index_variances
    gram += trends.T * stretching @ trends
    for axis in np.flatnonzero(turning):
        gram += turning[axis] * ((part := slopes[axis] * roots) @ part.T)
    # The line is free. The other terms are taken beyond it, along the axes of their information.
    line = 1 + len(index)
    whitener = np.linalg.inv(np.linalg.cholesky(gram[:line, :line])).T
    shared = whitener.T @ gram[:line, line:]
    strengths, turns = np.linalg.eigh(gram[line:, line:] - shared.T @ shared)
    strengths, axes = strengths.clip(0), np.zeros(gram.shape)
    axes[:line], axes[line:, line:] = np.hstack([whitener, -whitener @ shared @ turns]), turns
    scores = (terms @ (weights * response)) @ axes

    # Smaller penalties would be lost in the rounding of the largest term.
    penalties = np.maximum(PENALTIES * weights.sum() / working.sample.size, 1e-13 * gram.max())
    options = np.c_[np.ones((len(penalties), line)), 1 / (strengths + penalties[:, None])]
    occam, total = np.log1p(strengths / penalties[:, None]).sum(axis=1), weights @ response**2
    unexplained = np.maximum(total - options @ scores**2, 1e-12 * total + 1e-300)
    size = weights @ working.residuals**2 * working.optimism / working.dispersion
    costs = size / working.design_effect * np.log(unexplained) + occam
    costs[-1] -= 2 + working.lining_up  # a line is likelier than any one curve
    chances = softmax(-costs / 2)
    gains, penalty = chances @ options, np.exp(chances @ np.log(penalties))
    coefficients = axes @ (scores * gains)
    return Smooth(
        level + coefficients @ terms,
        coefficients @ slopes,
        line + strengths @ gains[line:],
        terms,
        penalty,
        leverages=gains @ (axes.T @ rooted) ** 2 / working.sample.counts,
        complexity=penalty * np.sum(coefficients[line:] ** 2) / working.dispersion
        + chances @ occam,
        straightness=chances[-1],
    )


def series(index: Array) -> tuple[Array, Array]:
    """Return the terms, times their prior deviations, and their slopes along each index."""
    picks, deviations = _layout(len(index))
    factors = [_along_axis(values, ORDERS[len(index) - 1][0]) for values in index]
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
def _layout(n_indices: int) -> tuple[Array, Array]:
    """Return each term's factor along each axis, and its prior standard deviation."""
    along, mixed = ORDERS[n_indices - 1]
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
