"""How `BlockSteinDensity` answers for some of its columns: alone, or given the others."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KernelDensity
from sklearn.utils.validation import check_is_fitted

from skstructest._table.calendar import Calendar, draw_rows
from skstructest._table.conditions import read_conditions
from skstructest._table.schema import Schema
from skstructest._typing import Array
from skstructest.density._options import check_bounds, check_within
from skstructest.density.joint.given.model import Given, as_given
from skstructest.density.joint.model import JointDensity, Marginal
from skstructest.density.univariate.column import Column

# A marginal that cannot be read off the joint density is fitted to this many of its draws.
MARGINAL_DRAWS = 25_000


class PartsMixin:
    """Marginal and conditional densities, as fitted models."""

    bounds: Any
    density_: Any
    bandwidth_: float | str
    schema_: Schema
    calendars_: dict[int, Calendar]
    n_features_in_: int
    feature_names_in_: Array
    set_params: Callable[..., Any]
    _fit_rows: Callable[..., Any]

    def marginal(self, columns: Any) -> Self:
        """Return the fitted density of some of the columns.

        Parameters
        ----------
        columns : str, int or a list of them
            Names or positions, in the order that the new model takes them.

        Returns
        -------
        BlockSteinDensity
            A fitted model. For one column of numbers it has `cdf`, `ppf` and the rest.
        """
        check_is_fitted(self)
        if isinstance(self.density_, KernelDensity):
            raise ValueError("marginal needs bandwidth='auto'. Fit those columns alone.")
        listed = np.array(columns, dtype=object).ravel()
        chosen = [self.schema_.position(column, "columns") for column in listed]
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"columns must name one or more columns, each once; got {columns!r}.")
        if isinstance(self.density_, Column):
            return deepcopy(self)
        model = self._of_columns(chosen)
        if isinstance(self.density_, Given):
            rows, weights = self.density_.weighted_rows()
            return model._fit_draws(rows[:, chosen], weights)
        if (density := self.density_.marginal(chosen)) is not None:
            model.density_ = density
            return model
        rows = self.density_.sample(MARGINAL_DRAWS, np.random.RandomState(0))
        return model._fit_draws(rows[:, chosen], None)

    def conditional(self, given: Any) -> Self:
        """Return the fitted density of the other columns, in rows that hold the given values.

        Parameters
        ----------
        given : dict
            A value for each of some columns, by name or position.

        Returns
        -------
        BlockSteinDensity
            A fitted model. For one column of numbers it has `cdf`, `ppf` and the rest.

        Examples
        --------
        >>> import numpy as np
        >>> from skstructest import BlockSteinDensity
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> law = BlockSteinDensity().fit(np.c_[x, 2 * x + noise]).conditional({0: 1.5})
        >>> round(law.mean()), round(law.std())
        (3, 1)
        """
        density, rows = self._check_given(given)
        if len(rows) > 1:
            raise ValueError(
                f"conditional takes one condition, and given has {len(rows)} rows. Call it for "
                "each, or use sample(given=...)."
            )
        if not (rest := np.flatnonzero(np.isnan(rows[0])).tolist()):
            raise ValueError("given holds every column, and so leaves none to model.")
        if density.joint.layout.totals:
            self._complete(density, rows, np.random.RandomState(0))
        model = self._of_columns(rest)
        model.density_ = density.under(rows[0])
        if model.density_.is_marginal or hasattr(model, "cdf"):
            return model.marginal(range(len(rest)))
        return model

    def _draw_given(self, given: Any, n_samples: int, rng: np.random.RandomState) -> Array:
        """Draw coded rows under one condition, or one row under each of several."""
        density, rows = self._check_given(given)
        if len(rows) == 1:
            free = {j: one for j, one in self.calendars_.items() if np.isnan(rows[0, j])}
            return draw_rows(
                lambda n: self._complete(density, rows.repeat(n, 0), rng), n_samples, free, rng
            )
        if n_samples not in (1, len(rows)):
            raise ValueError(
                f"given has {len(rows)} rows, and each gets one draw, but n_samples is "
                f"{n_samples}. Leave n_samples out, or repeat the rows."
            )
        return self._complete(density, rows, rng)

    def _complete(self, density: Given, rows: Array, rng: np.random.RandomState) -> Array:
        """Draw the gaps of coded rows, and warn of a total that they cannot reach."""
        drawn = density.complete(rows, rng)
        for j in np.flatnonzero(density.unmet_totals(rows, drawn).any(axis=0)):
            warnings.warn(
                f"{self.schema_.names[j]!r} is an exact total of other columns, and no values "
                "like theirs add up to one that is given. The result breaks that total.",
                stacklevel=2,
            )
        return drawn

    def _fit_draws(self, rows: Array, weights: Array | None) -> Self:
        """Fit coded rows that another model drew."""
        self.set_params(weight_type="frequency" if weights is None else "relative")
        bounds = check_bounds(self.bounds, self.schema_)
        return self._fit_rows(rows, weights, bounds, has_names=False)

    def _check_given(self, given: Any) -> tuple[Given, Array]:
        """Return the density, and a coded row for each condition."""
        check_is_fitted(self)
        if not isinstance(self.density_, JointDensity | Marginal | Given):
            raise ValueError(
                "given needs a model of several columns, fitted with bandwidth='auto' by release "
                "0.2.0 or later."
            )
        rows = read_conditions(given, self.schema_)
        check_within(rows, None, check_bounds(self.bounds, self.schema_), self.schema_)
        return as_given(self.density_), rows

    def _of_columns(self, chosen: list[int]) -> Self:
        """Return a model of some columns, which lacks only its density."""
        schema, bounds = self.schema_.select(chosen), check_bounds(self.bounds, self.schema_)
        model = clone(self).set_params(
            bounds=None if self.bounds is None else bounds[chosen].tolist(),
            categorical_features=schema.categories or None,
        )
        model.schema_, model.n_features_in_, model.bandwidth_ = schema, len(chosen), "auto"
        model.calendars_ = {
            place: self.calendars_[j] for place, j in enumerate(chosen) if j in self.calendars_
        }
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_[chosen]
        return model
