"""The link of a two-index model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skstructest._pipelines import in_units_of_y
from skstructest._typing import Array
from skstructest._validation import check_count
from skstructest.plotting._canvas import (
    Axes,
    axes,
    colour_bar,
    dots,
    frame,
    hidden_rows,
    note,
    pyplot,
)
from skstructest.plotting._inputs import (
    final_model,
    final_names,
    final_rows,
    index_formulas,
    response,
)
from skstructest.plotting._view import mesh, mesh_limits, near_rows, some_rows, views

# Colours follow the bulk of the surface: this share at each extreme takes one end colour.
EXTREME = 0.03
BANDS = 14
# Coloured dots are larger than plain ones, and more than this would hide the surface.
MAX_DOTS = 500


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceDisplay:
    """A link of two indices as filled contours, under the rows coloured by their responses.

    A dot that matches its background is well fitted. The surface is left out far from the data.
    Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    grid : ndarray of shape (n_points, n_points, 2)
        Pairs of index values.
    link : ndarray of shape (n_points, n_points)
        The link at each.
    index : ndarray of shape (n_samples, 2)
        The index values of the data.
    y : ndarray of shape (n_samples,) or None
        Their responses.
    index_names : list of str
        Labels for the axes.
    response_name : str
        The label for the colours.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    contours_, scatter_ : matplotlib artists
        The link and the data.
    """

    grid: Array
    link: Array
    index: Array
    y: Array | None
    index_names: list[str]
    response_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        limits: ArrayLike | None = None,
        grid_resolution: int = 150,
        **options: Any,
    ) -> Self:
        """Draw a fitted link of two indices under the rows of X.

        Parameters
        ----------
        estimator : fitted MultiIndexLepskiRegressor, or a pipeline or search of it
            With two indices. In a pipeline, they combine the transformed columns.
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to show, used in the fit or not.
        y : array-like of shape (n_samples,), optional
            Their responses. Without them the dots are grey.
        limits : two pairs (low, high), optional
            The range to draw. The default leaves out values far from the rest, and says so.
        grid_resolution : int, default=150
            Points along each axis.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        SurfaceDisplay
        """
        model = final_model(estimator, "indices_", "MultiIndexLepskiRegressor")
        if model.n_indices_ != 2:
            raise ValueError(
                f"A surface needs two indices, but the model has {model.n_indices_}. Fit it with "
                "n_indices=2, or draw a SingleIndexLepskiRegressor with LinkDisplay."
            )
        check_count("grid_resolution", grid_resolution, least=2)
        rows = final_rows(estimator, X)
        index = np.asarray(model.transform(rows))
        values, response_name = (None, "prediction") if y is None else response(y, len(index))
        grid = mesh(views(index, limits), grid_resolution)
        first, second = index_formulas(model, model.indices_, rows, final_names(estimator, X))
        return cls(
            grid=grid,
            link=in_units_of_y(estimator, model.link(grid.reshape(-1, 2))).reshape(grid.shape[:2]),
            index=index,
            y=values,
            index_names=[f"index 1: {first}", f"index 2: {second}"],
            response_name=response_name,
        ).plot(**options)

    def plot(self, ax: Axes | None = None, *, cmap: Any = "viridis", **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        cmap : str or Colormap, default="viridis"
            The colours of both the surface and the dots.
        **style
            Properties of the contours, such as ``alpha``.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        note(ax, hidden_rows(self.index, frame(ax, mesh_limits(self.grid), self.index_names)))
        near = near_rows(self.grid, self.index)
        low, high = np.quantile(self.link[near], [EXTREME, 1 - EXTREME])
        self.contours_ = ax.contourf(
            *np.moveaxis(self.grid, -1, 0),
            np.ma.masked_where(~near, self.link),
            pyplot().MaxNLocator(BANDS).tick_values(low, high),
            cmap=cmap,
            extend="both",
        )
        self.contours_.set(**style)
        colour_bar(ax, self.contours_, self.response_name)
        some = some_rows(len(self.index), MAX_DOTS)
        if self.y is None:
            self.scatter_ = dots(ax, self.index[some])
        else:
            first, second = self.index[some].T
            colours = {"c": self.y[some], "cmap": cmap, "norm": self.contours_.norm}
            self.scatter_ = ax.scatter(first, second, s=18, ec="white", lw=0.4, **colours)
        return self
