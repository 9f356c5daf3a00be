"""The density estimator: it validates, calls and stores."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.neighbors import KernelDensity
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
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
from skstructest.density._options import (
    OneColumnError,
    check_bounds,
    check_parameters,
    check_within,
    is_automatic,
    kernel_density,
)
from skstructest.density.classic.fit import fit_classic
from skstructest.density.joint.fit import fit_joint
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.fit import curve_from_summary
from skstructest.density.univariate.summary import Summary, merge, summarise


class BlockSteinDensity(DensityMixin, Saved):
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

    def _has_one_column(self) -> bool:
        bandwidth = getattr(self, "bandwidth_", self.bandwidth)
        if not is_automatic(bandwidth) or getattr(self, "n_features_in_", 1) != 1:
            raise AttributeError("This method needs one column and bandwidth='auto'.")
        return True

    def _can_stream(self) -> bool:
        if self.method != "adaptive" or not is_automatic(self.bandwidth):
            raise AttributeError("This method needs method='adaptive' and bandwidth='auto'.")
        return self._has_one_column()

    def _is_classic(self) -> bool:
        fitted = hasattr(self, "density_")
        if not (hasattr(self, "classic_") if fitted else self.method == "classic"):
            raise AttributeError("This method needs a fit with method='classic'.")
        return True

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
        elif self.method == "classic":
            _need_one_column(X, "method='classic'", "method='adaptive'")
            self.classic_ = fit_classic(
                X[:, 0], weights, block_parameter=self.block_parameter, cutoff=self.cutoff
            )
            self.density_ = self.classic_.curve
            self.block_edges_ = self.classic_.block_edges
            self.block_weights_ = self.classic_.block_weights
        elif X.shape[1] == 1:
            self._absorb(summarise(X[:, 0], weights), bounds)
        else:
            self.density_ = fit_joint(X, weights, bounds, self.random_state)
            self.part_weights_ = self.density_.part_weights
        return self

    @available_if(_can_stream)
    @all_or_nothing
    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a chunk of one column to the rows seen so far, in bounded memory.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1)
            The chunk. If it is refused, the model stays as it was.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, on the same scale in every chunk. None gives each row a weight of one.

        Returns
        -------
        self
        """
        X, weights, bounds = self._check_training(X, sample_weight)
        _need_one_column(X, "partial_fit", "fit")
        return self._absorb(summarise(X[:, 0], weights), bounds)

    @available_if(_can_stream)
    @all_or_nothing
    def merge(self, other: "BlockSteinDensity") -> Self:
        """Add the rows that another model of the same column has seen.

        Parameters
        ----------
        other : BlockSteinDensity
            A model fitted to another shard, with the same bounds. It is not changed.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        if not hasattr(other, "summary_"):
            raise ValueError(
                "merge needs a BlockSteinDensity fitted to one column, with the default method "
                f"and bandwidth; got {other!r}."
            )
        names = [getattr(model, "feature_names_in_", None) for model in (self, other)]
        if names[0] is not None and names[1] is not None and names[0] != names[1]:
            raise ValueError(f"Cannot merge models of two columns, {names[0]} and {names[1]}.")
        if other.density_.bounds != self.density_.bounds:
            raise ValueError("Cannot merge models with different bounds. Give both the same.")
        return self._absorb(other.summary_, check_bounds(self.bounds, 1))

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
        if isinstance(self.density_, Curve):
            return self.density_.ppf(rng.random_sample((n_samples, 1)))
        return self.density_.sample(n_samples, rng)

    def pdf(self, X: ArrayLike) -> Array:
        """Return the density at each row of X, the exponential of `score_samples`."""
        return np.exp(self.score_samples(X))

    @available_if(_has_one_column)
    def cdf(self, X: ArrayLike) -> Array:
        """Return the probability of a value at most each of X, of shape (n_samples, 1)."""
        X = self._check_queries(X)
        return self.density_.cdf(X[:, 0])

    @available_if(_has_one_column)
    def ppf(self, q: ArrayLike) -> Array:
        """Return the quantiles at probabilities q, in the shape of q. It inverts `cdf`."""
        check_is_fitted(self)
        q = np.asarray(q, dtype=float)
        if not ((q >= 0) & (q <= 1)).all():
            raise ValueError("q must hold probabilities, from 0 to 1.")
        return self.density_.ppf(q.ravel()).reshape(q.shape)

    @available_if(_is_classic)
    def signed_density(self, X: ArrayLike) -> Array:
        """Return Rigollet's raw estimate at each row of X. It can be negative."""
        X = self._check_queries(X)
        return self.classic_.signed(X[:, 0])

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

    def _absorb(self, summary: Summary, bounds: Array) -> Self:
        limits = float(bounds[0, 0]), float(bounds[0, 1])
        if hasattr(self, "density_"):
            if not hasattr(self, "summary_") or self.density_.bounds != limits:
                raise ValueError("The method or bounds changed in mid-stream. Call fit to restart.")
            summary = merge(self.summary_, summary)
        self.summary_: Summary = summary
        self.density_, self.bandwidth_ = curve_from_summary(summary, limits), "auto"
        return self


def _need_one_column(X: Array, feature: str, remedy: str) -> None:
    if X.shape[1] != 1:
        raise OneColumnError(f"{feature} takes one column, but X has {X.shape[1]}. Use {remedy}.")
