"""What the additive regressor and classifier share: fitting their terms, and reporting them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skstructest._parallel import Workers
from skstructest._typing import Array
from skstructest._validation import check_coverage, check_option
from skstructest.regression._base import IndexEstimator
from skstructest.regression._steering import read_steering
from skstructest.regression._summary import IndexSummary, column_names, ranked_columns, stacked
from skstructest.regression.index.additive_fit import fit_additive_indices
from skstructest.regression.index.family import LINK_FUNCTIONS
from skstructest.regression.index.inference.summary import limits
from skstructest.regression.index.inference.term_tests import REMAINDER, Columns, contributions
from skstructest.regression.index.model import multinomial_inputs
from skstructest.regression.index.prepare import with_calendar
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.terms.calendar import Cycle, find_cycles, with_cycles


class AdditiveIndexEstimator(IndexEstimator):
    """The terms' contributions and their summary, for one model or one for each class.

    The models read the cycles of any dates as further columns, after those of X, and then
    the values of any remainder.
    """

    link_function: str
    cycles_: tuple[Cycle, ...]
    is_multinomial_: bool
    remainder_: Remainder | None

    def explain(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return each term's contribution to each row's index.

        With ``intercept_`` they add up to ``transform(X)``, which `link` turns into the prediction.
        Each curve and pair averages zero over the training rows. The links of three or more classes
        give probabilities against the rest, which `predict_proba` rescales to add up to one.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return the standard errors too.

        Returns
        -------
        ndarray of shape (n_samples, n_terms), or two of them
            Columns follow ``term_names_``. Three or more classes add a last axis.
        """
        parts = self._contributions(self._queries(X), return_std)
        return (parts[0], parts[1]) if return_std else parts[0]

    def summary(self, feature_names: Any = None, coverage: float = 0.95) -> IndexSummary:
        """Return each term's importance, degrees of freedom and test, and any one-number effects.

        Parameters
        ----------
        feature_names : list of str or fitted Pipeline, optional
            Names for the columns of X, or the pipeline that made them.
        coverage : float, default=0.95
            The confidence level of the limits.

        Returns
        -------
        IndexSummary
            A dictionary of columns that prints as a table and that `pandas.DataFrame` accepts.
        """
        check_is_fitted(self, "fits_")
        check_coverage(coverage)
        names = self._names(column_names(feature_names, self.schema_.names))
        tables = [
            {
                "term": _term_names(tests.terms, names),
                "importance": tests.importance,
                "degrees_of_freedom": tests.degrees_of_freedom,
                "p_value": tests.p_value,
                "effect_of": np.where(
                    np.isnan(tests.marginal_effect),
                    "",
                    _term_names(tests.terms, names) + tests.suffixes,
                ),
                **limits(
                    "marginal_effect",
                    tests.marginal_effect,
                    tests.marginal_effect_error,
                    tests.dof,
                    coverage,
                ),
            }
            for tests in (fit.tests for fit in self.fits_)
        ]
        if self.remainder_:
            used = ranked_columns(self.remainder_.column_shares, names)
            for table, fit in zip(tables, self.fits_, strict=True):
                is_own = np.array([term == REMAINDER for term in fit.tests.terms])
                table["remainder_share"] = np.where(is_own, fit.remainder_share, np.nan)
                table["remainder_columns"] = np.where(is_own, used, "")
        return stacked(tables, self)

    @property
    def _terms(self) -> tuple[Columns, ...]:
        terms = dict.fromkeys(term for fit in self.fits_ for term in fit.tests.terms)
        return tuple(sorted(terms, key=REMAINDER.__eq__))

    @property
    def _sources(self) -> list[int]:
        return [*super()._sources, *(cycle.column for cycle in self.cycles_)]

    def _names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return *names, *(f"{names[cycle.column]} ({cycle.name})" for cycle in self.cycles_)

    def _queries(self, X: ArrayLike) -> Any:
        queries = super()._queries(X)
        queries = with_cycles(queries.T, self.cycles_).T if self.cycles_ else queries
        if self.remainder_ is None:
            return queries
        return self.remainder_.appended_to(queries, Workers(self.n_jobs))

    def _link_inputs(self, indices: list[Array]) -> list[Array]:
        if not self.is_multinomial_:
            return indices
        return list(multinomial_inputs(self._models, np.vstack(indices))[:, None])

    def _contributions(self, queries: Any, with_errors: bool) -> Array:
        parts = [contributions(model, self._terms, queries, with_errors) for model in self._models]
        return parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)

    def _fit_terms(self, samples: list[Sample], loss: str) -> None:
        check_option("link_function", self.link_function, LINK_FUNCTIONS)
        schema, self.is_multinomial_ = self.schema_, len(samples) > 1
        steering = read_steering(self.get_params(), schema)
        if steering.signs and self.is_multinomial_:
            raise ValueError(
                "monotonic_cst needs two classes, since not all of three can rise together."
            )
        # Cycles would break a date's monotonic constraint, or the period that the user gave it.
        steered = {*steering.signs, *steering.periods}
        clocks = {j: clock for j, clock in schema.clocks.items() if j not in steered}
        self.cycles_ = find_cycles(samples[0].values, clocks)
        added = dict(enumerate(self.cycles_, len(schema.names)))
        periods = {j: cycle.period for j, cycle in added.items() if not cycle.levels}
        fits, self.remainder_ = fit_additive_indices(
            with_calendar(samples, self.cycles_, schema.clocks),
            (*schema.levels, *(cycle.levels for cycle in self.cycles_)),
            loss,
            self.link_function,
            replace(steering, periods=steering.periods | periods),
        )
        self.fits_ = tuple(fits)
        columns = [tuple(self._sources[j] for j in term) for term in self._terms]
        if self.remainder_:
            read = self.remainder_.coordinates.columns
            columns[-1] = tuple(sorted({self._sources[j] for j in read}))
        self.term_columns_ = tuple(columns)
        self.term_names_ = _term_names(self._terms, self._names(schema.names))
        intercepts = np.concatenate([-model.origins / model.lengths for model in self._models])
        self.intercept_ = float(intercepts[0]) if len(intercepts) == 1 else intercepts


def _term_names(terms: tuple[Columns, ...], names: tuple[str, ...]) -> Array:
    joined = (" & ".join(names[column] for column in term) for term in terms)
    return np.where([term == REMAINDER for term in terms], "remainder", np.fromiter(joined, object))
