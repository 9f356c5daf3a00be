"""Full height at a bound, where every map that sends a box to all space is singular.

The density is averaged over cyclic shifts of a thin strip along each bound. A shift preserves
volume, so the average is still exactly normalised, and a draw only has to be shifted at random.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from skstructest._typing import Array

# Only one shift lands near the bound, so the height there is short by about one part in this many.
SHIFTS = 8
# A strip holds the root of the number of rows, but is no wider than this, in standard units.
WIDEST = 0.15
# If its rows lie on average within this share of its width, there is a true peak at the bound.
PEAKED = 0.3
# A value right on a bound is scored this far inside it.
INSET = 1e-3


@dataclass(frozen=True, eq=False)
class Edges:
    """Each column's pair of bounds, and the width of the strip inside each of them."""

    bounds: Array
    widths: Array

    def level(self, log_pdf: Callable[[Array], Array], rows: Array) -> Array:
        """Return the log of a density's average over the shifts."""
        scores = log_pdf(self._inset(rows))
        near = (self._shift(rows, 1) != rows).any(axis=1)
        if near.any():
            others = [log_pdf(self._inset(self._shift(rows[near], k))) for k in range(1, SHIFTS)]
            scores[near] = logsumexp([scores[near], *others], axis=0) - np.log(SHIFTS)
        return scores

    def scatter(self, rows: Array, rng: np.random.RandomState) -> Array:
        """Turn draws from a density into draws from its average over the shifts."""
        return self._shift(rows, rng.randint(SHIFTS, size=len(rows)))

    def _shift(self, rows: Array, steps: Array | int) -> Array:
        """Move the values in each strip away from its bound, wrapping round at its far side."""
        rows, shares = rows.copy(), np.broadcast_to(steps, len(rows)) / SHIFTS
        for column, side in np.argwhere(self.widths):
            bound, width = self.bounds[column, side], self.widths[column, side]
            gaps = np.abs(rows[:, column] - bound)
            inside = gaps < width
            moved = (gaps[inside] + width * shares[inside]) % width
            rows[inside, column] = bound - moved if side else bound + moved
        return rows

    def _inset(self, rows: Array) -> Array:
        low, high = self.bounds.T
        return rows + INSET * (rows <= low) - INSET * (rows >= high)


def fit_edges(rows: Array, bounds: Array) -> Edges:
    """Lay a strip along each bound, for rows in standard units."""
    widths = np.zeros(bounds.shape)
    for column, side in np.argwhere(np.isfinite(bounds)):
        gaps = np.sort(np.abs(rows[:, column] - bounds[column, side]))[: int(len(rows) ** 0.5) + 1]
        if gaps[:-1].mean() > PEAKED * gaps[-1]:
            widths[column, side] = min(gaps[-1], WIDEST)
    return Edges(bounds, widths)
