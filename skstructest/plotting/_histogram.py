"""Bars that stay true to rounded values and atoms."""

import numpy as np
from scipy.stats import mode

from skstructest._typing import Array
from skstructest.oracles._rounding import rounding_cells

# Bars across the view: more would be thinner than a line, and fewer show no shape.
MIN_BINS, MAX_BINS = 10, 100
# Steps finer than this share of a bar draw no comb.
FINEST_STEP = 1e-6


def histogram(values: Array, shares: Array, limits: Array) -> tuple[Array, Array, float]:
    """Return bin edges, densities, and the greatest density without any atoms.

    The shares are of all the rows, drawn or not, so the bars are on the scale of the density.
    """
    seen = (values >= limits[0]) & (values <= limits[1])
    if not seen.any():
        return limits, np.zeros(1), 0.0
    values, shares = values[seen], shares[seen]
    widths, is_atom = rounding_cells(values)
    smooth = ~is_atom
    width = np.ptp(limits) / np.clip(3 * len(values) ** 0.4, MIN_BINS, MAX_BINS)
    # Real data are often rounded only in part, so take the step of the typical row.
    step = np.median(widths[smooth]) if smooth.any() else 0
    commonest = mode(values[smooth] if smooth.any() else values).mode
    edges = _edges(values, commonest, max(step, FINEST_STEP * width), width)
    bins = np.searchsorted(edges[1:-1], values, side="right")
    heights, body = (np.bincount(bins, own, len(edges) - 1) for own in (shares, shares * smooth))
    return edges, heights / np.diff(edges), float(np.max(body / np.diff(edges)))


def _edges(values: Array, anchor: float, step: float, width: float) -> Array:
    """Return bins of about this width that hold whole steps, or rounded data would draw a comb."""
    if not np.ptp(values):
        return anchor + width * np.array([-0.5, 0.5])
    start = anchor - step * (np.ceil((anchor - values.min()) / step - 0.5) + 0.5)
    steps = (values.max() - start) // step + 1
    bins = np.ceil(steps / max(1, round(width / step)))
    # Sharing the steps out evenly keeps the last bar from reaching past a hard edge.
    return np.unique(start + step * np.ceil(steps / bins) * np.arange(bins + 1))
