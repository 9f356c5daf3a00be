"""Local Gaussian processes, one around the centre of each cell, blended into one smooth whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

from skstructest._parallel import Workers
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.remainder.cells import cells
from skstructest.regression.index.remainder.kernel import Block, Matern, Process, covariances
from skstructest.regression.index.sample import RUN_ROWS

# A point blends the leaves of this many nearest centres, and a row belongs to all of those.
N_BLENDED = 3
# There is a centre for each cell of this many rows. A solve costs the cube of its rows, which
# stop at the second number.
CENTRE_ROWS, MOST_LEAF_ROWS = 200, 1_200
# Queries meet a leaf's rows this many at a time, which keeps their covariances in the cache.
QUERY_ROWS = 128
# A worker gets this many leaves to solve, or queries to answer, at once.
TASK_LEAVES, TASK_QUERIES = 4, 1_000


@record("leaf")
class Leaf(NamedTuple):
    """The rows of one local process, and their coefficients for each series."""

    rows: Array
    coefficients: Array


@record("local smoother")
@dataclass(frozen=True, eq=False)
class LocalSmoother:
    """Weighted sums of the training rows' targets, with weights that fall with distance."""

    kernels: tuple[Matern, ...]
    points: Array
    centres: Array
    leaves: tuple[Leaf, ...]

    def __call__(self, points: Array, workers: Workers) -> Array:
        """Return the smoothed targets, of shape (points, series)."""
        blend = _blend(points, self.centres, self.kernels, workers)
        used = np.flatnonzero(np.diff(blend.indptr)).tolist()
        per_task = ceil(TASK_QUERIES * len(used) / len(points))
        values = workers.map(_predict, used, self, blend, points, per_task=per_task)
        return _blended(values, used, blend)


def fit_smoother(
    block: Block, kernels: tuple[Matern, ...], workers: Workers
) -> tuple[LocalSmoother, Array, Array]:
    """Solve every leaf. Also return each row's held-out smoothed targets, and its leverage."""
    size = CENTRE_ROWS if len(block.points) > MOST_LEAF_ROWS else MOST_LEAF_ROWS
    parts = cells(block.points * neighbour_scales(kernels), size)
    centres = np.unique([block.points[rows].mean(axis=0).round(9) for rows in parts], axis=0)
    blend = _blend(block.points, centres, kernels, workers)
    places = range(len(centres))
    solved = workers.map(_solve, places, block, kernels, blend, per_task=TASK_LEAVES)
    sums = _blended([values for _, values in solved], places, blend)
    leaves = tuple(leaf for leaf, _ in solved)
    return LocalSmoother(kernels, block.points, centres, leaves), sums[:, :-1], sums[:, -1]


def neighbour_scales(kernels: tuple[Matern, ...]) -> Array:
    """Return scales for the coordinates under which near rows are those that tell of each other."""
    scales = np.sqrt(sum(one.amplitude * one.scales**2 for one in kernels))
    return scales / scales.max()


def smooth_held_out(block: Block, kernels: tuple[Matern, ...]) -> tuple[Array, Process]:
    """Return each row's smoothed targets, had it been left out of its block."""
    points, upper = block.points, np.zeros((len(block.points),) * 2)
    for start in range(0, len(points), QUERY_ROWS):
        run = slice(start, start + QUERY_ROWS)
        upper[run, start:] = covariances(kernels, points[run], points[start:])
    process = Process(block, upper)
    return block.targets - process.residuals, process


def _blend(
    points: Array, centres: Array, kernels: tuple[Matern, ...], workers: Workers
) -> sparse.csc_array:
    """Return each point's share in each leaf, which vanishes as the leaf leaves the nearest few."""
    if len(centres) == 1:
        return sparse.csc_array(np.ones((len(points), 1)))
    scales, count = neighbour_scales(kernels), min(N_BLENDED + 1, len(centres))
    runs = np.array_split(points * scales, len(points) // RUN_ROWS + 1)
    found = workers.map(KDTree(centres * scales).query, runs, count)
    distances, nearest = map(np.vstack, zip(*found, strict=True))
    squares = distances**2
    # Where several centres are equally near, as on a grid, none of them is lost.
    shares = (squares[:, -1:] - squares[:, :-1]) ** 2 + 1e-20
    shares /= shares.sum(axis=1, keepdims=True)
    arrays = shares.ravel(), nearest[:, :-1].ravel(), np.arange(len(points) + 1) * (count - 1)
    return sparse.csr_array(arrays, (len(points), len(centres))).tocsc()


def _blended(values: list[Array], places: Sequence[int], blend: sparse.csc_array) -> Array:
    sums = np.zeros((blend.shape[0], values[0].shape[1]))
    for place, own in zip(places, values, strict=True):
        rows, shares = _members(blend, place)
        sums[rows] += shares[:, None] * own
    return sums


def _members(blend: sparse.csc_array, place: int) -> tuple[Array, Array]:
    own = slice(*blend.indptr[place : place + 2])
    return blend.indices[own], blend.data[own]


def _solve(
    place: int, block: Block, kernels: tuple[Matern, ...], blend: sparse.csc_array
) -> tuple[Leaf, Array]:
    """Return a leaf, with its rows' held-out values and leverages.

    Where rows crowd, they are dealt into several solves, and the first stands for all.
    """
    rows = _members(blend, place)[0]
    values = np.empty((len(rows), block.targets.shape[1] + 1))
    leaf, n_solves = Leaf(rows, values[:, :-1]), ceil(len(rows) / MOST_LEAF_ROWS)
    for start in reversed(range(n_solves)):
        dealt = slice(start, None, n_solves)
        values[dealt, :-1], process = smooth_held_out(block.take(rows[dealt]), kernels)
        values[dealt, -1], leaf = process.leverages, Leaf(rows[dealt], process.coefficients)
    return leaf, values


def _predict(place: int, smoother: LocalSmoother, blend: sparse.csc_array, points: Array) -> Array:
    (rows, coefficients), queries = smoother.leaves[place], points[_members(blend, place)[0]]
    known, runs = smoother.points[rows], gen_batches(len(queries), QUERY_ROWS)
    return np.vstack(
        [covariances(smoother.kernels, queries[r], known) @ coefficients for r in runs]
    )
