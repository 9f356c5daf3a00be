"""The methods that `BlockSteinDensity` has when it models one column of numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skstructest._laws.law import Law
from skstructest._table.calendar import Calendar
from skstructest._table.read import encode, open_table
from skstructest._table.schema import Schema
from skstructest._typing import Array, Seed
from skstructest._validation import check_coverage
from skstructest.density._availability import no_distribution, not_classic, unless
from skstructest.density.univariate import summaries
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.recorded import recorded_law


class DistributionMixin:
    """The distribution of one column, under scipy's names."""

    density_: Any
    classic_: Any
    schema_: Schema
    calendars_: dict[int, Calendar]
    _check_queries: Callable[..., Array]

    @property
    def atoms_(self) -> Array:
        """Each value that has a probability of its own, beside that probability."""
        if not isinstance(getattr(self, "density_", None), Column):
            raise AttributeError("atoms_ needs a model fitted to one column of numbers.")
        values, masses, _ = self.density_.atoms
        if not self.calendars_:
            return np.column_stack([values, masses])
        pairs = zip(self._recorded(values), masses, strict=True)
        return np.array(list(pairs), dtype=object).reshape(-1, 2)

    @unless(no_distribution)
    def cdf(self, X: ArrayLike) -> Array:
        """Return the probability of a value at most each of X, an array or a column."""
        return self._at(self._law().cdf, X)

    @unless(no_distribution)
    def sf(self, X: ArrayLike) -> Array:
        """Return the probability of a value above each of X, accurate far into the tail."""
        return self._at(self._law().sf, X)

    @unless(no_distribution)
    def ppf(self, q: ArrayLike) -> Array:
        """Return the least recorded values at which `cdf` reaches q, in the shape of q."""
        return self._recorded(self._law().ppf(q))

    @unless(no_distribution)
    def isf(self, q: ArrayLike) -> Array:
        """Return the least recorded values at which `sf` falls to q, in the shape of q."""
        return self._recorded(self._law().isf(q))

    @unless(no_distribution)
    def pmf(self, X: ArrayLike) -> Array:
        """Return the probability of exactly each of X. Only atoms and rounded values have any."""
        return self._at(lambda x: self._law().pmf(self._column().wrapped(x)), X)

    @unless(no_distribution)
    def logpdf(self, X: ArrayLike) -> Array:
        """Return the log of `pdf` at each of X."""
        return self._at(self._column().log_pdf, X)

    @unless(no_distribution)
    def median(self) -> Any:
        """Return the median of the values as recorded."""
        return self._recorded(self._law().median())

    @unless(no_distribution)
    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """Return the lower and the upper limit that leave equal probabilities outside."""
        low, high = self._law().interval(confidence)
        return self._recorded(low), self._recorded(high)

    @unless(no_distribution)
    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Draw one value as recorded, or an array of shape ``size``."""
        return self._recorded(self._law().rvs(size, random_state))

    @unless(no_distribution)
    def mean(self) -> Any:
        """Return the mean of the values as recorded. With a period it is the mean direction."""
        mean = summaries.mean_and_std(self._column())[0]
        if clock := self.schema_.clocks.get(0):
            return replace(clock, unit=clock.tick).values(np.array([mean]))[0]
        return mean

    @unless(no_distribution)
    def std(self) -> Any:
        """Return the standard deviation. With a period, distances take the shorter way round."""
        std = summaries.mean_and_std(self._column())[1]
        if clock := self.schema_.clocks.get(0):
            return np.array(round(std * clock.ticks_per_day), f"m8[{clock.tick}]")[()]
        return std

    @unless(no_distribution)
    def var(self) -> float:
        """Return the variance, the square of `std`. For time it is in days squared."""
        std = summaries.mean_and_std(self._column())[1]
        return std * std

    @unless(no_distribution)
    def entropy(self) -> float:
        """Return the differential entropy of `pdf`, in nats."""
        return summaries.entropy(self._column())

    @unless(no_distribution)
    def modes(self) -> Array:
        """Return the atoms and the peaks of the density, in increasing order.

        A peak that stands above its surroundings by less than 1% of the highest is left out.
        """
        modes = summaries.modes(self._column())
        return np.unique(self._recorded(modes))

    @unless(no_distribution)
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
        return self._recorded(summaries.highest_density_region(self._column(), coverage))

    @unless(not_classic)
    def signed_density(self, X: ArrayLike) -> Array:
        """Return Rigollet's raw estimate at each of X. It can be negative."""
        check_is_fitted(self)
        return self._at(lambda x: self.classic_.signed(x.astype(float)), X)

    def _column(self) -> Column:
        check_is_fitted(self)
        return self.density_

    def _law(self) -> Law:
        return recorded_law(self._column())

    def _recorded(self, x: Array) -> Array:
        """Return days as the dates or durations that the column could hold, and leave numbers."""
        if not (calendar := self.calendars_.get(0)):
            return x
        return calendar.clock.values(calendar.recorded(np.ravel(x))).reshape(np.shape(x))[()]

    def _at(self, function: Callable[[Array], Array], X: Any) -> Array:
        """Apply a function of one column's values to an array of any shape, or to a table."""
        if is_into_dataframe(X) or np.shape(X)[1:] == (1,):
            return function(self._check_queries(X)[:, 0])
        values = np.asanyarray(X)
        if type(values) is not np.ndarray or values.dtype.kind not in "iuf" or self.schema_.clocks:
            # The reader knows every kind of gap and of time. Only a series keeps its time zone.
            table = X if is_into_series(X) else values.reshape(-1, 1)
            values = encode(open_table(table), self.schema_) if values.size else np.empty(0)
        return function(values.ravel()).reshape(np.shape(X))[()]
