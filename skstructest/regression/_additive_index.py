"""What the additive regressor and classifier share: fitting their terms, and reporting them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skstructest._parallel import Workers
from skstructest._typing import Array
from skstructest._validation import check_coverage, check_option
from skstructest.regression._explanation import TermsEstimator
from skstructest.regression._steering import read_steering
from skstructest.regression._summary import IndexSummary, column_names, ranked_columns, stacked
from skstructest.regression.index.additive_fit import fit_additive_indices
from skstructest.regression.index.family import LINK_FUNCTIONS
from skstructest.regression.index.inference.summary import limits
from skstructest.regression.index.inference.term_tests import REMAINDER, Columns
from skstructest.regression.index.model import multinomial_inputs
from skstructest.regression.index.prepare import with_calendar
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.terms.calendar import Cycle, find_cycles, with_cycles


class AdditiveIndexEstimator(TermsEstimator):
    """The terms and their summary, for one model or one for each class.

    The models read the cycles of any dates as further columns, after those of X, and then
    the values of any remainder.
    """

    link_function: str
    cycles_: tuple[Cycle, ...]
    is_multinomial_: bool
    remainder_: Remainder | None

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
        names = column_names(feature_names, self.schema_.names)
        tables = [
            {
                "term": self._term_names(names, tests.terms),
                "importance": tests.importance,
                "degrees_of_freedom": tests.degrees_of_freedom,
                "p_value": tests.p_value,
                "effect_of": np.where(
                    np.isnan(tests.marginal_effect),
                    "",
                    self._term_names(names, tests.terms) + tests.suffixes,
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
            used = ranked_columns(self.remainder_.column_shares, self._names(names))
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
        self.term_names_ = self._term_names(schema.names)
