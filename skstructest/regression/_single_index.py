"""Single-index regression with Lepski's choice of bandwidth."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skstructest._typing import Array, Seed
from skstructest._validation import all_or_nothing, check_coverage, check_option, forget_fit
from skstructest.regression._base import IndexRegressor
from skstructest.regression.index.intervals import (
    index_covariance,
    index_errors,
    interval,
    measure_uncertainty,
)
from skstructest.regression.index.model import fit_model
from skstructest.regression.index.sample import standardise
from skstructest.regression.index.summary import IndexSummary, measure_effects, summarise
from skstructest.regression.pointwise.fit import Selection, fit_pointwise, select_pointwise

POINTWISE_OPTIONS = ("design_density", "threshold", "kernel_order", "n_directions")


def _only(method: str) -> Callable[[Any], Any]:
    """Offer an estimator's method only when its ``method`` parameter has this value."""

    def check(estimator: "SingleIndexLepskiRegressor") -> bool:
        if estimator.method != method:
            raise AttributeError(f"This needs method={method!r}, not {estimator.method!r}.")
        return True

    return available_if(check)


class _GlobalTransformer:
    """Withdraws the transformer's methods from the pointwise method, which has no index.

    They cannot sit in the estimator itself, where `set_output` would wrap over the condition.
    """

    @_only("global")
    def transform(self: Any, X: ArrayLike) -> Array:
        """Return the index values ``X @ index_``, of shape (n_samples, 1)."""
        return IndexRegressor.transform(self, X)

    @_only("global")
    def fit_transform(self: Any, X: ArrayLike, y: ArrayLike, **fit_params: Any) -> Array:
        """Fit, and return the index values of the training rows."""
        return self.fit(X, y, **fit_params).transform(X)


