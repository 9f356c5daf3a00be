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
# A knot's rows are spread over the range that holds this many times as many on each side.
HEAP_REACH = 3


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
    if len(distinct) > N_KNOTS:
        progress = _progress(distinct, masses.cumsum() - masses / 2)
        even = np.interp(np.linspace(0, 1, N_KNOTS), progress, np.arange(len(distinct)))
        kept = np.unique(even.round().astype(int))
        starts = np.append(0, (kept[:-1] + kept[1:]) // 2 + 1)
        distinct, masses = distinct[kept], np.add.reduceat(masses, starts)
    return distinct, _progress(distinct, _smooth_ranks(distinct, masses / masses.sum()))


def _progress(values: Array, ranks: Array) -> Array:
    ranks, distances = ((one - one[0]) / np.ptp(one) for one in (ranks, values))
    return RANK_SHARE * ranks + (1 - RANK_SHARE) * distances


def _smooth_ranks(knots: Array, shares: Array) -> Array:
    """Return ranks that do not jump at a heap, where every curve would then take a step.

    A heap at an end, such as zero, keeps its jump.
    """
    ranks = shares.cumsum() - shares / 2
    beside = np.interp(ranks + HEAP_REACH * np.array([-shares, shares]), ranks, knots)
    reach = np.abs(beside - knots).min(axis=0)
    distances = knots[:, None] - knots
    passed = np.divide(
        distances.clip(-reach, reach), reach, out=np.sign(distances), where=reach > 0
    )
    return passed @ shares
