"""The design of a linear index: numbers, gaps and levels, with no row's leverage unbounded."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.utils import gen_batches

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index.design import Basis, Block, Design, Reader

# A row's sum of squares in a column is held to this share of that of the other rows, leaving out
# as many as this of the farthest. More rows than that out there are a subgroup, and keep their say.
MOST_LEVERAGE, FARTHEST_ROWS = 0.25, 5
# A value is remote when it is this many times as far out as a tenth of the distinct values are.
REMOTE = 50.0
# A spread this small beside the values themselves is rounding error.
ROUNDING = 1e-13


def far_reaching(columns: Array) -> Iterator[tuple[int, float]]:
    """Yield each column whose farthest row is well beyond its bulk, with half its median."""
    # Halves cannot overflow. The bulk is seen in a few rows, with gaps sorted last.
    probe = np.sort(columns[:, spaced_rows(columns.shape[1], 1000)] / 2, axis=1)
    places = np.sum(~np.isnan(probe), axis=1)[:, None] * [0.1, 0.5, 0.9]
    low, centres, high = np.take_along_axis(probe, places.astype(int), axis=1).T
    reaches = np.fmax(
        np.fmax.reduce(columns, axis=1) / 2 - centres, centres - np.fmin.reduce(columns, axis=1) / 2
    )
    for column in np.flatnonzero(
        reaches / np.sqrt(min(columns.shape[1], 400)) > high / 4 - low / 4
    ):
        yield int(column), centres[column]


def shared_codes(x: Array, counts: Array) -> Array:
    """Return the remote values, such as 99999, that several rows share."""
    probe = np.unique(x[spaced_rows(len(x), 1000)] / 2)
    if len(probe := probe[~np.isnan(probe)]) <= FARTHEST_ROWS:
        return np.empty(0)
    low, centre, high = np.quantile(probe, [0.1, 0.5, 0.9], method="nearest")
    remote = np.abs(x / 2 - centre) / REMOTE > (high - low) / 2
    values, places = np.unique(x[remote], return_inverse=True)
    return values[np.bincount(places, counts[remote], len(values)) > 1]


def leverage_weights(x: Array, half_median: float, weights: Array, counts: Array) -> Array:
    """Return Mallows's weights: one, except for rows that would decide a column's slope alone."""
    kept, distances = np.ones(len(x)), np.nan_to_num(np.abs(x / 2 - half_median))
    if (farthest := min(FARTHEST_ROWS, len(x) // 10)) and distances.any():
        far = np.argpartition(distances, -farthest)[-farthest:]
        squares = weights * (distances / distances.max()) ** 2
        own = squares[far] * np.minimum(farthest / counts[far], 1)
        squares[far] -= own
        # Among few rows, one may well hold a large share of an ordinary column's sum of squares.
        if (allowed := squares.sum() * (MOST_LEVERAGE + 100 / counts.sum())) > 0:
            kept[far] = allowed / np.maximum(own, allowed)
    return kept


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
