"""Each term's part in a row's index, for the additive and the single-index models."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skstructest._table.read import open_table
from skstructest._table.write import beside
from skstructest._typing import Array
from skstructest._validation import check_flag
from skstructest.regression._base import IndexEstimator
from skstructest.regression.index.inference.term_tests import REMAINDER, Columns, contributions


class TermsEstimator(IndexEstimator):
    """An index estimator whose index, or each class's, is a sum of terms."""

    def explain(self, X: ArrayLike, return_std: bool = False, *, as_frame: bool = False) -> Any:
        """Return each term's contribution to each row's index.

        With ``intercept_`` they add up to ``transform(X)``, which `link` turns into the prediction.
        Each averages zero over the training rows, apart from any remainder. The terms of a single
        index are the columns of X, and those of an additive model are ``term_names_``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return the standard errors too.
        as_frame : bool, default=False
            Whether to return a data frame with the library and index of X, or else of pandas.

        Returns
        -------
        ndarray or data frame of shape (n_samples, n_terms), or two of them
            Three or more classes add a last axis to an array. A frame then has a column such as
            "age [setosa]" for each term and class.
        """
        check_flag("as_frame", as_frame)
        parts = list(self._contributions(self._queries(X), return_std))
        if as_frame:
            table, names = open_table(X, accept_sparse=True), self._term_names(self.schema_.names)
            if len(self.fits_) > 1:
                names = np.array([f"{name} [{k}]" for name in names for k in self.classes_])
            parts = [beside(table, names.tolist(), part.reshape(len(part), -1)) for part in parts]
        return tuple(parts) if return_std else parts[0]

    @property
    def intercept_(self) -> Array | float:
        """The index less the terms' contributions: one number, or one for each of many classes."""
        intercepts = np.concatenate([-model.origins / model.lengths for model in self._models])
        return float(intercepts[0]) if len(intercepts) == 1 else intercepts

    @property
    @abstractmethod
    def _terms(self) -> tuple[Columns, ...]:
        """The columns that each term reads."""

    def _names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Name the columns that the models read, given the names of those of X."""
        return names

    def _term_names(self, names: tuple[str, ...], terms: tuple[Columns, ...] = ()) -> Array:
        own = self._names(names)
        joined = [
            "remainder" if term == REMAINDER else " & ".join(own[j] for j in term)
            for term in terms or self._terms
        ]
        return np.array(joined, dtype=object)

    def _contributions(self, queries: Any, with_errors: bool) -> Array:
        parts = [contributions(model, self._terms, queries, with_errors) for model in self._models]
        return parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)
