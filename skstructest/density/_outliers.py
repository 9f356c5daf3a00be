"""The outlier detector: it validates, calls and stores."""

import warnings
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from skstructest._saved import Saved
from skstructest._table.patch import patch
from skstructest._table.read import open_table, read_queries, read_training
from skstructest._table.rows import count_rows
from skstructest._table.write import beside
from skstructest._typing import Array, Seed
from skstructest._validation import (
    all_or_nothing,
    check_flag,
    check_positive,
    check_workers,
    forget_fit,
    generator,
)
from skstructest.density._options import check_width, weights_of_rows_with_cells
from skstructest.density.ensemble.outliers import fit_outliers


class BlockSteinOutlierDetector(OutlierMixin, Saved):
    """Flag unusual rows of a raw table, at a stated rate of false alarms.

    Each cell is scored given the rest of its row. The row is also scored among its neighbours, and
    under the Stein estimate of each column. The training rows may hold some anomalies.

    Parameters
    ----------
    false_alarm_rate : float, default=0.05
        The share of fresh rows like the training rows that `predict` flags, in (0, 0.5].
    categorical_features : list of names, positions or booleans, default=None
        Columns to read as categories, besides those of text, categories or booleans.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        What ``sample_weight`` means, as in :class:`BlockSteinDensity`.
    random_state : int, RandomState or None, default=None
        Seeds the folds and clusters. None is deterministic too.
    n_jobs : int, default=None
        The workers that fit the folds. Results do not depend on it.
    verbose : int, default=0
        Above zero, `fit` reports its progress.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier, set on held-out rows.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import BlockSteinOutlierDetector
    >>> height, noise, age = np.random.default_rng(0).normal(size=(3, 500))
    >>> detector = BlockSteinOutlierDetector().fit(np.c_[height, height + noise / 3, age])
    >>> detector.predict([[1, 1, 0], [1, -1, 0], [1, 1, 9]])
    array([ 1, -1, -1])
    >>> detector.explain([[1, 1, 9]]).argmax(axis=1)
    array([2])
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.05,
        *,
        categorical_features: Any = None,
        weight_type: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn what ordinary rows look like, and set the threshold.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Mostly ordinary rows. They may hold text, categories and gaps.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, read as `weight_type` says.

        Returns
        -------
        self
        """
        forget_fit(self)
        rate = self.false_alarm_rate
        check_positive("false_alarm_rate", rate)
        if rate > 0.5:
            raise ValueError(f"false_alarm_rate must be a share in (0, 0.5]; got {rate!r}.")
        check_workers(self.n_jobs, self.verbose)
        table = check_width(read_training(self, X, self.categorical_features))
        weights = weights_of_rows_with_cells(table, sample_weight)
        rows = count_rows(table.T, weights, self.weight_type, self.schema_.categories)
        found, needed = round(rows.counts.sum()), max(ceil(1 / rate) - 1, 2)
        if found < needed:
            message = (
                f"false_alarm_rate={rate} needs at least {needed} rows to set a threshold, and X "
                f"has {found} sample(s). Add rows, or raise the rate."
            )
            if len(table) == 1:
                raise ValueError(message)
            warnings.warn(f"{message} Expect a rate of about 1 in {found + 1}.", stacklevel=3)
        workers = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        rng = generator(self.random_state)
        self.model_, self.offset_ = fit_outliers(
            table, rows, self.schema_.categories, rate, rng, **workers
        )
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Return each row's score. The lower it is, the more unusual the row.

        A gap counts as an ordinary cell. A training row without a copy is scored as if `fit` had
        not seen it.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        table = read_queries(self, X)
        return self.model_.score(table)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return `score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Array:
        """Return -1 for each outlier, and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: ArrayLike, *, as_frame: bool = False) -> Any:
        """Return each cell's blame: minus the log of its chance of being right, given its row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to explain.
        as_frame : bool, default=False
            Whether to return a data frame with the library and index of X, or else of pandas.

        Returns
        -------
        ndarray or data frame of shape (n_samples, n_features)
            Largest for the cell most to blame, near zero for an ordinary one, and zero for a gap.
        """
        check_flag("as_frame", as_frame)
        table = read_queries(self, X)
        blame = self.model_.explain(table)
        return beside(open_table(X), self.schema_.names, blame) if as_frame else blame

    def suggest(self, X: ArrayLike) -> Any:
        """Return a copy of X, with the most suspect cell of each flagged row replaced.

        The cell gets its mean given the rest of the row, or its likeliest level.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to mend.

        Returns
        -------
        ndarray or data frame of shape (n_samples, n_features)
            With the library, types and index of X.
        """
        table = read_queries(self, X)
        values = self.model_.suggest(table, self.offset_)
        return patch(open_table(X), self.schema_, values, ~np.isnan(values))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
