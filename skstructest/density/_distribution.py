"""The methods that `BlockSteinDensity` has when it models one column of numbers."""

from collections.abc import Callable
from functools import wraps
from types import MethodType
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skstructest._table.read import encode, open_table
from skstructest._table.rows import are_frequencies
from skstructest._table.schema import Schema
from skstructest._typing import Array
from skstructest._validation import all_or_nothing, check_coverage
from skstructest.density._options import OneColumnError, check_bounds, is_automatic
from skstructest.density.classic.fit import fit_classic
from skstructest.density.univariate import summaries
from skstructest.density.univariate.column import Column, wrap
from skstructest.density.univariate.fit import fit_tally
from skstructest.density.univariate.tally import Tally, merge, tally_rows

Method = TypeVar("Method", bound=Callable[..., Any])


class _Conditional:
    """A method that some models lack. Unlike ``available_if``, its own message says why."""

    def __init__(self, method: Callable[..., Any], obstacle: Callable[[Any], str | None]) -> None:
        self.method, self.obstacle = method, obstacle
        wraps(method)(self)  # type: ignore[arg-type]

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self.method
        if reason := self.obstacle(model):
            raise AttributeError(f"{self.method.__name__} {reason}")
        return MethodType(self.method, model)


def _unless(obstacle: Callable[[Any], str | None]) -> Callable[[Method], Method]:
    def decorate(method: Method) -> Method:
        return cast(Method, _Conditional(method, obstacle))

    return decorate


def _no_distribution(model: Any) -> str | None:
    if not is_automatic(getattr(model, "bandwidth_", model.bandwidth)):
        return "needs bandwidth='auto'. A fixed bandwidth gives the methods of KernelDensity."
    if (n_columns := getattr(model, "n_features_in_", 1)) != 1:
        return (
            f"needs a model of one column, and this one has {n_columns}. "
            "Fit that column alone, or take it with marginal."
        )
    if hasattr(model, "schema_") and model.schema_.categories:
        return "needs one column of numbers, and this one holds categories. Use pdf."
    return None


def _no_stream(model: Any) -> str | None:
    if model.method != "adaptive" or not is_automatic(model.bandwidth):
        return "needs method='adaptive' and bandwidth='auto'."
    return _no_distribution(model)


def _not_classic(model: Any) -> str | None:
    fitted = hasattr(model, "density_")
    if not (hasattr(model, "classic_") if fitted else model.method == "classic"):
        return "needs a fit with method='classic'."
    return None


