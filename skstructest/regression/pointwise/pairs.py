"""Lepski's comparisons between pairs of directions, pooled around each node of a common grid.

As in the note, a pair's estimate smooths in both directions: it is the rival direction's kernel
applied to a candidate's fit. If the candidate has the right direction, that estimate has the bias
of the rival's own, whatever the rival. Their difference is the rival's smooth of the residuals.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from skstructest._typing import Array
from skstructest.regression.pointwise.frames import Frame

# Ridges are compared on one square grid of this side, so that the noise that they share cancels.
SIDE = 32
# A rival's dyadic bandwidths, as nodes along its direction. The last is as fine as the grid.
RIVAL_NODES = (4, 8, 16, 32)
# Differences are pooled over this share of the grid's side, times rows to this power...
POOLING, POOLING_POWER = 0.8, -0.3
# ...and over the whole plane with this weight, which decides where nearby rows cannot.
DISTANT_WEIGHT = 0.1
# The share of the threshold that applies to directions. Candidates see the same noise, so little
# allowance is needed for it, and more would hide a slight turn.
THRESHOLD_SHARE = 0.4
# A smoother's residuals lose about this many degrees of freedom for each that it spends.
LOST_FREEDOM = 1.5


class Evidence(NamedTuple):
    """The candidates' residuals on the common grid. Matrices have one column per candidate."""

    frame: Frame
    pooling: Array  # the weights between nodes along one side
    mass: Array  # the rows binned at each node
    residuals: Array  # their binned sums
    noise: Array  # the variance around each node
    freedom: Array  # the degrees of freedom spent around each node
    row_excess: Array  # R1 for windows that hold a single row


def common_frame(points: Array) -> Frame:
    """Return the grid on which candidates are compared."""
    return Frame.around(points, 0.0, (SIDE, SIDE))


def gather_evidence(frame: Frame, binned: Array, size: float) -> Evidence:
    """Pool each candidate's binned weights, residuals, squared residuals and leverages."""
    spread = POOLING * size**POOLING_POWER * SIDE
    pooling = np.sqrt(2 * np.pi) * spread * gaussian_filter1d(np.eye(SIDE), spread, mode="constant")
    weights, residuals, squares, leverages = np.ascontiguousarray(binned.T)
    mass, squares, freedom = (_pool(pooling, sums) for sums in (weights, squares, leverages))
    left = np.maximum(mass - LOST_FREEDOM * freedom, 0.05 * mass)
    noise = np.min(squares / left, axis=1, keepdims=True) + 1e-12
    # Detail finer than the grid cancels in the binned sums, but not in the squares.
    row_excess = (squares - squares.min(axis=1, keepdims=True)) / noise
    return Evidence(frame, pooling, weights[:, :1], residuals, noise, freedom, row_excess)


def direction_excess(
    angles: Array, evidence: Evidence, nodes_across: int, threshold: float
) -> Array:
    """Return ``R1`` against these rivals, in squares and noise variances, by node and candidate."""
    mass, pooling, points = evidence.mass, evidence.pooling, evidence.frame.nodes()
    occupied, excess = points[mass[:, 0] > 0], np.zeros_like(evidence.residuals)
    for angle in angles:
        for nodes_along in RIVAL_NODES:
            # Binning and reading back is a kernel fit with triangular weights.
            reader = Frame.around(occupied, angle, (nodes_along, nodes_across)).interpolator(points)
            totals = reader.T @ mass + 1e-9
            gaps = reader @ (reader.T @ evidence.residuals / totals)
            variances = reader.power(2) @ (1 / totals)
            allowance = (THRESHOLD_SHARE * threshold) ** 2 * _pool(pooling, mass * variances)
            squares = _pool(pooling, mass * gaps**2)
            np.maximum(excess, squares / evidence.noise - allowance, out=excess)
    return excess


def _pool(pooling: Array, sums: Array) -> Array:
    """Add up each column of the nodes' sums around each node."""
    nearby = pooling @ (pooling @ sums.reshape(SIDE, -1)).reshape(SIDE, SIDE, -1)
    distant = DISTANT_WEIGHT * pooling[SIDE // 2].sum() ** 2 * sums.mean(axis=0)
    return np.asarray(nearby.reshape(sums.shape) + distant)
