"""Undo rounding in a continuous column, so that no part can win by a spike on tied values."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.rows import times_neighbours
from skstructest.density.univariate.fit import fit_curve

# Even unrounded values are spread, so that the density of a column which others determine does
# not hang on rounding error: over the gap to their neighbours, kept between these standard widths.
UNROUNDED_WIDTHS = (1e-12, 1e-5)
# A column is partly rounded if at least this many values, each with this many times the rows of
# the values beside it, hold this share of the rows.
LEAST_PEAKS = 4
PEAK_RATIO = 4
PEAK_SHARE = 0.15


def spread_ties(x: Array, bounds: Array, rng: np.random.RandomState) -> Array:
    """Move each value of a column in standard units to a random place in its cell."""
    values, inverse, ties = np.unique(x, return_inverse=True, return_counts=True)
    widths = np.gradient(values).clip(*UNROUNDED_WIDTHS)
    if len(values) < len(x):
        # A value's cell is the width that its share of the rows takes up under the Stein estimate.
        log_widths = np.log(ties / len(x)) - fit_curve(x).log_pdf(values)
        widths = np.maximum(widths, np.exp(np.minimum(log_widths, np.median(log_widths[inverse]))))
        peaks = times_neighbours(ties) > PEAK_RATIO
        if peaks.sum() >= LEAST_PEAKS and ties[peaks].sum() >= PEAK_SHARE * len(x):
            widths[peaks] = np.median(np.diff(values[peaks]))
    reach = widths[inverse] / 2
    return rng.uniform(np.maximum(x - reach, bounds[0]), np.minimum(x + reach, bounds[1]))
