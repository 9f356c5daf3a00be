"""The terms of an additive index model, one panel each, and its link."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from skstructest._table.template import Template
from skstructest._typing import Array
from skstructest._validation import check_count, check_coverage
from skstructest.plotting._canvas import (
    Axes,
    colour_bar,
    ink,
    label_axes,
    note,
    panels,
    percent,
    plain,
    pyplot,
)
from skstructest.plotting._inputs import (
    class_position,
    final_model,
    final_names,
    final_rows,
    row_weights,
    rows_at,
)
from skstructest.plotting._link import LinkDisplay
from skstructest.plotting._terms import (
    MAX_LEVELS,
    RemainderShares,
    Scale,
    Term,
    measure_remainder,
    measure_term,
)
from skstructest.plotting._ticks import (
    level_names,
    level_ticks,
    make_room,
    percent_ticks,
    value_ticks,
)
from skstructest.plotting._time import time_ticks
from skstructest.plotting._view import near_rows, some_rows, weighted_sample

# More marks than this merge into a bar.
RUG_ROWS = 500
# More rows than this would take long to predict, and change nothing in the link's panel.
LINK_ROWS = 20_000
# Room above and below the effects, as a share of their range.
MARGIN = 0.15
# A term that would fill less of the common scale than this is too flat to read.
FLAT = 0.1
# The caption names this many of the terms that are left out.
MOST_NAMED = 8
# The colour where a pair has no rows. White is an effect of zero.
NO_ROWS = "0.8"


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveDisplay:
    """The curves, category effects and pair surfaces of an additive model, and then its link.

    Curves and categories share one vertical scale, so their sizes can be compared. One that would
    be flat on it is enlarged, and a note says by how much. Create it with `from_estimator`. The
    parameters are stored as attributes.

    Parameters
    ----------
    terms : list of named tuples
        Each term's ``name``, the ``scales`` of its columns, its ``effect`` on the index and that
        effect's standard ``error`` over their grids, and the ``gap_effect`` of a missing value.
    remainder : named tuple or None
        Its ``share`` of the fit, and the ``names`` and ``shares`` of the columns that it uses most.
    link : LinkDisplay or None
        The last panel.
    left_out : list of str, optional
        The smaller terms that are not drawn, which the picture mentions.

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
    left_out: list[str] = field(default_factory=list)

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
        sample_weight: ArrayLike | None = None,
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
            With a number, any remainder gets a further panel, and a caption says what is left out.
        target : class label, optional
            For a classifier, the class whose index is drawn. The default is the last.
        link : bool, default=True
            Whether to add a panel for the link. It shows a random 20,000 of the rows at most.
        coverage : float, default=0.95
            The chance that a band holds the truth at each point.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' weights in the order of the terms and in the link's panel. A row of no
            weight is left out everywhere.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        AdditiveDisplay
        """
        model = final_model(estimator, "term_names_", "an additive index model")
        check_coverage(coverage)
        rows = final_rows(estimator, X)
        table = Template(rows, model.schema_.categories)
        weights = row_weights(sample_weight, len(table.values))
        if not weights.all():
            table = Template(rows_at(rows, np.flatnonzero(weights)), model.schema_.categories)
        place, names = class_position(model, target), final_names(estimator, X)

        def explain(queries: Array) -> tuple[Array, Array]:
            effects, errors = model._contributions(queries, with_errors=True)
            if effects.ndim == 3:
                return effects[..., place], errors[..., place]
            return -effects if place == 0 else effects, errors

        some, shares = weighted_sample(table.values, weights[weights > 0])
        effects = explain(model._queries(table.build(some)))[0]
        sizes = np.average((effects - np.average(effects, 0, shares)) ** 2, 0, shares)
        # The remainder is the last term, and has no curve.
        n_curves = len(sizes) - (model.remainder_ is not None)
        chosen, rest = _chosen(terms, list(model.term_names_), sizes[:n_curves])
        last = (estimator, X, y, sample_weight, target, coverage)
        return cls(
            terms=[measure_term(model, explain, table, names, k) for k in chosen if k < n_curves],
            remainder=measure_remainder(model, names, place) if n_curves in chosen else None,
            link=LinkDisplay._measure(*last, most_rows=LINK_ROWS) if link else None,
            left_out=[model.term_names_[k] for k in rest],
        ).plot(coverage=coverage, **options)

    def plot(
        self,
        ax: Any = None,
        *,
        n_cols: int = 3,
        coverage: float = 0.95,
        enlarge: bool = True,
        **style: Any,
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
        enlarge : bool, default=True
            Whether a term that would be flat on the common scale gets a scale of its own. It never
            does on axes that share their vertical scale.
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
        reach = ndtri((1 + coverage) / 2)
        common = _heights([term for term in self.terms if len(term.scales) == 1], reach)
        for term, panel in zip(self.terms, self.axes_, strict=False):
            if len(term.scales) == 2:
                remarks = self._surface(panel, term)
            else:
                may_enlarge = enlarge and len(panel.get_shared_y_axes().get_siblings(panel)) == 1
                remarks = self._curve(panel, term, reach, style)
                remarks.append(_set_heights(panel, _heights([term], reach), common, may_enlarge))
            for scale, axis in zip(term.scales, (panel.xaxis, panel.yaxis), strict=False):
                remarks.append(_ticks(axis, scale))
            # A figure that is not ours may have no room for a caption.
            if self.left_out and ax is not None and term is self.terms[-1]:
                remarks.append(_not_drawn(self.left_out))
            note(panel, *remarks)
        self.bars_ = self.remainder and _bars(self.axes_[len(self.terms)], self.remainder, style)
        if self.link is not None:
            self.link.plot(self.axes_[-1], bandwidth=False, **style)
        if ax is None:
            make_room(self.axes_, n_cols)
            if self.left_out:
                self.figure_.supxlabel(_caption(self.left_out), size="small", wrap=True)
        return self

    def _curve(self, ax: Axes, term: Term, reach: float, style: dict[str, Any]) -> list[str]:
        """Draw a term of one column, and return any remarks on it."""
        (scale,) = term.scales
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
        else:  # each point gets a place as wide as the least step
            half = np.diff(scale.grid).min() / 2 if len(scale.grid) > 1 else 0.5
            ax.set_xmargin(max(ax.get_xmargin(), half / (np.ptp(scale.grid) or 1)))
        label_axes(ax, scale.name, "effect on the index")
        return [] if term.gap_effect is None else [f"missing: {_rounded(term.gap_effect):+,.12g}"]

    def _surface(self, ax: Axes, term: Term) -> list[str]:
        """Draw a pair, and return any remarks on it."""
        first, second = term.scales
        effect = np.ma.asarray(term.effect)
        if min(len(first.grid), len(second.grid)) > MAX_LEVELS:
            rows = np.c_[first.rows, second.rows]
            grid = np.stack(np.meshgrid(first.grid, second.grid), axis=-1)
            if len(rows := rows[~np.isnan(rows).any(axis=1)]):
                effect = np.ma.masked_where(~near_rows(grid, rows), effect)
        reach = np.abs(effect).max() or 1
        colours = pyplot().get_cmap("RdBu_r").with_extremes(bad=NO_ROWS)
        surface = ax.pcolormesh(
            first.grid, second.grid, effect, cmap=colours, vmin=-reach, vmax=reach
        )
        self.surfaces_[term.name] = surface
        label_axes(ax, first.name, second.name)
        colour_bar(ax, surface, "effect on the index")
        return ["grey: no rows"] if np.ma.is_masked(effect) else []


def _chosen(terms: Any, names: list[str], sizes: Array) -> tuple[list[int], list[int]]:
    """Return the terms to draw, and those that are left out without the user's naming any."""
    if not np.iterable(terms):
        check_count("terms", terms)
        order = np.argsort(-sizes, kind="stable").tolist()
        return [*order[:terms], *range(len(sizes), len(names))], order[terms:]
    listed = [terms] if isinstance(terms, str) else list(terms)
    if unknown := [term for term in listed if term not in names]:
        raise ValueError(f"terms names {unknown[0]!r}, which is not in term_names_: {names}.")
    return [names.index(term) for term in listed], []


