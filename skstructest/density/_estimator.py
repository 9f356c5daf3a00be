"""The density estimator: it validates, calls and stores."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.neighbors import KernelDensity
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skstructest._saved import Saved
from skstructest._table import write
from skstructest._table.calendar import draw_rows, fit_calendars
from skstructest._table.identifiers import forget_names
from skstructest._table.read import read_plain, read_queries, read_training
from skstructest._table.rows import count_rows
from skstructest._table.targets import read_groups
from skstructest._typing import Array, Seed
from skstructest._validation import (
    all_or_nothing,
    check_count,
    check_weights,
    forget_fit,
    generator,
)
from skstructest.density._distribution import DistributionMixin
from skstructest.density._options import (
    check_bounds,
    check_parameters,
    check_width,
    check_within,
    is_automatic,
    kernel_density,
    refuse_gaps,
)
from skstructest.density._parts import PartsMixin
from skstructest.density._stream import StreamMixin
from skstructest.density.joint.fit import fit_joint
from skstructest.density.univariate.column import Column


class BlockSteinDensity(DistributionMixin, PartsMixin, StreamMixin, DensityMixin, Saved):
    """Density estimation with nothing to tune, by Stein's blockwise rule.

    It takes every argument of :class:`sklearn.neighbors.KernelDensity`. Time and memory grow
    about linearly with the rows, and results follow any change of units.

    Parameters
    ----------
    bandwidth : "auto", float, "scott" or "silverman", default="auto"
        "auto" is the Stein estimator. Anything else gives exactly ``KernelDensity``.
    method : {"adaptive", "classic"}, default="adaptive"
        "classic" is Rigollet's estimator as published, for one column.
    bounds : (low, high), a list of such pairs or a dict of them, default=None
        Limits outside which there is no mass: for every column of numbers, for each column in
        turn, or by name. None leaves a side open. A column of time takes dates or durations.
    period : float, default=None
        For one column of angles or times of day: the length of the cycle, such as 360 or 24.
        The density's two ends then join. For durations and ``datetime.time`` it is in days.
    categorical_features : list of names, positions or booleans, default=None
        Columns to read as categories, besides those of text, categories or booleans.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts rows or only compares them. "auto" reads whole numbers
        as counts if a sample of that size could have given them, and under "classic" always.
    block_parameter : float, default=None
        For "classic": the length of the first block of frequencies, on standardised data.
        The default is log log n, and at least 1.
    cutoff : float, default=None
        For "classic": the highest frequency, on standardised data. The default is
        sqrt(n) (log n)².
    kernel : str, default="gaussian"
        As in ``KernelDensity``. Any other kernel needs a bandwidth.
    metric : str, default="euclidean"
        As in ``KernelDensity``. A metric that is not Euclidean needs a bandwidth.
    metric_params : dict, default=None
        As in ``KernelDensity``.
    algorithm : str, default="auto"
        A hint for ``KernelDensity``'s tree, as are the next four. With "auto" as the
        bandwidth they change nothing.
    atol : float, default=0
        The tree's absolute tolerance.
    rtol : float, default=0
        The tree's relative tolerance.
    breadth_first : bool, default=True
        The order in which the tree is walked.
    leaf_size : int, default=40
        The size of the tree's leaves.
    random_state : int, RandomState or None, default=None
        Seeds the search for structure in several columns. None is deterministic too.
    n_jobs : int, default=None
        The workers that fit a large table of several columns. Results do not depend on it.
    verbose : int, default=0
        Above zero, a fit of several columns reports its progress.

    Attributes
    ----------
    density_ : object
        The fitted density. With a fixed bandwidth it is the ``KernelDensity``.
    atoms_ : ndarray of shape (n_atoms, 2)
        For one column: each value that has a probability of its own, and that probability.
    bandwidth_ : float or "auto"
        The fixed bandwidth, if there is one.
    part_weights_ : dict
        For several columns: the weight of each part of the joint density.
    block_edges_ : ndarray
        For "classic": the frequencies between blocks, in radians per unit of X.
    block_weights_ : ndarray
        For "classic": Stein's weight for each block.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import BlockSteinDensity
    >>> X = np.random.default_rng(0).exponential(size=(5000, 1))
    >>> model = BlockSteinDensity(bounds=(0, None)).fit(X)
    >>> model.pdf([[-1], [0], [1]]).round(1)
    array([0. , 1. , 0.4])
    >>> model.ppf([0.25, 0.5]).round(1)
    array([0.3, 0.7])
    """

    # Under metadata routing, a search then scores with its weights, as it does without.
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012
    # The groups that it splits by also reach the fit.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        *,
        bandwidth: float | str = "auto",
        method: str = "adaptive",
        bounds: Any = None,
        period: float | None = None,
        categorical_features: Any = None,
        weight_type: str = "auto",
        block_parameter: float | None = None,
        cutoff: float | None = None,
        kernel: str = "gaussian",
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.method = method
        self.bounds = bounds
        self.period = period
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.block_parameter = block_parameter
        self.cutoff = cutoff
        self.kernel = kernel
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Estimate the density of the rows of X.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The sample. It may hold text, categories, dates and gaps.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, read as `weight_type` says.
        groups : array-like of shape (n_samples,), default=None
            Which rows are one person's. Samples then do not reproduce what only one group holds.
            A fixed bandwidth and "classic" make no use of it.

        Returns
        -------
        self
        """
        forget_fit(self)
        X, weights, bounds = self._check_training(X, sample_weight)
        members = read_groups(groups, len(X), weights)
        self.calendars_ = fit_calendars(X, weights, self.schema_.clocks)
        if is_automatic(self.bandwidth):
            return self._fit_rows(X, weights, bounds, members)
        self.density_ = kernel_density(vars(self)).fit(X, sample_weight=weights)
        self.bandwidth_, self.tree_ = self.density_.bandwidth_, self.density_.tree_
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log density at each row. It is finite everywhere within the bounds.

        A row with gaps gets the density of the columns that it has, and an empty row gets NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = self._check_queries(X)
        if isinstance(self.density_, KernelDensity):
            return self.density_.score_samples(X)
        return self.density_.log_pdf(X[:, 0] if isinstance(self.density_, Column) else X)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the sum of the rows' log densities, skipping empty rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        weights = check_weights(sample_weight, len(scores))
        if weights is not None:
            scores = scores[weights > 0] * weights[weights > 0]
        return float(np.nansum(scores))

    def sample(
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        as_frame: bool | str = "auto",
        *,
        given: Any = None,
    ) -> Any:
        """Draw rows that could have been recorded: known levels, whole counts, exact zeros, gaps.

        They keep the table's margins, covariances and orders. Identifiers get made-up labels, but
        that is no guarantee of privacy.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState or None, default=None
            Seeds the draw. None draws afresh.
        as_frame : bool or "auto", default="auto"
            Whether to return a data frame, with the library, names and types that `fit` saw.
            "auto" does so if `fit` saw a frame with a column of categories or of time.
        given : dict or data frame, default=None
            Values that the rows must hold. A dict applies to all rows. A frame gets one row for
            each of its own, in order, and a gap in it sets no condition.

        Returns
        -------
        ndarray or data frame of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples, least=0)
        if as_frame not in (True, False, "auto"):
            raise ValueError(f"as_frame must be True, False or 'auto'; got {as_frame!r}.")
        rng, schema = check_random_state(random_state), self.schema_

        def draw(n: int) -> Array:
            return self.density_.sample(n, rng).reshape(n, self.n_features_in_)

        if as_frame == "auto":
            as_frame = bool(schema.library and (schema.categories or schema.clocks))
        if given is None:
            rows = draw_rows(draw, n_samples, self.calendars_, rng)
        else:
            rows = self._draw_given(given, n_samples, rng)
            schema = write.widened(schema, rows)
        return (write.as_frame if as_frame else write.as_objects)(schema, rows)

    def pdf(self, X: ArrayLike) -> Array:
        """Return the density at each row of X, the exponential of `score_samples`.

        A model of one column also takes a number, or an array of any shape.
        """
        check_is_fitted(self)
        if hasattr(self, "cdf"):
            return np.exp(self.logpdf(X))
        return np.exp(self.score_samples(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._reads_tables()
        return tags

    def _reads_tables(self) -> bool:
        """Tell whether these parameters take categories and gaps, or only plain numbers."""
        return is_automatic(self.bandwidth) and self.method != "classic"

    def _fit_rows(
        self,
        X: Array,
        weights: Array | None,
        bounds: Array,
        groups: Array | None = None,
        has_names: bool = True,
    ) -> Self:
        if (X.shape[1] == 1 and not self.schema_.categories) or self._needs_one_column():
            return self._fit_column(X, weights, bounds, groups)
        categories = self.schema_.categories
        rows = count_rows(check_width(X).T, weights, self.weight_type, categories, groups)
        if has_names:
            self.schema_, X = forget_names(self.schema_, X, rows)
        workers: dict[str, Any] = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        rng = generator(self.random_state)
        self.density_ = fit_joint(X, rows, categories, self.calendars_, bounds, rng, **workers)
        self.bandwidth_, self.part_weights_ = "auto", self.density_.part_weights
        return self

    def _check_training(
        self, X: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Array, Array | None, Array]:
        check_parameters(vars(self))
        if hasattr(self, "density_"):
            rows = read_queries(self, X)
        elif self._reads_tables():
            rows = read_training(self, X, self.categorical_features)
        else:
            refuse_gaps(rows := read_plain(self, X), self.schema_)
        weights = check_weights(sample_weight, len(rows))
        bounds = check_bounds(self.bounds, self.schema_)
        check_within(rows, weights, bounds, self.schema_)
        return rows, weights, bounds

    def _check_queries(self, X: ArrayLike) -> Array:
        rows = read_queries(self, X)
        if not self._reads_tables():
            refuse_gaps(rows, self.schema_)
        return rows
