"""Multi-index regression with Lepski's choice of a bandwidth along each index."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skstructest._typing import Array, Seed
from skstructest._validation import all_or_nothing, forget_fit
from skstructest.regression._base import IndexRegressor
from skstructest.regression.index.model import fit_model
from skstructest.regression.index.sample import standardise

# The link lives on a grid, whose size is exponential in the number of indices.
MAX_INDICES = 3


class MultiIndexLepskiRegressor(IndexRegressor):
    """Regression on up to three linear combinations of the columns, through an unknown link.

    The mean of y is ``link(X @ indices_.T)``. Lepski's pairwise comparisons choose a bandwidth
    along each index at each point. `transform` makes it a supervised dimension reduction. With
    one index it is `SingleIndexLepskiRegressor`, whose limits on the size of X it shares.

    Parameters
    ----------
    n_indices : "auto" or {1, 2, 3}, default="auto"
        The number of directions. "auto" adds one only while it clearly lowers the held-out error.
    n_jobs : int, optional
        Workers for the grid of directions and bandwidths. Results do not depend on it.
    verbose : int, default=0
        Above zero, report progress.
    random_state : int, RandomState or None, default=0
        Seeds the search for directions.

    Attributes
    ----------
    indices_ : ndarray of shape (n_indices, n_features)
        The directions, as unit rows in the units of X, in the order found. Each is signed so
        that the link rises along it on average. They need not be orthogonal, and in general
        the data determine only their span.
    n_indices_ : int
        The number of directions.
    wild_rows_ : ndarray of int
        Positions of the training rows that were left out for a wild value in X or y.
    model_ : record of arrays
        The fitted state, which the methods below read.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    See Also
    --------
    SingleIndexLepskiRegressor : One direction, with standard errors and intervals.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest.regression import MultiIndexLepskiRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 5))
    >>> y = X[:, 0] ** 2 + np.sin(2 * X[:, 1]) + 0.1 * rng.normal(size=500)
    >>> model = MultiIndexLepskiRegressor().fit(X, y)
    >>> model.n_indices_
    2
    >>> model.transform(X).shape
    (500, 2)
    """

    def __init__(
        self,
        n_indices: int | str = "auto",
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = 0,
    ) -> None:
        self.n_indices = n_indices
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the directions and the link.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, in any units.
        y : array-like of shape (n_samples,)
            The responses.
        sample_weight : array-like of shape (n_samples,), optional
            Whole numbers equal repeated rows; other weights are relative.

        Returns
        -------
        self
        """
        forget_fit(self)
        counts = _allowed_counts(self.n_indices)
        sample, units = standardise(*self._training_data(X, y, sample_weight))
        if (rank := sample.columns.shape[1]) < counts[0]:
            raise ValueError(
                f"n_indices={self.n_indices} is more than the {rank} independent feature(s) in X, "
                f"with n_features={self.n_features_in_} and n_samples={len(units.wild)}. "
                "Ask for fewer, or 'auto'."
            )
        counts = range(counts[0], min(counts[-1], rank) + 1)
        self.model_, _ = fit_model(
            sample, units, counts, self._generator(), self.n_jobs, self.verbose
        )
        self.indices_ = self.model_.unit_directions
        self.n_indices_ = len(self.indices_)
        self.wild_rows_ = np.flatnonzero(units.wild)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the mean response at each row of X, of shape (n_samples,)."""
        queries = self._queries(X)
        return self.model_.mean(self.model_.index(queries))

    def link(self, index_values: ArrayLike) -> Array:
        """Return the link at values of ``X @ indices_.T``, with a column for each index."""
        index = self._standardised(index_values)
        return self.model_.mean(index)

    def link_slope(self, index_values: ArrayLike) -> Array:
        """Return the link's derivative along each index, of shape ``(n, n_indices_)``."""
        index = self._standardised(index_values)
        return self.model_.slope(index)

    def link_bandwidth(self, index_values: ArrayLike) -> Array:
        """Return the bandwidth along each index, in its units, of shape ``(n, n_indices_)``."""
        index = self._standardised(index_values)
        return self.model_.bandwidth(index)


def _allowed_counts(n_indices: Any) -> range:
    if isinstance(n_indices, str) and n_indices == "auto":
        return range(1, MAX_INDICES + 1)
    whole = isinstance(n_indices, Integral) and not isinstance(n_indices, bool)
    if not (whole and n_indices in range(1, MAX_INDICES + 1)):
        raise ValueError(f"n_indices must be 'auto', 1, 2 or 3; got {n_indices!r}.")
    return range(n_indices, n_indices + 1)
