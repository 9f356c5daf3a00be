"""A look inside the pipelines and searches in which users wrap an estimator."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def flattened(estimator: Any) -> list[Any]:
    """Return the transformers and then the model, through searches, pipelines and freezing."""
    if isinstance(estimator, FrozenEstimator):
        return flattened(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return flattened(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        active = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return [part for step in active for part in flattened(step)]
    return [estimator]


def transformed(transformers: list[Any], X: Any) -> Any:
    """Return X after each of the fitted transformers in turn."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X
