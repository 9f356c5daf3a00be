"""The coefficients of a single index, with error bars."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from skstructest._typing import Array
from skstructest._validation import check_count, check_coverage
from skstructest.plotting._canvas import Axes, axes, label_axes, note, plain
from skstructest.plotting._inputs import class_position, final_model, final_names

# Longer names would leave no room for the bars. Up to FEW features have room for a second line.
NAME_WIDTH, FEW = 40, 7
# Inches that a feature needs in a new figure, so that names do not touch.
ROW_HEIGHT = 0.2


@dataclass(eq=False, repr=False, kw_only=True)
class CoefficientDisplay:
    """Standardised index coefficients with confidence intervals, the largest first.

    A feature that the data do not identify has no bar, and its label says so. Create it with
    `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    coefficients, errors : ndarray of shape (n_features,)
        The standardised coefficients and their standard errors, as ``summary()`` gives them.
    feature_names : list of str
        The names of the features.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    points_, bars_ : matplotlib artists
        The coefficients and their intervals.
    """

    coefficients: Array
    errors: Array
    feature_names: list[str]

    @classmethod
    def from_estimator(cls, estimator: Any, *, target: Any = None, **options: Any) -> Self:
        """Draw the coefficients of a fitted single-index model.

        Parameters
        ----------
        estimator : fitted single-index regressor or classifier, or a pipeline or search of it
            With the global method. In a pipeline, the features are the transformed columns.
        target : class label, optional
            For three or more classes, the one whose index is drawn. The default is the last.
        **options
            Passed to `plot`, such as ``ax`` and ``coverage``.

        Returns
        -------
        CoefficientDisplay
        """
        model = final_model(estimator, "index_", "a SingleIndex model with the global method")
        table, place = model.summary(final_names(estimator)), class_position(model, target)
        own = table["class"] == model.classes_[place] if "class" in table else slice(None)
        return cls(
            coefficients=table["coefficient"][own],
            errors=table["coefficient_error"][own],
            feature_names=np.asarray(table["feature"])[own].tolist(),
        ).plot(**options)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        coverage: float = 0.95,
        max_features: int = 20,
        **style: Any,
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure. Features that another model has drawn
            there keep their rows.
        coverage : float, default=0.95
            The chance that each bar holds its true coefficient.
        max_features : int, default=20
            Only this many of the largest coefficients are drawn.
        **style
            Properties of the points, such as ``color``.

        Returns
        -------
        self
        """
        check_count("max_features", max_features)
        check_coverage(coverage)
        order = np.argsort(-np.abs(self.coefficients), kind="stable")[:max_features]
        self.ax_ = ax = axes(ax, ROW_HEIGHT * len(order))
        self.figure_ = ax.figure
        values, places = self.coefficients[order], _places(ax, [self._label(own) for own in order])
        reach = ndtri((1 + coverage) / 2) * self.errors[order]
        ax.axvline(0, color="0.6", linewidth=0.8)
        (self.points_,) = ax.plot(values, places, "o")
        self.points_.set(**style)
        self.bars_ = ax.hlines(places, values - reach, values + reach, self.points_.get_color())
        label_axes(ax, f"standardised coefficient, with {100 * coverage:g}% interval", "")
        if len(order) < len(self.coefficients):
            note(ax, f"the largest {len(order):,} of {len(self.coefficients):,}")
        return self

    def _label(self, column: int) -> str:
        name = self.feature_names[column]
        if self.feature_names.count(name) > 1:
            name += f" (column {column})"
        return name + (" (not identified)" if np.isnan(self.errors[column]) else "")


def _places(ax: Axes, names: list[str]) -> list[int]:
    """Label a row for each name that has none yet, and return the row of each."""
    # The formatter remembers the rows, since axes that share their labels share it too.
    rows = list(dict.fromkeys([*getattr(ax.yaxis.get_major_formatter(), "features", []), *names]))
    labels = [plain(name, NAME_WIDTH, 2 if len(rows) <= FEW else 1) for name in rows]
    for sibling in ax.get_shared_y_axes().get_siblings(ax):
        sibling.set_yticks(range(len(rows)), labels)
    vars(ax.yaxis.get_major_formatter())["features"] = rows
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return [rows.index(name) for name in names]
