"""What all index estimators share: reading a table, and reading the fitted links."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skstructest._parallel import Workers
from skstructest._saved import Saved
from skstructest._table.read import read_queries, read_training
from skstructest._table.schema import Schema
from skstructest._table.targets import read_groups, read_target
from skstructest._typing import Array
from skstructest._validation import (
    all_or_nothing,
    check_coverage,
    check_option,
    check_weights,
    check_workers,
    forget_fit,
    refuse_disguised,
)
from skstructest.regression.index.law.predicted import PredictedDistribution
from skstructest.regression.index.losses import LOSSES
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.prepare import merge_rows
from skstructest.regression.index.sample import Sample

# Sparse input is made dense for the fit: this many entries take 2 GB.
MAX_SPARSE_ENTRIES = 250_000_000


class IndexEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Saved, metaclass=ABCMeta):
    """An estimator that stores ``fits_``: one index model, or one for each of many classes."""

    categorical_features: Any
    weight_type: str
    n_jobs: int | None
    verbose: int
    schema_: Schema
    fits_: tuple[Any, ...]

    # Under metadata routing, the groups that a search splits by also reach the fit.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the index and the link.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, in any units, with or without text, dates and gaps.
        y : array-like of shape (n_samples,)
            The responses, or the classes.
        sample_weight : array-like of shape (n_samples,), optional
            Counts, survey weights or exposures.
        groups : array-like of shape (n_samples,), optional
            Labels of clusters whose rows share their noise, such as schools or patients.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the index values of each row of X, with one column for each index."""
        queries = self._queries(X)
        return np.hstack([model.reported(model.index(queries)) for model in self._models])

    def link(self, index_values: ArrayLike) -> Array:
        """Return the prediction at index values, given as `transform` returns them."""
        return self._along(IndexModel.mean, index_values)

    def link_slope(self, index_values: ArrayLike) -> Array:
        """Return the link's derivative along each index, per unit of that index."""
        return self._along(IndexModel.slope, index_values)

    def link_bandwidth(self, index_values: ArrayLike) -> Array:
        """Return the bandwidth that Lepski's rule chose along each index, in its units.

        It is the standard deviation of a Gaussian kernel. Where a global polynomial was chosen, it
        is about the range of the index.
        """
        return self._along(IndexModel.bandwidth, index_values)

    @property
    def feature_importances_(self) -> Array:
        """The spread of each column's part in the index, as shares that add up to one."""
        totals = np.sum([fit.importances for fit in self._fits], axis=0)
        totals = np.sqrt(np.bincount(self._sources, totals**2))
        return totals / (totals.sum() or 1)

    @property
    def _sources(self) -> list[int]:
        """The column of X behind each column that the models read."""
        return list(range(len(self.schema_.names)))

    @property
    def _fits(self) -> tuple[Any, ...]:
        if not hasattr(self, "fits_"):
            check_is_fitted(self)
            raise AttributeError("A pointwise fit has no index. Fit with method='global'.")
        return self.fits_

    @property
    def _models(self) -> list[IndexModel]:
        return [fit.model for fit in self._fits]

    @property
    def _n_features_out(self) -> int:
        return sum(len(model.lengths) for model in self._models)

    @abstractmethod
    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: Any) -> None: ...

    def _read(self, X: ArrayLike) -> Array:
        """Start a fit: check the shared parameters, and return the table as dense numbers."""
        forget_fit(self)
        check_workers(self.n_jobs, self.verbose)
        table = read_training(self, X, self.categorical_features, accept_sparse=True)
        if sparse.issparse(table) and table.shape[0] * table.shape[1] > MAX_SPARSE_ENTRIES:
            raise ValueError(
                f"Sparse X of shape {table.shape} would be made dense, and the limit is "
                f"{MAX_SPARSE_ENTRIES:,} entries. Use fewer rows, or TruncatedSVD first."
            )
        return table.toarray() if sparse.issparse(table) else table

    def _merge(
        self, table: Array, y: Array, sample_weight: Any, groups: ArrayLike | None
    ) -> Sample:
        weights = check_weights(sample_weight, len(y))
        members = read_groups(groups, len(y), weights)
        workers, categories = Workers(self.n_jobs, self.verbose), self.schema_.categories
        return merge_rows(table, categories, y, weights, members, self.weight_type, workers)

    def _queries(self, X: ArrayLike) -> Any:
        return read_queries(self, X, accept_sparse=True)

    def _standardised(self, index_values: ArrayLike) -> list[tuple[IndexModel, Array]]:
        """Check index values in the user's units, and return each model with its own."""
        width = self._n_features_out
        refuse_disguised(index_values, "index_values")
        values = check_array(
            np.atleast_1d(index_values), ensure_2d=False, dtype=float, input_name="index_values"
        )
        columns = values.reshape(len(values), -1)
        if columns.shape[1] != width:
            raise ValueError(
                f"index_values has shape {values.shape}; pass (n, {width}), as transform returns."
            )
        indices = map(IndexModel.standardised, self._models, np.hsplit(columns, len(self._models)))
        return list(zip(self._models, self._link_inputs(list(indices)), strict=True))

    def _link_inputs(self, indices: list[Array]) -> list[Array]:
        """Return what each model's link reads, given each one's standardised indices."""
        return indices

    def _along(self, read: Any, index_values: ArrayLike) -> Array:
        columns = np.column_stack(
            [read(model, index) for model, index in self._standardised(index_values)]
        )
        return columns[:, 0] if columns.shape[1] == 1 else columns