def _not_drawn(names: list[str]) -> str:
    return f"{len(names):,} smaller term{'s' * (len(names) > 1)} not drawn"


def _caption(names: list[str]) -> str:
    listed = ", ".join(plain(name, lines=1) for name in names[:MOST_NAMED])
    return f"{_not_drawn(names)}: {listed}" + ", …" * (len(names) > MOST_NAMED)


def _heights(terms: list[Term], reach: float) -> Array:
    """Return the range of zero, the effects and their bands, less any flare where rows are few."""
    ends = [
        term.effect + sign * reach * np.nan_to_num(np.minimum(term.error, np.median(term.error)))
        for term in terms
        for sign in (-1, 1)
    ]
    return np.quantile(np.r_[0, *ends], [0, 1])


def _set_heights(ax: Axes, own: Array, common: Array, may_enlarge: bool) -> str:
    """Give a panel the common scale, or else its own and a remark that says so."""
    # An effect that is only rounding error stays flat.
    is_flat = may_enlarge and np.finfo(np.float32).eps < np.ptp(own) / (np.ptp(common) or 1) < FLAT
    ends = own if is_flat else common
    ax.set_ylim(ends + (np.ptp(ends) or 1) * np.array([-MARGIN, MARGIN]))
    return f"enlarged {_rounded(np.ptp(common) / np.ptp(own)):,.0f} times" if is_flat else ""


def _ticks(axis: Any, scale: Scale) -> str:
    """Mark an axis as its column asks, and return a remark on any levels that it lacks."""
    if scale.levels is not None:
        level_ticks(axis, scale.levels)
    elif scale.clock is not None:
        time_ticks(axis, scale.clock)
    else:
        value_ticks(axis, scale.rows)
    n_drawn = len(scale.grid)
    return f"{n_drawn} commonest of {scale.n_levels:,} levels" * (scale.n_levels > n_drawn)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _bars(ax: Axes, remainder: RemainderShares, style: dict[str, Any]) -> Any:
    places = -np.arange(len(remainder.names))
    ax.set_yticks(places, level_names(remainder.names))
    percent_ticks(ax.xaxis)
    ax.set_xlabel(f"share of the remainder,\nwhich is {plain(percent(remainder.share))} of the fit")
    return ax.barh(places, remainder.shares, color=style.get("color"))
