"""How rare each cell is within its own column."""

from dataclasses import dataclass

import numpy as np

from skstructest._numerics.statistics import weighted_quantiles
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.cells.grid import Grid
from skstructest.density.joint.levels.search import UNSEEN_LEVEL
from skstructest.density.univariate.curve import TAIL_POWER

# This many distinct values at an end of a column set the scale of the tail beyond it.
END_VALUES = 10
# Gross errors among the training rows move the ends. So another tail starts this share further in.
INNER_SHARE = 0.05
# A value passes the start of a tail if it does so by more than rounding error, in standard units.
ROUNDING = 1e-4


@record("cell rarity")
@dataclass(frozen=True, eq=False)
class Rarity:
    """Each bin's share, the log chance of a cell as rare, and tails that cap it for far numbers."""

    shares: Array
    log_chances: Array
    tails: Array  # for each, its side, start, scale and log chance (rows) in each column

    def log_chance(self, grid: Grid, columns: Array, bins: Array) -> Array:
        """Return the log chance of a level as rare, or of a number as far out."""
        chances, numbers = self.log_chances[bins + grid.starts[:, None]], grid.encoding.numbers
        values = grid.encoding.standardise(columns)
        for sides, starts, scales, log_chances in self.tails:
            past = sides[:, None] * (values - starts[:, None])
            places, rows = np.nonzero(past > ROUNDING)
            caps = log_chances[places] - TAIL_POWER * np.log1p(past[places, rows] / scales[places])
            chances[numbers[places], rows] = np.minimum(chances[numbers[places], rows], caps)
        return chances


def fit_rarity(grid: Grid, columns: Array, bins: Array, weights: Array) -> Rarity:
    """Count the rows in each bin, and measure the tails of the numbers."""
    counts, chances = weights @ grid.marks(bins) + UNSEEN_LEVEL, []
    shares = counts / np.add.reduceat(counts, grid.starts).repeat(grid.sizes)
    for j, span in enumerate(grid.spans):
        own = shares[span]
        if j in grid.edges:
            chances.append(np.minimum(own.cumsum(), own[::-1].cumsum()[::-1]) * 2)
        else:
            chances.append((own <= own[:, None] * (1 + 1e-6)) @ own)
    tails = [_tails(x[x == x], weights[x == x]) for x in grid.encoding.standardise(columns)]
    tails_by_column = np.reshape(tails, (-1, 4, 4)).transpose(1, 2, 0)
    return Rarity(shares, np.log(np.concatenate(chances).clip(max=1)), tails_by_column)


def _tails(x: Array, weights: Array) -> list[tuple[float, ...]]:
    """Return an outer and an inner tail on each side of standard values."""
    x, weights = (x, weights) if len(x) else (np.zeros(1), np.ones(1))
    low, middle, high = weighted_quantiles(x, weights, [INNER_SHARE, 0.5, 1 - INNER_SHARE])
    tails: list[tuple[float, ...]] = []
    for side, inner in ((-1, low), (1, high)):
        outer = np.unique(side * x)[-END_VALUES:]
        scale = float(np.mean(outer - outer[0])) or 1
        tails.append((side, side * outer[-1], scale, -np.log1p(weights.sum())))
        tails.append((side, inner, np.hypot(inner - middle, 1) / 2, np.log(2 * INNER_SHARE)))
    return tails
