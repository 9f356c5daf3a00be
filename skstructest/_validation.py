"""Checks of parameters and weights that every estimator shares."""

from collections.abc import Callable, Collection
from functools import wraps
from math import isnan
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state, check_scalar

from skstructest._typing import Array, Seed

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Make a method that raises leave the estimator's attributes as they were."""

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(estimator).copy()
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, guarded)


def forget_fit(estimator: Any) -> None:
    """Drop the fitted attributes, so that none outlives a change of method."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def generator(random_state: Seed) -> np.random.Generator:
    """Return the random numbers of a fit. None stands for 0, so that every fit repeats."""
    seed = check_random_state(0 if random_state is None else random_state).randint(2**31)
    return np.random.default_rng(seed)


def check_workers(n_jobs: object, verbose: object) -> None:
    """Refuse an ``n_jobs`` or a ``verbose`` that joblib would misread."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    if not isinstance(verbose, bool):
        check_count("verbose", verbose, least=0)


def check_option(name: str, value: object, options: Collection[str]) -> None:
    """Refuse a parameter that is not one of the named options."""
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    """Refuse a parameter that is not True or False."""
    check_scalar(value, name, (bool, np.bool_))


def check_positive(name: str, value: Any) -> None:
    """Refuse a parameter that is not a finite number above zero."""
    _check_number(name, value, Real, min_val=0, max_val=np.inf, include_boundaries="neither")


def check_coverage(coverage: float) -> None:
    """Refuse an interval's coverage that is not a share between zero and one."""
    _check_number("coverage", coverage, Real, min_val=0, max_val=1, include_boundaries="neither")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a parameter that is not a whole number of at least ``least``."""
    _check_number(name, value, Integral, min_val=least)


def _check_number(name: str, value: Any, kind: type, **limits: Any) -> None:
    """Do as `check_scalar` does, but also refuse a bool and NaN, which it lets through."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value}.")
    if isnan(check_scalar(value, name, kind, **limits)):
        raise ValueError(f"{name} must be a number, not NaN.")


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
    """Return one finite, non-negative weight per row, or None where all rows count alike."""
    if sample_weight is None:
        return None
    refuse_disguised(sample_weight, "sample_weight")
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; pass one weight per row, ({n_rows},)."
        )
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight; use zero to leave a row out.")
    if weights.max() == 0:
        raise ValueError("Every sample_weight is zero; give some row a weight above zero.")
    if weights.max() > np.finfo(float).max / n_rows:
        raise ValueError("sample_weight is too large to add up. Rescale the weights.")
    return weights


def refuse_disguised(values: Any, name: str = "X") -> None:
    """Refuse what would silently pass for numbers: masked entries, dates and durations."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop those rows, or fill them in.")
    if isinstance(values, list | tuple):
        # Lists have no types of their own, so the first row speaks for them.
        cells = values[0] if values and np.iterable(values[0]) else values[:1]
        dtypes = [getattr(cell, "dtype", None) for cell in cells]
    else:
        dtypes = list(np.ravel(getattr(values, "dtypes", getattr(values, "dtype", ()))))
    if any(map(_is_temporal, dtypes)):
        raise dates_error(name)


def dates_error(name: str) -> TypeError:
    """Return the refusal of dates where only numbers will do."""
    return TypeError(
        f"{name!r} holds dates or durations, where numbers are needed. Convert them in a unit of "
        "your choice, such as (dates - start) / numpy.timedelta64(1, 'D')."
    )


def _is_temporal(dtype: Any) -> bool:
    """Recognise the types of numpy, pandas (within categories too) and polars."""
    if hasattr(dtype, "is_temporal"):
        return dtype.is_temporal()
    if hasattr(dtype, "categories"):
        dtype = dtype.categories.dtype
    return getattr(dtype, "kind", None) in ("m", "M")
