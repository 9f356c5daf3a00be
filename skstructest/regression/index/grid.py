"""The grid of nodes on which links are fitted, and smoothing along its axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import toeplitz

from skstructest._typing import Array
from skstructest.regression.index.sample import spaced_rows

# Nodes along each axis, for one, two and three indices: factor * rows ** power, and the most.
NODES = ((12, 0.4, 511), (2, 0.42, 63), (2, 0.3, 19))
FEWEST_NODES = 9
# Nodes are evenly spaced out to about this share of the range between the outer deciles.
BULK = 0.7
# An index has unit variance, but its deciles can coincide.
LEAST_BULK = 0.05
# Index values closer than this differ by rounding alone.
SAME_PLACE = 1e-8
# Keeps the extreme rows inside the grid, whichever way they are rounded.
MARGIN = 1e-4
# Rows enough to place the bulk of an index.
QUANTILE_ROWS = 2_000


@dataclass(frozen=True)
class Grid:
    """Nodes along each index, and the node nearest to each row."""

    knots: Array  # (indices, nodes along one axis)
    cells: Array  # flat node number of each row

    @property
    def shape(self) -> tuple[int, ...]:
        """Nodes along each axis."""
        return (self.knots.shape[1],) * len(self.knots)

    @property
    def nodes(self) -> Array:
        """Coordinates of every node, of shape (indices, nodes)."""
        return np.reshape(np.meshgrid(*self.knots, indexing="ij"), (len(self.knots), -1))

    def total(self, values: Array) -> Array:
        """Add up one value per row at the nodes."""
        return np.bincount(self.cells, values, minlength=int(np.prod(self.shape)))

    def smooth(self, fields: Array, widths: Sequence[float] | Array) -> Array:
        """Take Gaussian-weighted sums of fields over nodes, with widths counted in nodes."""
        size = self.knots.shape[1]
        smoothed = fields
        for axis, width in enumerate(widths):
            # The floor keeps products clear of denormal numbers, which are slow.
            kernel = toeplitz(np.exp(-np.minimum((np.arange(size) / width) ** 2 / 2, 60)))
            after = size ** (len(widths) - 1 - axis)
            if after == 1:
                smoothed = smoothed.reshape(-1, size) @ kernel
            else:
                smoothed = kernel @ smoothed.reshape(-1, size, after)
        return smoothed.reshape(fields.shape)


def lay_grid(index: Array) -> Grid:
    """Cover index values with nodes: evenly in the bulk, logarithmically in long tails."""
    n_rows, n_indices = index.shape
    factor, power, most = NODES[n_indices - 1]
    # An odd size puts a node at the centre of a symmetric design, whose middle rows would
    # otherwise fall to one side or the other by rounding.
    size = int(np.clip(factor * n_rows**power, FEWEST_NODES, most)) | 1
    knots, cells = [], np.zeros(n_rows, dtype=np.intp)
    for values in index.T:
        centre, bulk = _bulk(values[spaced_rows(n_rows, QUANTILE_ROWS)])
        warped = np.arcsinh((values - centre) / bulk)
        start, step = warped.min() - MARGIN, (np.ptp(warped) + 2 * MARGIN) / (size - 1)
        knots.append(centre + bulk * np.sinh(start + step * np.arange(size)))
        cells = cells * size + np.rint((warped - start) / step).astype(np.intp)
    return Grid(np.array(knots), cells)


def _bulk(values: Array) -> tuple[float, float]:
    """Return the middle of an index, and how far from it nodes stay evenly spaced."""
    low, centre, high = np.quantile(values, [0.1, 0.5, 0.9])
    # A crowd of equal rows needs one node, and must not draw the others away from the rest.
    rest = values[np.abs(values - centre) > SAME_PLACE]
    if 0 < len(rest) < len(values) / 2:
        low, high = np.quantile(rest, [0.1, 0.9])
    return centre, max(BULK * (high - low), LEAST_BULK)
