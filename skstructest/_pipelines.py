"""A look inside the pipelines and searches in which users wrap an estimator."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def flattened(estimator: Any) -> list[Any]:
    """Return the transformers of X and then the model, through any searches and wrappers."""
    return [part for part in _parts(estimator) if not isinstance(part, TransformedTargetRegressor)]


def target_transformers(estimator: Any) -> list[Any]:
    """Return the fitted transformers that y passes through on its way to the model."""
    parts = _parts(estimator)
    return [part.transformer_ for part in parts if isinstance(part, TransformedTargetRegressor)]


def _parts(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator):
        return _parts(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _parts(estimator.best_estimator_)
    if isinstance(estimator, TransformedTargetRegressor):
        return [estimator, *_parts(getattr(estimator, "regressor_", estimator.regressor))]
    if isinstance(estimator, Pipeline):
        active = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return [part for step in active for part in _parts(step)]
    return [estimator]


def transformed(transformers: list[Any], X: Any) -> Any:
    """Return X after each of the fitted transformers in turn."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X
