"""Weigh smooth draws by their true density, and bring those that spilt over a limit back."""

from itertools import permutations

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.given.totals import unmet
from skstructest.density.joint.model import JointDensity
from skstructest.density.joint.smooth import stack
from skstructest.density.joint.smooth.points import Points

# A particle that no table could hold loses this many nats, so it serves only if all are such.
IMPOSSIBLE = 50.0
# One that spilt over a limit loses at most this many.
FAR_SPILL = 20.0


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
    than its mirror image, and stays near the limit.
    """
    images, losses = columns.copy(), np.zeros(len(points))
    for j, number in joint.layout.smooth.items():
        x = images[j, is_measured[j]]
        images[j, is_measured[j]] = x + 2 * (x.clip(*number.reach) - x)
    for order in joint.selection.orders:
        for j, other in permutations((order.lower, order.upper)):
            rows = is_measured[j] & order.is_broken(images) & (j in joint.layout.smooth)
            images[j, rows] = 2 * images[other, rows] - images[j, rows]
    if (moved := np.flatnonzero(np.any(is_measured & (images != columns), axis=0))).size:
        old, new = (
            stack.log_pdf(joint.flows, _with_draws(joint, points[moved], x, is_measured[:, moved]))
            for x in (columns[:, moved], images[:, moved])
        )
        losses[moved] = (old - new).clip(0, FAR_SPILL)
        # Halfway to the image lies the limit itself.
        columns[:, moved] += (images - columns)[:, moved] * (1 + np.exp(-losses[moved])) / 2
    return losses


def keep_in_range(
    joint: JointDensity, columns: Array, is_drawn: Array, is_measured: Array
) -> Array:
    """Clip draws to their columns' ends, and return the nats that impossible particles lose."""
    breaches = unmet(joint.layout, columns, is_drawn).sum(axis=0)
    for j, number in joint.layout.smooth.items():
        clipped = np.where(is_measured[j], columns[j].clip(*number.reach), columns[j])
        breaches += clipped != columns[j]
        columns[j] = clipped
    return IMPOSSIBLE * (breaches + broken_orders(joint, columns))


def broken_orders(joint: JointDensity, columns: Array) -> Array:
    """Return the number of orders that each row breaks."""
    broken = (order.is_broken(columns) for order in joint.selection.orders)
    return sum(broken, np.zeros(columns.shape[1]))


def _with_draws(joint: JointDensity, points: Points, columns: Array, is_measured: Array) -> Points:
    values = points.values.copy()
    for out, (j, number) in zip(values, joint.layout.smooth.items(), strict=True):
        out[is_measured[j]] = number.axis.place(columns[j, is_measured[j]].clip(*joint.bounds[j]))
    return Points(values, points.design)
