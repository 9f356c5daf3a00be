"""The coefficients of a single index, with error bars."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from skstructest._typing import Array
from skstructest._validation import check_count, check_coverage
from skstructest.plotting._canvas import PLAIN, Axes, axes, label_axes, note
from skstructest.plotting._inputs import final_model, final_names

# Longer names take a second line, so that they leave room for the bars.
NAME_WIDTH = 36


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
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Draw the coefficients of a fitted single-index model.

        Parameters
        ----------
        estimator : fitted SingleIndexLepskiRegressor, or a pipeline or search of it
            With the global method. In a pipeline, the features are the transformed columns.
        **options
            Passed to `plot`, such as ``ax`` and ``coverage``.

        Returns
        -------
        CoefficientDisplay
        """
        table = final_model(estimator, "summary", "SingleIndexLepskiRegressor('global')").summary()
        return cls(
            coefficients=table["coefficient"],
            errors=table["coefficient_error"],
            feature_names=final_names(estimator),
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
            Where to draw. By default, in a new figure.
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
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        order = np.argsort(-np.abs(self.coefficients), kind="stable")[:max_features]
        values, places = self.coefficients[order], np.arange(len(order))
        reach = ndtri((1 + coverage) / 2) * self.errors[order]
        ax.axvline(0, color="0.6", linewidth=0.8)
        (self.points_,) = ax.plot(values, places, "o")
        self.points_.set(**style)
        self.bars_ = ax.hlines(places, values - reach, values + reach, self.points_.get_color())
        names = [
            self.feature_names[own] + (" (not identified)" if np.isnan(self.errors[own]) else "")
            for own in order
        ]
        ax.set_yticks(places, [fill(name, NAME_WIDTH) for name in names], **PLAIN)
        ax.set_ylim(len(order) - 0.5, -0.5)
        label_axes(ax, f"standardised coefficient, with {100 * coverage:g}% interval", "")
        if len(order) < len(self.coefficients):
            note(ax, f"the largest {len(order):,} of {len(self.coefficients):,}")
        return self
