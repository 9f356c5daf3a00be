"""Importance sampling: weighted ways to complete rows, whose mean weight is each row's density.

Levels are drawn first. Smooth values follow in closed form, from the mixtures that can integrate
over a gap. The weights then answer for all that those draws left out: the parts that blend
columns, exact totals, and the chance that the given cells were recorded at all.
"""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array, Random
from skstructest.density.joint.columns import GAP, Number
from skstructest.density.joint.given.levels import complete_levels
from skstructest.density.joint.given.totals import deduce, meet_totals
from skstructest.density.joint.layout import Layout
from skstructest.density.joint.model import JointDensity
from skstructest.density.joint.smooth import stack
from skstructest.density.joint.smooth.mixture import normalise
from skstructest.density.joint.smooth.points import Points

# The particles of a batch hold about this many cells.
BATCH_CELLS = 2**19
# A particle that no table could hold loses this many nats, so it serves only if all are such.
IMPOSSIBLE = 50.0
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
    is_valid: Array

    def densities(self) -> Array:
        """Return the log density of each row's given cells."""
        return normalise(self.log_weights.T)[1] - np.log(self.log_weights.shape[1])

    def shares(self) -> Array:
        """Return the weights, which add up to one in each row, of draws that a table could hold."""
        losses = IMPOSSIBLE * ~self.is_valid.reshape(self.log_weights.shape)
        return normalise((self.log_weights - losses).T)[0].T


def batches(joint: JointDensity, columns: Array, size: int, n_rows: int) -> list[slice]:
    """Cut rows like these into batches, for ``size`` particles each and each level of a gap."""
    lacking = np.isnan(columns).any(axis=1)[joint.layout.levelled]
    levels = joint.layout.sizes[: len(lacking)][lacking].max(initial=0)
    cells = max(size * len(columns), levels * max(size, len(columns)))
    length = BATCH_CELLS // int(cells) + 1
    return [slice(start, start + length) for start in range(0, n_rows, length)]


def even_uniforms(joint: JointDensity, n_rows: int, size: int) -> Array:
    """Return one Latin hypercube for every row, so that a result depends on its own row alone."""
    levels = np.tile((np.arange(size) + 0.5) / size, (_dimensions(joint).sum(), 1))
    return np.tile(np.random.default_rng(0).permuted(levels, axis=1), n_rows)


def random_uniforms(joint: JointDensity, n_rows: int, size: int, rng: Random) -> Array:
    """Return independent numbers for each particle."""
    return rng.uniform(MARGIN, 1 - MARGIN, (_dimensions(joint).sum(), n_rows * size))


def draw_particles(
    joint: JointDensity, given: Array, recorded: Array, uniforms: Array
) -> Particles:
    """Complete the rows of some columns. The cells marked ``recorded`` are known not to be gaps."""
    layout, n = joint.layout, given.shape[1]
    of_levels, of_values, of_cells, of_gaps = np.split(uniforms, _dimensions(joint).cumsum()[:-1])
    given, source = deduce(layout, given), np.arange(n).repeat(uniforms.shape[1] // n)
    own_levels, smooth, within = layout.read(given)
    table, is_open = own_levels[layout.levelled], {}
    for factor in layout.factors:
        is_open[len(table)], (merged, log_within) = (
            factor.open_levels(own_levels),
            factor.merge(own_levels),
        )
        table, within = np.vstack([table, merged]), within + log_within * (merged != GAP)
    smooth = smooth[list(layout.smooth)]
    rows, table, scores, taken = complete_levels(joint, table, smooth, is_open, of_levels)
    points = Points(smooth[:, rows], joint.covariates.design(table))
    if joint.flows:
        scores = scores + stack.log_pdf(joint.flows, points)

    columns, levels = given[:, source], layout.own_levels(table)[:, taken]
    is_drawn, values = np.isnan(columns), np.full(columns.shape, np.nan)
    is_measured = is_drawn & _is_last_level(layout, levels)
    if (active := np.flatnonzero(is_measured[list(layout.smooth)].any(axis=0))).size:
        ways, places = np.unique(taken[active], return_inverse=True)
        cells = np.ix_(list(layout.smooth), active)
        values[cells] = stack.fill(joint.flows, points[ways], places, of_values[:, active])
    for j, reading in layout.free.items():
        own = np.flatnonzero(is_drawn[j])
        columns[j, own] = reading.decode(levels[j, own], values[j, own], of_cells[j, own])

    is_solved, of_totals = meet_totals(layout, columns, is_measured)
    scores = (within[rows] + scores)[taken] + of_totals
    scores[active] += _corrections(
        joint,
        points[taken[active]],
        columns[:, active],
        is_measured[:, active],
        is_solved[:, active],
    )
    is_valid = _keep_in_range(joint, columns, is_measured)
    gaps, log_chances = joint.gaps.draw(columns, recorded[:, source], of_gaps)
    log_weights = (scores + log_chances).reshape(n, -1)
    return Particles(columns, table[:, taken], is_measured, is_solved, gaps, log_weights, is_valid)


def _dimensions(joint: JointDensity) -> Array:
    """Return how many uniform numbers a particle takes for levels, values, other cells and gaps."""
    layout, marks = joint.layout, len(joint.gaps.conditionals)
    return np.array([len(layout.sizes), 3 + len(layout.smooth), len(layout.readings), marks])


def _is_last_level(layout: Layout, levels: Array) -> Array:
    is_last = np.zeros(levels.shape, dtype=bool)
    for j, reading in layout.free.items():
        is_last[j] = isinstance(reading, Number) and levels[j] == len(reading.values)
    return is_last


def _corrections(
    joint: JointDensity, points: Points, columns: Array, is_measured: Array, is_solved: Array
) -> Array:
    """Return the log of each particle's true density, over that from which it was drawn."""
    numbers, scores = joint.layout.smooth, np.zeros(len(points))
    is_solved, values = is_solved[list(numbers)], points.values.copy()
    for out, (j, number) in zip(values, numbers.items(), strict=True):
        out[is_measured[j]] = number.axis.place(columns[j, is_measured[j]])
    has_blends = any(np.ptp(flow.weights, axis=1).any() for flow in joint.flows)
    differs = is_solved.any(axis=0) | (has_blends & ~np.isnan(values).any(axis=0))
    if differs.any():
        whole = Points(values, points.design)[differs]
        drawn = Points(np.where(is_solved, np.nan, values), points.design)[differs]
        scores[differs] = stack.log_pdf(joint.flows, whole)
        scores[differs] -= stack.log_pdf_as(stack.INCOMPLETE, joint.flows, drawn)
    return scores


def _keep_in_range(joint: JointDensity, columns: Array, is_measured: Array) -> Array:
    """Clip draws to their columns' ranges. Tell which particles lay within, and keep the orders."""
    is_valid = np.ones(columns.shape[1], dtype=bool)
    for j, number in joint.layout.smooth.items():
        clipped = np.where(
            is_measured[j], columns[j].clip(*number.axis.value(number.ends)), columns[j]
        )
        is_valid &= clipped == columns[j]
        columns[j] = clipped
    for order in joint.selection.orders:
        is_valid &= ~order.is_broken(columns)
    return is_valid
