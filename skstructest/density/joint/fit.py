"""Fit the joint density: read the columns, then model their levels, smooth values and gaps."""

from dataclasses import replace
from typing import Any

import numpy as np

from skstructest._table.calendar import Calendar
from skstructest._table.rows import Rows
from skstructest._table.schema import WITHHELD
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP, holds_numbers
from skstructest.density.joint.groups import without_lone_value
from skstructest.density.joint.layout import Layout, fit_layout
from skstructest.density.joint.levels.bins import count_bins, find_bins, fit_edges
from skstructest.density.joint.levels.filling import fill_levels, split_rows
from skstructest.density.joint.levels.gaps import fit_gaps
from skstructest.density.joint.levels.search import fit_conditionals
from skstructest.density.joint.model import JointDensity
from skstructest.density.joint.orders import find_orders
from skstructest.density.joint.selection.calibration import Selection, calibrate
from skstructest.density.joint.smooth.fit import fit_smooth

# The margins of a sample are judged by this many draws for each observation, within these limits.
TRIAL_DRAWS, TRIAL_RANGE = 10, (2000, 10_000)


def fit_joint(
    X: Array,
    rows: Rows,
    categories: list[int],
    calendars: dict[int, Calendar],
    bounds: Array,
    rng: np.random.Generator,
    *,
    calibrated: bool = True,
    converged: bool = False,
    **workers: Any,
) -> JointDensity:
    """Fit the distinct ``rows`` of a coded table, within one pair of ``bounds`` for each column.

    Only samples of whole rows need it ``calibrated``. Only inference from imputations needs it
    ``converged``, since EM predicts as well if it stops early.
    """
    columns = np.array(X[rows.first].T, dtype=float, order="C")
    rows = rows._replace(first=np.arange(len(rows.first)))
    is_number = holds_numbers(columns, categories)
    known = np.where((columns == WITHHELD) & ~is_number[:, None], np.nan, columns)
    if rows.groups is not None:
        known = np.array([without_lone_value(x, rows.groups) for x in known])
    # An empty row says where gaps are, and nothing else.
    used = rows.take(np.flatnonzero(~np.isnan(known).all(axis=0)))
    cells = known[:, used.first]
    layout = fit_layout(cells, used, is_number, bounds, **workers)
    edges = fit_edges(cells, used.weights, is_number, used.n_independent)
    table, filled = _whole_levels(layout, cells, edges, used, rng)
    conditionals = fit_conditionals(table, layout.sizes, filled)
    covariates, flows = fit_smooth(
        layout, known[:, filled.first], table, filled, rng, converged, workers
    )

    selection = Selection(find_orders(cells, used.weights, _comparable(is_number, calendars)))
    gaps = fit_gaps(columns, edges, rows)
    joint = JointDensity(
        layout, bounds, conditionals, covariates, flows, gaps, calendars, selection
    )
    if not calibrated:
        return joint
    draws, valid = joint.draw(int(np.clip(TRIAL_DRAWS * rows.size + 0.5, *TRIAL_RANGE)), rng)
    # The draws cannot have what is withheld, so its rows say nothing of the shares.
    whole = rows.take(np.flatnonzero((np.isnan(known) == np.isnan(columns)).all(axis=0)))
    whole = whole if len(whole.first) else rows
    real, numbers = known[:, whole.first], np.flatnonzero(is_number)
    return replace(
        joint, selection=calibrate(selection, draws[:, valid], real, whole, edges, numbers)
    )


def _comparable(is_number: Array, calendars: dict[int, Calendar]) -> list[Array]:
    """Return the columns of plain numbers, and those of each kind of time."""
    kinds = np.array(
        [calendars[j].clock.kind if j in calendars else "" for j in range(len(is_number))]
    )
    return [np.flatnonzero(is_number & (kinds == kind)) for kind in np.unique(kinds)]


def _whole_levels(
    layout: Layout, columns: Array, edges: tuple[Array, ...], rows: Rows, rng: np.random.Generator
) -> tuple[Array, Rows]:
    """Return the table of levels without gaps, and its rows. The measurements help to fill it."""
    table = layout.split(columns)[0]
    if not (table == GAP).any():
        return table, rows
    rows, source = split_rows(rows, (table == GAP).any(axis=0))
    measured, own_edges = columns[list(layout.smooth)], [edges[j] for j in layout.smooth]
    bins = np.where(np.isnan(measured), GAP, find_bins(measured, own_edges))
    sizes = np.append(layout.sizes, count_bins(own_edges))
    return fill_levels(np.vstack([table, bins])[:, source], sizes, len(table), rows, rng), rows
