"""Weigh smooth draws by their true density, and bring those that spilt over a limit back."""

from itertools import permutations

import numpy as np

from skstructest._numerics.statistics import mirrored
from skstructest._typing import Array
from skstructest.density.joint.model import JointDensity
from skstructest.density.joint.smooth import stack
from skstructest.density.joint.smooth.points import Points

# A particle that no table could hold loses this many nats, so it serves only if all are such.
IMPOSSIBLE = 50.0


def corrections(
    joint: JointDensity, points: Points, columns: Array, is_measured: Array, is_solved: Array
) -> Array:
    """Return the log of each particle's true density, over that from which it was drawn."""
    is_solved, scores = is_solved[list(joint.layout.smooth)], np.zeros(len(points))
    has_blends = any(np.ptp(flow.weights, axis=1).any() for flow in joint.flows)
    if not (has_blends or is_solved.any()):
        return scores
    whole = _with_draws(joint, points, columns, is_measured)
    is_blended = has_blends & whole.complete & ~points.complete
    if (own := np.flatnonzero(is_solved.any(axis=0) | is_blended)).size:
        drawn = Points(np.where(is_solved, np.nan, whole.values), whole.design)
        scores[own] = stack.log_pdf(joint.flows, whole[own])
        scores[own] -= stack.log_pdf_as(stack.INCOMPLETE, joint.flows, drawn[own])
    return scores


def fold_back(joint: JointDensity, points: Points, columns: Array, is_measured: Array) -> Array:
    """Mirror draws in their columns' ends and in their orders, and return the nats that each loses.

    What smoothing spilt just past a limit keeps its weight. What lay far beyond is no likelier
    than the place where it lands.
    """
    before, losses = columns.copy(), np.zeros(len(points))
    for j, number in joint.layout.smooth.items():
        columns[j, is_measured[j]] = mirrored(columns[j, is_measured[j]], *number.reach)
    for order in joint.selection.orders:
        for j, other in permutations((order.lower, order.upper)):
            rows = is_measured[j] & order.is_broken(columns) & (j in joint.layout.smooth)
            columns[j, rows] = 2 * columns[other, rows] - columns[j, rows]
    if (moved := np.flatnonzero(np.any(is_measured & (columns != before), axis=0))).size:
        old, new = (
            _with_draws(joint, points[moved], x[:, moved], is_measured[:, moved])
            for x in (before, columns)
        )
        losses[moved] = (stack.log_pdf(joint.flows, old) - stack.log_pdf(joint.flows, new)).clip(0)
    return losses.clip(max=IMPOSSIBLE)


def keep_in_range(joint: JointDensity, columns: Array, is_measured: Array) -> Array:
    """Clip draws to their columns' ends, and return the nats that impossible particles lose."""
    breaches = np.zeros(columns.shape[1])
    for j, number in joint.layout.smooth.items():
        clipped = np.where(is_measured[j], columns[j].clip(*number.reach), columns[j])
        breaches += clipped != columns[j]
        columns[j] = clipped
    return IMPOSSIBLE * (breaches + sum(one.is_broken(columns) for one in joint.selection.orders))


def _with_draws(joint: JointDensity, points: Points, columns: Array, is_measured: Array) -> Points:
    values = points.values.copy()
    for out, (j, number) in zip(values, joint.layout.smooth.items(), strict=True):
        out[is_measured[j]] = number.axis.place(columns[j, is_measured[j]])
    return Points(values, points.design)
