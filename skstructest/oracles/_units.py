"""Log densities in the units of the data, whatever transformers come before an estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_outlier_detector

from skstructest._pipelines import flattened, transformed
from skstructest._table.read import encode, open_table
from skstructest._table.template import Template
from skstructest._typing import Array
from skstructest._validation import dates_error, refuse_disguised

# Central differences over this share of a column's spread are good to about ten digits.
STEP = 1e-5
# A map is affine if it keeps to its secants to this share of each output's range.
AFFINE = 1e-7
# A Jacobian with balanced rows and columns is singular past this condition number.
SINGULAR = 1e8
NOT_INVERTIBLE = (
    "The pipeline's transformers are not a smooth one-to-one map of these rows, so its scores "
    "are no density of the data. Transform the data before the search, the same way for every "
    "candidate, or keep only imputers, encoders and invertible steps such as scalers, power "
    "transforms and full PCA."
)

Map = Callable[[Array], Array]


def log_density(estimator: Any, X: Any, *, scatter: bool = False) -> tuple[Template, Map]:
    """Return X as a template, and the estimator's log density of rows coded like its values.

    With ``scatter``, each number that encodes a label is moved at random within its cell. The
    mean score is then at most the label's log probability, and a spike on its code gains nothing.
    """
    *transformers, final = flattened(estimator)
    if not hasattr(final, "score_samples"):
        raise TypeError(f"{type(final).__name__} has no score_samples; pass a density estimator.")
    if hasattr(final, "__sklearn_tags__") and is_outlier_detector(final):
        raise TypeError(
            f"{type(final).__name__} detects outliers, and its scores are not log densities; "
            "pass a density estimator."
        )
    categories = final.schema_.categories if hasattr(final, "schema_") else []
    if not transformers:
        table = Template(X, categories)
        if table.clocks and not hasattr(final, "schema_"):  # it would take ticks for numbers
            raise dates_error(table.names[min(table.clocks)])
        return table, lambda rows: np.asarray(final.score_samples(table.build(rows)), dtype=float)

    def image(rows: Array) -> Array:
        """Return the numbers that reach the last step."""
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            result = transformed(transformers, table.build(rows))
        if categories or (hasattr(final, "schema_") and final.schema_.clocks):
            return encode(open_table(result), final.schema_)
        refuse_disguised(result)
        return np.asarray(result.toarray() if sparse.issparse(result) else result, dtype=float)

    table = Template(X)
    numbers = np.flatnonzero(table.is_number).tolist()
    table = Template(X, [j for j in numbers if _is_label(image, table, j)])
    log_jacobian, moving = _log_jacobian(image, table)
    is_code = scatter & ~moving
    is_code[categories] = False
    steps = np.zeros(len(is_code))
    steps[is_code] = [_least_gap(codes) for codes in image(table.values).T[is_code]]

    def in_data_units(rows: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            scores = log_jacobian(rows)
        # Rows outside a transformer's domain have no density.
        inside = np.isfinite(scores)
        scores[~inside] = -np.inf
        if inside.any():
            queries = transformed(transformers, table.build(rows[inside]))
            if is_code.any():
                coded = Template(queries, categories)
                moves = np.random.default_rng(0).uniform(-0.5, 0.5, coded.values.shape)
                queries = coded.build(coded.values + steps * moves)
            scores[inside] += final.score_samples(queries) + np.log(steps[is_code]).sum()
        return scores

    return table, in_data_units


def _least_gap(codes: Array) -> float:
    return float(min(np.diff(np.unique(codes[~np.isnan(codes)])), default=1))


def _filled(table: Template, rows: Array) -> Array:
    return np.where(np.isnan(rows), table.typical, rows)


def _is_label(image: Map, table: Template, column: int) -> bool:
    """Tell whether an encoder takes a column of numbers: any nudge then makes an unknown level."""
    rows = np.tile(table.typical, (3, 1))
    image(rows)  # so that a failure below is the nudge's doing
    rows[:, column] += STEP * (abs(rows[0, column]) or 1) * np.arange(3)
    try:
        known, nudged, further = np.nan_to_num(image(rows))
    except ValueError:
        return True
    return np.array_equal(nudged, further) and not np.array_equal(known, nudged)


def _log_jacobian(image: Map, table: Template) -> tuple[Map, Array]:
    """Return the log volume factor of an invertible map of the numbers, and the outputs moved."""
    rows, axes = _filled(table, table.values), np.eye(len(table.names))[table.is_number]
    if not len(axes):
        return lambda points: np.zeros(len(points)), np.zeros(image(rows).shape[1], dtype=bool)
    spreads = np.subtract(*np.quantile(rows, [0.75, 0.25], axis=0))
    spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(rows).max(axis=0), 1))
    positive = table.is_number & (rows > 0).all(axis=0)

    def derivatives(points: Array) -> Array:
        # A step never crosses zero in a positive column, which may be bound for a logarithm.
        steps = STEP * np.where(positive, np.abs(points), spreads + np.abs(points))
        sides = [(points + steps * axis, points - steps * axis) for axis in axes]
        slopes = [(image(a) - image(b)) / (a - b).sum(axis=1, keepdims=True) for a, b in sides]
        return np.stack(slopes, axis=1)

    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        secants = _affine_slopes(image, rows, spreads * table.is_number)
        jacobians = derivatives if secants is None else lambda _: secants[None]
        at_rows = jacobians(rows)
    moving = at_rows.any(axis=(0, 1))
    _check_invertible(at_rows[..., moving], may_mix=not table.is_number.all())
    only_positive = positive & _refuses(image, np.where(positive, -rows[:1], rows[:1]))

    def log_volumes(points: Array) -> Array:
        outside = (only_positive & (points <= 0)).sum(axis=1) > 0
        points = np.where(outside[:, None], rows[0], points)
        slopes, gaps = jacobians(_filled(table, points)), np.isnan(points[:, table.is_number])
        # An imputed value is scored like any other. A gap that reaches the last step is not.
        if gaps.any():
            gaps &= np.isnan(image(points)).any(axis=1, keepdims=True)
        volumes = np.empty(len(points))
        for absent in np.unique(gaps, axis=0):
            alike = (gaps == absent).all(axis=1)
            present = (slopes[alike] if secants is None else slopes)[:, ~absent]
            lengths = np.linalg.diagonal(np.linalg.qr(present.mT).R)
            volumes[alike] = np.log(np.abs(lengths)).sum(axis=1)
        return np.where(outside, -np.inf, volumes)

    return log_volumes, np.asarray(moving)


def _affine_slopes(image: Map, rows: Array, steps: Array) -> Array | None:
    """Return an affine map's Jacobian, which long secants give to full precision, or else None."""
    moving, origin = steps > 0, image(rows[:1])
    secants = (image(rows[0] + np.diag(steps)[moving]) - origin) / steps[moving, None]
    probes = np.r_[np.where(moving, rows, rows[0]), [rows[0] + steps / 2]]
    moves = image(probes) - origin
    errors = np.abs((probes - rows[0])[:, moving] @ secants - moves)
    return secants if (errors <= AFFINE * np.abs(moves).max(axis=0)).all() else None


def _refuses(image: Map, rows: Array) -> bool:
    """Tell whether the map raises on rows outside its domain, as the Box-Cox transform does."""
    try:
        image(rows)
    except ValueError:
        return True
    return False


def _check_invertible(jacobians: Array, may_mix: bool) -> None:
    """Refuse a map that loses or adds a dimension. Only mixing with encoded labels may add one."""
    added = jacobians.shape[2] - jacobians.shape[1]
    if added < 0 or (added and not may_mix):
        raise ValueError(NOT_INVERTIBLE)
    for axis in (1, 2):
        sizes = np.abs(jacobians).max(axis=axis, keepdims=True)
        if not (np.isfinite(sizes) & (sizes > 0)).all():
            raise ValueError(NOT_INVERTIBLE)
        jacobians = jacobians / sizes
    folds = not added and np.ptp(np.linalg.slogdet(jacobians).sign) > 0
    if folds or np.linalg.cond(jacobians).max() > SINGULAR:
        raise ValueError(NOT_INVERTIBLE)
