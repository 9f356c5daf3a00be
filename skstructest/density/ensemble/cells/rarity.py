"""How rare each cell is within its own column."""

from dataclasses import dataclass

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.cells.grid import Grid
from skstructest.density.joint.levels.search import UNSEEN_LEVEL
from skstructest.density.univariate.curve import TAIL_POWER

# This many distinct values at an end of a column set the scale of the tail beyond it.
END_VALUES = 10
# A value lies beyond an end if it passes it by more than rounding error, in standard units.
ROUNDING = 1e-4


@record("cell rarity")
@dataclass(frozen=True, eq=False)
class Rarity:
    """Each bin's share, the log chance of a cell as rare, and the tails of the numbers."""

    shares: Array
    log_chances: Array
    ends: Array  # minus the least standard value of each column, and the greatest
    scales: Array
    log_beyond: Array  # the log chance of passing an end

    def log_chance(self, grid: Grid, columns: Array, bins: Array) -> Array:
        """Return the log chance of a level as rare, or of a number as far out."""
        chances, numbers = self.log_chances[bins + grid.starts[:, None]], grid.encoding.numbers
        values = grid.encoding.standardise(columns)
        for side, ends, scales in zip((-1, 1), self.ends, self.scales, strict=True):
            past = side * values - ends[:, None]
            places, rows = np.nonzero(past > ROUNDING)
            decay = TAIL_POWER * np.log1p(past[places, rows] / scales[places])
            chances[numbers[places], rows] = self.log_beyond[places] - decay
        return chances


def fit_rarity(grid: Grid, columns: Array, bins: Array, weights: Array) -> Rarity:
    """Count the rows in each bin, and measure the ends of the numbers."""
    counts = weights @ grid.marks(bins) + UNSEEN_LEVEL
    totals, chances = np.add.reduceat(counts, grid.starts), []
    shares = counts / totals.repeat(grid.sizes)
    for j, span in enumerate(grid.spans):
        own = shares[span]
        if j in grid.edges:
            chances.append(np.minimum(own.cumsum(), own[::-1].cumsum()[::-1]) * 2)
        else:
            chances.append((own <= own[:, None] * (1 + 1e-6)) @ own)
    ends, scales = np.zeros((2, 2, len(grid.edges)))
    for place, x in enumerate(grid.encoding.standardise(columns)):
        distinct = np.unique(x[x == x] if (x == x).any() else 0.0)
        for side, outer in enumerate([-distinct[:END_VALUES], distinct[::-1][:END_VALUES]]):
            ends[side, place], scales[side, place] = outer[0], np.mean(outer - outer[-1]) or 1
    log_chances = np.log(np.concatenate(chances).clip(max=1))
    return Rarity(shares, log_chances, ends, scales, -np.log1p(totals[grid.encoding.numbers]))
