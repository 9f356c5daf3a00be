"""A cheap stand-in for the link, on which directions climb to the nearest optimum.

It is a penalised series in the indices: low powers, and Chebyshev polynomials of a squashed
axis. Link and directions then take joint Gauss-Newton steps, which converge in a few.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebvander
from numpy.polynomial.polynomial import polyvander

from skstructest._typing import Array
from skstructest.regression.index.sample import Sample, gram
from skstructest.regression.index.smoothers import exponents

# Highest order along one axis, and highest total order of a mixed term, by number of indices.
ORDERS = ((24, 24), (18, 10), (12, 7))
# The axis is squashed beyond this many standard deviations.
SQUASH = 2.0
# Prior variance of the powers of degree 0 to 3, beside 1 for the smoothest Chebyshev term.
POWER_VARIANCES = (1e6, 1e4, 10.0, 1.0)
# Penalties to try: from interpolation to a straight line.
PENALTIES = np.geomspace(1e-9, 1e4, 40)
# Climbing stops when a step gains less than this in twice the log likelihood.
SMALL_GAIN = 0.3
# Directions this near to dependent are refused, since a grid would lose their difference.
LEAST_SINGULAR_VALUE = 0.35
# Past this leverage, the linear approximation to leaving a row out fails.
MAX_LEVERAGE = 0.9


@dataclass(frozen=True)
class Sketch:
    """The series fitted along given directions."""

    directions: Array  # (rank, indices), of unit length
    design: Array  # (terms, rows)
    coefficients: Array
    penalty: float
    residuals: Array
    freedom: float
    cost: float  # minus twice the log marginal likelihood


@cache
def _orders(n_indices: int) -> Array:
    along, mixed = ORDERS[n_indices - 1]
    every = np.array(list(product(range(along + 1), repeat=n_indices))[1:])
    return every[(every.sum(axis=1) <= mixed) | (np.count_nonzero(every, axis=1) == 1)]


@cache
def _chebyshev_slopes(highest: int) -> Array:
    """Return the matrix that turns Chebyshev polynomials into their derivatives."""
    return chebder(np.eye(highest + 1)).T


def series(index: Array, derivative_axis: int | None = None) -> Array:
    """Evaluate the terms or their slopes, one to a row, times their prior standard deviations."""
    orders, degrees = _orders(index.shape[1]), np.array(exponents(index.shape[1], 3))
    powers = np.sqrt(POWER_VARIANCES)[degrees.sum(axis=1), None]
    waves = (1 + np.sum(orders**2, axis=1, keepdims=True) / 9) ** -1.25
    for axis, (values, order, degree) in enumerate(zip(index.T, orders.T, degrees.T, strict=True)):
        radius = np.sqrt(SQUASH**2 + values**2)
        plain, chebyshev = polyvander(values, 3).T, chebvander(values / radius, order.max()).T
        if axis == derivative_axis:
            plain = np.diag([1, 2, 3], -1) @ plain
            chebyshev = _chebyshev_slopes(order.max()) @ chebyshev[:-1] * (SQUASH**2 / radius**3)
        powers, waves = powers * plain[degree], waves * chebyshev[order]
    return np.vstack([powers, waves])


def fit_sketch(sample: Sample, directions: Array) -> Sketch:
    """Fit the series with the penalty of greatest marginal likelihood."""
    design = series(sample.columns @ directions)
    strengths, axes = np.linalg.eigh(gram(design.T, sample.weights))
    strengths = np.maximum(strengths, 0)
    weighted = sample.weights * sample.response
    scores = axes.T @ (design @ weighted)
    # Smaller penalties would be lost in the rounding of the largest eigenvalue.
    penalties = np.maximum(PENALTIES, 1e-15 * strengths[-1])
    damped = strengths + penalties[:, None]
    unexplained = np.maximum(weighted @ sample.response - np.sum(scores**2 / damped, axis=1), 1e-9)
    costs = sample.size * np.log(unexplained) + np.log(damped / penalties[:, None]).sum(axis=1)
    best = costs.argmin()
    coefficients = axes @ (scores / damped[best])
    residuals = sample.response - coefficients @ design
    freedom = np.sum(strengths / damped[best])
    return Sketch(
        directions, design, coefficients, penalties[best], residuals, freedom, costs[best]
    )


def climb(directions: Array, sample: Sample, max_steps: int) -> Sketch:
    """Turn the directions for as long as the sketch improves."""
    sketch = fit_sketch(sample, directions)
    for _ in range(max_steps):
        design, normal, pull, prior = _linearise(sample, sketch)
        step = np.linalg.solve(normal, design @ (sample.weights * sketch.residuals) - pull)
        turns = step[len(sketch.design) :].reshape(directions.shape[::-1]).T
        gain = 0.0
        for length in (1.0, 0.35):
            if is_spread(turned := unit(sketch.directions + length * turns)):
                trial = fit_sketch(sample, turned)
                gain = sketch.cost - trial.cost + np.sum(prior * (sketch.directions**2 - turned**2))
                if gain > 0:
                    sketch = trial
                    break
        if gain < SMALL_GAIN:
            break
    return sketch


def held_out_factors(sample: Sample, sketch: Sketch) -> tuple[Array, Array]:
    """Approximate how much each row's residual would grow if the row were left out.

    The first factor is for the link alone, and the second for both link and directions.
    """
    design, normal, *_ = _linearise(sample, sketch)

    def factors(n_terms: int) -> Array:
        terms, inverse = design[:n_terms], np.linalg.inv(normal[:n_terms, :n_terms])
        leverage = sample.weights * np.sum(terms * (inverse @ terms), axis=0)
        return 1 / (1 - np.clip(leverage, 0, MAX_LEVERAGE))

    return factors(len(sketch.design)), factors(len(design))


def prior_precision(sample: Sample, directions: Array, information: Array) -> Array:
    """Return the ridge on each direction's coordinates that the data themselves support.

    Standardised coefficients share one normal prior, whose width MacKay's iteration finds. It
    steadies nearly collinear columns, and fades as the information on a direction grows.
    """
    cost = sample.column_cost[:, None]
    lengths = np.sum(cost * directions**2, axis=0)
    precision = cost / lengths
    for _ in range(3):
        determined = np.sum(information / (information + precision), axis=0)
        precision = cost * np.maximum(determined, 1) / lengths
    return precision


def prior_pull(directions: Array, precision: Array) -> Array:
    """Return the gradient of half that penalty along the unit sphere."""
    return (precision - np.sum(precision * directions**2, axis=0)) * directions


def unit(directions: Array) -> Array:
    """Scale each column to unit length."""
    return directions / np.linalg.norm(directions, axis=0)


def is_spread(directions: Array) -> bool:
    """Tell whether unit directions are far enough from linear dependence."""
    return bool(np.linalg.eigvalsh(directions.T @ directions)[0] > LEAST_SINGULAR_VALUE**2)


def _linearise(sample: Sample, sketch: Sketch) -> tuple[Array, Array, Array, Array]:
    """Return the Jacobian, its normal matrix, the penalties' pull and the directions' prior."""
    index = sample.columns @ sketch.directions
    variance = sample.weights @ sketch.residuals**2 / max(sample.size - sketch.freedom, 1) + 1e-12
    # Finite differences would magnify rounding, which varies with the number of BLAS threads.
    slopes = np.array([sketch.coefficients @ series(index, axis) for axis in range(index.shape[1])])
    turning = [
        slope * (sample.columns.T - np.outer(direction, values))
        for slope, direction, values in zip(slopes, sketch.directions.T, index.T, strict=True)
    ]
    design = np.vstack([sketch.design, *turning])
    prior = prior_precision(sample, sketch.directions, slopes**2 @ sample.weights / variance)
    normal = gram(design.T, sample.weights)
    damping = np.r_[np.full(len(sketch.design), sketch.penalty), variance * prior.T.ravel()]
    normal += np.diag(damping + 1e-13 * normal.diagonal())
    pull = variance * prior_pull(sketch.directions, prior).T.ravel()
    return design, normal, np.r_[sketch.penalty * sketch.coefficients, pull], prior
