"""The design of a linear index: numbers, gaps and levels, with no row's leverage unbounded."""

from collections.abc import Sequence

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.design import Basis, Block, Design

# A category with more levels enters through one score a level, at a cost linear in the levels.
MOST_LEVELS = 100
# A row's sum of squares in a column is held to this share of that of the other rows, leaving out
# as many as this of the farthest. More rows than that out there are a subgroup, and keep their say.
MOST_LEVERAGE, FARTHEST_ROWS = 0.25, 5
# A spread this small beside the values themselves is rounding error.
ROUNDING = 1e-13


def leverage_weights(columns: Sequence[Array], weights: Array, counts: Array) -> Array:
    """Return Mallows's weights: one, except for a row that would decide a column's slope alone."""
    bounded, n_rows = np.ones(len(weights)), len(weights)
    farthest = min(FARTHEST_ROWS, n_rows // 10)
    if not farthest:
        return bounded
    for x in columns:
        if not len(probe := x[~np.isnan(x)][:: n_rows // 1000 + 1]):
            continue
        distances = np.nan_to_num(np.abs(x / 2 - np.median(probe) / 2), copy=False)
        squares = np.square(distances / (distances.max() or 1))
        far = np.argpartition(squares, -farthest)[-farthest:]
        own = squares[far] * (weights / counts)[far]
        squares[far] *= 1 - 1 / counts[far]
        # Among few rows, one may well hold a large share of an ordinary column's sum of squares.
        allowed = (weights @ squares) * (MOST_LEVERAGE + 100 / counts.sum())
        if allowed > 0:
            bounded[far] = np.minimum(bounded[far], allowed / np.maximum(own, allowed))
    return bounded


def centre_and_scale(columns: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation, which is infinite for a constant."""
    present = ~np.isnan(columns)
    columns = np.where(present, columns, 0.0)
    # Squares would overflow in extreme units.
    size = np.maximum(columns.max(axis=1, initial=0), -columns.min(axis=1, initial=0))
    columns /= np.where(size > 0, size, 1)[:, None]
    total = np.maximum(np.einsum("jn,n->j", present, weights), np.finfo(float).tiny)
    mean = columns @ weights / total
    columns -= mean[:, None]
    columns *= present
    spread = np.sqrt(np.square(columns, out=columns) @ weights / total)
    varies = spread > ROUNDING * np.maximum(np.abs(mean), ROUNDING**10)
    return mean * size, np.where(varies, spread * size, np.inf)


def linear_design(values: Array, weights: Array, n_levels: Sequence[int | None]) -> Design:
    """Return a term for each number, for each number's gaps, and for each category."""
    linear = np.flatnonzero([count is None for count in n_levels])
    gaps, blocks = np.isnan(values).any(axis=1), []
    for column, count in enumerate(n_levels):
        if count is not None:
            basis = Basis(column, None, np.eye(count + 1, count + 2))
            blocks.append(Block("levels", (standardised(basis, values, weights),)))
        elif gaps[column]:
            basis = Basis(column, np.zeros(1), np.array([[0.0, 1, 0]]))
            blocks.append(Block("gap", (standardised(basis, values, weights),)))
    numbers = values if len(linear) == len(values) else values[linear]
    return Design(linear, *centre_and_scale(numbers, weights), tuple(b for b in blocks if b.size))


def standardised(basis: Basis, values: Array, weights: Array) -> Basis:
    """Centre the functions, drop those that no row tells apart, and give the rest unit variance.

    A level or a gap that no row holds gets zeros, which is the average effect.
    """
    n_places = basis.table.shape[1]
    places = basis.evaluate(values, np.arange(n_places, dtype=float)[None])[0]
    below = places.astype(np.intp)
    above = weights * (places - below)
    shares = np.bincount(below, weights - above, n_places) + np.bincount(below + 1, above, n_places)
    shares /= weights.sum()
    table = basis.table - (basis.table @ shares)[:, None]
    known = (shares > 0) | (np.arange(n_places) < len([] if basis.knots is None else basis.knots))
    variances = table**2 @ shares
    table = (table * known)[variances > ROUNDING] / np.sqrt(variances.sum() + ROUNDING)
    return Basis(basis.column, basis.knots, table, basis.period)


def level_scores(
    column: int, codes: Array, n_levels: int, residuals: Array, weights: Array, counts: Array
) -> tuple[Basis, Array]:
    """Return each level's shrunk mean residual, and each row's without its own part in it."""
    places = np.nan_to_num(codes, nan=n_levels).astype(np.intp)
    own = weights / counts
    masses, sums = (
        np.bincount(places, part, n_levels + 2) for part in (weights, weights * residuals)
    )
    other_mass, other_sum = masses[places] - own, sums[places] - own * residuals
    # The variance of the effects is the covariance of two rows at one level.
    between = max(weights @ (residuals * other_sum), 0) / max(weights @ other_mass, ROUNDING)
    within = np.average(own * residuals**2, weights=weights) + ROUNDING**2
    scores = between * sums / (between * masses + within)
    return Basis(column, None, scores[None]), between * other_sum / (between * other_mass + within)
