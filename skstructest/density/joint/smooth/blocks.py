"""Solve with many blocks of a few positive definite matrices."""

import numpy as np
from scipy.linalg.lapack import dgesv

from skstructest._typing import Array

# A call to LAPACK costs more than a small block's arithmetic. So blocks up to this size are solved
# side by side, if there are this many for each step of the elimination.
SMALL, BLOCKS_PER_STEP = 32, 5


def places(patterns: Array, width: int) -> Array:
    """Return where the block of each pattern (last axis) lies in a flattened matrix."""
    return width * patterns[:, None] + patterns


def solve_blocks(matrices: Array, patterns: Array, sides: Array) -> tuple[Array, Array]:
    """Return the solutions, and the log determinants by matrix and pattern.

    Each column of ``patterns`` picks a block of every matrix. The axes of ``sides`` are the
    right-hand side, the matrix, the place in the block and the pattern.
    """
    (size, count), flat = patterns.shape, matrices.reshape(len(matrices), -1)
    solved = np.empty((len(sides), len(flat), size, count))
    solved[:] = sides
    if size <= SMALL and count * len(flat) >= BLOCKS_PER_STEP * size:
        pivots = _eliminate(flat.take(places(patterns, matrices.shape[1]), axis=1), solved)
    else:
        pivots = np.empty(solved.shape[1:])
        for p, pattern in enumerate(patterns.T):
            for k, block in enumerate(matrices.take(pattern, axis=1).take(pattern, axis=2)):
                factors, _, solution, _ = dgesv(block.T, solved[:, k, :, p].T, overwrite_a=True)
                pivots[k, :, p], solved[:, k, :, p] = factors.diagonal(), solution.T
    return solved, np.log(np.abs(pivots)).sum(axis=1)


def _eliminate(blocks: Array, sides: Array) -> Array:
    """Solve symmetric blocks in place by Crout's method, and return the pivots."""
    for j in range(size := blocks.shape[1]):
        if j:
            blocks[:, j:, j] -= np.einsum("kijp,kjp->kip", blocks[:, j:, :j], blocks[:, :j, j])
            sides[:, :, j] -= np.einsum("rkjp,kjp->rkp", sides[:, :, :j], blocks[:, j, :j])
        blocks[:, j, j + 1 :] = blocks[:, j + 1 :, j] / blocks[:, j, j, None]
        sides[:, :, j] /= blocks[:, j, j]
    for j in range(size - 1, 0, -1):
        sides[:, :, j - 1] -= np.einsum("rkjp,kjp->rkp", sides[:, :, j:], blocks[:, j - 1, j:])
    return np.einsum("kjjp->kjp", blocks)
