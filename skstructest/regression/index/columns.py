"""The design of a linear index: numbers, gaps and levels, with no row's leverage unbounded."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import gen_batches

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index.design import Basis, Block, Design, Reader

# A category with more levels enters through one score a level, at a cost linear in the levels.
MOST_LEVELS = 100
# A row's sum of squares in a column is held to this share of that of the other rows, leaving out
# as many as this of the farthest. More rows than that out there are a subgroup, and keep their say.
MOST_LEVERAGE, FARTHEST_ROWS = 0.25, 5
# A row has half its weight when it is this many times as far out as a tenth of the rows are.
REMOTE = 50.0
# A spread this small beside the values themselves is rounding error.
ROUNDING = 1e-13


def leverage_weights(columns: Array, weights: Array, counts: Array) -> Array:
    """Return Mallows's weights: one, except for rows that would decide a column's slope alone."""
    bounded, n_rows = np.ones(len(weights)), len(weights)
    if not (farthest := min(FARTHEST_ROWS, n_rows // 10)) or not len(columns):
        return bounded
    # Halves cannot overflow. Most columns are dismissed on a few of their rows, with gaps sorted
    # last.
    probe = np.sort(columns[:, spaced_rows(n_rows, 1000)] / 2, axis=1)
    present = np.sum(~np.isnan(probe), axis=1)
    centres = np.take_along_axis(probe, present[:, None] // 2, axis=1)[:, 0]
    reaches = np.fmax(
        np.fmax.reduce(columns, axis=1) / 2 - centres, centres - np.fmin.reduce(columns, axis=1) / 2
    )
    spreads = np.take_along_axis(probe, (present[:, None] * [0.1, 0.9]).astype(int), axis=1) @ [
        -0.25,
        0.25,
    ]
    for column in np.flatnonzero((reaches > 0) & (reaches / np.sqrt(min(n_rows, 400)) > spreads)):
        distances = np.nan_to_num(np.abs(columns[column] / 2 - centres[column]) / reaches[column])
        if not distances.any():
            continue
        # A code for a gap, such as 99999, has no say on the slope however many rows hold it.
        typical = np.quantile(distances[distances > 0], 0.9, method="lower")
        kept = np.maximum(1 / (1 + np.minimum(distances / (REMOTE * typical), 1e30) ** 4), 1e-100)
        far = np.argpartition(distances, -farthest)[-farthest:]
        squares = weights * kept * distances**2
        own = squares[far] * np.minimum(farthest / counts[far], 1)
        squares[far] -= own
        # Among few rows, one may well hold a large share of an ordinary column's sum of squares.
        if (allowed := squares.sum() * (MOST_LEVERAGE + 100 / counts.sum())) > 0:
            kept[far] *= allowed / np.maximum(own, allowed)
        bounded = np.minimum(bounded, kept)
    return bounded


def centre_and_scale(columns: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation, which is infinite for a constant."""
    sizes, means, spreads = np.empty((3, len(columns)))
    for batch in gen_batches(len(columns), max(2**17 // len(weights), 1)) if len(columns) else ():
        part, shares = columns[batch], weights / weights.sum()
        # Squares would overflow in extreme units.
        sizes[batch] = np.fmax(
            np.fmax.reduce(part, axis=1, initial=0), -np.fmin.reduce(part, axis=1, initial=0)
        )
        part = part / np.where(sizes[batch] > 0, sizes[batch], 1)[:, None]
        gaps = np.isnan(part)
        total = np.maximum(~gaps @ shares, np.finfo(float).tiny) if gaps.any() else 1
        part[gaps] = 0
        means[batch] = part @ shares / total
        part -= means[batch, None]
        part[gaps] = 0
        spreads[batch] = np.sqrt(np.square(part, out=part) @ shares / total)
    varies = spreads > ROUNDING * np.maximum(np.abs(means), ROUNDING**10)
    return means * sizes, np.where(varies, spreads * sizes, np.inf)


def linear_design(values: Array, weights: Array, n_levels: Sequence[int | None]) -> Design:
    """Return a term for each number, for each number's gaps, and for each category."""
    linear = np.flatnonzero([count is None for count in n_levels])
    gaps, blocks = np.any(np.isnan(values), axis=1), []
    for column, count in enumerate(n_levels):
        if count is not None:
            basis = Basis(column, None, np.eye(count + 1, count + 2))
            blocks.append(Block("levels", (standardised(basis, values, weights),)))
        elif gaps[column]:
            basis = Basis(column, np.arange(2.0), np.array([[0.0, 0, 1, 0]]))
            blocks.append(Block("gap", (standardised(basis, values, weights),)))
    numbers = values if len(linear) == len(values) else values[linear]
    return Design(linear, *centre_and_scale(numbers, weights), tuple(b for b in blocks if b.size))


def standardised(basis: Basis, values: Array, weights: Array) -> Basis:
    """Centre the functions, drop those that no row tells apart, and give the rest unit variance.

    A level or a gap that no row holds gets zeros, which is the average effect.
    """
    n_places, shares = basis.table.shape[1], Reader(values).totals(basis, weights / weights.sum())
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
    between = np.maximum(weights @ (residuals * other_sum), 0) / (
        abs(weights @ other_mass) + ROUNDING
    )
    within = np.average(own * residuals**2, weights=weights) + ROUNDING**2
    scores = between * sums / (between * masses + within)
    return Basis(column, None, scores[None]), between * other_sum / (between * other_mass + within)
