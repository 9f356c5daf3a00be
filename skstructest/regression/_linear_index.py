"""What the single-index regressor and classifier report of their direction."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skstructest._typing import Array
from skstructest._validation import check_coverage
from skstructest.regression._explanation import TermsEstimator
from skstructest.regression._summary import IndexSummary, column_names, stacked
from skstructest.regression.index.fit import LinearIndex
from skstructest.regression.index.inference.term_tests import Columns

# The covariance of this many features takes 200 MB.
MAX_COVARIANCE_FEATURES = 5_000


class SingleIndexReport(TermsEstimator):
    """The direction, its covariance and the summary, for one model or one for each class."""

    def summary(self, feature_names: Any = None, coverage: float = 0.95) -> IndexSummary:
        """Return each feature's coefficient and marginal effect, with tests and confidence limits.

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
                "feature": fit.features.names(names),
                **fit.effects.columns(coverage),
                "n_rows": fit.features.n_rows,
            }
            for fit in self.fits_
        ]
        return stacked(tables, self)

    @property
    def index_covariance_(self) -> Array:
        """The sandwich covariance of ``index_``, formed on request since it can be large."""
        covariances = np.array([_covariance(fit) for fit in self._fits])
        return covariances[0] if len(covariances) == 1 else covariances

    @property
    def _terms(self) -> tuple[Columns, ...]:
        return tuple((j,) for j in self._sources)

    def _store(self, fits: list[LinearIndex]) -> None:
        self.fits_ = tuple(fits)
        directions = np.vstack([fit.unit_directions for fit in fits])
        self.index_ = directions[0] if len(fits) == 1 else directions
        self.index_names_ = fits[0].features.names(self.schema_.names)


def _covariance(fit: LinearIndex) -> Array:
    direction = fit.unit_directions[0]
    if len(direction) > MAX_COVARIANCE_FEATURES:
        raise ValueError(
            f"index_covariance_ would have {len(direction):,} rows and columns, and the limit is "
            f"{MAX_COVARIANCE_FEATURES:,}. Select fewer features, or use predict_interval."
        )
    factor = fit.features.contrasts @ fit.model.error_factor / fit.model.lengths[0]
    factor = factor.toarray() if sparse.issparse(factor) else factor
    factor -= np.outer(direction, direction @ factor)
    return factor @ factor.T
