"""Checks of `BlockSteinDensity`'s parameters. What a method cannot honour is refused."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import KernelDensity
from sklearn.utils import check_random_state

from skstructest._table import columns
from skstructest._table.rows import WEIGHT_TYPES
from skstructest._table.schema import Schema
from skstructest._table.times import Clock, clock_of, is_temporal
from skstructest._typing import Array
from skstructest._validation import check_option, check_positive, check_weights, check_workers

EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")
KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")
TREE_HINTS = {"algorithm": "auto", "atol": 0, "rtol": 0, "breadth_first": True, "leaf_size": 40}
# Each component of a mixture holds a full covariance matrix, which takes 32 MB at this width.
MAX_COLUMNS = 2000


class OneColumnError(ValueError, NotImplementedError):
    """Several columns were passed to a method for one.

    scikit-learn recognises the second base class as an estimator's way to decline a stream.
    """


def is_automatic(bandwidth: object) -> bool:
    """Tell whether a bandwidth asks for Stein's rule."""
    return isinstance(bandwidth, str) and bandwidth == "auto"


def kernel_density(params: Mapping[str, Any]) -> KernelDensity:
    """Return the `KernelDensity` that has the same arguments."""
    return KernelDensity(**{name: params[name] for name in KernelDensity().get_params()})


def check_parameters(params: Mapping[str, Any]) -> None:
    """Refuse bad parameters, and any that would have to be ignored."""
    check_option("method", params["method"], ("adaptive", "classic"))
    check_option("weight_type", params["weight_type"], WEIGHT_TYPES)
    check_random_state(params["random_state"])
    check_workers(params["n_jobs"], params["verbose"])
    classic, bandwidth = params["method"] == "classic", params["bandwidth"]
    for name in ("block_parameter", "cutoff"):
        if params[name] is not None and not classic:
            raise ValueError(f"{name} belongs to method='classic'. Set that, or leave {name} out.")
    for name in ("bounds", "categorical_features"):
        if params[name] is not None and (classic or not is_automatic(bandwidth)):
            raise ValueError(f"{name} need method='adaptive' and bandwidth='auto', the defaults.")
    if params["period"] is not None:
        check_positive("period", params["period"])
        if classic or not is_automatic(bandwidth) or params["bounds"] is not None:
            raise ValueError("period needs the default method and bandwidth, and no bounds.")
    if isinstance(bandwidth, str):
        check_option("A named bandwidth", bandwidth, ("auto", "scott", "silverman"))
    if not is_automatic(bandwidth):
        if classic:
            raise ValueError("method='classic' has no bandwidth. Leave one of the two out.")
        return
    check_option("kernel", params["kernel"], KERNELS)
    honoured = {
        "kernel": params["kernel"] == "gaussian",
        "metric": str(params["metric"]) in EUCLIDEAN,
        "metric_params": params["metric_params"] in (None, {}, {"p": 2}),
    }
    for name in (name for name, fine in honoured.items() if not fine):
        raise ValueError(
            f"{name}={params[name]!r} needs a bandwidth: pass a number, 'scott' or 'silverman'. "
            f"With bandwidth='auto', leave {name} out."
        )
    # The hints change nothing, but a mistake in one should not wait for a bandwidth to show.
    hints = {name: params[name] for name, usual in TREE_HINTS.items() if params[name] is not usual}
    if hints:
        KernelDensity(**hints).fit([[0.0]])


