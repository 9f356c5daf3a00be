"""Sums of slowly decaying kernels over all pairs of points, in linear time.

A sharp cut in frequency gives a kernel that falls as 1 / distance, so no pair can be left out,
and an FFT would need a grid as fine as the cut and as wide as the wildest value. The fast
multipole method (Fong and Darve, 2009, with Chebyshev nodes) needs no grid.
"""

import numpy as np
from numpy.polynomial import chebyshev

from skstructest._typing import Array

# A box of sources acts on distant boxes through this many nodes, to about seven digits a term.
NODES = chebyshev.chebpts1(12)
TO_LAGRANGE = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))
# Boxes are distant when their gap is this share of the wider one: enough for those digits, and
# below 1 so that next-but-one boxes usually qualify.
SEPARATION = 0.6
# Most points in a smallest box, pairs of boxes in a batch, and frequencies in a pass. They
# balance the time of direct sums against that of the tree, and bound the memory.
LEAF, BATCH, PASS = 48, 32, 8


def sinc_sums(x: Array, sample: Array, masses: Array, edges: Array, factors: Array) -> Array:
    """Return the sum over k and j of ``masses[k] * factors[j] * sin(edges[j] * d) / d``.

    Here ``d = x - sample[k]``, and there is one result for each ``x``.
    """
    total = np.zeros(len(x))
    if len(edges):
        points, merged, places = _merge(np.r_[x, sample], np.r_[0 * total, masses], edges.max())
        for part in _passes(len(edges)):
            total += (_sinc_columns(points, merged, edges[part]) @ factors[part])[places[: len(x)]]
    return total


def energies(sample: Array, masses: Array, edges: Array) -> Array:
    """Integrate the squared modulus of the sample's transform from -edge to edge, for each edge."""
    points, merged, _ = _merge(sample, masses, edges.max())
    return 2 * np.concatenate(
        [merged @ _sinc_columns(points, merged, edges[part]) for part in _passes(len(edges))]
    )


def inverse_power_sums(points: Array, charges: Array, power: int) -> Array:
    """Sum ``charges[k] / (point - points[k]) ** power`` over the other points, for each column.

    The points must be increasing.
    """
    n_boxes = 1 << ((len(points) - 1) // LEAF).bit_length()
    padding = -len(points) % n_boxes
    boxes = np.pad(points, (0, padding), mode="edge").reshape(n_boxes, -1)
    charges = np.pad(charges, ((0, padding), (0, 0))).reshape(*boxes.shape, -1)
    near, far_by_level = _neighbours(boxes[:, 0], boxes[:, -1])
    sums = _direct(boxes, charges, near, power)
    sums += _distant(boxes, charges, boxes[:, 0], boxes[:, -1], far_by_level, power)
    return sums.reshape(boxes.size, -1)[: len(points)]


def _passes(count: int) -> list[slice]:
    return [slice(start, start + PASS) for start in range(0, count, PASS)]


def _merge(values: Array, masses: Array, frequency: float) -> tuple[Array, Array, Array]:
    """Join values so close that dividing by their distance would lose more than moving them."""
    step = 2.0 ** np.floor(np.log2(np.sqrt(np.finfo(float).eps / frequency) / 16))
    points, places = np.unique(np.round(values / step) * step, return_inverse=True)
    return points, np.bincount(places, masses), places


def _sinc_columns(points: Array, masses: Array, edges: Array) -> Array:
    # sin(b (x - y)) splits into a wave at x and a wave at y, which leaves only 1 / (x - y).
    waves = np.exp(1j * np.outer(points, edges))
    sums = inverse_power_sums(points, (waves * masses[:, None]).view(float), 1).view(complex)
    return (waves * sums.conj()).imag + np.outer(masses, edges)


def _neighbours(lows: Array, highs: Array) -> tuple[Array, list[Array]]:
    """Return the adjacent pairs of boxes and, finest level first, the pairs that turn distant."""
    if len(lows) == 1:
        return np.zeros((1, 2), dtype=np.intp), []
    parents, far_by_level = _neighbours(lows[::2], highs[1::2])
    pairs = (2 * parents[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    gaps = lows[pairs.max(axis=1)] - highs[pairs.min(axis=1)]
    far = gaps >= SEPARATION * (highs - lows)[pairs].max(axis=1)
    return pairs[~far], [pairs[far], *far_by_level]


def _direct(boxes: Array, charges: Array, pairs: Array, power: int) -> Array:
    sums = np.zeros_like(charges)
    for start in range(0, len(pairs), BATCH):
        targets, sources = pairs[start : start + BATCH].T
        kernel = boxes[targets, :, None] - boxes[sources, None, :]
        kernel[kernel == 0] = np.inf
        np.reciprocal(kernel, out=kernel)
        effects = ((kernel if power == 1 else kernel**power) @ charges[sources]).reshape(
            len(targets), -1
        )
        rows = np.unique(targets)
        sums[rows] += ((rows[:, None] == targets) @ effects).reshape(-1, *charges.shape[1:])
    return sums


def _distant(
    boxes: Array, charges: Array, lows: Array, highs: Array, far_by_level: list[Array], power: int
) -> Array:
    """Move the charges to each box's nodes, sum there, and interpolate the sums back."""
    if not far_by_level:
        return np.zeros_like(charges)
    middles, halves = (highs + lows)[:, None] / 2, (highs - lows)[:, None] / 2
    places = ((boxes - middles) / np.where(halves > 0, halves, 1)).clip(-1, 1)
    basis = chebyshev.chebvander(places, len(NODES) - 1) @ TO_LAGRANGE
    nodes, moved = middles + halves * NODES, basis.mT @ charges
    sums = _direct(nodes, moved, far_by_level[0], power)
    parents = nodes.reshape(len(nodes) // 2, -1)
    sums += _distant(
        parents, moved.reshape(*parents.shape, -1), lows[::2], highs[1::2], far_by_level[1:], power
    ).reshape(sums.shape)
    return basis @ sums
