"""The link of an index model, with its data, interval and local bandwidth."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from skstructest._pipelines import in_units_of_y
from skstructest._table.read import open_table
from skstructest._table.targets import read_labels
from skstructest._table.times import Clock
from skstructest._typing import Array
from skstructest.plotting._canvas import (
    STRIP_COLOUR,
    Axes,
    axes,
    frame,
    hidden_rows,
    ink,
    legend,
    note,
    strip,
    weighted_dots,
)
from skstructest.plotting._inputs import (
    class_position,
    final_model,
    final_names,
    final_rows,
    index_formulas,
    response,
    row_weights,
    rows_at,
)
from skstructest.plotting._time import limits_in_days, time_ticks
from skstructest.plotting._view import band_view, some_rows, views, within
from skstructest.regression.index.model import against_the_rest

POINTS = 400
# The axis is raised by this share, to keep the legend off the data.
LEGEND_ROOM = 0.13
INTERVALS = {"response": "prediction", "mean": "confidence"}
NEEDED = "a single-index model with the global method, or an additive one"


@dataclass(eq=False, repr=False, kw_only=True)
class LinkDisplay:
    """The response against the index, with the link, an interval and the local bandwidth.

    Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    grid, link, bandwidth : ndarray of shape (n_points,)
        Index values, and the link and its bandwidth at each.
    interval : ndarray of shape (n_points, 2)
        The lower and upper limits at each.
    index, y : ndarray of shape (n_samples,)
        The data. For a classifier, y is 1 in the class drawn and 0 elsewhere. It may be None.
    interval_name, index_name, response_name : str
        Labels for the band and the axes.
    binned : bool, default=False
        Whether to add the mean of y in bins of the index, as classes need.
    clock : optional
        If the index is one column of time, how its values are counted in days.
    weights : ndarray of shape (n_samples,), optional
        The weights of the data.
    sampled : bool, default=False
        Whether the data are a random choice among more rows.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    line_, band_, scatter_ : matplotlib artists
        The link, the interval, and the data or None.
    means_ : matplotlib artist or None
        The means of the bins.
    bandwidth_ax_, bandwidth_line_ : matplotlib Axes and artist, or None
        The strip beneath the link, and the bandwidth's logarithm to base 10 in it.
    """

    grid: Array
    link: Array
    bandwidth: Array
    interval: Array
    index: Array
    y: Array | None
    interval_name: str
    index_name: str
    response_name: str
    binned: bool = False
    clock: Clock | None = None
    weights: Array | None = None
    sampled: bool = False

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        target: Any = None,
        coverage: float = 0.95,
        kind: str = "response",
        limits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted link over the rows of X and y.

        Parameters
        ----------
        estimator : fitted single-index or additive model, or a pipeline or search of it
            In a pipeline, the index combines the transformed columns. Inside a
            `TransformedTargetRegressor`, the link is drawn in the units of y.
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to show, used in the fit or not.
        y : array-like of shape (n_samples,), optional
            Their responses or classes.
        target : class label, optional
            For a classifier, the class whose probability is drawn. The default is the last.
        coverage : float, default=0.95
            The chance that the interval is right at each index value.
        kind : {"response", "mean"}, default="response"
            What a regressor's interval holds: a new response, or the mean response.
        limits : (low, high), optional
            The range of the index. The default leaves out values far from the rest, and says so.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' weights in the view, the areas of the dots and the means of the bins.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        LinkDisplay
        """
        shown = cls._measure(estimator, X, y, sample_weight, target, coverage, kind, limits)
        return shown.plot(**options)

    @classmethod
    def _measure(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        target: Any,
        coverage: float,
        kind: str = "response",
        limits: Any = None,
        most_rows: int | None = None,
    ) -> Self:
        model = final_model(estimator, "link_interval", NEEDED)
        if getattr(model, "n_indices_", 1) > 1:
            raise ValueError(
                f"The model has {model.n_indices_} indices, and a curve needs one. "
                "SurfaceDisplay draws a link of two."
            )
        rows, place = final_rows(estimator, X), class_position(model, target)
        n_rows = open_table(rows, accept_sparse=True).shape[0]
        weights = row_weights(sample_weight, n_rows)
        kept = np.flatnonzero(weights)
        if sampled := len(kept) > (most_rows or n_rows):
            kept = kept[some_rows(len(kept), most_rows or n_rows)]
        rows, weights = rows_at(rows, kept) if len(kept) < n_rows else rows, weights[kept]
        indices = np.asarray(model.transform(rows))
        n_indices = indices.size // len(kept)
        own = place if n_indices > 1 else 0
        is_multinomial = getattr(model, "is_multinomial_", False)
        if is_multinomial:
            indices = against_the_rest(indices.T).T
        sign, index_name, clock = _axis(model, rows, final_names(estimator, X), own)
        index = sign * indices.reshape(len(kept), -1)[:, own]
        low, high = views(index[:, None], limits_in_days(limits, [clock]), weights)[0]
        grid = np.linspace(low, high, POINTS)

        def along_grid(method: Any, *arguments: Any, **keywords: Any) -> Array:
            points = np.tile(sign * grid[:, None], n_indices)
            if is_multinomial:  # the rest then count as one class with an index of zero
                points[:, np.arange(n_indices) != own] = -np.log(n_indices - 1)
            result = method(points, *arguments, **keywords)
            return result[:, own] if n_indices > 1 else result

        link, values, name = along_grid(model.link), None, "y"
        if is_classifier(model):
            interval, kind = along_grid(model.link_interval, coverage), "mean"
            name = f"probability of {model.classes_[place]}" + " against the rest" * (n_indices > 1)
            if place == 0 and n_indices == 1:
                link, interval = 1 - link, 1 - interval
            if y is not None:
                classes, places = read_labels(y, n_rows)
                values = (classes[places] == model.classes_[place]).astype(float)
        else:
            interval = along_grid(model.link_interval, coverage, kind=kind)
            link, interval = in_units_of_y(estimator, link), in_units_of_y(estimator, interval)
            if y is not None:
                values, name = response(y, n_rows)
        return cls(
            grid=grid,
            link=link,
            bandwidth=along_grid(model.link_bandwidth),
            interval=np.sort(interval, axis=1),
            index=index,
            y=None if values is None else values[kept],
            interval_name=f"{100 * coverage:g}% {INTERVALS[kind]} interval",
            index_name=index_name,
            response_name=name,
            binned=is_classifier(model),
            clock=clock,
            weights=weights,
            sampled=sampled,
        )

    def plot(self, ax: Axes | None = None, *, bandwidth: bool = True, **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        bandwidth : bool, default=True
            Whether to draw the local bandwidth beneath the link.
        **style
            Properties of the link's line, such as ``color``.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        limits = frame(ax, self._limits(), [self.index_name, self.response_name])
        self.scatter_ = self.means_ = None
        remark = ""
        if self.y is not None:
            rows = np.c_[self.index, self.y]
            weights = row_weights(self.weights, len(rows))
            self.scatter_ = weighted_dots(ax, rows, weights)
            remark = hidden_rows(rows, limits, "sampled rows" if self.sampled else "rows")
            if self.binned:
                bins = np.array_split(self.index.argsort(), round(len(rows) ** (1 / 3)))
                means = np.array([np.average(rows[own], 0, weights[own]) for own in bins])
                (self.means_,) = ax.plot(*means.T, "o", color=ink(), fillstyle="none", zorder=3)
        (self.line_,) = ax.plot(self.grid, self.link, linewidth=2)
        self.line_.set(**style)
        self.band_ = ax.fill_between(
            self.grid,
            *self.interval.T,
            color=self.line_.get_color(),
            alpha=0.18,
            linewidth=0,
            zorder=0,
            label=self.interval_name,
        )
        legend(ax, loc="upper left", ncols=2, frameon=False, borderaxespad=0.1)
        self.bandwidth_ax_: Axes | None = None
        self.bandwidth_line_: Any = None
        if bandwidth:
            self._strip(ax)
        time_ticks(ax.xaxis, self.clock)
        note(ax, remark)
        return self

    def _limits(self) -> Array:
        ends = self.grid[[0, -1]]
        seen = self.link if self.y is None else self.y[within(self.index[:, None], ends[None])]
        low, high = band_view(seen, self.link, *self.interval.T)
        return np.array([ends, [low, high + LEGEND_ROOM * (high - low)]])

    def _strip(self, ax: Axes) -> None:
        heights = np.log10(self.bandwidth)
        # At least a factor of two is shown, or a steady bandwidth would seem to vary wildly.
        middle, half = (heights.max() + heights.min()) / 2, max(np.ptp(heights), np.log10(2)) / 2
        marks = [float(f"{10**height:.2g}") for height in (middle - half, middle + half)]
        ticks = {np.log10(mark): f"{mark:g}" for mark in marks}
        self.bandwidth_ax_ = strip(ax, middle + 1.5 * np.array([-half, half]), ticks, "bandwidth")
        (self.bandwidth_line_,) = self.bandwidth_ax_.plot(self.grid, heights, color=STRIP_COLOUR)


def _axis(model: Any, rows: Any, names: list[str], own: int) -> tuple[float, str, Clock | None]:
    """Return the sign, the name and any clock of an index as drawn. A lone column is itself."""
    if hasattr(model, "term_names_"):
        rest = ", against the rest" * model.is_multinomial_
        return 1.0, f"index: the sum of the terms{rest}", None
    directions = model.indices_ if hasattr(model, "indices_") else np.atleast_2d(model.index_)
    if list(model.index_names_) == list(model.schema_.names) and len(names) == 1:
        return float(np.sign(directions[own, 0])) or 1.0, names[0], model.schema_.clocks.get(0)
    return 1.0, f"index: {index_formulas(model, directions, rows, names)[own]}", None