class SingleIndexLepskiRegressor(_GlobalTransformer, IndexRegressor):
    """Regression on one linear combination of the columns, through an unknown link.

    The mean of y is ``link(X @ index_)``. Lepski's pairwise comparisons of kernel estimates
    choose the link's bandwidth at each point, so kinks and jumps stay sharp while straight
    stretches stay straight. There is nothing to tune and no need to scale the data.

    The global method takes time and memory linear in the rows. It accepts up to 2,000 columns,
    or any number on at most 2,000 rows. Sparse input is made dense, up to 2.5e8 entries.

    Parameters
    ----------
    method : {"global", "pointwise"}, default="global"
        "global" finds one direction for all the data. "pointwise" is the rule of Serdyukova's
        note, which chooses a direction and a bandwidth afresh at each query; it has `select`
        in place of an index, a link, intervals and a summary.
    design_density : float or callable, optional
        Pointwise method only. The known density of two columns, as a number or a function of
        X. Giving it selects the rule as published; None selects a practical rule for any data.
    threshold : float, optional
        Pointwise method only. How far two estimates may differ; None chooses it.
    kernel_order : {2, 4, 6, 8}, optional
        Pointwise method only. The order of the kernel; None chooses it.
    n_directions : int, optional
        Pointwise method only. The number of candidate directions; None chooses it.
    n_jobs : int, optional
        Workers for the grid of directions and bandwidths. Results do not depend on it.
    verbose : int, default=0
        Above zero, report progress.
    random_state : int, RandomState or None, default=0
        Seeds the search for directions.

    Attributes
    ----------
    index_ : ndarray of shape (n_features,)
        The direction, a unit vector in the units of X, signed so that the link rises on average.
    index_covariance_ : ndarray of shape (n_features, n_features)
        Its sandwich covariance.
    wild_rows_ : ndarray of int
        Positions of the training rows that were left out for a wild value in X or y: one cut off
        from nearly all others by a gap of five times their range, which the other columns do not
        explain.
    model_, uncertainty_, effects_ : records of arrays
        The global method's fitted state, which the methods below read.
    pointwise_ : record of arrays
        The pointwise method's fitted state.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    See Also
    --------
    MultiIndexLepskiRegressor : The same with up to three directions.

    References
    ----------
    N. Serdyukova, "Vitesses de convergence et estimation adaptative sous les hypothèses
    single- et multi-index".

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest.regression import SingleIndexLepskiRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> y = np.tanh(X @ [0.6, 0.0, 0.8]) + 0.05 * rng.normal(size=500)
    >>> model = SingleIndexLepskiRegressor().fit(X, y)
    >>> abs(model.index_.round(1))
    array([0.6, 0. , 0.8])
    >>> model.link([-1.0, 1.0]).round(1)
    array([-0.8,  0.8])
    """

    def __init__(
        self,
        method: str = "global",
        *,
        design_density: float | Callable[[Array], Array] | None = None,
        threshold: float | None = None,
        kernel_order: int | None = None,
        n_directions: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = 0,
    ) -> None:
        self.method = method
        self.design_density = design_density
        self.threshold = threshold
        self.kernel_order = kernel_order
        self.n_directions = n_directions
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the direction and the link.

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
        check_option("method", self.method, ("global", "pointwise"))
        options = {name: getattr(self, name) for name in POINTWISE_OPTIONS}
        given = [name for name, value in options.items() if value is not None]
        if self.method == "global" and given:
            raise ValueError(
                f"Only method='pointwise' uses {', '.join(given)}. Choose it, or pass None."
            )
        rows, response, weights = self._training_data(X, y, sample_weight)
        if self.method == "pointwise":
            self.pointwise_ = fit_pointwise(
                rows,
                response,
                weights,
                **options,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
            return self

        sample, units = standardise(rows, response, weights)
        self.model_, refined = fit_model(
            sample, units, range(1, 2), self._generator(), self.n_jobs, self.verbose
        )
        self.index_ = self.model_.unit_directions[0]
        self.wild_rows_ = np.flatnonzero(units.wild)
        self.uncertainty_ = measure_uncertainty(sample, units, refined)
        self.effects_ = measure_effects(
            rows, sample, units, refined, self.model_, self.uncertainty_
        )
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the mean response at each row of X, of shape (n_samples,)."""
        if self.method == "pointwise":
            return self.select(X).prediction
        queries = self._queries(X)
        return self.model_.mean(self.model_.index(queries))

    @_only("pointwise")
    def select(self, X: ArrayLike) -> Selection:
        """Return the ``prediction``, ``direction`` and ``bandwidth`` chosen at each row of X."""
        queries = self._queries(X, "pointwise_")
        return select_pointwise(self.pointwise_, queries, n_jobs=self.n_jobs, verbose=self.verbose)

    @_only("global")
    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.95, *, kind: str = "response"
    ) -> Array:
        """Return an interval at each row, which follows unequal noise and the index's error.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.95
            The chance that each interval holds its target.
        kind : {"response", "mean"}, default="response"
            The target: a new response, or the mean response.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper limits.
        """
        _check_interval(coverage, kind)
        queries = self._queries(X)
        index = self.model_.index(queries)
        errors = index_errors(self.model_, self.uncertainty_, queries)
        return interval(self.model_, self.uncertainty_, index, errors, coverage, kind)

    @_only("global")
    def link(self, index_values: ArrayLike) -> Array:
        """Return the link at values of ``X @ index_``, of shape (n,) or (n, 1)."""
        index = self._standardised(index_values)
        return self.model_.mean(index)

    @_only("global")
    def link_slope(self, index_values: ArrayLike) -> Array:
        """Return the link's derivative at index values, in units of y per unit of the index."""
        index = self._standardised(index_values)
        return self.model_.slope(index)[:, 0]

    @_only("global")
    def link_bandwidth(self, index_values: ArrayLike) -> Array:
        """Return the bandwidth that Lepski's rule chose at index values, in their units.

        It is the standard deviation of a Gaussian kernel. Where a global polynomial was
        chosen, it is about the range of the index.
        """
        index = self._standardised(index_values)
        return self.model_.bandwidth(index)[:, 0]

    @_only("global")
    def link_interval(
        self, index_values: ArrayLike, coverage: float = 0.95, *, kind: str = "response"
    ) -> Array:
        """Return `predict_interval`'s limits at index values, taking the direction as known."""
        _check_interval(coverage, kind)
        index = self._standardised(index_values)
        return interval(self.model_, self.uncertainty_, index, 0.0, coverage, kind)

    @_only("global")
    def summary(self) -> IndexSummary:
        """Return coefficients, marginal effects and a test of fit for each feature.

        Returns
        -------
        IndexSummary
            A dictionary of columns that prints as a table and that `pandas.DataFrame` accepts.
        """
        check_is_fitted(self, "model_")
        numbered = [f"x{column}" for column in range(self.n_features_in_)]
        return summarise(self.effects_, getattr(self, "feature_names_in_", numbered))

    @property
    def index_covariance_(self) -> Array:
        """The sandwich covariance of `index_`, formed on request since it can be large."""
        check_is_fitted(self, "model_")
        return index_covariance(self.model_, self.uncertainty_)


def _check_interval(coverage: float, kind: str) -> None:
    check_option("kind", kind, ("response", "mean"))
    check_coverage(coverage)
