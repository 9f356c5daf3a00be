"""Regression and classification on a sum of curves, through a link chosen by Lepski's rule."""

from typing import Any

from numpy.typing import ArrayLike

from skstructest.regression._additive_index import AdditiveIndexEstimator
from skstructest.regression._base import IndexRegressor
from skstructest.regression._classifier import IndexClassifier


class AdditiveIndexLepskiRegressor(IndexRegressor, AdditiveIndexEstimator):
    """Regression on a sum of curves, category effects and a few pairs, through an unknown link.

    The mean of y is ``link(intercept_ + explain(X).sum(axis=1))``. Each curve has its own
    smoothness, and may be straight, vanish or jump. The link never falls, so a curve that rises
    means a prediction that rises. There is nothing to tune. X may have up to 1,000 columns.

    Parameters
    ----------
    interactions : "auto", None, int or list of pairs, default="auto"
        The pairs of columns with a joint term: those that the data call for, none, that many of the
        strongest, or those listed by name or position.
    remainder : "auto" or bool, default="auto"
        Whether a last term smooths what curves and pairs leave, among each row's neighbours. "auto"
        adds it if held-out rows reward it and ``interactions`` is "auto". It leaves out the columns
        in ``linear_features`` and ``monotonic_cst``, and categories with hundreds of levels.
        A model that has one holds its training rows.
    linear_features : list of str or int, optional
        Columns whose term is a straight line and which join no pair unless listed. `summary` gives
        their effects, as in a partially linear model.
    monotonic_cst : dict or array-like of int, optional
        1 where the prediction must never fall with a column, and -1 where it must never rise, by
        name or for each column. Such a column joins no pair.
    periods : dict, optional
        The period of each column, by name or position, whose ends join: 24 for an hour of the day.
    link_function : {"auto", "identity", "log", "logit"}, default="auto"
        "auto" learns the link. The others fix it, so that the terms add up to the mean, to its
        logarithm (y of zero or more) or to its log odds (y between 0 and 1).
    loss : {"auto", "squared_error", "poisson", "gamma", "huber"}, default="auto"
        The noise model. "auto" chooses by the data, and always estimates the mean. "huber" ignores
        outliers in y.
    categorical_features : list of str or int, or mask, optional
        Numeric columns that are categories. Text, categorical and boolean columns always are.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts observations. "auto" takes whole numbers for counts if a
        sample of that size could have given them.
    n_jobs : int, optional
        Workers for directions, bandwidths and batches of rows. Results do not depend on it.
    verbose : int, default=0
        Above zero, report progress.

    Attributes
    ----------
    term_names_ : ndarray of str
        The name of each column, then of each cycle of a date, of each pair, and any "remainder".
    term_columns_ : tuple of tuple of int
        The positions of the one or two columns of each term, or of all that the remainder reads.
    intercept_ : float or ndarray
        The index less the terms' contributions.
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
    SingleIndexLepskiRegressor : The same with a straight line for each column.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import AdditiveIndexLepskiRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, size=(500, 3))
    >>> y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=500)
    >>> AdditiveIndexLepskiRegressor().fit(X, y).term_names_.tolist()
    ['x0', 'x1', 'x2', 'x1 & x2']
    """

    def __init__(
        self,
        *,
        interactions: Any = "auto",
        remainder: bool | str = "auto",
        linear_features: Any = None,
        monotonic_cst: Any = None,
        periods: dict[Any, float] | None = None,
        link_function: str = "auto",
        loss: str = "auto",
        categorical_features: Any = None,
        weight_type: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.interactions = interactions
        self.remainder = remainder
        self.linear_features = linear_features
        self.monotonic_cst = monotonic_cst
        self.periods = periods
        self.link_function = link_function
        self.loss = loss
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: Any) -> None:
        self._fit_terms([self._rows(X, y, sample_weight, groups)], self.loss)


class AdditiveIndexLepskiClassifier(IndexClassifier, AdditiveIndexEstimator):
    """Classification by a sum of curves, category effects and a few pairs, with nothing to tune.

    It is `AdditiveIndexLepskiRegressor` under log loss, with an index on about the scale of log
    odds. Three or more classes have an index each, and are fitted together as a multinomial
    model.

    Parameters
    ----------
    interactions : "auto", None, int or list of pairs, default="auto"
        The pairs of columns with a joint term: those that the data call for, none, that many of the
        strongest, or those listed by name or position.
    remainder : "auto" or bool, default="auto"
        Whether a last term smooths what curves and pairs leave, among each row's neighbours. "auto"
        adds it if held-out rows reward it and ``interactions`` is "auto". It leaves out the columns
        in ``linear_features`` and ``monotonic_cst``, and categories with hundreds of levels.
        A model that has one holds its training rows.
    linear_features : list of str or int, optional
        Columns whose term is a straight line and which join no pair unless listed. `summary` gives
        their effects, as in a partially linear model.
    monotonic_cst : dict or array-like of int, optional
        1 where the prediction must never fall with a column, and -1 where it must never rise, by
        name or for each column. Such a column joins no pair. It needs two classes.
    periods : dict, optional
        The period of each column, by name or position, whose ends join: 24 for an hour of the day.
    link_function : {"auto", "logit"}, default="auto"
        "auto" learns the link. Under "logit" the terms add up to the log odds, as on a scorecard.
    class_weight : dict or "balanced", optional
        A relative weight for each class.
    categorical_features : list of str or int, or mask, optional
        Numeric columns that are categories. Text, categorical and boolean columns always are.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts observations. "auto" takes whole numbers for counts if a
        sample of that size could have given them.
    n_jobs : int, optional
        Workers for directions, bandwidths and batches of rows. Results do not depend on it.
    verbose : int, default=0
        Above zero, report progress.

    Attributes
    ----------
    classes_ : ndarray
        The sorted classes.
    class_order_ : ndarray of int
        Their places, in the order of y's type if it is an ordered category. `summary` follows it.
    term_names_ : ndarray of str
        The name of each column, then of each cycle of a date, of each pair, and any "remainder".
    term_columns_ : tuple of tuple of int
        The positions of the one or two columns of each term, or of all that the remainder reads.
    intercept_ : float or ndarray
        The index less the terms' contributions.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share in the spread of the index.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import AdditiveIndexLepskiClassifier
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = np.where(np.hypot(*X.T) < 1, "inside", "outside")
    >>> AdditiveIndexLepskiClassifier().fit(X, y).predict([[0, 0], [2, 0]]).tolist()
    ['inside', 'outside']
    """

    def __init__(
        self,
        *,
        interactions: Any = "auto",
        remainder: bool | str = "auto",
        linear_features: Any = None,
        monotonic_cst: Any = None,
        periods: dict[Any, float] | None = None,
        link_function: str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        categorical_features: Any = None,
        weight_type: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.interactions = interactions
        self.remainder = remainder
        self.linear_features = linear_features
        self.monotonic_cst = monotonic_cst
        self.periods = periods
        self.link_function = link_function
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: Any) -> None:
        self._fit_terms(list(self._samples(X, y, sample_weight, groups)), "log_loss")
