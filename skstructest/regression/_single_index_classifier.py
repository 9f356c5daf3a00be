"""Classification by one index, with Lepski's choice of the link's bandwidth."""

from typing import Any

from numpy.typing import ArrayLike

from skstructest._typing import Seed
from skstructest._validation import check_flag, generator
from skstructest.regression._classifier import IndexClassifier
from skstructest.regression._linear_index import SingleIndexReport
from skstructest.regression.index.fit import fit_linear_index


class SingleIndexLepskiClassifier(IndexClassifier, SingleIndexReport):
    """Logistic regression whose link bends where the data ask, with nothing to tune.

    The log odds of a class are an unknown function of one linear combination of the columns. With
    three or more classes, each has its own index against the rest, and their probabilities are
    rescaled to add up to one. The limits on X are those of `SingleIndexLepskiRegressor`.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A relative weight for each class.
    monotonic : bool, default=False
        Whether the link must never fall.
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
    classes_ : ndarray
        The sorted classes.
    class_order_ : ndarray of int
        Their places, in the order of y's type if it is an ordered category. `summary` follows it.
    index_ : ndarray
        The direction, a unit vector in the units of X; one row a class for three or more.
    index_names_ : ndarray of str
        The feature behind each entry of a direction: a numeric column, a column's gaps, or a level.
    index_covariance_ : ndarray
        The sandwich covariance of each direction.
    intercept_ : float or ndarray
        The index less the columns' contributions in `explain`.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share in the spread of the index.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    See Also
    --------
    AdditiveIndexLepskiClassifier : The same with a curve for each column.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import SingleIndexLepskiClassifier
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = np.where(abs(X[:, 0] - X[:, 1]) < 1, "near", "far")
    >>> SingleIndexLepskiClassifier().fit(X, y).predict([[2, 2], [2, -1]]).tolist()
    ['near', 'far']
    """

    def __init__(
        self,
        *,
        class_weight: dict[Any, float] | str | None = None,
        monotonic: bool = False,
        categorical_features: Any = None,
        weight_type: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = 0,
    ) -> None:
        self.class_weight = class_weight
        self.monotonic = monotonic
        self.categorical_features = categorical_features
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: Any) -> None:
        check_flag("monotonic", self.monotonic)
        rng = generator(self.random_state)
        self._store(
            [
                fit_linear_index(
                    rows,
                    self.schema_.levels,
                    "log_loss",
                    range(1, 2),
                    rng,
                    monotonic=self.monotonic,
                )
                for rows in self._samples(X, y, sample_weight, groups)
            ]
        )
