"""A density over its data, in one or two dimensions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skstructest._typing import Array
from skstructest._validation import check_count, check_weights, refuse_disguised
from skstructest.oracles._units import log_density
from skstructest.plotting._canvas import (
    DOTS,
    PLAIN,
    Axes,
    axes,
    colour_bar,
    hidden_rows,
    label_axes,
    legend,
    legend_label,
    note,
)
from skstructest.plotting._inputs import final_model, input_names
from skstructest.plotting._view import histogram, mesh, mesh_limits, some_rows, views, within

CURVE_POINTS, CONTOUR_POINTS = 500, 100
# Contours enclose these shares of the rows. Evenly spaced heights would all go to one spike.
SHARES = np.array([0.99, 0.95, 0.8, 0.5, 0.2])
BLUES = ["#e8f1fa", "#cfe1f2", "#a6cde4", "#6fb0d7", "#3f8fc5"]
# A peak is cut off at this multiple of the tallest bar that is no heap.
HEADROOM = 2


@dataclass(eq=False, repr=False, kw_only=True)
class DensityDisplay:
    """A density as a curve over a histogram, or as contours under a scatter plot.

    Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    grid : ndarray of shape (n_points,) or (n_points, n_points, 2)
        Where the density was evaluated.
    density : ndarray of shape (n_points,) or (n_points, n_points)
        Its values there.
    rows : ndarray of shape (n_samples, 1) or (n_samples, 2)
        The data.
    weights : ndarray of shape (n_samples,)
        Their weights.
    feature_names : list of str
        The names of the columns.
    levels : dict, optional
        For two columns: the density of each contour, and the share of the rows above it.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    line_, histogram_ : matplotlib artists
        For one column: the curve, and the bars or None.
    contours_, scatter_ : matplotlib artists
        For two columns: the filled contours, and the dots or None.
    """

    grid: Array
    density: Array
    rows: Array
    weights: Array
    feature_names: list[str]
    levels: dict[float, float] | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        limits: ArrayLike | None = None,
        grid_resolution: int | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted density over the rows of X.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
            Any whose ``score_samples`` gives log densities. A pipeline's Jacobian is included,
            so the density is in the units of X.
        X : array-like of shape (n_samples, 1) or (n_samples, 2)
            The rows to show.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights in the histogram and in the contours' shares.
        limits : (low, high) or a list of such pairs, one per column, optional
            The range to draw. The default leaves out values far from the rest, and says so.
        grid_resolution : int, optional
            Even steps along each axis: 500 for one column and 100 for two by default.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        DensityDisplay
        """
        final_model(estimator, "score_samples", "a density estimator")
        refuse_disguised(X)
        rows = check_array(X, dtype=float)
        if (width := rows.shape[1]) > 2:
            raise ValueError(
                f"A density can be drawn in one or two columns, but X has {width}. "
                "Fit a model to the columns that you want to see."
            )
        if grid_resolution is None:
            grid_resolution = CURVE_POINTS if width == 1 else CONTOUR_POINTS
        check_count("grid_resolution", grid_resolution, least=2)
        given = check_weights(sample_weight, len(rows))
        weights = np.ones(len(rows)) if given is None else given / given.max()
        rows, weights = rows[weights > 0], weights[weights > 0]
        box, scores, levels = views(rows, limits, cells=True), log_density(estimator, X), None
        if width == 1:
            # Points at the data find the spikes that an even grid would step over.
            at_data = rows[some_rows(len(rows), grid_resolution)]
            even = np.linspace(box[0, 0], box[0, 1], grid_resolution)
            grid = np.union1d(even, at_data[within(at_data, box)])
            density = np.exp(scores(grid[:, None]))
        else:
            grid, some = mesh(box, grid_resolution), some_rows(len(rows))
            density = np.exp(scores(grid.reshape(-1, 2))).reshape(grid.shape[:2])
            levels = _levels(np.exp(scores(rows[some])), weights[some])
        names = input_names(estimator, X, width)
        return cls(
            grid=grid,
            density=density,
            rows=rows,
            weights=weights,
            feature_names=names,
            levels=levels,
        ).plot(**options)

    def plot(
        self, ax: Axes | None = None, *, name: str | None = None, data: bool = True, **style: Any
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        name : str, optional
            The curve's name in the legend, or the title above contours.
        data : bool, default=True
            Whether to draw the rows. Pass False to add a second curve to the same axes.
        **style
            Properties of the curve or the contours, such as ``color`` or ``alpha``.

        Returns
        -------
        self
        """
        self.ax_ = axes(ax)
        self.figure_ = self.ax_.figure
        draw = self._curve if self.grid.ndim == 1 else self._contours
        draw(self.ax_, name, data, style)
        return self

    def _curve(self, ax: Axes, name: str | None, data: bool, style: dict[str, Any]) -> None:
        limits, earlier_top = self.grid[[0, -1]], ax.get_ylim()[1] if ax.has_data() else 0
        edges, heights, body = histogram(self.rows[:, 0], self.weights, limits)
        self.histogram_ = ax.stairs(heights, edges, fill=True, color="0.85") if data else None
        (self.line_,) = ax.plot(self.grid, self.density)
        self.line_.set(**style)
        if name is not None:
            self.line_.set_label(legend_label(name))
            legend(ax)
        peak = max(self.density.max(), heights.max())
        top = max(earlier_top, 1.05 * min(peak, HEADROOM * body or peak)) or 1
        ax.set(xlim=limits, ylim=(0, top))
        label_axes(ax, self.feature_names[0], "density")
        notes = [hidden_rows(self.rows, limits[None]), "peaks cut off" if peak > top else ""]
        if any(notes):
            note(ax, "; ".join(filter(None, notes)))

    def _contours(self, ax: Axes, name: str | None, data: bool, style: dict[str, Any]) -> None:
        limits, levels = mesh_limits(self.grid), self.levels or {}
        edges = [*levels, 2 * max(self.density.max(), *levels)]
        self.contours_ = ax.contourf(
            *np.moveaxis(self.grid, -1, 0), self.density, edges, colors=BLUES[-len(levels) :]
        )
        self.contours_.set(**style)
        bar = colour_bar(ax, self.contours_, "share of the rows inside the contour")
        bar.set_ticks(list(levels), labels=[f"{100 * share:.0f}%" for share in levels.values()])
        bar.minorticks_off()
        dots = self.rows[some_rows(len(self.rows))]
        self.scatter_ = ax.scatter(*dots.T, **DOTS) if data else None
        ax.set(xlim=limits[0], ylim=limits[1])
        label_axes(ax, *self.feature_names)
        note(ax, hidden_rows(self.rows, limits))
        if name is not None:
            ax.set_title(name, **PLAIN)


def _levels(densities: Array, weights: Array) -> dict[float, float]:
    """Return rising contour heights, each with the share of the rows that reach it."""
    heights = np.quantile(densities, 1 - SHARES, weights=weights, method="inverted_cdf")
    return {
        float(height): float(np.average(densities >= height, weights=weights))
        for height in np.maximum(heights, np.finfo(float).tiny)
    }
