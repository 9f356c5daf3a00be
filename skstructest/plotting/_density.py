"""A density over its data, in one or two columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skstructest._table.times import Clock
from skstructest._typing import Array
from skstructest._validation import check_count
from skstructest.oracles._units import log_density
from skstructest.plotting import _density_values as values
from skstructest.plotting._canvas import (
    Axes,
    axes,
    colour_bar,
    frame,
    hidden_rows,
    legend,
    legend_label,
    note,
    plain,
    pyplot,
    shades,
    weighted_dots,
)
from skstructest.plotting._histogram import check_bins, histogram, spaced_bars
from skstructest.plotting._inputs import final_model, input_names, marginal, row_weights
from skstructest.plotting._stems import TALLEST, stems
from skstructest.plotting._ticks import level_ticks, log_ticks, make_room, value_ticks
from skstructest.plotting._time import limits_in_days, time_ticks
from skstructest.plotting._view import mesh, mesh_limits

CURVE_POINTS, CONTOUR_POINTS = 500, 100
# The strength of each contour's colour, light enough for the dots to show.
STRENGTHS = np.array([0.1, 0.22, 0.38, 0.58, 0.8])
# A peak is cut off at this multiple of the tallest bar without atoms.
HEADROOM = 2
# Beside atoms, a curve with less of the probability than this gets less of the height, in step.
MINOR_SHARE = 0.1
# The share of a level's place that its bars fill, and of the view that the bar of an atom may.
LEVEL_FILL, ATOM_FILL = 0.8, 0.08
# The opacity of one histogram. Several that overlap are fainter.
BAR_ALPHA = 0.3


@dataclass(eq=False, repr=False, kw_only=True)
class DensityDisplay:
    """A density over its data: a curve and a histogram, or contours and dots.

    A category has a bar for each level or, beside another column, a curve for each. An atom is a
    stem. Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    grid : ndarray of shape (n_points,) or (n_points, n_points, 2)
        Where the density was evaluated.
    density : ndarray of shape (n_points,), (n_levels, n_points) or (n_points, n_points)
        The density there, without its atoms. Along a logarithmic axis it is per decade.
    rows : ndarray of shape (n_samples, 1) or (n_samples, 2)
        The data. A level is given by its place in ``categories``.
    weights : ndarray of shape (n_samples,)
        Their weights.
    feature_names : list of str
        The names of the columns.
    levels : dict, optional
        For contours: the density of each, and the share of the rows above it.
    atoms : dict, optional
        For one column: the values that have a probability of their own, and that probability.
    categories : dict, optional
        The levels drawn, for the position of each column that is a category.
    log_scale : tuple of bool, optional
        Whether each column has a logarithmic axis.
    clocks : dict, optional
        For the position of each column of time, how its values are counted in days.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    line_, histogram_, stems_ : matplotlib artists
        The last curve or row of points, its bars or None, and the atoms or None.
    contours_, scatter_ : matplotlib artists
        For two columns of numbers: the filled contours, and the dots or None.
    """

    grid: Array
    density: Array
    rows: Array
    weights: Array
    feature_names: list[str]
    levels: dict[float, float] | None = None
    atoms: dict[float, float] = field(default_factory=dict)
    categories: dict[int, list[str]] = field(default_factory=dict)
    log_scale: tuple[bool, ...] = (False, False)
    clocks: dict[int, Clock] = field(default_factory=dict)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        features: Any = None,
        sample_weight: ArrayLike | None = None,
        limits: ArrayLike | None = None,
        log_scale: bool | Sequence[bool] = False,
        grid_resolution: int | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted density over the rows of X.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
            Any whose ``score_samples`` gives log densities. A pipeline's Jacobian is included,
            so the density is in the units of X.
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to show. Those with a gap in a column drawn are counted in a note.
        features : str, int, or a list of one or two, optional
            The columns of a `BlockSteinDensity` to draw, needed if it has more than two.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights in the histogram, the contours' shares and the areas of the dots.
        limits : (low, high) or a list of such pairs, one per column of numbers, optional
            The range to draw. The default leaves out values far from the rest, and says so.
        log_scale : bool or a pair of bool, default=False
            Whether the columns of numbers have logarithmic axes. The density is then per decade,
            so that areas in the picture are still probabilities.
        grid_resolution : int, optional
            Even steps along each axis: 500 for a curve and 100 for contours by default.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        DensityDisplay
        """
        final_model(estimator, "score_samples", "a density estimator")
        if features is not None:
            estimator, X = marginal(estimator, X, features)
        table, coded_scores = log_density(estimator, X)
        if (width := len(table.names)) > 2:
            raise ValueError(
                f"A density can be drawn in one or two columns, but X has {width}. "
                "Choose them with `features`, or fit a model to those that you want to see."
            )
        order = np.argsort(~table.is_number, kind="stable")  # numbers run along the axis
        rows, codes, categories = values.drawn_levels(table, order)
        n_numbers = width - len(categories)
        logs = np.broadcast_to(log_scale, width)[order] & table.is_number[order]
        if grid_resolution is None:
            grid_resolution = CONTOUR_POINTS if n_numbers == 2 else CURVE_POINTS
        check_count("grid_resolution", grid_resolution, least=2)
        weights = row_weights(sample_weight, len(rows))
        rows, weights = rows[weights > 0], weights[weights > 0]
        atoms, smooth_scores = values.split_atoms(estimator, coded_scores)

        def data_scores(points: Array) -> Array:
            for j, known in codes.items():
                points[:, j] = known[points[:, j].astype(np.intp)]
            return smooth_scores(points[:, order])

        scores, points = values.per_decade(data_scores, logs), values.to_axes(rows, logs)
        if not (drawn := np.isfinite(points).all(axis=1)).any():
            raise ValueError("No row can be drawn: each has a gap, or no logarithm (NaN).")
        points, shares, levels = points[drawn], weights[drawn], None
        clocks = {j: table.clocks[k] for j, k in enumerate(order.tolist()) if k in table.clocks}
        if n_numbers:
            limits = limits_in_days(limits, [clocks.get(j) for j in range(n_numbers)])
            box = values.box(points[:, :n_numbers], shares, limits, logs[:n_numbers])
        if n_numbers == 2:
            levels, grid = values.contour_levels(scores, points, shares), mesh(box, grid_resolution)
            density = np.exp(scores(grid.reshape(-1, 2))).reshape(grid.shape[:2])
        else:
            grid = np.arange(len(categories.get(0, ())), dtype=float)
            if n_numbers:
                # Rows at atoms say nothing of the curve, and a minor curve is not worth following.
                smooth = ~np.isin(rows[drawn, 0], list(atoms))
                widen = limits is None and smooth.any() and sum(atoms.values()) < 1 - MINOR_SHARE
                own = points[smooth], shares[smooth]
                grid = values.curve_grid(
                    scores, *own, box, grid_resolution, widen=bool(widen), is_log=logs[0]
                )
            density = values.curves(scores, grid, len(categories.get(1, ())))
        names = input_names(estimator, X, width)
        return cls(
            grid=values.from_axes(grid, logs if n_numbers == 2 else logs[0]),
            density=density,
            rows=rows,
            weights=weights,
            feature_names=[names[j] for j in order],
            levels=levels,
            atoms=atoms,
            categories=categories,
            log_scale=tuple(logs.tolist()),
            clocks=clocks,
        ).plot(**options)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        name: str | None = None,
        data: bool = True,
        bins: int | str | ArrayLike | None = None,
        **style: Any,
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        name : str, optional
            The curve's name in the legend, or the title above several curves or contours.
        data : bool, default=True
            Whether to draw the rows. Pass False to add a second curve to the same axes.
        bins : int, str or array-like, optional
            For a histogram: how many bars span the rows in view, one of numpy's rules for that, or
            the edges in the units of X. By default, each bar holds whole steps of rounded data.
        **style
            Properties of the curve or the contours, such as ``color`` or ``alpha``. Contours also
            take ``cmap``.

        Returns
        -------
        self
        """
        if bins is not None and (self.grid.ndim > 1 or 0 in self.categories):
            raise ValueError("bins needs a histogram, which contours and categories do not have.")
        if bins is not None and np.ndim(bins) == 1:
            bins = np.ravel(limits_in_days(bins, [self.clocks.get(0)]))
        bins = check_bins(bins, self.log_scale[0])
        is_ours = ax is None
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        for is_log, set_scale in zip(self.log_scale, (ax.set_xscale, ax.set_yscale), strict=False):
            if is_log:
                set_scale("log")
        if self.grid.ndim > 1:
            self._contours(ax, data, style)
        elif self._only_atoms():
            self._atoms(ax, data, style)
        else:
            self._curves(ax, data, bins, style)
        for j, axis in enumerate((ax.xaxis, ax.yaxis)[: 1 + (self.grid.ndim > 1)]):
            if j in self.categories:
                level_ticks(axis, self.categories[j])
            elif j in self.clocks:
                time_ticks(axis, self.clocks[j])
            elif self.log_scale[j]:
                log_ticks(axis)
            else:
                value_ticks(axis, self.rows[:, j])
        if name is not None and self.rows.shape[1] == 1:
            self.line_.set_label(legend_label(name))
            legend(ax)
        elif name is not None:
            ax.set_title(plain(str(name)))
        if is_ours:
            make_room(np.array([ax]), 1)
        return self

    def _curves(self, ax: Axes, data: bool, bins: Any, style: dict[str, Any]) -> None:
        has_levels, groups = 0 in self.categories, self.categories.get(1, [])
        ends = self.grid[[0, -1]] + np.array([-0.5, 0.5] if has_levels else 0)
        bars = [self._bars(ends, group, bins) for group in range(len(groups) or 1)]
        body = max(tallest for _, _, tallest in bars)
        peak = max(self.density.max(), *(heights.max() * data for _, heights, _ in bars))
        top = 1.05 * min(peak, HEADROOM * body or peak) or 1
        # A stem is as tall as a bar of the same probability, unless that would flatten the curve.
        places, masses = self._atoms_within(ends)
        stem_heights = masses / np.median(np.diff(values.to_axes(bars[0][0], self.log_scale[0])))
        most = top * MINOR_SHARE / max(1 - sum(self.atoms.values()), np.finfo(float).eps)
        top = max(top, min(stem_heights.max(initial=0) / TALLEST, most))
        unit = " per decade" if self.log_scale[0] else " per day" * (0 in self.clocks)
        label = "probability" if has_levels else "density" + unit
        top = frame(ax, [ends, (0, top)], [self.feature_names[0], label])[1, 1]
        alpha = BAR_ALPHA if has_levels else BAR_ALPHA / np.sqrt(len(bars))
        for group, curve in enumerate(np.atleast_2d(self.density)):
            edges, heights, _ = bars[group]
            x = edges.reshape(-1, 2).mean(axis=1) if has_levels else self.grid
            (self.line_,) = ax.plot(x, curve, "o" if has_levels else "-", markersize=4)
            self.line_.set(**style)
            look: dict[str, Any] = {"color": self.line_.get_color() if groups else "0.5"}
            self.histogram_ = (
                ax.stairs(heights, edges, fill=True, alpha=alpha, **look) if data else None
            )
            if groups:
                self.line_.set_label(legend_label(groups[group]))
        if groups:
            legend(ax, title=plain(self.feature_names[1]))
        colour = self.line_.get_color()
        self.stems_ = stems(ax, places, masses, stem_heights, colour) if self.atoms else None
        box = np.array([ends, (0, len(groups))])[: self.rows.shape[1]]
        note(ax, hidden_rows(self.rows, box), "peaks cut off" if peak > top else "")

    def _bars(self, ends: Array, group: int, bins: Any) -> tuple[Array, Array, float]:
        """Return the histogram of one curve's rows, less what the atoms account for."""
        rows, shares = self._complete_rows()
        for value, mass in self.atoms.items():
            at_atom = rows[:, 0] == value
            shares[at_atom] *= 1 - mass / max(shares[at_atom].sum(), mass)
        own = (rows[:, 1:] == group).all(axis=1) & (shares > 0)
        if 0 not in self.categories:
            return histogram(rows[own, 0], shares[own], ends, bins, self.log_scale[0])
        heights = np.histogram(rows[own, 0], np.arange(ends[0], ends[1] + 1), weights=shares[own])
        # The groups stand side by side in each level's place.
        width = LEVEL_FILL / len(np.atleast_2d(self.density))
        centres = self.grid + width * (group + 0.5) - LEVEL_FILL / 2
        return *spaced_bars(centres, width, heights[0]), 1.0

    def _atoms(self, ax: Axes, data: bool, style: dict[str, Any]) -> None:
        """Draw a column of atoms alone, whose curve is only a small allowance for new values."""
        (rows, shares), ends, is_log = self._complete_rows(), self.grid[[0, -1]], self.log_scale[0]
        places, masses = self._atoms_within(ends)
        observed = np.array([shares[rows[:, 0] == place].sum() for place in places])
        top = max(masses.max(), observed.max() * data) / TALLEST
        frame(ax, [ends, (0, top)], [self.feature_names[0], "probability"])
        (self.line_,) = ax.plot(places, masses, "o", markersize=4)
        self.line_.set(**style)
        self.stems_ = stems(ax, places, masses, masses, self.line_.get_color())
        centres, span = values.to_axes(places, is_log), np.ptp(values.to_axes(ends, is_log))
        width = LEVEL_FILL * np.diff(centres).min(initial=ATOM_FILL * span)
        edges, heights = spaced_bars(centres, width, observed)
        look: dict[str, Any] = {"fill": True, "alpha": BAR_ALPHA, "color": "0.5"}
        edges = values.from_axes(edges, is_log)
        self.histogram_ = ax.stairs(heights, edges, **look) if data else None
        note(ax, hidden_rows(self.rows, ends[None]))

    def _only_atoms(self) -> bool:
        places, rows = self._atoms_within(self.grid[[0, -1]])[0], self._complete_rows()[0]
        is_minor = sum(self.atoms.values()) > 1 - MINOR_SHARE
        return bool(is_minor and len(places) and np.isin(rows, list(self.atoms)).all())

    def _atoms_within(self, ends: Array) -> Array:
        seen = sorted(atom for atom in self.atoms.items() if ends[0] <= atom[0] <= ends[1])
        return np.reshape(seen, (-1, 2)).T

    def _complete_rows(self) -> tuple[Array, Array]:
        complete = ~np.isnan(self.rows).any(axis=1)
        return self.rows[complete], self.weights[complete] / self.weights[complete].sum()

    def _contours(self, ax: Axes, data: bool, style: dict[str, Any]) -> None:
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
        bar.set_ticks(list(levels), labels=[plain(f"{share:.0%}") for share in levels.values()])
        bar.minorticks_off()
        self.scatter_ = weighted_dots(ax, self.rows, self.weights) if data else None
        note(ax, hidden_rows(self.rows, limits))
