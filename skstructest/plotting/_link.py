"""The link of a single-index model, with its data, interval and local bandwidth."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skstructest._typing import Array
from skstructest.plotting._canvas import (
    STRIP_COLOUR,
    Axes,
    axes,
    dots,
    frame,
    hidden_rows,
    legend,
    note,
    strip,
)
from skstructest.plotting._inputs import (
    final_model,
    final_names,
    final_rows,
    index_formulas,
    response,
)
from skstructest.plotting._view import some_rows, view, views, within

POINTS = 400
# The axis is raised by this share, to keep the legend off the data.
LEGEND_ROOM = 0.1
# The band can flare where rows are scarce, so this share of each of its edges may leave the view.
FLARE = 0.05
TARGETS = {"response": "a new response", "mean": "the mean"}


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
        The data.
    interval_name, index_name, response_name : str
        Labels for the band and the axes.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    line_, band_, scatter_ : matplotlib artists
        The link, the interval and the data.
    bandwidth_ax_, bandwidth_line_ : matplotlib Axes and artist, or None
        The strip beneath the link, and the bandwidth's logarithm to base 10 in it.
    """

    grid: Array
    link: Array
    bandwidth: Array
    interval: Array
    index: Array
    y: Array
    interval_name: str
    index_name: str
    response_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        coverage: float = 0.95,
        kind: str = "response",
        limits: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted link over the rows of X and y.

        Parameters
        ----------
        estimator : fitted SingleIndexLepskiRegressor, or a pipeline or search of it
            With the global method. In a pipeline, the index combines the transformed columns.
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to show, used in the fit or not.
        y : array-like of shape (n_samples,)
            Their responses.
        coverage : float, default=0.95
            The chance that the interval holds its target at each index value.
        kind : {"response", "mean"}, default="response"
            The target: a new response, or the mean response.
        limits : (low, high), optional
            The range of the index. The default leaves out values far from the rest, and says so.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        LinkDisplay
        """
        model = final_model(estimator, "link_interval", "SingleIndexLepskiRegressor('global')")
        rows = final_rows(estimator, X)
        index = np.asarray(model.transform(rows))
        values, response_name = response(y, index)
        low, high = views(index, limits)[0]
        grid = np.linspace(low, high, POINTS)
        (formula,) = index_formulas(model.index_[None], rows, final_names(estimator, X))
        return cls(
            grid=grid,
            link=model.link(grid),
            bandwidth=model.link_bandwidth(grid),
            interval=model.link_interval(grid, coverage, kind=kind),
            index=index[:, 0],
            y=values,
            interval_name=f"{100 * coverage:g}% interval for {TARGETS[kind]}",
            index_name=f"index: {formula}",
            response_name=response_name,
        ).plot(**options)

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
        rows = np.c_[self.index, self.y]
        limits = frame(ax, self._limits(), [self.index_name, self.response_name])
        self.scatter_ = dots(ax, rows[some_rows(len(rows))])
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
        note(ax, hidden_rows(rows, limits))
        legend(ax, loc="upper left", ncols=2, frameon=False)
        self.bandwidth_ax_: Axes | None = None
        self.bandwidth_line_: Any = None
        if bandwidth:
            self._strip(ax)
        return self

    def _limits(self) -> Array:
        ends = self.grid[[0, -1]]
        seen = self.y[within(self.index[:, None], ends[None])]
        band = np.quantile(self.interval[:, 0], FLARE), np.quantile(self.interval[:, 1], 1 - FLARE)
        heights = np.r_[view(seen if len(seen) else self.link), self.link, band]
        return np.array([ends, [heights.min(), heights.max() + LEGEND_ROOM * np.ptp(heights)]])

    def _strip(self, ax: Axes) -> None:
        heights = np.log10(self.bandwidth)
        # At least a factor of two is shown, or a steady bandwidth would seem to vary wildly.
        middle, half = (heights.max() + heights.min()) / 2, max(np.ptp(heights), np.log10(2)) / 2
        marks = [float(f"{10**height:.2g}") for height in (middle - half, middle + half)]
        ticks = {np.log10(mark): f"{mark:g}" for mark in marks}
        self.bandwidth_ax_ = strip(ax, middle + 1.5 * np.array([-half, half]), ticks, "bandwidth")
        (self.bandwidth_line_,) = self.bandwidth_ax_.plot(self.grid, heights, color=STRIP_COLOUR)