class IndexRegressor(RegressorMixin, IndexEstimator):
    """An index estimator of the mean of y."""

    loss: str

    def predict(self, X: ArrayLike) -> Array:
        """Return the mean response at each row of X, of shape (n_samples,)."""
        queries, (model,) = self._queries(X), self._models
        return model.mean(model.index(queries))

    def predict_distribution(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> PredictedDistribution:
        """Return the distribution of y at each row, which behaves like a frozen one of scipy's.

        Its mean is the prediction. Its spread, and the chance of an atom such as zero, may depend
        on any column.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        sample_weight : array-like of shape (n_samples,), optional
            The exposure of each row, in the units of the weights that `fit` was given.

        Returns
        -------
        PredictedDistribution
            One law for each row.
        """
        queries, (model,) = self._queries(X), self._models
        exposures = self._exposures(sample_weight, queries.shape[0])
        return model.distribution(model.index(queries), queries, exposures)

    def predict_interval(
        self,
        X: ArrayLike,
        coverage: float = 0.95,
        *,
        kind: str = "response",
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Return an interval at each row, which follows unequal noise and the index's error.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.95
            The chance that each interval holds its target.
        kind : {"response", "mean"}, default="response"
            The target: a new response, by the quantiles of `predict_distribution`, or the mean.
        sample_weight : array-like of shape (n_samples,), optional
            The exposure of each new response.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper limits.
        """
        _check_interval(coverage, kind)
        if kind == "response":
            return np.column_stack(self.predict_distribution(X, sample_weight).interval(coverage))
        queries, (model,) = self._queries(X), self._models
        return model.mean_interval(model.index(queries), queries, coverage)

    def link_interval(
        self, index_values: ArrayLike, coverage: float = 0.95, *, kind: str = "response"
    ) -> Array:
        """Return `predict_interval`'s limits at index values, taking the index as known."""
        _check_interval(coverage, kind)
        ((model, index),) = self._standardised(index_values)
        if kind == "response":
            return np.column_stack(model.distribution(index, None).interval(coverage))
        return model.mean_interval(index, None, coverage)

    @property
    def loss_(self) -> str:
        """The noise model that was fitted: a named loss, or "log_loss" for two values or shares."""
        return self._models[0].loss.name

    @property
    def _has_exposures(self) -> bool:
        return self._models[0].exposed_noise is not None

    def _exposures(self, sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
        if (exposures := check_weights(sample_weight, n_rows)) is None:
            return None
        if not self._has_exposures:
            raise ValueError(
                "sample_weight is an exposure here, but fit had no unequal exposures to learn "
                "from. Leave it out, or fit with them. Whole ones may need weight_type='relative'."
            )
        if not np.all(exposures):
            raise ValueError("sample_weight holds a zero, and a row without exposure has no law.")
        return exposures.copy()

    def _rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: ArrayLike | None
    ) -> Sample:
        check_option("loss", self.loss, ("auto", *LOSSES))
        table = self._read(X)
        return self._merge(table, read_target(y, len(table)), sample_weight, groups)


def _check_interval(coverage: float, kind: str) -> None:
    check_option("kind", kind, ("response", "mean"))
    check_coverage(coverage)
