"""Single-index regression with Lepski's choice of bandwidth."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skstructest._table.names import check_names, remember_names
from skstructest._table.read import open_table
from skstructest._table.targets import read_target
from skstructest._typing import Array, Seed
from skstructest._validation import (
    check_flag,
    check_option,
    check_weights,
    check_workers,
    forget_fit,
    generator,
    refuse_disguised,
)
from skstructest.regression._base import IndexRegressor
from skstructest.regression._linear_index import SingleIndexReport
from skstructest.regression.index.fit import fit_linear_index
from skstructest.regression.pointwise.field import FieldFit
from skstructest.regression.pointwise.fit import (
    Selection,
    fit_practical,
    fit_published,
    select_pointwise,
)
from skstructest.regression.pointwise.note import NoteFit

POINTWISE_OPTIONS = ("threshold", "kernel_order", "n_directions")
# The parameters that only one method reads, with their defaults.
OWN_DEFAULTS = {
    "global": {"loss": "auto", "monotonic": False},
    "pointwise": dict.fromkeys(("design_density", *POINTWISE_OPTIONS)),
}


def _only(method: str) -> Callable[[Any], Any]:
    """Offer a function only under one method: that of the fit or, before one, that asked for."""

    def check(estimator: "SingleIndexLepskiRegressor") -> bool:
        if estimator._method != method:
            raise AttributeError(
                f"This needs a fit with method={method!r}, not {estimator._method!r}."
            )
        return True

    return available_if(check)


class _GlobalOnly:
    """Withdraws what the pointwise method lacks, as it has no index.

    This cannot sit in the estimator itself, where `set_output` would wrap over the condition.
    """

    transform = _only("global")(IndexRegressor.transform)
    fit_transform = _only("global")(IndexRegressor.fit_transform)
    get_feature_names_out = _only("global")(IndexRegressor.get_feature_names_out)
    link = _only("global")(IndexRegressor.link)
    link_slope = _only("global")(IndexRegressor.link_slope)
    link_bandwidth = _only("global")(IndexRegressor.link_bandwidth)
    link_interval = _only("global")(IndexRegressor.link_interval)
    predict_distribution = _only("global")(IndexRegressor.predict_distribution)
    predict_interval = _only("global")(IndexRegressor.predict_interval)
    explain = _only("global")(SingleIndexReport.explain)
    summary = _only("global")(SingleIndexReport.summary)


class SingleIndexLepskiRegressor(_GlobalOnly, IndexRegressor, SingleIndexReport):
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
        in place of an index, a link, intervals, explanations and a summary.
    loss : {"auto", "squared_error", "poisson", "gamma", "huber"}, default="auto"
        The noise model. "auto" chooses by the data, and always estimates the mean. "huber" ignores
        outliers in y.
    monotonic : bool, default=False
        Whether the link must never fall.
    design_density : float or callable, optional
        Pointwise method only. The known density of two columns, as a number or a function of
        X. Giving it selects the rule as published; None selects a practical rule for any data.
    threshold : float, optional
        Pointwise method only. How far two estimates may differ; None chooses it.
    kernel_order : {2, 4, 6, 8}, optional
        Pointwise method only. The order of the kernel; None chooses it.
    n_directions : int, optional
        Pointwise method only. The number of candidate directions; None chooses it.
    categorical_features : list of str or int, or mask, optional
        Numeric columns that are categories. Text, categorical and boolean columns always are.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts observations. "auto" takes whole numbers for counts if a
        sample of that size could have given them.
    n_jobs : int, optional
        Workers for directions, bandwidths and batches of rows. Results do not depend on it.
    verbose : int, default=0
        Above zero, report progress.
    random_state : int, RandomState or None, default=0
        Seeds the search for directions. None stands for 0.

    Attributes
    ----------
    index_ : ndarray
        The direction, a unit vector in the units of X, signed so that the link rises on average.
    index_names_ : ndarray of str
        The feature behind each entry of a direction: a numeric column, a column's gaps, or a level.
    index_covariance_ : ndarray
        The sandwich covariance of the direction, for up to 5,000 features.
    intercept_ : float
        The index less the columns' contributions in `explain`.
    loss_ : str
        The noise model that was fitted.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share in the spread of the index.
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
    >>> from skstructest import SingleIndexLepskiRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> y = np.tanh(X @ [0.6, 0.0, 0.8]) + 0.05 * rng.normal(size=500)
    >>> model = SingleIndexLepskiRegressor().fit(X, y)
    >>> abs(model.index_.round(1))
    array([0.6, 0. , 0.8])
    >>> model.link([-1.0, 1.0]).round(1)
    array([-0.8,  0.8])
    """

    pointwise_: NoteFit | FieldFit

    def __init__(
        self,
        method: str = "global",
        *,
        loss: str = "auto",
        monotonic: bool = False,
        design_density: float | Callable[[Array], Array] | None = None,
        threshold: float | None = None,
        kernel_order: int | None = None,
        n_directions: int | None = None,
        categorical_features: Any = None,
        weight_type: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = 0,
    ) -> None:
        self.method = method
        self.loss = loss
        self.monotonic = monotonic
        self.design_density = design_density
        self.threshold = threshold
        self.kernel_order = kernel_order
        self.n_directions = n_directions
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.design_density is None
        return tags

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: Any) -> None:
        self._check_method(groups)
        options = {name: getattr(self, name) for name in POINTWISE_OPTIONS}
        if self.design_density is not None:
            forget_fit(self)
            check_workers(self.n_jobs, self.verbose)
            points = self._plain_numbers(X, reset=True)
            data = points, read_target(y, len(points)), check_weights(sample_weight, len(points))
            self.pointwise_ = fit_published(
                *data, self.design_density, **options, n_jobs=self.n_jobs, verbose=self.verbose
            )
            return
        rows, rng = self._rows(X, y, sample_weight, groups), generator(self.random_state)
        levels = self.schema_.levels
        if self.method == "pointwise":
            self.pointwise_ = fit_practical(rows, levels, rng, **options)
        else:
            self._store(
                [
                    fit_linear_index(
                        rows, levels, self.loss, range(1, 2), rng, monotonic=self.monotonic
                    )
                ]
            )

    def predict(self, X: ArrayLike) -> Array:
        """Return the mean response at each row of X, of shape (n_samples,)."""
        return self.select(X).prediction if self._method == "pointwise" else super().predict(X)

    @_only("pointwise")
    def select(self, X: ArrayLike) -> Selection:
        """Return the ``prediction``, ``direction`` and ``bandwidth`` chosen at each row of X."""
        check_is_fitted(self)
        is_published = isinstance(self.pointwise_, NoteFit)
        queries = self._plain_numbers(X, reset=False) if is_published else self._queries(X)
        return select_pointwise(self.pointwise_, queries, n_jobs=self.n_jobs, verbose=self.verbose)

    @property
    def _method(self) -> str:
        return (
            "global"
            if hasattr(self, "fits_")
            else "pointwise"
            if hasattr(self, "pointwise_")
            else self.method
        )

    def _check_method(self, groups: object) -> None:
        check_option("method", self.method, OWN_DEFAULTS)
        check_flag("monotonic", self.monotonic)
        other = "global" if self.method == "pointwise" else "pointwise"
        given = [
            name for name, default in OWN_DEFAULTS[other].items() if getattr(self, name) != default
        ]
        if given := given + ["groups"] * (other == "global" and groups is not None):
            raise ValueError(
                f"Only method={other!r} uses {', '.join(given)}. Choose it, or leave that out."
                + " Under metadata routing, call set_fit_request(groups=False)."
                * ("groups" in given)
            )
        if self.design_density is not None and (
            self.categorical_features is not None or self.weight_type != "auto"
        ):
            raise ValueError(
                "The published rule takes no categorical_features or weight_type. Leave them out."
            )

    def _plain_numbers(self, X: ArrayLike, *, reset: bool) -> Array:
        """Read the published rule's input, which has no text and no gaps."""
        refuse_disguised(X)
        points = check_array(
            X, accept_sparse="csr", dtype=np.float64, estimator=self, input_name="X"
        )
        (remember_names if reset else check_names)(self, open_table(X, accept_sparse=True))
        return points.toarray() if sparse.issparse(points) else points
