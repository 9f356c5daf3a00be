"""What the index classifiers share: one model for two classes, and one a class for more."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight

from skstructest._numerics.statistics import effective_size
from skstructest._table.targets import class_order, read_classes
from skstructest._typing import Array
from skstructest._validation import check_coverage, check_weights
from skstructest.regression._base import IndexEstimator
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.sample import Sample

# Every class costs a fit. Hundreds that occur once each are measurements or identifiers.
MAX_CLASSES, MAX_LONE_CLASSES = 1_000, 100


class IndexClassifier(ClassifierMixin, IndexEstimator):
    """An index estimator of the chance of each class against the rest."""

    class_weight: dict[Any, float] | str | None

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the log odds of the second of two classes, or log probabilities for more."""
        queries, models = self._queries(X), self._models
        indices = self._link_inputs([model.index(queries) for model in models])
        odds = np.column_stack(list(map(IndexModel.log_odds, models, indices)))
        return odds[:, 0] if len(self.classes_) == 2 else log_softmax(log_expit(odds), axis=1)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each row's probability of each of ``classes_``, strictly between 0 and 1."""
        scores = self.decision_function(X)
        return softmax(np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores, axis=1)

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def link_interval(self, index_values: ArrayLike, coverage: float = 0.95) -> Array:
        """Return limits for `link`, of shape (n, 2) or, for more classes, (n, n_classes, 2)."""
        check_coverage(coverage)
        limits = [
            model.mean_interval(index, None, coverage)
            for model, index in self._standardised(index_values)
        ]
        return limits[0] if len(limits) == 1 else np.stack(limits, axis=1)

    def _samples(
        self, X: ArrayLike, y: ArrayLike, sample_weight: Any, groups: ArrayLike | None
    ) -> Iterator[Sample]:
        """Yield the rows once for each model, with 1 as the response of its class."""
        table = self._read(X)
        self.classes_, places = read_classes(y, len(table))
        n_lone = np.sum(np.bincount(places) == 1)
        if len(self.classes_) > MAX_CLASSES or n_lone > MAX_LONE_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, of which {n_lone:,} occur once; the limits "
                f"are {MAX_CLASSES:,} and {MAX_LONE_CLASSES}. If y is a measurement, use "
                "AdditiveIndexLepskiRegressor or SingleIndexLepskiRegressor."
            )
        self.class_order_ = class_order(y, self.classes_)
        weights = check_weights(sample_weight, len(places))
        masses = np.bincount(places, weights)
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            factors = np.divide(masses.max(), masses, out=np.zeros(len(masses)), where=masses > 0)
        else:
            factors = compute_class_weight(
                self.class_weight, classes=self.classes_, y=self.classes_
            )
        if not np.all(np.isfinite(factors) & (factors >= 0)):
            raise ValueError(
                f"class_weight must hold weights of zero or more; got {self.class_weight!r}."
            )
        if np.count_nonzero(masses * factors) < 2:
            raise ValueError(
                "y holds only one class with any weight. A classifier needs two or more."
            )
        if not factors.all():
            weights = (factors > 0)[places] * (1.0 if weights is None else weights)
        rows = self._merge(table, places, weights, groups)
        # Class weights are relative, whatever the rows' own are.
        weights = rows.weights * factors[rows.y]
        weights *= effective_size(weights, rows.counts) / weights.sum()
        for place in range(len(self.classes_) == 2, len(self.classes_)):
            yield replace(rows, y=(rows.y == place).astype(float), weights=weights)
