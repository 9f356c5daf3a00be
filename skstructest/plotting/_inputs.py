"""From the user's estimator and data to the model, rows and names that a display draws."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from skstructest._pipelines import flattened
from skstructest._typing import Array
from skstructest._validation import refuse_disguised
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


def final_rows(estimator: Any, X: Any) -> Any:
    """Return X as it reaches the last step."""
    for transformer in steps(estimator)[:-1]:
        X = transformer.transform(X)
    return X


def input_names(estimator: Any, X: Any, n_features: int) -> list[str]:
    """Name the columns that an estimator takes, as it or X does, or else by number."""
    names = list(getattr(estimator, "feature_names_in_", getattr(X, "columns", range(n_features))))
    numbered = names == list(range(n_features))
    return [f"x{name}" if numbered else str(name) for name in names]


def final_names(estimator: Any, X: Any = None) -> list[str]:
    """Name the columns that reach the last step, as far as the transformers pass names on."""
    *transformers, model = steps(estimator)
    if not transformers or hasattr(model, "feature_names_in_"):
        return input_names(model, None if transformers else X, model.n_features_in_)
    names: Any = None
    for transformer in transformers:
        given = getattr(transformer, "feature_names_in_", names)
        try:
            names = transformer.get_feature_names_out(given)
        except AttributeError:  # it, or a part of it, does not name its output
            names = None
    if names is None:
        return input_names(model, None, model.n_features_in_)
    return [str(name) for name in names]


def response(y: Any, rows: Any) -> tuple[Array, str]:
    """Return y as numbers, and its name."""
    if y is None:
        raise ValueError("This display needs y, the response of each row of X; got None.")
    refuse_disguised(y, "y")
    values = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"))
    check_consistent_length(rows, values)
    name = y.columns[0] if np.ndim(y) == 2 and hasattr(y, "columns") else getattr(y, "name", None)
    return values, "y" if name is None else str(name)


def dense(X: Any) -> Array:
    """Return any table of numbers as an array."""
    refuse_disguised(X)
    rows = check_array(X, accept_sparse="csr", dtype=float)
    return rows.toarray() if sparse.issparse(rows) else rows


def index_formulas(directions: Array, X: Any, names: list[str]) -> list[str]:
    """Write each direction as a sum of features, from the one that moves the index most."""
    rows = check_array(X, accept_sparse="csr", dtype=float)
    sample = dense(rows[some_rows(rows.shape[0], SPREAD_ROWS)])
    spreads = np.ptp(np.quantile(sample, [0.02, 0.98], axis=0, method="nearest"), axis=0)
    formulas = []
    for direction in directions:
        moves = np.abs(direction) * spreads
        first, *others = np.argsort(-moves, kind="stable")
        formula = f"{direction[first]:.2g} {names[first]}"
        for column in others:
            sign = "-" if direction[column] < 0 else "+"
            term = f" {sign} {abs(direction[column]):.2g} {names[column]}"
            if len(formula + term) > FORMULA_LENGTH or moves[column] < NEGLIGIBLE * moves[first]:
                formula += " + …"
                break
            formula += term
        formulas.append(formula)
    return formulas