class OneColumnMixin:
    """The distribution of one column, under scipy's names, and fits to a stream."""

    method: str
    bounds: Any
    period: float | None
    weight_type: str
    block_parameter: float | None
    cutoff: float | None
    density_: Any
    tally_: Tally
    bandwidth_: float | str
    schema_: Schema
    # The estimator's readers. The first returns the rows, their weights and each column's bounds.
    _check_training: Callable[..., tuple[Array, Array | None, Array]]
    _check_queries: Callable[..., Array]

    @property
    def atoms_(self) -> Array:
        """Each value that has a probability of its own, beside that probability."""
        if not isinstance(getattr(self, "density_", None), Column):
            raise AttributeError("atoms_ needs a model fitted to one column of numbers.")
        return np.column_stack(self.density_.atoms[:2])

    @_unless(_no_distribution)
    def cdf(self, X: ArrayLike) -> Array:
        """Return the probability of a value at most each of X, a number, 1-D array or column."""
        return self._at(self._column().cdf, X)

    @_unless(_no_distribution)
    def sf(self, X: ArrayLike) -> Array:
        """Return the probability of a value above each of X, accurate far into the tail."""
        return self._at(self._column().sf, X)

    @_unless(_no_distribution)
    def ppf(self, q: ArrayLike) -> Array:
        """Return the quantiles at probabilities q, in the shape of q. It inverts `cdf`."""
        return _at_levels(self._column().ppf, q)

    @_unless(_no_distribution)
    def isf(self, q: ArrayLike) -> Array:
        """Return the values exceeded with probabilities q, in the shape of q. It inverts `sf`."""
        return _at_levels(self._column().isf, q)

    @_unless(_no_distribution)
    def mean(self) -> float:
        """Return the mean of the values as recorded. With a period it is the mean direction."""
        return summaries.mean_and_std(self._column())[0]

    @_unless(_no_distribution)
    def std(self) -> float:
        """Return the standard deviation. With a period, distances take the shorter way round."""
        return summaries.mean_and_std(self._column())[1]

    @_unless(_no_distribution)
    def var(self) -> float:
        """Return the variance, the square of `std`."""
        std = self.std()
        return std * std

    @_unless(_no_distribution)
    def entropy(self) -> float:
        """Return the differential entropy of `pdf`, in nats."""
        return summaries.entropy(self._column())

    @_unless(_no_distribution)
    def modes(self) -> Array:
        """Return the atoms and the peaks of the density, in increasing order.

        A peak that stands above its surroundings by less than 1% of the highest is left out.
        """
        return summaries.modes(self._column())

    @_unless(_no_distribution)
    def highest_density_region(self, coverage: float = 0.95) -> Array:
        """Return the shortest set of intervals that holds a share of the probability.

        Parameters
        ----------
        coverage : float, default=0.95
            The share, between 0 and 1. An atom is held whole, so the region may hold more.

        Returns
        -------
        ndarray of shape (n_intervals, 2)
            The ends of each interval, in increasing order. They are equal for a lone atom.
        """
        check_coverage(coverage)
        return summaries.highest_density_region(self._column(), coverage)

    @_unless(_not_classic)
    def signed_density(self, X: ArrayLike) -> Array:
        """Return Rigollet's raw estimate at each of X. It can be negative."""
        check_is_fitted(self)
        return self._at(lambda x: self.classic_.signed(x.astype(float)), X)

    @_unless(_no_stream)
    @all_or_nothing
    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a chunk of one column to the rows seen so far, in bounded memory.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1)
            The chunk. If it is refused, the model stays as it was.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, on the same scale in every chunk. None gives each row a weight of one.

        Returns
        -------
        self
        """
        return self._fit_column(*self._check_training(X, sample_weight))

    @_unless(_no_stream)
    @all_or_nothing
    def merge(self, other: Self) -> Self:
        """Add the rows that another model of the same column has seen.

        Parameters
        ----------
        other : BlockSteinDensity
            A model fitted to another shard, with the same bounds and period. It is not changed.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        if not hasattr(other, "tally_"):
            raise ValueError(
                "merge needs a BlockSteinDensity fitted to one column, with the default method "
                f"and bandwidth; got {other!r}."
            )
        names = [getattr(model, "feature_names_in_", None) for model in (self, other)]
        if names[0] is not None and names[1] is not None and names[0] != names[1]:
            raise ValueError(f"Cannot merge models of two columns, {names[0]} and {names[1]}.")
        if _support(other.density_) != _support(self.density_):
            raise ValueError(
                "Cannot merge models whose bounds or periods differ. Give both the same."
            )
        return self._absorb(other.tally_, check_bounds(self.bounds, self.schema_))

    def _needs_one_column(self) -> bool:
        """Tell whether the parameters ask for `_fit_column`, whatever the table is."""
        return self.method == "classic" or self.period is not None

    def _fit_column(self, X: Array, weights: Array | None, bounds: Array) -> Self:
        """Fit checked rows by either method, or add them to the rows seen so far."""
        if X.shape[1] != 1 or (hasattr(self, "schema_") and self.schema_.categories):
            raise OneColumnError(
                "partial_fit, period and method='classic' take one column of numbers, but X has "
                f"{X.shape[1] if X.shape[1] > 1 else 'categories'}. Use fit, with the defaults."
            )
        x = X[:, 0]
        if self.method == "adaptive":
            if hasattr(self, "tally_") and np.isnan(x).all():
                return self
            counts = weights if weights is not None and self._are_counts(x, weights) else None
            x = x if self.period is None else wrap(x, self.period)
            return self._absorb(tally_rows(x, weights, counts), bounds)
        present = ~np.isnan(x)
        self.classic_ = fit_classic(
            x[present].astype(float),
            None if weights is None else weights[present],
            block_parameter=self.block_parameter,
            cutoff=self.cutoff,
            weight_type=self.weight_type,
        )
        self.density_, self.bandwidth_ = Column(self.classic_.curve), "auto"
        self.block_edges_ = self.classic_.block_edges
        self.block_weights_ = self.classic_.block_weights
        return self

    def _are_counts(self, x: Array, weights: Array) -> bool:
        """Tell whether a chunk is a frequency table. A short one can look so by chance."""
        if self.weight_type == "auto" and hasattr(self, "tally_") and self.tally_.is_relative:
            return False
        used = (weights > 0) & ~np.isnan(x)
        n_distinct = len(np.unique(x[used]))
        return n_distinct > 0 and are_frequencies(weights[used], n_distinct, self.weight_type)

    def _absorb(self, tally: Tally, bounds: Array) -> Self:
        limits = float(bounds[0, 0]), float(bounds[0, 1])
        if hasattr(self, "density_"):
            if not hasattr(self, "tally_") or _support(self.density_) != (self.period or limits):
                raise ValueError(
                    "This model cannot resume: it is a marginal, or its method, bounds or period "
                    "changed in mid-stream. Call fit to restart."
                )
            tally = merge(self.tally_, tally)
        self.tally_, self.bandwidth_ = tally, "auto"
        self.density_ = fit_tally(tally, limits, self.period)
        return self

    def _column(self) -> Column:
        check_is_fitted(self)
        return self.density_

    def _at(self, function: Callable[[Array], Array], X: Any) -> Array:
        """Apply a function of one column's values to a number, a 1-D array or a table."""
        if np.ndim(X) > 1:
            return function(self._check_queries(X)[:, 0])
        values = np.asanyarray(X)
        if type(values) is not np.ndarray or values.dtype.kind not in "iuf":
            # The reader knows every kind of gap, and refuses dates and text.
            values = encode(open_table(values.reshape(-1, 1)), Schema.of_numbers(1))
        return function(values.ravel()).reshape(np.shape(X))[()]


def _support(column: Column) -> float | tuple[float, float]:
    return column.period or column.bounds


def _at_levels(function: Callable[[Array], Array], q: ArrayLike) -> Array:
    q = np.asarray(q)
    q = q if q.dtype.kind == "f" else q.astype(float)
    if not ((q >= 0) & (q <= 1)).all():
        raise ValueError("q must hold probabilities, from 0 to 1.")
    return function(q.ravel()).reshape(q.shape)[()]
