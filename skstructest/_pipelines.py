"""A look inside the pipelines and searches in which users wrap an estimator."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skstructest._table.schema import column_names
from skstructest._typing import Array
from skstructest._validation import check_weights


def flattened(estimator: Any) -> list[Any]:
    """Return the transformers of X and then the model, through any searches and wrappers."""
    return [part for part in _parts(estimator) if not isinstance(part, TransformedTargetRegressor)]


def target_transformers(estimator: Any) -> list[Any]:
    """Return the fitted transformers that y passes through on its way to the model."""
    parts = _parts(estimator)
    return [part.transformer_ for part in parts if isinstance(part, TransformedTargetRegressor)]


def in_units_of_y(estimator: Any, values: Array) -> Array:
    """Undo what any `TransformedTargetRegressor` did to y."""
    for transformer in reversed(target_transformers(estimator)):
        values = np.reshape(transformer.inverse_transform(values.reshape(-1, 1)), values.shape)
    return values


def predicted_law(estimator: Any, X: Any, sample_weight: Any) -> tuple[Any, Array]:
    """Return the last step's law of each row, and the rows' weights.

    These are exposures too, if the model has learnt of any.
    """
    *transformers, model = flattened(estimator)
    if not hasattr(model, "predict_distribution"):
        raise TypeError(
            "This needs a regressor with predict_distribution, alone or as the last step of a "
            f"pipeline; got {model!r}."
        )
    rows = transformed(transformers, X)
    weights = check_weights(sample_weight, np.shape(rows)[0])
    if weights is None or not model._has_exposures:
        law = model.predict_distribution(rows)
        return law, np.ones(len(law)) if weights is None else weights
    # A row without weight counts for nothing, so any exposure will do for it.
    return model.predict_distribution(rows, np.where(weights, weights, weights.max())), weights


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


def output_names(transformers: list[Any]) -> Sequence[str] | None:
    """Return the names of the columns that fitted transformers make, or None if they are lost."""
    names = None
    for transformer in transformers:
        names = _names_after(transformer, getattr(transformer, "feature_names_in_", names))
    return names


def _names_after(transformer: Any, names: Any) -> Sequence[str] | None:
    with suppress(AttributeError):  # it, or a part of it, does not name its output
        return transformer.get_feature_names_out(names)
    if isinstance(transformer, FunctionTransformer) and isinstance(
        transformer.func, np.ufunc | None
    ):
        return names
    # Any other step may have reordered its columns, so the names that went in say nothing.
    if not isinstance(transformer, ColumnTransformer):
        return None
    found = []
    for name, part, _ in transformer.transformers_:
        span = transformer.output_indices_[name]
        if width := span.stop - span.start:
            if (own := output_names(flattened(part))) is None:
                # One column that becomes one column cannot have been reordered.
                given = getattr(part, "feature_names_in_", ())
                own = given if len(given) == width == 1 else column_names(width)
            prefix = f"{name}__" if transformer.verbose_feature_names_out else ""
            found += [f"{prefix}{one}" for one in own]
    return found
