"""How `BlockSteinDensity` fits one column: at once, in chunks, or from shards."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skstructest._table.calendar import Calendar, fit_calendars, merge_calendars
from skstructest._table.frequencies import are_frequencies
from skstructest._table.schema import Schema
from skstructest._table.times import DATES, TIMES
from skstructest._typing import Array
from skstructest._validation import all_or_nothing
from skstructest.density._availability import no_stream, unless
from skstructest.density._options import OneColumnError, check_bounds
from skstructest.density.classic.fit import fit_classic
from skstructest.density.joint.groups import repeated_weights, without_lone_value
from skstructest.density.univariate.column import Column, wrap
from skstructest.density.univariate.fit import fit_tally
from skstructest.density.univariate.tally import Tally, merge, tally_rows


class StreamMixin:
    """Fits to one column, of which `fit` is the case of a single chunk."""

    method: str
    bounds: Any
    period: float | None
    weight_type: str
    block_parameter: float | None
    cutoff: float | None
    density_: Any
    classic_: Any
    tally_: Tally
    calendars_: dict[int, Calendar]
    bandwidth_: float | str
    schema_: Schema
    # The estimator's reader. It returns the rows, their weights and each column's bounds.
    _check_training: Callable[..., tuple[Array, Array | None, Array]]

    @unless(no_stream)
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
        rows, weights, bounds = self._check_training(X, sample_weight)
        calendars = fit_calendars(rows, weights, self.schema_.clocks)
        self.calendars_ = merge_calendars(getattr(self, "calendars_", {}), calendars)
        return self._fit_column(rows, weights, bounds)

    @unless(no_stream)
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
        if other.schema_.clocks != self.schema_.clocks:
            raise ValueError(
                "Cannot merge models that count time differently. Give both shards the same kind "
                "of column in the same time zone, with whole days in both or in neither."
            )
        self.calendars_ = merge_calendars(self.calendars_, other.calendars_)
        return self._absorb(other.tally_, check_bounds(self.bounds, self.schema_))

    def _needs_one_column(self) -> bool:
        """Tell whether the parameters ask for `_fit_column`, whatever the table is."""
        return self.method == "classic" or self.period is not None

    def _fit_column(
        self, X: Array, weights: Array | None, bounds: Array, groups: Array | None = None
    ) -> Self:
        """Fit checked rows by either method, or add them to the rows seen so far."""
        if X.shape[1] != 1 or (hasattr(self, "schema_") and self.schema_.categories):
            raise OneColumnError(
                "partial_fit, period and method='classic' take one column of numbers, but X has "
                f"{X.shape[1] if X.shape[1] > 1 else 'categories'}. Use fit, with the defaults."
            )
        kinds = {clock.kind for clock in self.schema_.clocks.values()}
        if self.period and DATES in kinds:
            raise ValueError(
                "period cannot wrap dates. Take their time of day or their day of the year first."
            )
        if self.period and self.period > 1 and TIMES in kinds:
            raise ValueError("period is in days for a column of times of day. Pass period=1.")
        x = X[:, 0]
        if self.method == "adaptive":
            if hasattr(self, "tally_") and np.isnan(x).all():
                return self
            counts = weights if weights is not None and self._are_counts(x, weights) else None
            if groups is not None:
                x = without_lone_value(x, groups)
                weights = np.ones(len(x)) if weights is None else weights
                counts = weights / repeated_weights(x, weights, groups).clip(1e-300)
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
        x, weights = x[used], weights[used]
        return len(x) > 0 and are_frequencies([x], weights, len(np.unique(x)), self.weight_type)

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


def _support(column: Column) -> float | tuple[float, float]:
    return column.period or column.bounds
