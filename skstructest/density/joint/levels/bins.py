"""A coarse reading of each column as it was recorded: a few bins, and a last one for a gap."""

from collections.abc import Sequence

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# A column of numbers has about this many bins of equal weight. Every two bins of a table are
# compared, so a wide one has fewer: about this many in all.
BINS, TABLE_BINS = 16, 3000
# Gaps that begin at some value, as wages do at an age, put an edge there. It is sought in this
# many rows, and must stand out by this many standard errors.
SEARCH_ROWS, CLEAR_CUT = 2000, 5.0


def fit_edges(columns: Array, weights: Array, is_number: Array, size: float) -> tuple[Array, ...]:
    """Return the edges between each column's bins, for ``size`` observations."""
    n_bins = max(min(BINS, round(size**0.5), TABLE_BINS // len(columns)), 2)
    some = columns[:, spaced_rows(len(weights), SEARCH_ROWS)]
    gaps = np.isnan(some)
    # A column needs as many gaps as that to stand out at all.
    gaps, edges = gaps[gaps.sum(axis=1) > CLEAR_CUT].astype(np.float32), []
    for x, few, is_binned in zip(columns, some, is_number, strict=True):
        values, place = np.unique(x[x == x], return_inverse=True)
        is_edge = np.ones(max(len(values) - 1, 0), dtype=bool)
        if is_binned and len(values) > n_bins:
            shares = np.bincount(place, weights[x == x]) / weights[x == x].sum()
            # A heavy value has a bin to itself.
            bins = ((shares.cumsum() - shares / 2) * n_bins).round(6) // 1
            is_heavy = (shares * n_bins).round(6) > 0.5
            is_edge = (np.diff(bins) > 0) | is_heavy[:-1] | is_heavy[1:]
            is_edge[values.searchsorted(_cuts(few, gaps)[:n_bins])] = True
        edges.append((values[:-1] / 2 + values[1:] / 2)[is_edge])
    return tuple(edges)


def count_bins(edges: Sequence[Array]) -> Array:
    """Return the number of each column's bins, with that of gaps."""
    return np.array([len(own) + 2 for own in edges], dtype=int)


def find_bins(columns: Array, edges: Sequence[Array]) -> Array:
    """Return the bin of each cell."""
    table = np.empty(columns.shape, dtype=np.int32)
    for out, x, own in zip(table, columns, edges, strict=True):
        out[:] = own.searchsorted(x) + np.isnan(x)
    return table


def _cuts(x: Array, gaps: Array) -> Array:
    """Return the last values before the clear changes in other columns' shares of gaps."""
    order = np.argsort(x)[: np.count_nonzero(x == x)]
    cuts = _clearest_cuts(x, gaps, order)
    # A band, such as the years of work, has a second end.
    pieces = np.split(order, x[order].searchsorted(cuts, "right")) if len(cuts) else []
    return np.concatenate([cuts, *(_clearest_cuts(x, gaps, piece) for piece in pieces)])


def _clearest_cuts(x: Array, gaps: Array, order: Array) -> Array:
    """Return at most one cut for each column of gaps, among some rows in the order of x."""
    ends, n = np.flatnonzero(np.diff(x[order]) > 0), len(order)
    if not len(ends):
        return np.empty(0)
    totals = gaps[:, order].cumsum(axis=1)
    below, shares = ends + 1, totals[:, -1:] / n
    excess = (totals[:, ends] - shares * below) ** 2 / (below * (1 - below / n))
    is_clear = excess.max(axis=1) > CLEAR_CUT**2 * (shares * (1 - shares))[:, 0]
    return np.unique(x[order[ends[excess.argmax(axis=1)[is_clear]]]])
