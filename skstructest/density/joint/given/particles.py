"""Importance sampling: weighted ways to complete rows, whose mean weight is each row's density.

Levels are drawn first. Smooth values follow in closed form, from the mixtures that can integrate
over a gap. The weights then answer for all that those draws left out: the parts that blend
columns, exact totals, and the chance that the given cells were recorded at all.
"""

from typing import NamedTuple

import numpy as np

from skstructest._table.rows import sort_rows
from skstructest._typing import Array, Random
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.given.levels import complete_levels
from skstructest.density.joint.given.totals import add_up, deduce, meet_totals
from skstructest.density.joint.given.values import corrections, fold_back, keep_in_range
from skstructest.density.joint.layout import Layout
from skstructest.density.joint.model import JointDensity, cut_by_cost
from skstructest.density.joint.smooth import stack
from skstructest.density.joint.smooth.mixture import normalise
from skstructest.density.joint.smooth.points import Points

# The particles of a batch hold about this many cells.
BATCH_CELLS = 2**19
# Uniform numbers stay this far inside (0, 1), where every quantile is finite.
MARGIN = 1e-9


class Particles(NamedTuple):
    """Each array ends in the particles of one row after another."""

    columns: Array  # before any rounding
    table: Array
    is_measured: Array  # the cells that were drawn, and are no level
    is_solved: Array  # those of them that a given total then fixed
    gaps: Array  # the cells that a table would leave blank
    log_weights: Array  # a row for each row
    losses: Array  # the nats by which a table is less likely to hold each than its weight says

    def densities(self) -> Array:
        """Return the log density of each row's given cells."""
        return normalise(self.log_weights.T)[1] - np.log(self.log_weights.shape[1])

    def shares(self) -> Array:
        """Return the weights, which add up to one in each row, of draws that a table could hold."""
        return normalise((self.log_weights - self.losses).T)[0].T


def batches(joint: JointDensity, columns: Array, rows: Array, size: int) -> list[Array]:
    """Cut some rows into batches, for ``size`` particles each and each level of their gaps."""
    layout = joint.layout
    lacking = np.isnan(columns[layout.levelled]) * layout.sizes[: len(layout.levelled), None]
    # Particles that agree share their chances of the levels, so those count for less.
    cells = size * len(columns) + lacking.max(axis=0, initial=0) * max(size // 4, len(columns))
    return cut_by_cost(rows, cells, BATCH_CELLS)


def even_uniforms(joint: JointDensity, n_rows: int, size: int) -> Array:
    """Return one Latin hypercube for every row, so that a result depends on its own row alone."""
    levels = np.tile((np.arange(size) + 0.5) / size, (_dimensions(joint).sum(), 1))
    return np.tile(np.random.default_rng(0).permuted(levels, axis=1), n_rows)


def random_uniforms(joint: JointDensity, n_rows: int, size: int, rng: Random) -> Array:
    """Return independent numbers for each particle."""
    return rng.uniform(MARGIN, 1 - MARGIN, (_dimensions(joint).sum(), n_rows * size))


def draw_particles(
    joint: JointDensity, given: Array, recorded: Array, uniforms: Array, *, clip: bool = False
) -> Particles:
    """Complete the rows of some columns. The cells marked ``recorded`` are known not to be gaps.

    With ``clip``, a value beyond its column's rows counts as the last of them. Further out only the
    widest part of a mixture is left, which knows least of how the columns go together.
    """
    layout, n, smooth = joint.layout, given.shape[1], list(joint.layout.smooth)
    of_levels, of_values, of_cells, of_gaps = np.split(uniforms, _dimensions(joint).cumsum()[:-1])
    given, source = deduce(layout, given), np.arange(n).repeat(uniforms.shape[1] // n)
    table, points, scores, taken = _draw_levels(joint, given, of_levels, clip)

    columns, levels = given[:, source], layout.own_levels(table)[:, taken]
    is_drawn, values = np.isnan(columns), np.full(columns.shape, np.nan)
    is_measured = is_drawn & _is_no_level(layout, levels)
    active = np.flatnonzero(is_measured[smooth].any(axis=0))
    ways, places = np.unique(taken[active], return_inverse=True)
    if len(ways):
        drawn, log_pdfs = stack.fill(joint.flows, points[ways], places, of_values[:, active])
        values[np.ix_(np.array(smooth), active)] = drawn
        scores[ways] += log_pdfs
    if joint.flows and len(others := np.delete(np.arange(len(points)), ways)):
        scores[others] += stack.log_pdf(joint.flows, points[others])
    for j, reading in layout.free.items():
        own = np.flatnonzero(is_drawn[j])
        columns[j, own] = reading.decode(levels[j, own], values[j, own], of_cells[j, own])

    is_solved, of_totals = meet_totals(layout, joint.bounds, columns, is_measured)
    points = points[taken]
    scores = scores[taken] + of_totals + corrections(joint, points, columns, is_measured, is_solved)
    losses = fold_back(joint, points, columns, is_measured & ~is_solved.any(axis=0))
    add_up(layout, columns, is_drawn)
    losses += keep_in_range(joint, columns, is_drawn, is_measured)
    gaps, log_chances = joint.gaps.draw(columns, recorded[:, source], of_gaps)
    weighed = (scores + log_chances).reshape(n, -1), losses.reshape(n, -1)
    return Particles(columns, table[:, taken], is_measured, is_solved, gaps, *weighed)


def _draw_levels(
    joint: JointDensity, given: Array, uniforms: Array, clip: bool
) -> tuple[Array, Points, Array, Array]:
    """Return the ways to fill levels, their points, their levels' log weights, and those taken."""
    layout, (order, starts) = joint.layout, sort_rows(given)
    # Equal rows share their ways, and the work of scoring them.
    places = starts.searchsorted(order.argsort(), "right") - 1
    source = places.repeat(uniforms.shape[1] // len(places))
    levels, smooth, within = layout.read(given[:, order[starts]])
    table, smooth, is_open = levels[layout.levelled], smooth[list(layout.smooth)], {}
    if clip:
        for x, number in zip(smooth, layout.smooth.values(), strict=True):
            x.clip(*number.axis.place(np.array(number.law.recording.replacements)), out=x)
    for factor in layout.factors:
        merged, log_within = factor.merge(levels)
        is_open[len(table)] = factor.open_levels(levels)
        table, within = np.vstack([table, merged]), within + log_within * (merged != GAP)
    rows, table, scores, taken = complete_levels(joint, table, smooth, is_open, source, uniforms)
    points = Points(smooth[:, rows], joint.covariates.design(table))
    return table, points, within[rows] + scores, taken


def _dimensions(joint: JointDensity) -> Array:
    """Return how many uniform numbers a particle takes for levels, values, other cells and gaps."""
    layout, marks = joint.layout, len(joint.gaps.conditionals)
    return np.array([len(layout.sizes), 3 + len(layout.smooth), len(layout.readings), marks])


def _is_no_level(layout: Layout, levels: Array) -> Array:
    """Tell which cells of the free columns hold a number that is none of their column's levels."""
    is_other = np.zeros(levels.shape, dtype=bool)
    for j in layout.numbers.keys() & layout.free.keys():
        is_other[j] = levels[j] == layout.readings[j].size - 1
    return is_other
