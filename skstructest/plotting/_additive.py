"""The terms of an additive index model, one panel each, and its link."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from skstructest._table.template import Template
from skstructest._table.times import Clock
from skstructest._typing import Array
from skstructest._validation import check_count, check_coverage
from skstructest.plotting._canvas import (
    LEVEL_WIDTH,
    Axes,
    colour_bar,
    ink,
    label_axes,
    level_ticks,
    note,
    panels,
    plain,
)
from skstructest.plotting._inputs import class_position, final_model, final_names, final_rows
from skstructest.plotting._link import LinkDisplay
from skstructest.plotting._time import time_ticks
from skstructest.plotting._view import near_rows, some_rows, view
from skstructest.regression._summary import MOST_LISTED
from skstructest.regression.index.terms.calendar import Cycle

CURVE_POINTS, SURFACE_POINTS = 200, 40
# A panel has room for this many levels. A column with no more values is drawn at those alone.
MAX_LEVELS = 12
# More marks than this merge into a bar.
RUG_ROWS = 500


class Scale(NamedTuple):
    """One column as an axis."""

    name: str
    grid: Array  # the values drawn; for a category 0, 1, ...
    rows: Array  # the data on that scale; NaN where they have no place on it
    levels: list[str] | None
    n_levels: int  # in the data, drawn or not
    clock: Clock | None = None


class Term(NamedTuple):
    """A term's part of the index over the grids of its one or two columns."""

    name: str
    scales: list[Scale]
    effect: Array
    error: Array
    gap_effect: float | None


