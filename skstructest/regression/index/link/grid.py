"""The nodes at which a link is fitted, and Gaussian sums along them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from skstructest._numerics.search import interpolate
from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# Cells along each axis, for two and three indices: this power of the rows, doubled, and the most.
CELLS = {2: (0.42, 63), 3: (0.25, 19)}
# One index has this many, doubled up to this many times while residuals in one cell are alike...
FEWEST_CELLS, DOUBLINGS = 81, 6
# ...by this many standard errors.
DETAIL_EVIDENCE = 3.0
# Following detail to its full height takes this many cells across it.
CELLS_PER_DETAIL = 12
# The standard deviations that the cells of a typical index cover.
SPAN = 4.0
# Up to this many nodes, a matrix is the fastest way to smooth.
DENSE_NODES = 400
# The share of the cells that are laid by rank.
CELLS_BY_RANK = 0.1
# Index values closer than this differ by rounding alone.
SAME_PLACE = 1e-7


@dataclass(frozen=True, eq=False)
class Grid:
    """Nodes along each index: one for each cell that holds a row, so that none lies in a gap."""

    knots: tuple[Array, ...]
    places: tuple[Array, ...]  # the number of each node's cell, in which widths are counted

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Nodes along each axis."""
        return tuple(map(len, self.knots))

    @cached_property
    def lengths(self) -> Array:
        """Cells along each axis."""
        return np.array([places[-1] + 1 for places in self.places])

    @cached_property
    def nodes(self) -> Array:
        """Coordinates of every node, of shape (indices, nodes)."""
        return np.reshape(np.meshgrid(*self.knots, indexing="ij"), (len(self.knots), -1))

    def in_index_units(self, widths: Array) -> Array:
        """Convert a width in cells, for each axis at each node."""
        steps = np.meshgrid(*map(np.gradient, self.knots, self.places), indexing="ij")
        return np.array(
            [
                np.minimum(step * width, np.ptp(knots))
                for step, width, knots in zip(steps, widths, self.knots, strict=True)
            ]
        )

    def total(self, nodes: Array, values: Array) -> Array:
        """Add up one value a row at the rows' nodes."""
        return np.bincount(nodes, values, minlength=prod(self.shape))

    def smooth(self, fields: Array, widths: Sequence[float] | Array) -> Array:
        """Take sums of fields over the nodes, under a Gaussian kernel of height one."""
        return next(self.smooth_each(fields, [widths]))

    def smooth_each(self, fields: Array, rungs: Iterable[Any], axis: int = 0) -> Iterator[Array]:
        """Do so for each of some distinct widths. Those that begin alike share their first sums."""
        for width, alike in groupby(rungs, itemgetter(axis)):
            sums = self._along(fields, axis, width).reshape(fields.shape)
            yield from self.smooth_each(sums, alike, axis + 1) if self.shape[axis + 1 :] else [sums]

    def _along(self, fields: Array, axis: int, width: float) -> Array:
        fields = fields.reshape(-1, self.shape[axis], prod(self.shape[axis + 1 :]))
        if self.shape[axis] > DENSE_NODES:
            return _pooled_sums(fields, self.places[axis], width)
        # The floor keeps products clear of denormal numbers, which are slow.
        heights = np.exp(-np.minimum((np.arange(self.lengths[axis]) / width) ** 2 / 2, 60))
        kernel = heights.take(self._distances[axis])
        return fields[..., 0] @ kernel if fields.shape[2] == 1 else kernel @ fields

    @cached_property
    def _distances(self) -> list[Array]:
        return [np.abs(places - places[:, None]) for places in self.places]


def lay_grid(
    index: Array, scores: Array, counts: Array, least: int, error: float
) -> tuple[Grid, Array]:
    """Put a node at the mean of each cell's rows. Also return the node of each row.

    One index gets at least ``least`` cells, and more if the weighted residuals show finer detail,
    down to the standard ``error`` of the index itself.
    """
    knots, filled, nodes = [], [], np.zeros(index.shape[1], dtype=np.intp)
    for values in index:
        progress = _progress(values) * (1 - SAME_PLACE)
        if len(index) == 1:
            known = int(min(SPAN / (error + SAME_PLACE), 2**20)) | 1
            size = max(min(_cells_for_detail(progress, scores, counts), known), least)
        else:
            power, most = CELLS[len(index)]
            # An odd number keeps the middle rows of a symmetric design off the edge of a cell.
            size = int(np.clip(2 * len(values) ** power, 9, most)) | 1
        places = (progress * size).astype(np.intp)
        rows = np.bincount(places)
        means = np.bincount(places, values)[rows > 0] / rows[rows > 0]
        means[[0, -1]] = values.min(), values.max()
        knots.append(means)
        filled.append(np.flatnonzero(rows))
        nodes = nodes * len(means) + (np.cumsum(rows > 0) - 1)[places]
    return Grid(tuple(knots), tuple(filled)), nodes


def _progress(values: Array) -> Array:
    """Map an index onto [0, 1]: by rank, for clusters, and by distance, for tails."""
    probe = np.sort(values[spaced_rows(len(values), 4096)])
    marks = np.r_[values.min(), probe[spaced_rows(len(probe), 64)], values.max()]
    marks = marks[np.diff(marks, append=np.inf) > SAME_PLACE]
    marks[0] = values.min()
    distances = np.arcsinh((marks - probe[len(probe) // 2]) / 2)
    ranks, distances = np.linspace(0, 1, len(marks)), (distances - distances[0]) / np.ptp(distances)
    return interpolate(values, marks, CELLS_BY_RANK * ranks + (1 - CELLS_BY_RANK) * distances)


def _cells_for_detail(progress: Array, scores: Array, counts: Array) -> int:
    """Return cells enough for the scale, if any, at which neighbouring residuals agree most."""
    size, squares = FEWEST_CELLS << DOUBLINGS, scores**2 / counts
    places = (progress * size).astype(np.intp)
    sums = np.array(
        [np.bincount(places, one, size) for one in (scores, squares, squares**2 / counts)]
    )
    evidence = {}
    while size >= FEWEST_CELLS:
        # Each pair's product stands for its own variance, which no outlier can exploit.
        products, variance = np.sum(sums[:2] ** 2 - sums[1:], axis=1)
        # But then a peak of a few rows could never show, so it counts only by half, with the
        # variance under a shuffle of the rows.
        variance = np.sqrt(abs(variance) / size) * squares.sum()
        evidence[size] = products / (np.sqrt(2 * variance) + 1e-6 * sums[1].sum() + 1e-300)
        size, sums = size // 2, sums[:, : size - 1 : 2] + sums[:, 1::2]
    clearest = max(evidence, key=evidence.__getitem__)
    return FEWEST_CELLS if evidence[clearest] < DETAIL_EVIDENCE else CELLS_PER_DETAIL * clearest + 1


def _pooled_sums(fields: Array, places: Array, width: float) -> Array:
    """Smooth the middle axis without a matrix, by pooling cells until the kernel is short."""
    width = min(width, 10 * places[-1])
    step = int(width / 4) + 1
    pools, starts = np.unique(places // step, return_index=True)
    pooled = np.zeros((len(fields), pools[-1] + 1, fields.shape[2]))
    pooled[:, pools] = np.add.reduceat(fields, starts, axis=1)
    sums = gaussian_filter1d(pooled, width / step, axis=1, mode="constant", truncate=6)
    return sums[:, places // step] * (np.sqrt(2 * np.pi) * width / step)
