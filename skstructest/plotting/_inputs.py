"""From the user's estimator and data to the model, rows and names that a display draws."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from skstructest._pipelines import flattened, output_names, transformed
from skstructest._table.read import open_table, read_queries
from skstructest._table.targets import read_target
from skstructest._table.template import Template
from skstructest._typing import Array
from skstructest._validation import check_weights
from skstructest.plotting._view import some_rows

# An axis has room for this many characters of an index's formula.
FORMULA_LENGTH = 44
# A term is not written out if it moves the index by less than this share of the leading one.
NEGLIGIBLE = 0.1
# The features' spreads only put the terms in order, so few rows are enough.
SPREAD_ROWS = 200


def steps(estimator: Any) -> list[Any]:
    """Return the steps of an estimator, which must be fitted."""
    check_is_fitted(estimator)
    return flattened(estimator)


def final_model(estimator: Any, attribute: str, needed: str) -> Any:
    """Return the last step, or refuse it if it lacks the attribute that a display reads."""
    model = steps(estimator)[-1]
    if getattr(model, "refit", None) is False:
        raise ValueError("A search with refit=False keeps no model to draw. Pass refit=True.")
    if not hasattr(model, attribute):
        raise TypeError(
            f"This display needs {needed}, alone or as the last step of a pipeline; got {model!r}."
        )
    return model


def marginal(estimator: Any, X: Any, features: Any) -> tuple[Any, Any]:
    """Return the fitted density of some of the columns, and those columns of X."""
    *transformers, model = steps(estimator)
    if transformers or not hasattr(model, "marginal"):
        raise TypeError(
            "features needs a BlockSteinDensity of several columns, with no transformer before "
            "it. Otherwise, fit a model to the columns that you want to see."
        )
    listed = [features] if np.ndim(features) == 0 else features
    positions = [model.schema_.position(feature, "features") for feature in listed]
    read_queries(model, X)  # so that the positions mean the same in X
    return model.marginal(positions), nw.to_native(open_table(X)[:, positions], pass_through=True)


def final_rows(estimator: Any, X: Any) -> Any:
    """Return X as it reaches the last step."""
    return transformed(steps(estimator)[:-1], X)


def rows_at(X: Any, positions: Array) -> Any:
    """Return some rows of a table, as a table of its kind."""
    return nw.to_native(open_table(X, accept_sparse=True)[positions], pass_through=True)


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return a weight for each row, the greatest being one."""
    given = check_weights(sample_weight, n_rows)
    return np.ones(n_rows) if given is None else given / given.max()


def input_names(estimator: Any, X: Any, n_features: int) -> list[str]:
    """Name the columns that an estimator takes, as it or X does, or else by number."""
    given = getattr(None if X is None else open_table(X, accept_sparse=True), "columns", None)
    names = list(getattr(estimator, "feature_names_in_", given or range(n_features)))
    numbered = names == list(range(n_features))
    return [f"x{name}" if numbered else str(name) for name in names]


def final_names(estimator: Any, X: Any = None) -> list[str]:
    """Name the columns that reach the last step, as far as the transformers pass names on."""
    *transformers, model = steps(estimator)
    if not transformers or hasattr(model, "feature_names_in_"):
        return input_names(model, None if transformers else X, model.n_features_in_)
    if (names := output_names(transformers)) is None:
        return input_names(model, None, model.n_features_in_)
    return [str(name) for name in names]


def response(y: Any, n_rows: int) -> tuple[Array, str]:
    """Return y as numbers, and its name."""
    if np.ndim(y) == 2 and hasattr(y, "columns"):
        y = open_table(y)[:, 0].to_native()
    name = getattr(y, "name", None)
    return read_target(y, n_rows), "y" if name in (None, "") else str(name)


def class_position(model: Any, target: Any) -> int:
    """Return the place of the class to draw, which is the last unless one is named."""
    classes = np.asarray(getattr(model, "classes_", ())).tolist()
    if target is not None and target not in classes:
        raise ValueError(f"target must be one of the model's classes, {classes}; got {target!r}.")
    return (
        int(getattr(model, "class_order_", [-1])[-1]) if target is None else classes.index(target)
    )


def index_formulas(model: Any, directions: Array, X: Any, names: list[str]) -> list[str]:
    """Write each direction as a sum of columns, from the one that moves the index most."""
    some = rows_at(X, some_rows(open_table(X, accept_sparse=True).shape[0], SPREAD_ROWS))
    sample = Template(some, model.schema_.categories)
    places = {name: place for place, name in enumerate(model.index_names_)}
    # A category has no one coefficient, so only its name is written.
    slopes = np.c_[directions, np.zeros(len(directions))]
    slopes = slopes[:, [places.get(name, -1) for name in model.schema_.names]]
    filled = np.where(np.isnan(sample.values), sample.typical, sample.values)
    moves = np.abs(slopes) * _spread(filled)
    for j in model.schema_.categories:
        rows = np.where(np.arange(len(names)) == j, filled, sample.typical)
        moves[:, j] = _spread(np.asarray(model.transform(sample.build(rows))))
    return [_formula(*own, names, sample.is_number) for own in zip(slopes, moves, strict=True)]


def _spread(rows: Array) -> Array:
    return np.ptp(np.quantile(rows, [0.02, 0.98], axis=0, method="nearest"), axis=0)


def _formula(slopes: Array, moves: Array, names: list[str], is_number: Array) -> str:
    formula = ""
    for j in np.argsort(-moves, kind="stable"):
        term = f"{abs(slopes[j]):.2g} {names[j]}" if is_number[j] else f"[{names[j]}]"
        term = (" - " if slopes[j] < 0 else " + ") + term
        if formula and (
            len(formula + term) > FORMULA_LENGTH or moves[j] < NEGLIGIBLE * moves.max()
        ):
            return formula + " + …"
        formula += term if formula else "-" * int(slopes[j] < 0) + term[3:]
    return formula
