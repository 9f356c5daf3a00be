"""The directions that the pointwise method chooses across the plane."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skstructest._pipelines import in_units_of_y
from skstructest._table.template import Template
from skstructest._table.times import Clock
from skstructest._typing import Array
from skstructest._validation import check_count
from skstructest.plotting._canvas import Axes, axes, colour_bar, dots, frame, hidden_rows, note
from skstructest.plotting._inputs import final_model, final_names, final_rows
from skstructest.plotting._ticks import value_ticks
from skstructest.plotting._time import limits_in_days, time_ticks
from skstructest.plotting._view import mesh, mesh_limits, near_rows, some_rows, views

# Predictions are made on a grid this many times as fine as the strokes'. Odd, to centre them.
FINENESS = 3
# A stroke's greatest length, as a share of the distance between strokes.
LENGTH = 0.85
# Strokes have that length from this quantile of steepness up, so that one cliff dwarfs no others.
STEEP = 0.8
# Dots of the usual size would compete with the strokes.
DOT_SIZE = 0.5


@dataclass(eq=False, repr=False, kw_only=True)
class DirectionDisplay:
    """The pointwise method's prediction, under strokes along the directions that it chose.

    Strokes point across the contours, whatever the units of the axes. They shrink where the
    prediction is flat, since a direction means nothing there. Far from the data nothing is drawn.
    Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    grid : ndarray of shape (n_points, n_points, 2)
        The queries, in the two columns drawn.
    prediction : ndarray of shape (n_points, n_points)
        The prediction at each.
    direction : ndarray of shape (n_points, n_points, 2)
        The chosen direction's components in those columns.
    rows : ndarray of shape (n_samples, 2)
        The data.
    feature_names : list of str
        The names of the two columns.
    clocks : tuple, optional
        For each column of time, how its values are counted in days.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    contours_, strokes_, scatter_ : matplotlib artists
        The prediction, the directions and the data.
    """

    grid: Array
    prediction: Array
    direction: Array
    rows: Array
    feature_names: list[str]
    clocks: tuple[Clock | None, ...] = (None, None)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        features: tuple[int | str, int | str] | None = None,
        limits: ArrayLike | None = None,
        grid_resolution: int = 20,
        **options: Any,
    ) -> Self:
        """Draw the field of directions over the rows of X.

        Parameters
        ----------
        estimator : fitted SingleIndexLepskiRegressor("pointwise"), or a pipeline or search of it
            In a pipeline, the axes are the transformed columns.
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to show.
        features : pair of int or str, optional
            The columns to draw, needed if there are more than two. The others are held at their
            medians.
        limits : two pairs (low, high), optional
            The range to draw. The default leaves out values far from the rest, and says so.
        grid_resolution : int, default=20
            Strokes along each axis.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        DirectionDisplay
        """
        model = final_model(estimator, "select", "SingleIndexLepskiRegressor('pointwise')")
        check_count("grid_resolution", grid_resolution, least=2)
        table = Template(final_rows(estimator, X), model.schema_.categories)
        rows, names = table.values, final_names(estimator, X)
        if rows.shape[1] != len(names):
            raise ValueError(f"X has {rows.shape[1]} columns, but the model has {len(names)}.")
        pair = _positions(features, names)
        clocks = [table.clocks.get(column) for column in pair]
        limits = limits_in_days(limits, clocks)
        grid = mesh(views(rows[:, pair], limits), FINENESS * grid_resolution)
        middle = np.where(table.is_number, np.nanmedian(rows, axis=0), table.typical)
        queries = np.tile(middle, (grid[..., 0].size, 1))
        queries[:, pair] = grid.reshape(-1, 2)
        chosen = model.select(table.build(queries))
        return cls(
            grid=grid,
            prediction=in_units_of_y(estimator, chosen.prediction).reshape(grid.shape[:2]),
            direction=chosen.direction[:, pair].reshape(grid.shape),
            rows=rows[:, pair],
            feature_names=[names[column] for column in pair],
            clocks=tuple(clocks),
        ).plot(**options)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure. The axes are made square.
        **style
            Properties of the strokes, such as ``color``.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        limits = frame(ax, mesh_limits(self.grid), self.feature_names)
        for axis, clock, column in zip((ax.xaxis, ax.yaxis), self.clocks, self.rows.T, strict=True):
            time_ticks(axis, clock)
            value_ticks(axis, column)
        near = near_rows(self.grid, self.rows)
        surface = np.ma.masked_where(~near, self.prediction)
        self.contours_ = ax.contourf(
            *np.moveaxis(self.grid, -1, 0), surface, 12, cmap="coolwarm", alpha=0.75
        )
        colour_bar(ax, self.contours_, "prediction")
        self.scatter_ = dots(ax, self.rows[some_rows(len(self.rows))], DOT_SIZE)
        centres, halves = self._strokes(np.ptp(limits, axis=1), near)
        # One line, broken between strokes.
        ends = np.stack([centres - halves, centres + halves, np.full_like(centres, np.nan)], axis=1)
        (self.strokes_,) = ax.plot(*ends.reshape(-1, 2).T, color="black", linewidth=1.3)
        self.strokes_.set(**style)
        ax.set_box_aspect(1)
        note(ax, hidden_rows(self.rows, limits))
        return self

    def _strokes(self, spans: Array, near: Array) -> tuple[Array, Array]:
        """Return the middle of each stroke, and the step from there to its end."""
        every = (slice(FINENESS // 2, None, FINENESS),) * 2
        centres = self.grid[every].reshape(-1, 2)
        steepness = np.hypot(*np.gradient(self.prediction))[every].ravel()
        # A direction is a gradient: stretching an axis divides its component.
        on_screen = self.direction[every].reshape(-1, 2) * spans
        sizes = np.hypot(*on_screen.T)
        drawn = near[every].ravel() & (sizes > 0) & (steepness > 0)
        steep = np.quantile(steepness[drawn], STEEP) if drawn.any() else 1
        lengths = (
            LENGTH * FINENESS / len(self.grid) * np.minimum(steepness[drawn] / steep, 1) ** 0.5
        )
        return centres[drawn], on_screen[drawn] * (lengths / sizes[drawn] / 2)[:, None] * spans


def _positions(features: Any, names: list[str]) -> list[int]:
    """Find the two columns to draw."""
    if features is None and len(names) == 2:
        return [0, 1]
    places = {key: column for column, name in enumerate(names) for key in (column, name)}
    pair = [places.get(feature, -1) for feature in features] if np.ndim(features) == 1 else []
    if len(pair) != 2 or min(pair) < 0 or pair[0] == pair[1]:
        raise ValueError(
            f"Directions are drawn in two columns, and the model has {len(names)}. features must "
            f"be the names or positions of two of them; got {features!r}."
        )
    return pair
