"""The density estimator: it validates, calls and stores."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.neighbors import KernelDensity
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from skstructest._saved import Saved
from skstructest._typing import Array, Seed
from skstructest._validation import (
    all_or_nothing,
    check_count,
    check_weights,
    forget_fit,
    refuse_disguised,
)
from skstructest.density._distribution import OneColumnMixin
from skstructest.density._options import (
    check_bounds,
    check_parameters,
    check_within,
    is_automatic,
    kernel_density,
)
from skstructest.density.joint.fit import fit_joint
from skstructest.density.univariate.column import Column


class BlockSteinDensity(OneColumnMixin, DensityMixin, Saved):
    """Density estimation with nothing to tune, by Stein's blockwise rule.

    It takes every argument of :class:`sklearn.neighbors.KernelDensity`. Time and memory grow
    about linearly with the rows, and results follow any change of units.

    Parameters
    ----------
    bandwidth : "auto", float, "scott" or "silverman", default="auto"
        "auto" is the Stein estimator. Anything else gives exactly ``KernelDensity``.
    method : {"adaptive", "classic"}, default="adaptive"
        "classic" is Rigollet's estimator as published, for one column.
    bounds : (low, high) or a list of such pairs, one per column, default=None
        Limits outside which there is no mass. None leaves a side open.
    period : float, default=None
        For one column of angles or times of day: the length of the cycle, such as 360 or 24.
        The density's two ends then join.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts rows or only compares them. "auto" reads whole numbers
        on rows that all differ as counts.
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

    def __init__(
        self,
        *,
        bandwidth: float | str = "auto",
        method: str = "adaptive",
        bounds: Any = None,
        period: float | None = None,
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
    ) -> None:
        self.bandwidth = bandwidth
        self.method = method
        self.bounds = bounds
        self.period = period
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

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the density of the rows of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The sample.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights. Whole numbers equal repeated rows.

        Returns
        -------
        self
        """
        forget_fit(self)
        X, weights, bounds = self._check_training(X, sample_weight)
        self.bandwidth_ = self.bandwidth
        if not is_automatic(self.bandwidth):
            self.density_ = kernel_density(self.get_params()).fit(X, sample_weight=weights)
            self.bandwidth_, self.tree_ = self.density_.bandwidth_, self.density_.tree_
        elif X.shape[1] == 1 or self._needs_one_column():
            self._fit_column(X, weights, bounds)
        else:
            self.density_ = fit_joint(X, weights, bounds, self.random_state)
            self.part_weights_ = self.density_.part_weights
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log density at each row. It is finite everywhere within the bounds.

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
        return self.density_.log_pdf(X[:, 0] if X.shape[1] == 1 else X)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the sum of the rows' log densities.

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
        if weights is None:
            return float(scores.sum())
        return float(scores[weights > 0] @ weights[weights > 0])

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw rows from the density that `score_samples` reports.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState or None, default=None
            Seeds the draw.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples, least=0)
        rng = check_random_state(random_state)
        if isinstance(self.density_, Column):
            return self.density_.sample(n_samples, rng)[:, None]
        return self.density_.sample(n_samples, rng)

    def pdf(self, X: ArrayLike) -> Array:
        """Return the density at each row of X, the exponential of `score_samples`.

        A model of one column also takes a number or a 1-D array.
        """
        check_is_fitted(self)
        if hasattr(self, "cdf"):
            return np.exp(self._at(self.density_.log_pdf, X))
        return np.exp(self.score_samples(X))

    def _check_training(
        self, X: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Array, Array | None, Array]:
        check_parameters(self.get_params())
        rows = self._check_rows(X, reset=not hasattr(self, "density_"))
        weights = check_weights(sample_weight, len(rows))
        bounds = check_bounds(self.bounds, rows.shape[1])
        check_within(rows, weights, bounds)
        return rows, weights, bounds

    def _check_queries(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self._check_rows(X, reset=False)

    def _check_rows(self, X: ArrayLike, *, reset: bool) -> Array:
        refuse_disguised(X)
        return validate_data(self, X, dtype=np.float64, reset=reset)
