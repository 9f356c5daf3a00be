"""How far apart two coded tables are: in their margins, their pairs and their single rows."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.utils import gen_batches

from skstructest._table.rows import sort_rows
from skstructest._typing import Array

# Ranks are interpolated between these quantiles.
RANK_KNOTS = np.linspace(0, 1, 11)
# For pairs, a column is cut at these ranks, or into as many of its commonest levels and the rest.
PAIR_RANKS = np.array([0.2, 0.4, 0.6, 0.8])
# The classifier sees at most this many rows of each table, and this many levels of a category.
JUDGED_ROWS, JUDGED_LEVELS = 5000, 250
FOLDS = 3
# Distances are held for this many pairs of rows at a time.
BATCH_CELLS = 2**22


def ranked(X: Array, real: Array, is_level: Array) -> Array:
    """Replace numbers by their ranks among the real ones, and levels by their order of size."""
    ranks = np.zeros(X.shape)
    for out, x, own, by_level in zip(ranks.T, X.T, real.T, is_level, strict=True):
        own = np.sort(own[own == own])
        if by_level:
            # An unseen level has the code -1, and so takes the last place.
            counts = np.append(np.bincount(own.astype(int)), 0)
            out[:] = np.argsort(-counts, kind="stable").argsort()[np.nan_to_num(x).astype(int)]
        elif len(own):
            # Exact ranks would space the real rows evenly, and no fresh rows are spaced so.
            knots = np.unique(np.quantile(own, RANK_KNOTS, method="lower"))
            places = own.searchsorted(knots) + own.searchsorted(knots, "right")
            out[:] = np.interp(x, knots, places / (2 * len(own)))
    return np.where(np.isnan(X), np.nan, ranks)


def margin_distances(one: Array, other: Array, is_level: Array) -> Array:
    """Return each column's total variation over levels, or Kolmogorov's distance over numbers.

    If the shares of gaps differ by more, that counts instead.
    """
    distances = np.abs(np.isnan(one).mean(axis=0) - np.isnan(other).mean(axis=0))
    for j, (x, y) in enumerate(zip(one.T, other.T, strict=True)):
        x, y = x[x == x], y[y == y]
        if len(x) and len(y):
            places = np.unique(np.append(x, y), return_inverse=True)[1]
            errors = np.bincount(places, np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)]))
            own = np.abs(errors).sum() / 2 if is_level[j] else np.abs(errors.cumsum()).max()
            distances[j] = max(distances[j], own)
    return distances


def pair_distances(one: Array, other: Array, is_level: Array) -> Array:
    """Return the total variation between the tables' departures from independence, for ranks."""
    covariances, n_bins = [], len(PAIR_RANKS) + 2
    for ranks in (one, other):
        bins = np.where(is_level, ranks.clip(max=n_bins - 2), PAIR_RANKS.searchsorted(ranks))
        bins[np.isnan(ranks)] = n_bins - 1
        dummies = (bins[..., None] == np.arange(n_bins)).reshape(len(bins), -1)
        covariances.append(np.cov(dummies.T, ddof=0))
    differences = np.abs(covariances[0] - covariances[1])
    return differences.reshape(len(is_level), n_bins, -1, n_bins).sum(axis=(1, 3)) / 2


def detection_area(one: Array, other: Array, is_level: Array) -> float:
    """Return the area under the curve with which boosting tells shuffled tables apart."""
    n = min(len(one), len(other), JUDGED_ROWS)
    both = np.vstack([one[:n], other[:n]])
    both[:, is_level] = both[:, is_level].clip(max=JUDGED_LEVELS)
    # A column that a fold sees only as gaps cannot be binned.
    both = np.where(np.isnan(both), np.where(is_level, JUDGED_LEVELS + 1, 2), both)
    judge = HistGradientBoostingClassifier(
        max_iter=50, categorical_features=is_level, random_state=0
    )
    return float(
        cross_val_score(judge, both, np.arange(2 * n) < n, cv=FOLDS, scoring="roc_auc").mean()
    )


def copied_share(rows: Array | None, real: Array) -> float:
    """Return the share of the rows that equal a real one. Without any, each real row stands in."""
    both = real if rows is None else np.vstack([real, rows])
    order, starts = sort_rows(both.T)
    sizes, n_real = np.diff(starts, append=len(both)), np.add.reduceat(order < len(real), starts)
    if rows is None:
        return float(sizes[sizes > 1].sum() / len(real))
    return float((sizes - n_real)[n_real > 0].sum() / len(rows))


def nearest_distances(rows: Array, real: Array, is_level: Array, *, skip: int = 0) -> Array:
    """Return Gower's distance from each row of ranks to its nearest real row but ``skip``."""

    def parts(ranks: Array) -> tuple[Array, Array]:
        # A gap has the middle rank, and differs from any value as one level does from another.
        levels = np.c_[np.nan_to_num(ranks[:, is_level], nan=-1), np.isnan(ranks[:, ~is_level])]
        return np.nan_to_num(ranks[:, ~is_level], nan=0.5), levels.T.astype(np.int32, order="C")

    (numbers, levels), (real_numbers, real_levels) = parts(rows), parts(real)
    nearest = np.empty(len(rows))
    for batch in gen_batches(len(rows), BATCH_CELLS // len(real) + 1):
        # Counting in narrow integers is many times faster than scipy's Hamming distance.
        differences = np.zeros((len(rows[batch]), len(real)), np.min_scalar_type(len(levels)))
        for own, others in zip(levels[:, batch], real_levels, strict=True):
            differences += own[:, None] != others
        distances = differences / len(is_level)
        distances += cdist(real_numbers, numbers[batch], "cityblock").T / len(is_level)
        nearest[batch] = np.partition(distances, skip)[:, skip]
    return nearest
