"""Scorers that put different density estimators on one scale."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.utils.metadata_routing import MetadataRequest

from skstructest._table.rows import sort_rows
from skstructest._table.template import Template
from skstructest._typing import Array
from skstructest._validation import check_weights
from skstructest.oracles._rounding import FEW_LEVELS, rounding_cells
from skstructest.oracles._units import Map, log_density

# Points in a rounding cell. Even, so that none sits on the rounded value itself.
CELL_POINTS = 16
# Across the cell of an atom, ever closer to its middle, for a spike of any width.
SPIKE_EDGES = np.r_[-np.geomspace(0.5, 1e-12, 1000), np.geomspace(1e-12, 0.5, 1000)]
# The integral of a squared density starts from this many cells of each of two kinds, which
# are halved until each is exact to this share of the total or the evaluations run out.
FIRST_CELLS, CELL_ERROR, MAX_EVALUATIONS = 100, 1e-8, 2**17
NODES, SHARES = np.polynomial.legendre.leggauss(3)
# Cells keep being halved everywhere while this much mass is missing: it may sit in spikes.
MISSING_MASS = 0.02
# A density behind a transformer can lose mass outside the transformer's range, but not half.
LEAST_MASS = 0.5

Scorer = TypeVar("Scorer", bound=Callable[..., float])


def _weight_request(owner: str) -> MetadataRequest:
    request = MetadataRequest(owner=owner)
    request.score.add_request(param="sample_weight", alias=True)
    return request


def requests_weights(scorer: Scorer) -> Scorer:
    """Make a search pass its weights under metadata routing, as it does without."""
    vars(scorer)["get_metadata_routing"] = partial(_weight_request, scorer.__name__)
    return scorer


@requests_weights
def mean_log_density(
    estimator: Any, X: Any, y: None = None, sample_weight: ArrayLike | None = None
) -> float:
    """Score a density estimator by its mean log density per held-out row.

    Pass it as ``scoring=``. A pipeline's Jacobian is included, so the score is in the units of
    ``X``. A rounded value is scored by the mean over its rounding cell, so spikes gain nothing.

    Parameters
    ----------
    estimator : fitted estimator or pipeline
        Its ``score_samples`` must return log densities.
    X : array-like or data frame of shape (n_samples, n_features)
        Held-out rows, with any text and gaps that the estimator takes. Rounding is read from
        these rows, so use at least 10 a fold.
    y : None
        Ignored.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row in the mean.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from sklearn.neighbors import KernelDensity
    >>> X = np.random.RandomState(0).normal(size=(200, 1)).round(1)
    >>> wide, narrow = (KernelDensity(bandwidth=h).fit(X[:100]) for h in (0.4, 0.001))
    >>> mean_log_density(wide, X[100:]) > mean_log_density(narrow, X[100:])
    True
    """
    table, scores = log_density(estimator, X, scatter=True)
    rows, weights = _weighted_rows(table, sample_weight)
    points, shares = _unrounded(rows, weights, table.is_number)
    if table.is_number.tolist() == [True]:
        scores = _levelled(scores, _atom_cells(rows[:, 0]))
    values = scores(points)
    # An estimator that scores the columns that are present has nothing to say of an empty row.
    skipped = np.isnan(values) & np.isnan(points[:, table.is_number]).all(axis=1)
    return float(np.average(values[~skipped], weights=shares[~skipped]))


@requests_weights
def neg_integrated_squared_error(
    estimator: Any, X: Any, y: None = None, sample_weight: ArrayLike | None = None
) -> float:
    """Score a density estimator of one column by its held-out integrated squared error.

    The score is twice the mean density at the rows, less the integral of the squared density.
    Its expectation is the true density's squared norm, which is the same for all candidates,
    less the integrated squared error. Pipelines and rounding are handled as in
    :func:`mean_log_density`.

    Parameters
    ----------
    estimator : fitted estimator or pipeline
        Its ``score_samples`` must return log densities.
    X : array-like of shape (n_samples, 1)
        Held-out rows.
    y : None
        Ignored.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row in the mean.

    Returns
    -------
    float
        Higher is better.
    """
    table, scores = log_density(estimator, X)
    if table.is_number.tolist() != [True]:
        raise ValueError(
            f"The integrated squared error takes one column of numbers; got {table.names}. "
            "Use mean_log_density for categories and for a joint density."
        )
    rows, weights = _weighted_rows(table, sample_weight)
    points, shares = _unrounded(rows, weights, table.is_number)
    cells = _atom_cells(rows[:, 0])
    scores = _levelled(scores, cells)

    def density(x: Array) -> Array:
        return np.exp(scores(x.reshape(-1, 1))).reshape(x.shape)

    return float(2 * shares @ density(points[:, 0]) - _squared_norm(density, rows[:, 0], cells))


def _weighted_rows(table: Template, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
    """Return the rows that have a weight and some value, and their weights."""
    weights = check_weights(sample_weight, len(table.values))
    weights = np.ones(len(table.values)) if weights is None else weights
    kept = (weights > 0) & ~np.isnan(table.values).all(axis=1)
    if not kept.any():
        raise ValueError("X has no value to score: every row that has weight is empty.")
    if kept.sum() < FEW_LEVELS:
        warnings.warn(
            f"Rounding cannot be recognised in {kept.sum()} held-out rows. If the data are "
            f"rounded, use folds of at least {FEW_LEVELS} rows.",
            stacklevel=3,
        )
    return table.values[kept], weights[kept]


def _unrounded(rows: Array, weights: Array, is_number: Array) -> tuple[Array, Array]:
    """Return points that fill each row's rounding cell, and their shares of the score."""
    lows, highs = rows.copy(), rows.copy()
    for j in np.flatnonzero(is_number & ~np.isnan(rows).all(axis=0)):
        present = ~np.isnan(rows[:, j])
        x = rows[present, j]
        halves = rounding_cells(x).widths / 2
        # Cells stop at the extreme values, which may be an estimator's declared bounds.
        lows[present, j], highs[present, j] = np.clip([x - halves, x + halves], x.min(), x.max())
    order, starts = sort_rows(rows.T)
    lows, highs = lows[order[starts]], highs[order[starts]]
    shares = np.add.reduceat(weights[order], starts) / weights.sum()
    if is_number.all() and not (highs > lows).any():
        return lows, shares
    # A Latin hypercube, so that the cost does not grow with the number of rounded columns.
    levels = np.tile(np.arange(0.5, CELL_POINTS) / CELL_POINTS, (rows.shape[1], 1))
    levels = np.random.default_rng(0).permuted(levels, axis=1).T
    points = lows[:, None] + (highs - lows)[:, None] * levels
    return points.reshape(-1, rows.shape[1]), np.repeat(shares / CELL_POINTS, CELL_POINTS)


