"""A density over its data, in one or two dimensions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skstructest._typing import Array
from skstructest._validation import check_count, check_weights, refuse_disguised
from skstructest.oracles._units import log_density
from skstructest.plotting._canvas import (
    PLAIN,
    Axes,
    axes,
    colour_bar,
    dots,
    frame,
    hidden_rows,
    legend,
    legend_label,
    note,
    pyplot,
    shades,
    wrapped,
)
from skstructest.plotting._histogram import histogram
from skstructest.plotting._inputs import final_model, input_names
from skstructest.plotting._view import MAX_DOTS, mesh, mesh_limits, views, within

CURVE_POINTS, CONTOUR_POINTS = 500, 100
# Contours enclose these shares of the rows. Evenly spaced heights would all go to one spike.
SHARES = np.array([0.99, 0.95, 0.8, 0.5, 0.2])
# The strength of each one's colour, light enough for the dots to show.
STRENGTHS = np.array([0.1, 0.22, 0.38, 0.58, 0.8])
# A peak is cut off at this multiple of the tallest bar that is no heap.
HEADROOM = 2
# A curve that spills past the rows is followed until it falls to this share of its usual height,
# which is looked for at these multiples of the view's width.
FADED, SPILLS = 0.1, np.r_[0, np.geomspace(0.02, 50, 40)]
# One heavy row's dot must not cover the picture.
MAX_DOT_SIZE = 10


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
            Their weights in the histogram, the contours' shares and the areas of the dots.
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
        box = views(rows, limits, None if given is None else weights, cells=True)
        scores, levels = log_density(estimator, X)[1], None
        if width == 1:
            # Points at the data find the spikes that an even grid would step over.
            at_data, shares = _weighted_sample(rows, weights, grid_resolution)
            if limits is None:
                box = _with_spill(box, scores, at_data, shares)
            even = np.linspace(box[0, 0], box[0, 1], grid_resolution)
            grid = np.union1d(even, at_data[within(at_data, box)])
            density = np.exp(scores(grid[:, None]))
        else:
            some, shares = _weighted_sample(rows, weights)
            levels, grid = _levels(scores(some), shares), mesh(box, grid_resolution)
            density = np.exp(scores(grid.reshape(-1, 2))).reshape(grid.shape[:2])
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
            Properties of the curve or the contours, such as ``color`` or ``alpha``. Contours also
            take ``cmap``.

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
        ends = self.grid[[0, -1]]
        edges, heights, body = histogram(self.rows[:, 0], self.weights, ends)
        peak = max(self.density.max(), heights.max() if data else 0)
        top = 1.05 * min(peak, HEADROOM * body or peak) or 1
        top = frame(ax, [ends, (0, top)], [self.feature_names[0], "density"])[1, 1]
        bars: dict[str, Any] = {"fill": True, "color": "0.5", "alpha": 0.3}
        self.histogram_ = ax.stairs(heights, edges, **bars) if data else None
        (self.line_,) = ax.plot(self.grid, self.density)
        self.line_.set(**style)
        if name is not None:
            self.line_.set_label(legend_label(name))
            legend(ax)
        note(ax, hidden_rows(self.rows, ends[None]), "peaks cut off" if peak > top else "")

    def _contours(self, ax: Axes, name: str | None, data: bool, style: dict[str, Any]) -> None:
        limits, levels = frame(ax, mesh_limits(self.grid), self.feature_names), self.levels or {}
        strengths = STRENGTHS[-len(levels) :]
        colours = shades(ax, style.pop("color", "C0"), strengths)
        if "cmap" in style:
            colours = pyplot().get_cmap(style.pop("cmap"))(strengths)
        edges = [*levels, 2 * max(self.density.max(), *levels)]
        self.contours_ = ax.contourf(
            *np.moveaxis(self.grid, -1, 0), self.density, edges, colors=colours
        )
        self.contours_.set(**style)
        bar = colour_bar(ax, self.contours_, "share of the rows inside the contour")
        bar.set_ticks(list(levels), labels=[f"{100 * share:.0f}%" for share in levels.values()])
        bar.minorticks_off()
        some, shares = _weighted_sample(self.rows, self.weights)
        sizes = np.minimum(shares / shares.mean(), MAX_DOT_SIZE)
        self.scatter_ = dots(ax, some, sizes) if data else None
        note(ax, hidden_rows(self.rows, limits))
        if name is not None:
            ax.set_title(wrapped(str(name)), **PLAIN)


def _with_spill(box: Array, scores: Callable[[Array], Array], rows: Array, weights: Array) -> Array:
    """Widen one column's view to where its curve has faded, as few rows or a wide kernel need."""
    floor = np.quantile(scores(rows), 0.5, weights=weights, method="inverted_cdf") + np.log(FADED)
    ends = box.T + np.ptp(box) * np.outer([-1, 1], SPILLS)
    faded = scores(ends.reshape(-1, 1)).reshape(ends.shape) <= floor
    return ends[[0, 1], faded.argmax(axis=1)][None]


def _weighted_sample(rows: Array, weights: Array, most: int = MAX_DOTS) -> tuple[Array, Array]:
    """Return at most so many rows, and the weights with which they stand for all."""
    if len(rows) <= most:
        return rows, weights
    picks = np.random.default_rng(0).choice(len(rows), most, p=weights / weights.sum())
    return rows[picks], np.ones(most)


def _levels(scores: Array, weights: Array) -> dict[float, float]:
    """Return rising contour heights, each with the share of the rows that reach it."""
    least, most = np.log([np.finfo(float).tiny, np.finfo(float).max])
    if not least < scores.max() < most:
        raise ValueError(
            f"The greatest density at these rows is exp({scores.max():.0f}), which a float cannot "
            "hold. Pass rows like those of the fit, or change the units of both."
        )
    logs = np.quantile(scores, 1 - SHARES, weights=weights, method="inverted_cdf")
    return {
        float(np.exp(log)): float(np.average(scores >= log, weights=weights))
        for log in np.maximum(logs, least)
    }