def check_bounds(bounds: Any, schema: Schema) -> Array:
    """Return one (low, high) row per column, with infinities for open sides."""
    limits = np.full((len(schema.names), 2), (-np.inf, np.inf))
    if bounds is None:
        return limits
    if isinstance(bounds, Mapping):
        pairs = {schema.position(column, "bounds"): pair for column, pair in bounds.items()}
    elif isinstance(bounds, Collection) and not any(map(np.iterable, bounds)) and len(bounds) == 2:
        # One pair is for all the columns of its own kind.
        kind = next((clock_of(end).kind for end in bounds if is_temporal(end)), None)
        kinds = {j: clock.kind for j, clock in schema.clocks.items()}
        free = [j for j, levels in enumerate(schema.levels) if levels is None]
        pairs = dict.fromkeys([j for j in free if kinds.get(j) == kind] or free, bounds)
    elif isinstance(bounds, Collection) and len(bounds) == len(limits):
        pairs = dict(enumerate(bounds))
    else:
        raise ValueError(
            f"bounds must be one (low, high) pair, a pair for each of the {len(limits)} column(s) "
            f"or a dict of pairs by name, with None for an open side; got {bounds!r}."
        )
    for column, pair in pairs.items():
        limits[column] = _check_pair(pair, schema.names[column], schema.clocks.get(column))
        if schema.levels[column] is not None and np.isfinite(limits[column]).any():
            raise ValueError(
                f"bounds limit {schema.names[column]!r}, which holds categories. Leave it out."
            )
    return limits


def check_within(X: Array, weights: Array | None, bounds: Array, schema: Schema) -> None:
    """Refuse rows that have weight and lie outside the bounds."""
    for column in np.flatnonzero(np.isfinite(bounds).any(axis=1)).tolist():
        x, (low, high) = X[:, column], bounds[column]
        outside = x[((x < low) | (x > high)) & (True if weights is None else weights > 0)]
        if len(outside):
            clock, shown = schema.clocks.get(column), np.array([outside[0], low, high], dtype=float)
            value, low, high = clock.values(shown) if clock else shown
            raise ValueError(
                f"Column {schema.names[column]!r} holds {value}, outside its bounds "
                f"({low}, {high}). Widen the bounds or remove such rows."
            )


def check_width(X: Array) -> Array:
    """Refuse a table with more columns than a covariance matrix can hold."""
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has {X.shape[1]:,} columns, and a joint density takes at most {MAX_COLUMNS:,}. "
            "Reduce them first, for example with PCA."
        )
    return X


def weights_of_rows_with_cells(table: Array, sample_weight: ArrayLike | None) -> Array | None:
    """Give no weight to rows without any cell, which say nothing of any column."""
    weights, has_cells = check_weights(sample_weight, len(table)), ~np.isnan(table).all(axis=1)
    if has_cells.all():
        return weights
    weights = np.where(has_cells, 1.0 if weights is None else weights, 0)
    if not weights.any():
        raise ValueError("X holds no value that has weight, only gaps (NaN). Pass some rows.")
    return weights


def refuse_gaps(X: Array, schema: Schema) -> None:
    """Refuse gaps, which a kernel and the classic rule cannot take."""
    for column in np.flatnonzero(np.isnan(X).any(axis=0)):
        raise ValueError(
            f"Column {schema.names[column]!r} holds gaps (NaN), which need bandwidth='auto' and "
            "method='adaptive', the defaults. Use those, or drop the rows."
        )


def _check_pair(pair: Any, name: str, clock: Clock | None) -> tuple[float, float]:
    pair = (None, None) if pair is None else pair
    if not isinstance(pair, Collection) or len(pair) != 2:
        raise ValueError(f"The bounds of {name!r} must be one (low, high) pair; got {pair!r}.")

    def as_number(end: Any, open_end: float) -> float:
        if clock and is_temporal(end):
            return float(columns.days(name, columns.from_objects(name, [end]), clock)[0])
        try:
            return float(open_end if end is None else end)
        except (TypeError, ValueError) as error:
            held = clock.kind if clock else "numbers"
            raise TypeError(f"bounds must hold {held} or None; got {pair!r}.") from error

    low, high = map(as_number, pair, (-np.inf, np.inf))
    if not low < high:
        raise ValueError(f"Each low in bounds must be below its high; got {pair!r} for {name!r}.")
    return low, high
