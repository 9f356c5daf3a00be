"""Checks of `BlockSteinDensity`'s parameters. What a method cannot honour is refused."""

from typing import Any

import numpy as np
from sklearn.neighbors import KernelDensity
from sklearn.utils import check_random_state

from skstructest._table.rows import WEIGHT_TYPES
from skstructest._typing import Array
from skstructest._validation import check_option, check_positive

EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")
KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")
TREE_HINTS = ("algorithm", "atol", "rtol", "breadth_first", "leaf_size")


class OneColumnError(ValueError, NotImplementedError):
    """Several columns were passed to a method for one.

    scikit-learn recognises the second base class as an estimator's way to decline a stream.
    """


def is_automatic(bandwidth: object) -> bool:
    """Tell whether a bandwidth asks for Stein's rule."""
    return isinstance(bandwidth, str) and bandwidth == "auto"


def kernel_density(params: dict[str, Any]) -> KernelDensity:
    """Return the `KernelDensity` that has the same arguments."""
    return KernelDensity(**{name: params[name] for name in KernelDensity().get_params()})


def check_parameters(params: dict[str, Any]) -> None:
    """Refuse bad parameters, and any that would have to be ignored."""
    check_option("method", params["method"], ("adaptive", "classic"))
    check_option("weight_type", params["weight_type"], WEIGHT_TYPES)
    check_random_state(params["random_state"])
    classic, bandwidth = params["method"] == "classic", params["bandwidth"]
    for name in ("block_parameter", "cutoff"):
        if params[name] is not None and not classic:
            raise ValueError(f"{name} belongs to method='classic'. Set that, or leave {name} out.")
    if params["bounds"] is not None and (classic or not is_automatic(bandwidth)):
        raise ValueError("bounds need method='adaptive' and bandwidth='auto', the defaults.")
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
    KernelDensity(**{name: params[name] for name in TREE_HINTS}).fit([[0.0]])


def check_bounds(bounds: Any, n_columns: int) -> Array:
    """Return one (low, high) row per column, with infinities for open sides."""
    pairs = np.array([(None, None)] * n_columns if bounds is None else bounds, dtype=object)
    if pairs.shape != (n_columns, 2) and (pairs.shape, n_columns) != ((2,), 1):
        raise ValueError(
            f"bounds must hold one (low, high) pair for each of the {n_columns} column(s), "
            f"with None for an open side; got {bounds!r}."
        )
    pairs = pairs.reshape(n_columns, 2)
    try:
        limits = np.where(np.vectorize(lambda end: end is None)(pairs), (-np.inf, np.inf), pairs)
        limits = limits.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"bounds must hold numbers or None; got {bounds!r}.") from error
    if not (limits[:, 0] < limits[:, 1]).all():
        raise ValueError(f"Each low in bounds must be below its high; got {bounds!r}.")
    return limits


def check_within(X: Array, weights: Array | None, bounds: Array) -> None:
    """Refuse rows that have weight and lie outside the bounds."""
    for column in np.flatnonzero(np.isfinite(bounds).any(axis=1)):
        x, (low, high) = X[:, column], bounds[column]
        outside = x[((x < low) | (x > high)) & (True if weights is None else weights > 0)]
        if len(outside):
            raise ValueError(
                f"Column {column} holds {outside[0]!s}, outside its bounds ({low}, {high}). "
                "Widen the bounds or remove such rows."
            )
