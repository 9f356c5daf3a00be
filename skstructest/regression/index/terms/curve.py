"""The bends of a numeric column's effect."""

from dataclasses import dataclass, field

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.base import Tabulated
from skstructest.regression.index.terms.basis import Basis, Reader

# Curves are cosines of a blend of rank, with this share, and value.
RANK_SHARE = 0.7
# Amplitudes fall as this power of the frequency: between a Brownian path (1) and its integral (2).
DECAY = 1.5
# A curve is straight between this many knots, at most.
N_KNOTS = 256


@record("curve term")
@dataclass(frozen=True, eq=False)
class Curve(Tabulated):
    """Waves of falling amplitude, so that their one prior variance is the curve's roughness."""

    family = "curve"

    def guess(self, reader: Reader, coefficients: Array, beyond: dict[int, Array]) -> Array:
        """Take a curve to bend as much again in each further range."""
        heights = np.ptp(coefficients @ self.basis.table[:, :-2], axis=1, keepdims=True)
        return heights * beyond.get(self.basis.column, 0.0)


@record("waves")
@dataclass(frozen=True, eq=False, kw_only=True)
class Waves(Basis):
    """Cosines of the knots' progress. They are saved without their table, which is far larger."""

    table: Array = field(init=False)
    progress: Array
    amplitudes: Array
    starts: Array  # each one's value at the first knot
    gaps: Array  # and at a gap

    def __post_init__(self) -> None:
        phases = np.pi * np.outer(1 + np.arange(len(self.starts)), self.progress)
        table = self.starts[:, None] + self.amplitudes[:, None] * (np.cos(phases) - 1)
        object.__setattr__(self, "table", np.column_stack([table, self.gaps, 0 * self.gaps]))


def waves(values: Array, weights: Array, column: int, count: int, period: float | None) -> Basis:
    """Return up to ``count`` waves along a column that varies. A period joins their ends."""
    orders = np.arange(1, count + 1)[:, None]
    if period is None:
        knots, progress = knots_and_progress(values[column], weights)
        orders = orders[: len(knots) - 1]
        phases = np.pi * orders * progress
    else:
        knots, orders = np.linspace(0, period, N_KNOTS + 1), (orders + 1) // 2
        phases = 2 * np.pi * orders * knots / period + np.pi / 2 * np.arange(count)[:, None]
    table = np.pad(np.cos(phases) * orders**-DECAY, ((0, 0), (0, 2)))
    basis = Basis(column, knots, table, period).standardised(values, weights)
    if period is not None or len(basis.table) < len(orders):
        return basis
    first, starts, gaps = basis.table[0, :-2], *basis.table.T[[0, -2]]
    amplitudes = np.ptp(first) / 2 * orders[:, 0] ** -DECAY
    return Waves(column, knots, progress=progress, amplitudes=amplitudes, starts=starts, gaps=gaps)


def knots_and_progress(x: Array, weights: Array) -> tuple[Array, Array]:
    """Return some of a column's distinct values, and the place of each between 0 and 1."""
    distinct, places = np.unique(x[~np.isnan(x)], return_inverse=True)
    masses = np.bincount(places, weights[~np.isnan(x)])
    ranks, distances = (
        (one - one[0]) / np.ptp(one) for one in (masses.cumsum() - masses / 2, distinct)
    )
    progress, kept = RANK_SHARE * ranks + (1 - RANK_SHARE) * distances, np.arange(len(distinct))
    if len(kept) > N_KNOTS:
        kept = np.unique(np.interp(np.linspace(0, 1, N_KNOTS), progress, kept).round().astype(int))
    return distinct[kept], progress[kept]
