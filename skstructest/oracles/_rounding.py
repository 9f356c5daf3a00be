"""The interval that each value stands for, so that held-out losses do not reward spikes."""

from typing import NamedTuple

import numpy as np

from skstructest._table import grids
from skstructest._table.resolution import HEAP_STEP, Layer, Reading, read_values, spread_of
from skstructest._typing import Array

# Fewer values than this cannot show a grid: any two lie on one.
FEW_LEVELS = 10


class Cells(NamedTuple):
    """For each row, the width of its value's cell, and whether that value is an atom."""

    widths: Array
    is_atom: Array


def read_ties(x: Array) -> tuple[Reading, Array, Array]:
    """Return how a column was recorded, its distinct values, and each row's place among them."""
    values, places = np.unique(x, return_inverse=True)
    if blurred := grids.join_blurred(values):
        starts, values = blurred
        places = np.searchsorted(starts, places, side="right") - 1
    counts = np.bincount(places).astype(float)
    return read_values(values, counts / len(x), counts, (values[0], values[-1])), values, places


def rounding_cells(x: Array) -> Cells:
    """Find the cells. Their widths are zero in a column with no ties and no grid."""
    reading, values, places = read_ties(x)
    widths, most = np.zeros((2, len(values)))
    if len(values) == len(x) >= FEW_LEVELS:
        # A small fold may show a grid and no ties, while the training rows have them.
        widths += grids.even_grid(values, np.ones(len(x)), grids.QUORUM)[0]
    # A value that was rounded in several ways takes the step of most of its rows.
    for layer in reading.layers + [_narrowed(heaps, values) for heaps in reading.heaps]:
        own = np.searchsorted(values, layer.values)
        leads = (layer.counts > most[own]) & (layer.steps > 0)
        widths[own[leads]], most[own[leads]] = layer.steps[leads], layer.counts[leads]
    is_atom = np.isin(values, reading.atoms.values)
    widths[is_atom] = reading.atoms.widths
    return Cells(widths[places], is_atom[places])


def _narrowed(heaps: Layer, values: Array) -> Layer:
    """End wide cells at the next heaps. Among many, each would otherwise span half the column."""
    lows, highs = grids.cells(heaps.values, heaps.steps)
    return heaps.with_step(np.clip(highs - lows, HEAP_STEP * spread_of(values), heaps.steps))
