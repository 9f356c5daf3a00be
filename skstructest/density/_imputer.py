"""The imputer: it validates, calls and stores."""

from typing import Any, Self
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from skstructest._saved import Saved
from skstructest._table.calendar import fit_calendars
from skstructest._table.identifiers import forget_names
from skstructest._table.patch import patch, with_marks
from skstructest._table.read import open_table, read_queries, read_training
from skstructest._table.rows import count_rows
from skstructest._table.schema import Schema
from skstructest._typing import Array, Seed
from skstructest._validation import (
    all_or_nothing,
    check_flag,
    check_workers,
    forget_fit,
    generator,
)
from skstructest.density._options import check_bounds, check_width, weights_of_rows_with_cells
from skstructest.density.joint.fit import fit_joint
from skstructest.density.joint.given.fill import drawn_rows, expected_rows, find_fences


class BlockSteinImputer(OneToOneFeatureMixin, TransformerMixin, Saved):
    """Fill the gaps of a raw table, from the joint density of its columns.

    A table comes back with its own library, types and index, and its recorded cells untouched.

    Parameters
    ----------
    sample_posterior : bool, default=False
        False fills in the conditional mean, rounded as the column is, or the likeliest level.
        True draws a row's gaps jointly, so that spreads and correlations survive. Fits with
        different seeds are then multiple imputations.
    add_indicator : bool, default=False
        Whether to append a column that marks the gaps, for each column that had some at `fit`.
    categorical_features : list of names, positions or booleans, default=None
        Columns to read as categories, besides those of text, categories or booleans.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        What ``sample_weight`` means, as in :class:`BlockSteinDensity`.
    random_state : int, RandomState or None, default=None
        Seeds the fit and the draws. None is deterministic too.
    n_jobs : int, default=None
        The workers that fit a large table. Results do not depend on it.
    verbose : int, default=0
        Above zero, `fit` reports its progress.

    Attributes
    ----------
    indicated_ : ndarray of int
        The positions of the columns that get an indicator.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import BlockSteinImputer
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> imputer = BlockSteinImputer().fit(np.c_[x, 3 * x + noise / 2])
    >>> imputer.transform([[1, np.nan], [np.nan, -6]]).round()
    array([[ 1.,  3.],
           [-2., -6.]])
    """

    schema_: Schema

    def __init__(
        self,
        *,
        sample_posterior: bool = False,
        add_indicator: bool = False,
        categorical_features: Any = None,
        weight_type: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.sample_posterior = sample_posterior
        self.add_indicator = add_indicator
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn how the columns go together.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The table. It may hold text, categories, dates and gaps.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, read as `weight_type` says.

        Returns
        -------
        self
        """
        forget_fit(self)
        check_flag("sample_posterior", self.sample_posterior)
        check_flag("add_indicator", self.add_indicator)
        check_workers(self.n_jobs, self.verbose)
        table = check_width(read_training(self, X, self.categorical_features))
        self.indicated_ = np.flatnonzero(np.isnan(table).any(axis=0) & self.add_indicator)
        if len(set(names := self.get_feature_names_out())) < len(names):
            raise ValueError(
                "X already has a column named as an indicator would be, 'missingindicator_' and "
                "another column's name. Rename it, or set add_indicator=False."
            )
        weights = weights_of_rows_with_cells(table, sample_weight)
        categories = self.schema_.categories
        rows = count_rows(table.T, weights, self.weight_type, categories)
        self.schema_, table = forget_names(self.schema_, table, rows)
        rng = generator(self.random_state)
        self.seed_ = int(rng.integers(2**63))
        # Imputations must differ in their models too, or pooled intervals are too short.
        rows = rows.bootstrapped(rng) if self.sample_posterior else rows
        calendars = fit_calendars(table, weights, self.schema_.clocks)
        self.joint_ = fit_joint(
            table,
            rows,
            categories,
            calendars,
            check_bounds(None, self.schema_),
            rng,
            calibrated=False,
            converged=self.sample_posterior,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.fences_ = find_fences(self.joint_, table[rows.first], rows.counts)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Return a copy of X with its gaps filled. A column that `fit` saw empty stays as it is.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The table to fill. Any of its columns may have gaps.

        Returns
        -------
        ndarray or data frame of shape (n_samples, n_features + n_indicators)
        """
        table = read_queries(self, X)
        if self.sample_posterior:
            # With one seed for all, rows that come one at a time would all get the same quantile.
            rng = np.random.default_rng([self.seed_, crc32(np.nan_to_num(table).tobytes())])
            filled = drawn_rows(self.joint_, table, rng)
        else:
            filled = expected_rows(self.joint_, table, self.fences_)
        gaps = np.isnan(table)
        patched = patch(open_table(X), self.schema_, filled, gaps & ~np.isnan(filled))
        names = self.get_feature_names_out().tolist()
        return with_marks(patched, names, gaps[:, self.indicated_])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns and the indicators, as ``SimpleImputer`` does."""
        names = super().get_feature_names_out(input_features)
        marks = [f"missingindicator_{name}" for name in names[self.indicated_]]
        return np.array([*names, *marks], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
