"""Score tests for the pairs and steps that an additive index still lacks."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.working import Working
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import Basis, Reader


def scores_and_information(working: Working) -> tuple[Array, Array]:
    """Return the first and second derivatives of each row's log likelihood along the index."""
    weights, slopes = working.weights, working.smooth.slopes[0]
    return weights * slopes * working.residuals, weights * slopes**2


def promise(fit: Fit, basis: Basis) -> float:
    """Return the squared score of a column's functions, over its variance under no effect."""
    functions, scores = basis.evaluate(fit.sample.values), scores_and_information(fit.working)[0]
    return float(np.sum((functions @ scores) ** 2) / (np.sum(functions**2 @ scores**2) + 1e-300))


def ranked_pairs(fit: Fit, bases: Sequence[Basis]) -> list[tuple[Basis, Basis]]:
    """Rank the products of each two bases by a rough z-value, from one matrix product."""
    working = fit.working.condensed()[0]
    sample, scores = working.sample, scores_and_information(working)[0]
    functions = np.vstack(list(map(sample.reader().functions, bases)))
    starts = np.cumsum([0, *(len(basis.table) for basis in bases[:-1])])
    sums, squares = (functions * scores) @ functions.T, functions**2
    variances = (squares * (scores**2 / sample.counts)) @ squares.T

    def by_pair(matrix: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(matrix, starts, axis=0), starts, axis=1)

    z = _normal_score(by_pair(sums**2), by_pair(variances), by_pair(variances**2)).round(6)
    places = sorted(combinations(range(len(bases)), 2), key=lambda pair: -z[pair])
    return [(bases[first], bases[second]) for first, second in places]


def z_values(fit: Fit, terms: Sequence[Term]) -> Array:
    """Score-test each new term, allowing for what the present terms could absorb of it."""
    if not terms or fit.posterior is None:
        return np.zeros(len(terms))
    working = fit.working.condensed()[0]
    sample, (scores, information) = working.sample, scores_and_information(working)
    # A reader of their own, since most of the terms will not be needed again.
    reader, shares = Reader(sample.values), information / (information.sum() + 1e-100)

    def centred(term: Term) -> Array:
        functions = term.evaluate(reader)
        return functions - (functions @ shares)[:, None]

    # This is the largest array of a fit, so there is only one.
    ends = np.cumsum([term.size for term in terms])
    left, overlaps = np.empty((ends[-1], len(scores))), np.zeros((sample.design.width, ends[-1]))
    lefts, moments = np.split(left, ends[:-1]), []
    for term, own_left in zip(terms, lefts, strict=True):
        own_left[:] = centred(term)
    for batch in sample.batches:
        overlaps += sample.matrix(batch) @ (left[:, batch] * information[batch]).T
    absorbed = fit.posterior.covariances(overlaps / working.dispersion).T
    for batch in sample.batches:
        left[:, batch] -= absorbed @ sample.matrix(batch)
    for own, own_left in zip(map(centred, terms), lefts, strict=True):
        seen = sample.group_sums(own * scores) @ sample.group_sums(own_left * scores).T
        # Where a class is nearly certain, the residuals are too small to show their own variance.
        expected = (own * information) @ own_left.T * working.dispersion
        covariance = max(working.optimism * seen, expected, key=np.trace)
        squares = np.sum((own @ scores) ** 2)
        moments.append([squares, covariance.trace(), np.sum(covariance * covariance.T)])
    return _normal_score(*np.transpose(moments))


def _normal_score(squares: Array, trace: Array, trace_of_square: Array) -> Array:
    """Turn a sum of squared scores of known covariance into a z-value (Wilson and Hilferty)."""
    trace = np.abs(trace) + 1e-100
    spread = np.sqrt(2 * np.abs(trace_of_square)) / trace / 3 + 1e-100
    return (np.cbrt(squares / trace) - 1) / spread + spread
