"""The terms of an additive index model, as arrays over the ranges of their columns."""

from typing import Any, NamedTuple

import numpy as np

from skstructest._table.template import Template
from skstructest._table.times import Clock
from skstructest._typing import Array
from skstructest.plotting._view import view
from skstructest.regression._summary import MOST_LISTED
from skstructest.regression.index.terms.calendar import Cycle

CURVE_POINTS, SURFACE_POINTS = 200, 40
# A panel has room for this many levels. A column with no more values is drawn at those alone.
MAX_LEVELS = 12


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


def measure_remainder(model: Any, names: list[str], place: int) -> RemainderShares:
    """Return the remainder's share of one class's fit, and the columns that it uses most."""
    shares, own = model.remainder_.column_shares, model._names(tuple(names))
    largest = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), MOST_LISTED) or 1]
    share = model.fits_[place if model.is_multinomial_ else 0].remainder_share
    return RemainderShares(share, [own[j] for j in largest], shares[largest])


def measure_term(model: Any, explain: Any, table: Template, names: list[str], term: int) -> Term:
    """Return a term over its grids, with the other columns at typical values."""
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
