"""The rule of Serdyukova's note, exactly, on an even fan of directions in the plane.

Direction ``i`` of ``m`` has the angle ``iπ/m``. The window of a pair of directions an angle ``δ``
apart is that of their bisector, stretched by ``2 cos(δ/2)``. So all windows lie in ``2m`` frames,
and within a frame they are nested runs of the rows sorted along it.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polymul, polyval

from skstructest._typing import Array
from skstructest.regression._kernels import kernel_factor

# Query-row pairs handled at once: the three working arrays then stay in the processor's cache.
BLOCK_SIZE = 32_768


class Estimates(NamedTuple):
    """Kernel estimates at some queries."""

    single: Array  # (direction, bandwidth, query)
    paired: Array  # (bisector, steps between the two directions, bandwidth, query)


def frame(angle: float) -> Array:
    """Return the rotation whose rows point along and across a direction."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def window_sums(
    rows: Array, values: Array, queries: Array, stretches: Array, bandwidths: Array, order: int
) -> Array:
    """Return ``Σ values K(along / sh) K(across / s) / s²h``, by stretch, bandwidth and query.

    ``rows`` and ``queries`` have two rows, along and across. The kernel is a polynomial inside
    its window, so the power sums between consecutive window edges serve every bandwidth.
    """
    ranking = np.argsort(rows[0])
    # A last row of value zero gives the edges beyond the data a place to point at.
    ranking = np.append(ranking, ranking[-1])
    (along, across), values = rows[:, ranking], np.append(values[ranking[:-1]], 0)
    reach = np.outer(stretches, bandwidths) / 2
    edges = np.c_[-reach, reach[:, ::-1]]
    cuts = np.searchsorted(along[:-1], queries[0, None, :, None] + edges[:, None, :])
    factor = kernel_factor(order)
    polynomial = polymul(factor, [1, -1])
    power_sums = np.empty((len(polynomial), *cuts.shape))

    queue = np.argsort(queries[0])
    step = max(1, BLOCK_SIZE // len(along))
    for block in np.split(queue, range(step, len(queue), step)):
        block_cuts = cuts[:, block]
        run = slice(block_cuts.min(), block_cuts.max() + 1)
        along_squared = np.square(along[run] - queries[0, block, None])
        across_squared = np.square(across[run] - queries[1, block, None])
        starts = block_cuts + (np.arange(len(block))[:, None] * (run.stop - run.start) - run.start)
        for index, limit in enumerate(stretches**2 / 4):
            terms = limit - across_squared
            np.maximum(terms, 0, out=terms)
            if order > 2:
                terms *= polyval(1 - terms / limit, factor) / factor[0]
            for power, sums in enumerate(power_sums):
                terms *= along_squared if power else values[run]
                between = np.add.reduceat(terms.ravel(), starts[index].ravel())
                sums[index, block] = between.reshape(len(block), -1)

    between = power_sums[..., :-1] * (np.diff(cuts) > 0)
    # Adding from the centre outwards keeps the narrow windows' small sums accurate.
    centre = len(bandwidths) - 1
    rings = between[..., centre:].copy()
    rings[..., 1:] += between[..., :centre][..., ::-1]
    nested = rings.cumsum(axis=-1)[..., ::-1]
    scales = polynomial[:, None, None] / reach ** (2 * np.arange(len(polynomial))[:, None, None])
    scales *= 4 * factor[0] / np.outer(stretches**4, bandwidths)
    return np.asarray(np.einsum("psh,psqh->shq", scales, nested))


def note_estimates(
    points: Array, values: Array, queries: Array, n_directions: int, bandwidths: Array, order: int
) -> Estimates:
    """Return the note's estimators, where ``values`` holds ``Y / (n g(X))``."""
    shape = len(bandwidths), len(queries)
    single = np.empty((n_directions, *shape))
    paired = np.zeros((2 * n_directions, n_directions // 2 + 1, *shape))
    for bisector in range(2 * n_directions):
        steps = np.arange(bisector % 2, n_directions // 2 + 1, 2)
        stretches = np.r_[2 * np.cos(steps * np.pi / (2 * n_directions)), [1] * (1 - bisector % 2)]
        if len(stretches):
            turn = frame(bisector * np.pi / (2 * n_directions))
            sums = window_sums(
                turn @ points.T, values, turn @ queries.T, stretches, bandwidths, order
            )
            paired[bisector, steps] = sums[: len(steps)]
            if bisector % 2 == 0:
                single[bisector // 2] = sums[-1]
    return Estimates(single, paired)


def minimise(estimates: Estimates, thresholds: Array) -> tuple[Array, Array]:
    """Return, for each query, the direction and bandwidth that minimise ``R1 + R2 + TH``.

    Ties go to the widest bandwidth, then to the direction with the least ``R1`` before its
    positive part is taken, then to the smallest angle.
    """
    single, paired = estimates
    n_directions, n_bandwidths, n_queries = single.shape
    thresholds = thresholds[:, None]
    own = np.arange(n_directions)
    gaps = np.zeros_like(single)
    # A perpendicular direction has two bisectors, one for each of its signs: both ends count.
    for step in range(-(n_directions // 2), n_directions // 2 + 1):
        pair = paired[(2 * own + step) % (2 * n_directions), abs(step)]
        np.maximum(gaps, np.abs(pair - single[(own + step) % n_directions]), out=gaps)
    direction_excess = np.maximum.accumulate((gaps - thresholds)[:, ::-1], axis=1)[:, ::-1]
    bandwidth_excess = np.array(
        [
            (np.abs(single[:, level:] - single[:, [level]]).max(axis=0) - thresholds[level:]).max(0)
            for level in range(n_bandwidths)
        ]
    )
    objective = direction_excess.min(axis=0).clip(0) + bandwidth_excess.clip(0) + thresholds
    level = objective.argmin(axis=0)
    return direction_excess[:, level, np.arange(n_queries)].argmin(axis=0), level
