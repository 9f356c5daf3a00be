"""Draw the levels that rows lack, leaning towards those that the rest of each row favours."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.association import SCORED_LEVELS
from skstructest.density.joint.model import JointDensity
from skstructest.density.joint.smooth import stack
from skstructest.density.joint.smooth.mixture import normalise
from skstructest.density.joint.smooth.points import Points

# This share of the draws does not lean, in case the likelihoods mislead.
UNGUIDED = 0.1


class Ways(NamedTuple):
    """The distinct ways in which the rows' levels were filled, and the way that each draw took."""

    rows: Array
    table: Array
    log_weights: Array  # the chance of the whole row of levels, over that of drawing it
    taken: Array


def complete_levels(
    joint: JointDensity,
    table: Array,
    smooth: Array,
    is_open: dict[int, Array],
    taken: Array,
    uniforms: Array,
) -> Ways:
    """Fill the row that each draw has ``taken``. Some columns have only certain levels open."""
    likelihoods, n = _likelihoods(joint, table, smooth), table.shape[1]
    rows, scores, places = np.arange(n), np.zeros(n), (table == GAP).cumsum(axis=1) - 1
    for conditional in joint.conditionals:
        j, gaps = conditional.column, table[conditional.column] == GAP
        scores[~gaps] += np.log(conditional.chances(table[:, ~gaps], table[j, ~gaps]))
        if not gaps.any():
            continue
        chances = conditional.chances(table[:, gaps]) * conditional.seen[:, None]
        chances = chances * (is_open[j][:, rows[gaps]] if j in is_open else np.ones(gaps.sum()))
        leaning = chances * likelihoods[j][:, places[j, rows[gaps]]]
        offered = (1 - UNGUIDED) * _shares(leaning) + UNGUIDED * _shares(chances)
        levels, drawing, among_gaps = table[j, taken], gaps[taken], gaps.cumsum() - 1
        levels[drawing] = _pick(offered, among_gaps[taken[drawing]], uniforms[j, drawing])
        # Each way splits into one for each level that its draws took.
        ways, taken = np.unique(taken * len(chances) + levels, return_inverse=True)
        parents, levels = np.divmod(ways, len(chances))
        rows, table, scores, gaps = rows[parents], table[:, parents], scores[parents], gaps[parents]
        table[j], drawn = levels, (levels[gaps], among_gaps[parents[gaps]])
        scores[gaps] += np.log(chances[drawn] / offered[drawn])
    return Ways(rows, table, scores, taken)


def _likelihoods(joint: JointDensity, table: Array, smooth: Array) -> dict[int, Array]:
    """Return how well each level (row) of each gap explains the cells that come after it.

    A column that is itself missing passes its likelihoods to its first parent, by Pearl's rule.
    """
    sizes, gaps = joint.layout.sizes, table == GAP
    lacking, likelihoods = np.flatnonzero(gaps.any(axis=1)).tolist(), {}
    scores = {j: _log_likelihoods(joint, j, table, smooth) for j in lacking}
    for conditional in reversed(joint.conditionals):
        if (j := conditional.column) not in scores:
            continue
        likelihoods[j] = normalise(scores[j])[0]
        if conditional.contexts and (parent := conditional.contexts[0].parent) in scores:
            passed = conditional.back_to_parent(
                likelihoods[j][:, gaps[parent, gaps[j]]], sizes[parent]
            )
            scores[parent][:, gaps[j, gaps[parent]]] += np.log(passed)
    return likelihoods


def _log_likelihoods(joint: JointDensity, column: int, table: Array, smooth: Array) -> Array:
    """Try each level in each of a column's gaps, and score the cells that depend on it."""
    rows, size = np.flatnonzero(table[column] == GAP), joint.layout.sizes[column]
    tried, scores = np.tile(table[:, rows], size), np.zeros(size * len(rows))
    tried[column] = np.arange(size).repeat(len(rows))
    for child in (one for one in joint.conditionals if column in one.parents):
        if (known := tried[child.column] != GAP).any():
            scores += np.log(child.chances(tried, tried[child.column])) * known
    # Scoring the values at very many levels would cost more than the weights lose without it.
    if column in joint.covariates.columns and size <= SCORED_LEVELS:
        points = Points(np.tile(smooth[:, rows], size), joint.covariates.design(tried))
        # Other gaps stand at their means, which makes the values look too sure of this level.
        unknowns = np.sum(table[np.unique(joint.covariates.columns)][:, rows] == GAP, axis=0)
        trusts = np.tile(unknowns**-0.5, size)
        scores += trusts * stack.log_pdf_as(stack.INCOMPLETE, joint.flows, points)
    return scores.reshape(size, len(rows))


def _shares(chances: Array) -> Array:
    return chances / chances.sum(axis=0)


def _pick(chances: Array, ways: Array, uniforms: Array) -> Array:
    """Draw a level from the chances of each listed way. One running total serves them all."""
    totals = chances.cumsum(axis=0)
    totals = totals / totals[-1] + np.arange(chances.shape[1])
    return totals.T.ravel().searchsorted(ways + uniforms) % len(chances)
