"""Whole rows that recur far more often than any other, such as a row of zeros or of codes."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.fit import HEAP_WIDTH

# A heap has this share of the weight, and this many times the weight of the fifth heaviest row.
LEAST_SHARE = 0.01
FIFTH_RATIO = 5
# This many rows must occur only once, so that enough are left to fit.
LEAST_SINGLES = 8


@dataclass(frozen=True, eq=False)
class Heaps:
    """Small flat boxes, one a row of ``lows`` and ``highs``, each with a share of all the mass."""

    shares: Array
    lows: Array
    highs: Array

    def add_to(self, scores: Array, rows: Array) -> Array:
        """Mix the boxes into the log densities that the rest of the mass gives to ``rows``."""
        scores = scores + np.log1p(-self.shares.sum())
        for share, low, high in zip(self.shares, self.lows, self.highs, strict=True):
            inside = ((low <= rows) & (rows <= high)).all(axis=1)
            scores[inside] = np.logaddexp(scores[inside], np.log(share) - np.log(high - low).sum())
        return scores

    def scatter(self, rows: Array, rng: np.random.RandomState) -> Array:
        """Replace each box's share of the draws from the rest."""
        rows, labels = rows.copy(), np.searchsorted(self.shares.cumsum(), rng.rand(len(rows)))
        chosen = labels < len(self.shares)
        rows[chosen] = rng.uniform(self.lows[labels[chosen]], self.highs[labels[chosen]])
        return rows


def split_heaps(rows: Array, counts: Array, bounds: Array) -> tuple[Heaps, Array]:
    """Put a box around each heap among rows in standard units, and mark the rows that are left."""
    # Rows that differ only in their discrete columns arrive here as equal rows.
    places, inverse = np.unique(rows, axis=0, return_inverse=True)
    inverse = inverse.ravel()
    masses = np.bincount(inverse, counts)
    heaped = masses >= max(LEAST_SHARE * masses.sum(), FIFTH_RATIO * np.sort(masses)[-5:][0])
    # Weights that vary throughout are not repeats.
    heaped &= np.count_nonzero(masses == masses.min()) >= max(len(masses) / 2, LEAST_SINGLES)
    places = places[heaped]
    reach = np.maximum(HEAP_WIDTH / 2, 4 * np.spacing(np.abs(places)))
    # A share of exactly one would leave the other rows no mass.
    shares = masses[heaped] / masses.sum() * (1 - 1e-9)
    lows, highs = (places - reach).clip(*bounds.T), (places + reach).clip(*bounds.T)
    return Heaps(shares, lows, highs), ~heaped[inverse]
