"""Log densities in the units of the data, whatever transformers come before an estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.utils import check_array

from skstructest._pipelines import flattened
from skstructest._typing import Array

# Central differences over this share of a column's spread are good to about ten digits.
STEP = 1e-5
# A map is affine if it keeps to its secants to this share of each output's range.
AFFINE = 1e-7
# A Jacobian with balanced rows and columns is singular past this condition number.
SINGULAR = 1e8
NOT_INVERTIBLE = (
    "The pipeline's transformers are not a smooth one-to-one map of these rows, so its scores "
    "are no density of the data. Transform the data before the search, the same way for every "
    "candidate, or keep only invertible steps such as scalers, power transforms and full PCA."
)

Map = Callable[[Array], Array]


def log_density(estimator: Any, X: Any) -> Map:
    """Return the estimator's log density as a function of arrays of rows like those of ``X``."""
    *transformers, final = flattened(estimator)
    if not hasattr(final, "score_samples"):
        raise TypeError(f"{type(final).__name__} has no score_samples; pass a density estimator.")
    if hasattr(final, "__sklearn_tags__") and is_outlier_detector(final):
        raise TypeError(
            f"{type(final).__name__} detects outliers, and its scores are not log densities; "
            "pass a density estimator."
        )

    def as_input(rows: Array) -> Any:
        # Estimators that were fitted to a data frame expect its column names.
        if hasattr(X, "columns"):
            return type(X)(dict(zip(X.columns, rows.T, strict=True)))
        return rows

    def transform(rows: Array) -> Any:
        result = as_input(rows.copy())  # a transformer with copy=False would overwrite them
        for transformer in transformers:
            result = transformer.transform(result)
        return result

    if not transformers:
        return lambda rows: np.asarray(final.score_samples(as_input(rows)), dtype=float)
    log_jacobian = _log_jacobian(
        lambda rows: check_array(transform(rows), dtype=float, ensure_all_finite=False),
        check_array(X, dtype=float),
    )

    def in_data_units(rows: Array) -> Array:
        # Rows outside a transformer's domain have no density.
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            scores = log_jacobian(rows)
        inside = np.isfinite(scores)
        scores[~inside] = -np.inf
        if inside.any():
            scores[inside] += final.score_samples(transform(rows[inside]))
        return scores

    return in_data_units


def _log_jacobian(transform: Map, rows: Array) -> Map:
    """Check that the map is invertible on the rows, and return its log volume factor."""
    images = transform(rows)
    if images.shape != rows.shape:
        raise ValueError(NOT_INVERTIBLE)
    spreads = np.subtract(*np.quantile(rows, [0.75, 0.25], axis=0))
    spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(rows).max(axis=0), 1))

    # Long secants give an affine map's Jacobian to full precision, once for all rows.
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        secants = (transform(rows[0] + np.diag(spreads)) - images[0]) / spreads[:, None]
        probes = np.r_[rows, [rows[0] + spreads / 2]]
        moves = transform(probes) - images[0]
        errors = np.abs((probes - rows[0]) @ secants - moves)
    if (errors <= AFFINE * np.abs(moves).max(axis=0)).all():
        _check_invertible(secants[None])
        return lambda points: np.full(len(points), np.linalg.slogdet(secants).logabsdet)

    positive = (rows > 0).all(axis=0)

    def jacobians(points: Array) -> Array:
        # A step never crosses zero in a positive column, which may be bound for a logarithm.
        steps = STEP * np.where(positive, np.abs(points), spreads + np.abs(points))
        columns = []
        for column, axis in enumerate(np.eye(rows.shape[1])):
            above, below = points + steps * axis, points - steps * axis
            run = (above - below)[:, [column]]
            columns.append((transform(above) - transform(below)) / run)
        return np.stack(columns, axis=1)

    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        _check_invertible(jacobians(rows))
    only_positive = positive & _refuses(transform, np.where(positive, -rows[:1], rows[:1]))

    def log_volumes(points: Array) -> Array:
        outside = (only_positive & (points <= 0)).sum(axis=1) > 0
        volumes = np.linalg.slogdet(jacobians(np.where(outside[:, None], rows[0], points)))
        return np.where(outside, -np.inf, volumes.logabsdet)

    return log_volumes


def _refuses(transform: Map, rows: Array) -> bool:
    """Tell whether the map raises on rows outside its domain, as the Box-Cox transform does."""
    try:
        with np.errstate(invalid="ignore"):
            transform(rows)
    except ValueError:
        return True
    return False


def _check_invertible(jacobians: Array) -> None:
    for axis in (1, 2):
        sizes = np.abs(jacobians).max(axis=axis, keepdims=True)
        if not (np.isfinite(sizes) & (sizes > 0)).all():
            raise ValueError(NOT_INVERTIBLE)
        jacobians = jacobians / sizes
    folds = np.ptp(np.linalg.slogdet(jacobians).sign) > 0
    if folds or np.linalg.cond(jacobians).max() > SINGULAR:
        raise ValueError(NOT_INVERTIBLE)