class RemainderShares(NamedTuple):
    """How much of the fit the curves do not show, and which columns it comes from."""

    share: float
    names: list[str]
    shares: Array


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveDisplay:
    """The curves, category effects and pair surfaces of an additive model, and then its link.

    Curves and categories share one vertical scale, so their sizes can be compared. Create it with
    `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    terms : list of named tuples
        Each term's ``name``, the ``scales`` of its columns, its ``effect`` on the index and that
        effect's standard ``error`` over their grids, and the ``gap_effect`` of a missing value.
    remainder : named tuple or None
        Its ``share`` of the fit, and the ``names`` and ``shares`` of the columns that it uses most.
    link : LinkDisplay or None
        The last panel.

    Attributes
    ----------
    axes_, figure_ : ndarray of matplotlib Axes, and Figure
        The panels, in the order of the terms.
    bars_ : matplotlib BarContainer or None
        The columns' shares in the remainder.
    lines_, bands_, surfaces_ : dict of matplotlib artists
        By the name of the term: its curve or points, their intervals, or a pair's surface.
    """

    terms: list[Term]
    remainder: RemainderShares | None = None
    link: LinkDisplay | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        terms: int | Sequence[str] = 8,
        target: Any = None,
        link: bool = True,
        coverage: float = 0.95,
        **options: Any,
    ) -> Self:
        """Draw a fitted additive model over the range of the rows of X.

        Parameters
        ----------
        estimator : fitted additive regressor or classifier, or a pipeline or search of it
            In a pipeline, the terms are of the transformed columns.
        X : array-like or data frame of shape (n_samples, n_features)
            The rows that set the ranges, the levels and the rugs.
        y : array-like of shape (n_samples,), optional
            Their responses or classes, to draw under the link.
        terms : int or list of str, default=8
            Names from ``term_names_``, or how many to draw of those that move the index most.
            With a number, any remainder gets a further panel.
        target : class label, optional
            For a classifier, the class whose index is drawn. The default is the last.
        link : bool, default=True
            Whether to add a panel for the link.
        coverage : float, default=0.95
            The chance that a band holds the truth at each point.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        AdditiveDisplay
        """
        model = final_model(estimator, "term_names_", "an additive index model")
        check_coverage(coverage)
        table = Template(final_rows(estimator, X), model.schema_.categories)
        place, names = class_position(model, target), final_names(estimator, X)

        def explain(queries: Array) -> tuple[Array, Array]:
            effects, errors = model._contributions(queries, with_errors=True)
            if effects.ndim == 3:
                return effects[..., place], errors[..., place]
            return -effects if place == 0 else effects, errors

        sizes = explain(model._queries(table.build(table.values[some_rows(len(table.values))])))[
            0
        ].std(axis=0)
        # The remainder is the last term, and has no curve.
        n_curves = len(sizes) - (model.remainder_ is not None)
        chosen = _chosen(terms, list(model.term_names_), sizes[:n_curves])
        drawn = [_term(model, explain, table, names, term) for term in chosen if term < n_curves]
        remainder = _remainder(model, names, place) if n_curves in chosen else None
        last = LinkDisplay._measure(estimator, X, y, target, coverage, "response", None)
        display = cls(terms=drawn, remainder=remainder, link=last if link else None)
        return display.plot(coverage=coverage, **options)

    def plot(
        self, ax: Any = None, *, n_cols: int = 3, coverage: float = 0.95, **style: Any
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, or a list with one for each panel, optional
            One Axes is divided among the panels. By default, they fill a new figure.
        n_cols : int, default=3
            The panels in a row.
        coverage : float, default=0.95
            The chance that a term's band holds the truth at each point.
        **style
            Properties of the curves and points, such as ``color``.

        Returns
        -------
        self
        """
        check_count("n_cols", n_cols)
        check_coverage(coverage)
        self.axes_ = panels(ax, len(self.terms) + bool(self.remainder) + bool(self.link), n_cols)
        self.figure_ = self.axes_[0].figure
        self.lines_: dict[str, Any] = {}
        self.bands_: dict[str, Any] = {}
        self.surfaces_: dict[str, Any] = {}
        effects = [term.effect for term in self.terms if len(term.scales) == 1]
        for term, panel in zip(self.terms, self.axes_, strict=False):
            if len(term.scales) == 2:
                self._surface(panel, term)
                continue
            self._curve(panel, term, ndtri((1 + coverage) / 2), style)
            # Bands flare where rows are scarce, so the effects alone set the scale.
            low, high = np.r_[0, *effects].min(), np.r_[0, *effects].max()
            panel.set_ylim(np.array([low, high]) + (high - low or 1) * np.array([-0.15, 0.15]))
        self.bars_ = self.remainder and _bars(self.axes_[len(self.terms)], self.remainder, style)
        if self.link is not None:
            self.link.plot(self.axes_[-1], bandwidth=False, **style)
        return self

    def _curve(self, ax: Axes, term: Term, reach: float, style: dict[str, Any]) -> None:
        (scale,), remarks = term.scales, []
        low, high = term.effect - reach * term.error, term.effect + reach * term.error
        is_curve = len(scale.grid) > MAX_LEVELS
        ax.axhline(0, color="0.6", linewidth=0.8)
        (line,) = ax.plot(scale.grid, term.effect, "-" if is_curve else "o")
        line.set(**style)
        self.lines_[term.name] = line
        self.bands_[term.name] = (
            ax.fill_between(scale.grid, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
            if is_curve
            else ax.vlines(scale.grid, low, high, line.get_color())
        )
        if is_curve:
            rug = scale.rows[some_rows(len(scale.rows), RUG_ROWS)]
            look: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": ink()}
            ax.plot(rug, np.full(len(rug), 0.02), "|", alpha=0.25, **look)
        if scale.levels is not None:
            level_ticks(ax.xaxis, scale.levels)
            ax.set_xlim(-0.5, len(scale.grid) - 0.5)
            if scale.n_levels > len(scale.grid):
                remarks.append(f"{len(scale.grid)} commonest of {scale.n_levels:,} levels")
        if term.gap_effect is not None:
            remarks.append(f"missing: {term.gap_effect:+.2g}")
        time_ticks(ax.xaxis, scale.clock)
        label_axes(ax, scale.name, "effect on the index")
        note(ax, *remarks)

    def _surface(self, ax: Axes, term: Term) -> None:
        first, second = term.scales
        effect = np.ma.asarray(term.effect)
        if min(len(first.grid), len(second.grid)) > MAX_LEVELS:
            rows = np.c_[first.rows, second.rows]
            grid = np.stack(np.meshgrid(first.grid, second.grid), axis=-1)
            if len(rows := rows[~np.isnan(rows).any(axis=1)]):
                effect = np.ma.masked_where(~near_rows(grid, rows), effect)
        reach = np.abs(effect).max() or 1
        surface = ax.pcolormesh(
            first.grid, second.grid, effect, cmap="RdBu_r", vmin=-reach, vmax=reach
        )
        self.surfaces_[term.name] = surface
        for scale, axis in zip(term.scales, (ax.xaxis, ax.yaxis), strict=True):
            if scale.levels is not None:
                level_ticks(axis, scale.levels)
            time_ticks(axis, scale.clock)
        label_axes(ax, first.name, second.name)
        colour_bar(ax, surface, "effect on the index")


def _chosen(terms: Any, names: list[str], sizes: Array) -> list[int]:
    if not np.iterable(terms):
        check_count("terms", terms)
        return [*np.argsort(-sizes, kind="stable")[:terms].tolist(), *range(len(sizes), len(names))]
    listed = [terms] if isinstance(terms, str) else list(terms)
    if unknown := [term for term in listed if term not in names]:
        raise ValueError(f"terms names {unknown[0]!r}, which is not in term_names_: {names}.")
    return [names.index(term) for term in listed]


def _remainder(model: Any, names: list[str], place: int) -> RemainderShares:
    shares, own = model.remainder_.column_shares, model._names(tuple(names))
    largest = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), MOST_LISTED) or 1]
    share = model.fits_[place if model.is_multinomial_ else 0].remainder_share
    return RemainderShares(share, [own[j] for j in largest], shares[largest])


def _bars(ax: Axes, remainder: RemainderShares, style: dict[str, Any]) -> Any:
    places = -np.arange(len(remainder.names))
    ax.set_yticks(places, [plain(name, LEVEL_WIDTH, 1) for name in remainder.names])
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set_xlabel(f"share of the remainder,\nwhich is {remainder.share:.0%} of the fit")
    return ax.barh(places, remainder.shares, color=style.get("color"))


def _term(model: Any, explain: Any, table: Template, names: list[str], term: int) -> Term:
    # The model reads the cycles of dates as further columns.
    columns, cycles = model._terms[term], dict(enumerate(model.cycles_, len(names)))
    points, names = (
        CURVE_POINTS if len(columns) == 1 else SURFACE_POINTS,
        model._names(tuple(names)),
    )
    scales, codes = zip(
        *(
            _cycle_scale(cycles[j], table, names[j], points)
            if j in cycles
            else _scale(table, names[j], j, points)
            for j in columns
        ),
        strict=True,
    )
    grids = np.meshgrid(*codes)
    has_gaps = len(columns) == 1 and np.isnan(table.values[:, model.term_columns_[term]]).any()
    settings = {
        j: np.append(grid, [np.nan] * int(has_gaps)) for j, grid in zip(columns, grids, strict=True)
    }
    rows = np.tile(table.typical, (grids[0].size + has_gaps, 1))
    for j in set(columns) - set(cycles):
        rows[:, j] = settings[j]
    queries = model._queries(table.build(rows))
    for j in set(columns) & set(cycles):
        queries[:, j] = settings[j]
    effects, errors = (own[:, term] for own in explain(queries))
    effect, error = (own[: grids[0].size].reshape(grids[0].shape) for own in (effects, errors))
    gap_effect = float(effects[-1]) if has_gaps else None
    return Term(model.term_names_[term], list(scales), effect, error, gap_effect)


def _cycle_scale(cycle: Cycle, table: Template, name: str, points: int) -> tuple[Scale, Array]:
    """Return an axis of weekdays, hours or days of the year, and the phase at each point of it."""
    phases = cycle.phases(table.values[:, cycle.column])
    if cycle.levels:
        codes = np.arange(float(cycle.period))
        return Scale(
            name, codes, phases * np.nan, [day[:3] for day in cycle.levels], len(codes)
        ), codes
    if cycle.period == 1:
        codes = np.linspace(0, 1, points, endpoint=False)
        return Scale(f"{name}, in hours", 24 * codes, 24 * phases, None, 0), codes
    codes = np.arange(float(cycle.period))  # every day, so that holidays show
    return Scale(f"{name}, in days", codes + 1, phases + 1, None, 0), codes


def _scale(table: Template, name: str, column: int, points: int) -> tuple[Scale, Array]:
    """Return a column's axis, and the template's value at each point of it."""
    x = table.values[:, column]
    if not table.is_number[column]:
        codes = np.array(table.commonest(column, MAX_LEVELS, gaps=True))
        levels = [str(table.levels[column].get(int(code), "missing")) for code in codes]
        grid = np.arange(len(codes), dtype=float)
        return Scale(name, grid, np.full(len(x), np.nan), levels, len(np.unique(x))), codes
    present = np.nan_to_num(x[~np.isnan(x)] if not np.isnan(x).all() else x)
    grid = np.unique(present)
    if len(grid) > MAX_LEVELS:
        low, high = view(present).clip(grid[0], grid[-1])
        grid = np.linspace(low, high, points)
    rows = np.where((grid[0] <= x) & (x <= grid[-1]), x, np.nan)
    return Scale(name, grid, rows, None, 0, table.clocks.get(column)), grid
