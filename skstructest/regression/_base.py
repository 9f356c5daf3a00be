"""What the single-index and multi-index estimators have in common."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from skstructest._saved import Saved
from skstructest._typing import Array, Seed
from skstructest._validation import check_count, check_weights, refuse_disguised
from skstructest.regression.index.model import FittedModel

# Whitening and each Gauss-Newton step cost the cube of the smaller of rows and columns.
MAX_RANK = 2_000
# Sparse input is made dense for the fit: this many entries take 2 GB.
MAX_SPARSE_ENTRIES = 250_000_000


class IndexRegressor(ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin, Saved):
    """Input checks and tags for a regression on a few linear combinations of the columns."""

    n_jobs: int | None
    verbose: int
    random_state: Seed
    model_: FittedModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def transform(self, X: ArrayLike) -> Array:
        """Return the index values of each row of X, with one column for each index."""
        return self._queries(X) @ self.model_.unit_directions.T

    @property
    def _n_features_out(self) -> int:
        return self.model_.directions.shape[1]

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Array, Array, Array | None]:
        """Check the shared parameters, and return dense float64 rows, responses and weights."""
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(
                f"n_jobs must be None or a whole number other than 0; got {self.n_jobs!r}."
            )
        if not isinstance(self.verbose, bool):
            check_count("verbose", self.verbose, least=0)
        refuse_disguised(X)
        refuse_disguised(y, "y")
        rows, response = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        response = check_array(response, ensure_2d=False, dtype=np.float64, input_name="y")
        if min(rows.shape) > MAX_RANK:
            raise ValueError(
                f"X has shape {rows.shape}, and the limit is {MAX_RANK:,} columns, or any number "
                f"on at most {MAX_RANK:,} rows. Reduce the columns first, as with TruncatedSVD."
            )
        if sparse.issparse(rows):
            if rows.shape[0] * rows.shape[1] > MAX_SPARSE_ENTRIES:
                raise ValueError(
                    f"Sparse X of shape {rows.shape} would be made dense, and the limit is "
                    f"{MAX_SPARSE_ENTRIES:,} entries. Use fewer rows, or TruncatedSVD first."
                )
            rows = rows.toarray()
        return rows, response, check_weights(sample_weight, len(response))

    def _queries(self, X: ArrayLike, state: str = "model_") -> Any:
        check_is_fitted(self, state)
        refuse_disguised(X)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

    def _standardised(self, index_values: ArrayLike) -> Array:
        """Check index values in the user's units, and return them in the model's."""
        check_is_fitted(self, "model_")
        refuse_disguised(index_values, "index_values")
        values = check_array(
            np.atleast_1d(index_values), ensure_2d=False, dtype=float, input_name="index_values"
        )
        columns = values.reshape(len(values), -1)
        if columns.shape[1] != self._n_features_out:
            raise ValueError(
                f"index_values has shape {values.shape}; pass (n, {self._n_features_out}), "
                "as transform returns."
            )
        return self.model_.standardised(columns)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))
