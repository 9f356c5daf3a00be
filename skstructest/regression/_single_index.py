"""Single-index regression with Lepski's choice of bandwidth."""

from typing import Self

from numpy.typing import ArrayLike

from skstructest._typing import Array, Seed
from skstructest._validation import all_or_nothing, check_option, forget_fit
from skstructest.regression._base import IndexRegressor
from skstructest.regression._model import fit_model
from skstructest.regression._pointwise import Selection, fit_pointwise, select_pointwise
from skstructest.regression._sample import standardise


class SingleIndexLepskiRegressor(IndexRegressor):
    """Regression on one linear combination of the columns, through an unknown link."""

    def __init__(
        self,
        method="global",
        *,
        design_density=None,
        threshold=None,
        kernel_order=None,
        n_directions=None,
        n_jobs=None,
        verbose=0,
        random_state: Seed = 0,
    ) -> None:
        self.method = method
        self.design_density = design_density
        self.threshold = threshold
        self.kernel_order = kernel_order
        self.n_directions = n_directions
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        forget_fit(self)
        check_option("method", self.method, ("global", "pointwise"))
        rows, response, weights = self._training_data(X, y, sample_weight)
        if self.method == "pointwise":
            self.pointwise_ = fit_pointwise(
                rows,
                response,
                weights,
                design_density=self.design_density,
                threshold=self.threshold,
                kernel_order=self.kernel_order,
                n_directions=self.n_directions,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
            return self
        sample, units = standardise(rows, response, weights)
        self.model_, _ = fit_model(
            sample, units, range(1, 2), self._generator(), self.n_jobs, self.verbose
        )
        self.index_ = self.model_.unit_directions[0]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict the mean response."""
        if self.method == "pointwise":
            return self.select(X).prediction
        queries = self._queries(X)
        return self.model_.mean(self.model_.index(queries))

    def select(self, X: ArrayLike) -> Selection:
        """Return the pointwise rule's choices."""
        queries = self._queries(X)
        return select_pointwise(self.pointwise_, queries, n_jobs=self.n_jobs, verbose=self.verbose)
