"""The table that `summary` returns."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skstructest._pipelines import flattened, output_names
from skstructest._typing import Array

# The columns that print, and their headings.
HEADINGS = {
    "coefficient": "coefficient",
    "coefficient_error": "s.e.",
    "importance": "importance",
    "degrees_of_freedom": "d.f.",
    "z_value": "z",
    "p_value": "p",
    "marginal_effect": "marginal effect",
    "marginal_effect_error": "s.e.",
    "marginal_effect_lower": "lower",
    "marginal_effect_upper": "upper",
}
# The remainder's columns are named until they hold this share of it, or are this many.
LISTED_SHARE, MOST_LISTED = 0.95, 8


class IndexSummary(dict[str, Array]):
    """A table with a row for each feature or term: print it, or pass it to `pandas.DataFrame`.

    It is a dictionary of columns. Estimates are free of the shrinkage that predictions have, and
    each comes with ``_error``, ``_lower`` and ``_upper``: its standard error and confidence limits.

    ``feature`` or ``term``
        A column's name, with the level if it is a category. For a classifier, ``class`` says
        whose probability the row is about.
    ``marginal_effect``
        The slope of the prediction along the feature, averaged over the training rows, in units of
        y per unit of the feature. For a level it is the mean change from the reference level, which
        has no row, and for a column with two values, the mean change between them over their gap.
        Dummies that are never on together count as levels of one factor. An additive model gives
        it for straight terms and for columns with two values, pairs included, and names the feature
        in ``effect_of``.
    ``p_value``
        For the hypothesis that the feature or term has no effect.
    ``coefficient``, ``z_value``
        Single index only. The standardised coefficient, and its ratio to its standard error. They
        are free of units, and under a straight link they are those of least squares.
    ``n_rows``
        Single index only. The observations that hold the level, or a value in the column.
    ``identified``
        Single index only. False for a column that is constant or a combination of others, such as
        a full set of one-hot columns, and for all if there are more features than rows. The
        coefficient is then one choice among many, and its errors are NaN.
    ``misfit_share``, ``misfit_p_value``, ``misfit``
        Single index only. The share of the residual variance that a curve in this feature and its
        product with the index explain, its p-value, and whether one index is clearly not enough.
    ``importance``, ``degrees_of_freedom``
        Additive index only. The standard deviation of the term's contribution, and its effective
        number of parameters: near 0 if it has vanished, and near 1 if it is straight.
    ``remainder_share``, ``remainder_columns``
        In the row of an additive model's remainder, if it has one. Its variance, as a share of
        that plus the variance of the other terms' sum, and the columns that it mostly uses.
    """

    def __repr__(self) -> str:
        labels = [
            [key, *map(str, self[key])] for key in ("class", "feature", "term") if key in self
        ]
        figures = [
            [title, *("" if np.isnan(x) else f"{x:.3g}" for x in self[key])]
            for key, title in HEADINGS.items()
            if key in self
        ]
        columns = [np.strings.ljust(column, max(map(len, column))) for column in labels]
        columns += [np.strings.rjust(column, max(map(len, column))) for column in figures]
        if "identified" in self:
            notes = np.where(self["misfit"], "one index is not enough", "")
            columns.append(np.append("", np.where(self["identified"], notes, "not identified")))
        if "effect_of" in self:
            columns.append(
                np.append("", np.where(self["effect_of"] == self["term"], "", self["effect_of"]))
            )
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        if "remainder_share" in self:
            own = ~np.isnan(self["remainder_share"])
            ends = (f"{end(self['remainder_share'][own]):.0%}" for end in (np.min, np.max))
            share, used = " to ".join(dict.fromkeys(ends)), self["remainder_columns"][own][0]
            lines += ["", f"The remainder is {share} of the fit. It uses {used}."]
        return "\n".join(lines)


def ranked_columns(shares: Array, names: tuple[str, ...]) -> str:
    """List the columns that hold most of the remainder, with their shares."""
    order = np.argsort(-shares, kind="stable")
    count = np.searchsorted(shares[order].cumsum(), LISTED_SHARE * shares.sum()) + 1
    listed = ", ".join(f"{names[j]} ({shares[j]:.0%})" for j in order[: min(count, MOST_LISTED)])
    return listed + f" and {count - MOST_LISTED} more" * int(count > MOST_LISTED)


def column_names(given: Any, own: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names that a list or a pipeline gives to the columns, or else their own."""
    if given is None:
        return own
    if hasattr(given, "fit"):
        steps = flattened(given)
        model = steps.pop() if hasattr(given, "predict") else None
        names = getattr(model, "feature_names_in_", None)
        names = output_names(steps) if names is None else names
        given = own if names is None else names
    if isinstance(given, str) or len(given) != len(own):
        raise ValueError(f"feature_names must name each of the {len(own)} columns; got {given!r}.")
    return tuple(map(str, given))


def stacked(tables: list[dict[str, Array]], estimator: Any) -> IndexSummary:
    """Join the tables of an estimator's one model, or of its model for each class."""
    if len(tables) == 1 and is_classifier(estimator):
        tables = [{**tables[0], "class": estimator.classes_[[1] * len(tables[0]["p_value"])]}]
    elif len(tables) > 1:
        tables = [
            {"class": estimator.classes_[[k] * len(tables[k]["p_value"])], **tables[k]}
            for k in estimator.class_order_
        ]
    return IndexSummary({key: np.concatenate([one[key] for one in tables]) for key in tables[0]})
