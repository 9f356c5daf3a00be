"""A regressor's predicted distributions: a fan of their quantiles, and their calibration."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from skstructest._numerics.statistics import effective_size, spaced_rows
from skstructest._pipelines import in_units_of_y, predicted_law, target_transformers
from skstructest._table.read import open_table
from skstructest._typing import Array
from skstructest.plotting._canvas import (
    dots,
    frame,
    hidden_rows,
    label_axes,
    legend,
    note,
    panels,
    shades,
)
from skstructest.plotting._inputs import input_names, response
from skstructest.plotting._ticks import value_ticks
from skstructest.plotting._time import date_ticks
from skstructest.plotting._view import band_view, view, within

COVERAGES = np.array([0.95, 0.8, 0.5])
FAN_LEVELS = np.r_[(1 - COVERAGES) / 2, 0.5, (1 + COVERAGES[::-1]) / 2]
# A bin's quantiles are those of this many even quantiles from each of its rows.
POOLED_LEVELS = (np.arange(200) + 0.5) / 200
# The fan is drawn from this many rows, in this many bins of the prediction.
FAN_ROWS, N_BINS = 3_000, 30
CHECKED_LEVELS = np.linspace(0, 1, 101)
# The fan's axis is raised by this share, to keep the legend off the data.
LEGEND_ROOM = 0.16


@dataclass(eq=False, repr=False, kw_only=True)
class DistributionDisplay:
    """A fan chart of the predicted distribution of y, beside a check of its calibration.

    Give it rows that the model has not seen. The fan leaves out values far from the rest, and says
    so. Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    grid : ndarray of shape (n_points,)
        Places along the horizontal axis of the fan.
    quantiles : ndarray of shape (n_points, 7)
        At each, the ends of the 95%, 80% and 50% intervals and the median, in increasing order.
    x, y : ndarray of shape (n_rows,)
        The rows that are drawn.
    observed : ndarray of shape (101,)
        The share of y below its predicted quantile, at levels from 0 to 1. A value that has a
        probability of its own counts in part.
    n_rows : float
        The effective number of rows behind those shares.
    x_name, response_name : str
        The labels.

    Attributes
    ----------
    axes_, figure_ : ndarray of two matplotlib Axes, and Figure
        Where it was drawn.
    median_, bands_, points_, calibration_ : matplotlib artists
        The median, a list of the intervals, the rows, and the line of observed shares.
    """

    grid: Array
    quantiles: Array
    x: Array
    y: Array
    observed: Array
    n_rows: float
    x_name: str
    response_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        feature: str | int | None = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Self:
        """Draw the distributions that a fitted regressor predicts for some rows.

        Parameters
        ----------
        estimator : fitted regressor with ``predict_distribution``, or a pipeline or search of it
            A `TransformedTargetRegressor` must have a transformer that rises with y.
        X : array-like or data frame of shape (n_samples, n_features)
            Held-out rows.
        y : array-like of shape (n_samples,)
            Their responses.
        feature : str or int, optional
            A column of numbers or dates to draw the fan along, value by value. By default the fan
            follows the prediction, and pools rows that have about the same.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in the calibration. It is its exposure too, if `fit` had any.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        DistributionDisplay
        """
        law, weights = predicted_law(estimator, X, sample_weight)
        values, name = response(y, len(law))
        if feature is None:
            x, x_name = in_units_of_y(estimator, law.mean()), f"predicted {name}"
        else:
            x, x_name = _column(X, feature)
        shown = np.argsort(x, kind="stable")[: np.count_nonzero(~np.isnan(x))]
        shown = shown[spaced_rows(len(shown), FAN_ROWS)]
        starts = np.unique(x[shown], return_index=True)[1]
        if feature is None:
            # Bins are shorter at the ends, so that the fan reaches nearly all the rows.
            shares = np.sin(np.pi / 2 * np.arange(N_BINS) / N_BINS) ** 2
            starts = np.unique(starts[starts.searchsorted(shares * starts[-1])])
        bins = np.split(law[shown].ppf(POOLED_LEVELS[:, None]), starts[1:], axis=1)
        quantiles = np.array([np.quantile(one, FAN_LEVELS, method="hazen") for one in bins])
        return cls(
            grid=x[shown[(starts + np.append(starts[1:], len(shown)) - 1) // 2]],
            quantiles=in_units_of_y(estimator, quantiles),
            x=x[shown],
            y=values[shown],
            observed=_observed(law, _as_fitted(estimator, values), weights),
            n_rows=effective_size(weights),
            x_name=x_name,
            response_name=name,
        ).plot(**options)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, or two of them, optional
            Where to draw. One is split in two. By default, in a new figure.
        **style
            Properties of the lines, such as ``color``.

        Returns
        -------
        self
        """
        self.axes_ = fan, check = panels(ax, 2, 2)
        self.figure_ = fan.figure
        fan.xaxis.update_units(self.x)
        rows = np.c_[fan.convert_xunits(self.x), self.y]
        limits = frame(
            fan,
            self._limits(rows, fan.convert_xunits(self.grid)),
            [self.x_name, self.response_name],
        )
        (self.median_,) = fan.plot(self.grid, self.quantiles[:, len(COVERAGES)], label="median")
        self.median_.set(**style)
        colours = shades(fan, self.median_.get_color(), np.array([0.15, 0.3, 0.45]))
        self.bands_ = [
            fan.fill_between(
                self.grid, *self.quantiles.T[[k, -1 - k]], color=colours[k], label=f"{share:.0%}"
            )
            for k, share in enumerate(COVERAGES)
        ]
        self.points_ = dots(fan, rows)
        if self.x.dtype.kind == "M":
            date_ticks(fan.xaxis)
        else:
            value_ticks(fan.xaxis, rows[:, 0])
        tight = {
            "handlelength": 0.8,
            "handletextpad": 0.3,
            "columnspacing": 0.7,
            "borderaxespad": 0.1,
        }
        legend(fan, loc="upper left", ncols=len(COVERAGES) + 1, frameon=False, **tight)
        note(fan, hidden_rows(rows, limits, "rows" if len(rows) < FAN_ROWS else "sampled rows"))

        # Kolmogorov's band holds the whole line of a calibrated model 19 times in 20.
        reach = stats.kstwobign.isf(0.05) / np.sqrt(self.n_rows)
        band = np.clip([CHECKED_LEVELS - reach, CHECKED_LEVELS + reach], 0, 1)
        check.fill_between(
            CHECKED_LEVELS, *band, color="0.6", alpha=0.3, lw=0, label="range of chance"
        )
        (self.calibration_,) = check.plot(CHECKED_LEVELS, self.observed)
        self.calibration_.set(**style)
        check.set(xlim=(0, 1), ylim=(0, 1))
        label_axes(check, "predicted quantile", "share of rows below it")
        legend(check, loc="upper left", frameon=False)
        return self

    def _limits(self, rows: Array, grid: Array) -> Array:
        ends = view(rows[:, 0])
        seen = self.quantiles[within(grid[:, None], ends[None])]
        bottom, median, top = (seen if len(seen) else self.quantiles).T[[0, len(COVERAGES), -1]]
        low, high = band_view(rows[within(rows[:, :1], ends[None]), 1], median, bottom, top)
        return np.array([ends, [low, high + LEGEND_ROOM * (high - low)]])


def _column(X: Any, feature: str | int) -> tuple[Array, str]:
    """Return a column of numbers or dates, and its name."""
    table = open_table(X)
    names = input_names(None, X, table.shape[1])
    if feature not in names and feature not in range(len(names)):
        raise ValueError(f"feature must be a column's name or position; got {feature!r}.")
    place = names.index(feature) if isinstance(feature, str) else int(feature)
    x = np.asarray(table[:, place])
    if x.dtype.kind not in "biufM" or np.isnan(x).all():
        raise ValueError(f"feature {names[place]!r} must hold numbers or dates.")
    return x, names[place]


def _as_fitted(estimator: Any, values: Array) -> Array:
    """Return y as it reaches the model."""
    for transformer in target_transformers(estimator):
        values = np.ravel(transformer.transform(values[:, None]))
    return values


def _observed(law: Any, values: Array, weights: Array) -> Array:
    """Return the distribution of ranks, with each value's spread evenly over its probability."""
    ranks, masses = law.cdf(values), law.pmf(values) + 1e-12
    shares = (((level - ranks) / masses + 1).clip(0, 1) for level in CHECKED_LEVELS)
    return np.array([np.average(one, weights=weights) for one in shares])