def _atom_cells(x: Array) -> Array:
    """Return a row with the two ends of each atom's cell."""
    widths, is_atom = rounding_cells(x)
    return np.unique(np.c_[x - widths / 2, x + widths / 2][is_atom], axis=0)


def _levelled(scores: Map, cells: Array) -> Map:
    """Spread the estimate's mass evenly over each cell.

    A spike is the right answer to an atom, but only its mass can be judged, not its height.
    """
    offsets, shares = (SPIKE_EDGES[1:] + SPIKE_EDGES[:-1]) / 2, np.diff(SPIKE_EDGES)
    levels = [
        logsumexp(scores(cell.mean() + np.ptp(cell) * offsets[:, None]), b=shares) for cell in cells
    ]

    def levelled(points: Array) -> Array:
        result = scores(points)
        for (low, high), level in zip(cells, levels, strict=True):
            result[(low <= points[:, 0]) & (points[:, 0] <= high)] = level
        return result

    return levelled


def _squared_norm(density: Map, x: Array, jumps: Array) -> float:
    """Integrate the squared density by halving cells, which start narrow near the values ``x``."""
    inner = np.unique(np.quantile(np.unique(x), np.linspace(0, 1, FIRST_CELLS)))
    spread = np.subtract(*np.quantile(inner, [0.75, 0.25])) or abs(x[0]) or 1
    outer = spread * np.geomspace(1e-3, 1e6, FIRST_CELLS // 2)
    edges = np.unique(np.r_[inner[0] - outer, inner, jumps.ravel(), inner[-1] + outer])

    def integrate(cells: Array) -> Array:
        """Append the mass and the squared norm to each row of start and width."""
        heights = density(cells[:, :1] + cells[:, 1:] * (1 + NODES) / 2)
        masses = heights * cells[:, 1:] * SHARES / 2
        return np.c_[cells, masses.sum(axis=1), np.vecdot(masses, heights)]

    cells = integrate(np.c_[edges[:-1], np.diff(edges)])
    rough, evaluations = np.ones(len(cells), dtype=bool), 0
    while rough.any() and evaluations < MAX_EVALUATIONS:
        starts, halves = cells[rough, 0], cells[rough, 1] / 2
        parts = integrate(np.c_[np.r_[starts, starts + halves], np.tile(halves, 2)])
        errors = np.abs(parts[:, 3].reshape(2, -1).sum(axis=0) - cells[rough, 3])
        cells, evaluations = np.r_[parts, cells[~rough]], evaluations + len(NODES) * len(parts)
        mass, squared_norm = cells[:, 2:].sum(axis=0)
        rough = np.full(len(cells), mass < 1 - MISSING_MASS)
        rough[: len(parts)] |= np.tile(errors > CELL_ERROR * squared_norm, 2)
    if not LEAST_MASS < mass < 1 / (1 - 2 * MISSING_MASS):
        raise ValueError(
            f"exp(score_samples) integrates to {mass:.3g}, not 1. Either the scores are not log "
            "densities, or the estimate has spikes too narrow to find; widen its bandwidth."
        )
    return float(squared_norm)
