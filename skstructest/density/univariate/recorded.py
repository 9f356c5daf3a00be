"""The law of a column's values as they are recorded, which `Column.sample` draws from."""

from dataclasses import dataclass

import numpy as np

from skstructest._laws.lattice import Lattice
from skstructest._laws.law import Law
from skstructest._typing import Array
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.histogram import running_total


@dataclass(frozen=True, eq=False)
class Thinned:
    """A curve whose mass between each two of some edges is multiplied by a share."""

    curve: Curve
    edges: Array
    shares: Array

    def tail(self, x: Array, rows: Array, is_upper: bool) -> Array:
        """Return the probability below x, or above it."""
        curve, levels, kept = self._from(is_upper)
        return np.interp(curve.cdf(-x if is_upper else x), levels, kept)

    def quantile(self, q: Array, rows: Array, is_upper: bool) -> Array:
        """Invert `tail`."""
        curve, levels, kept = self._from(is_upper)
        x = curve.ppf(np.interp(q, kept, levels))
        return 0.0 - x if is_upper else x

    def _from(self, is_upper: bool) -> tuple[Curve, Array, Array]:
        """Return the curve as seen from one side, and its mass up to each edge, whole and kept."""
        curve = self.curve.mirror if is_upper else self.curve
        levels = curve.cdf(-self.edges[::-1] if is_upper else self.edges)
        kept = running_total(np.diff(levels) * self.shares[:: -1 if is_upper else 1])
        return curve, levels, kept / (kept[-1] or 1)


def recorded_law(column: Column) -> Law:
    """Turn each coarser rounding into atoms, and leave the rest of the curve to the finest grid."""
    recording = column.recording
    step = recording.step or 10.0**-recording.decimals
    limits, is_open = recording.limits, np.array([False, column.period is not None])
    limits = limits if column.period is None else (0, column.period)
    lattice = Lattice.between(
        limits, is_open, np.array([recording.origin]), step, recording.decimals, np.ones(1)
    )
    low, high = lattice.ends[:, 0]
    # A draw past the last point is replaced or, in a cycle, comes back in at the other end.
    replacements = np.array(
        recording.replacements if column.period is None else (low - step, high + step)
    )
    # From the coarsest rounding to the finest, each takes its share of what the others have left.
    takers = [
        (
            replacements,
            np.array([-np.inf, high + step / 2]),
            np.array([low - step / 2, np.inf]),
            np.ones(2),
        )
    ]
    takers = [*recording.roundings[::-1], *takers]
    spills, cell_ends = list(column.spills()), [ends for _, *cells, _ in takers for ends in cells]
    edges = np.unique(np.concatenate([*cell_ends, np.ravel(spills)]))
    masses, shares = np.diff(column.curve.cdf(edges)), np.ones(len(edges) - 1)
    for spill in spills:
        past, within = ((start <= edges[:-1]) & (edges[1:] <= end) for start, end in spill)
        shares += within * (masses @ past) / (masses @ within) - past
    values, chances = [column.atoms.values], [column.atoms.masses]
    for targets, lows, highs, own in takers:
        cells = np.minimum(highs.searchsorted(edges[:-1], "right"), len(highs) - 1)
        taken = shares * own[cells] * ((lows[cells] <= edges[:-1]) & (edges[1:] <= highs[cells]))
        shares = shares - taken
        values.append(targets)
        chances.append(column.smooth_share * np.bincount(cells, taken * masses, len(targets)))
    atoms, places = np.unique(column.wrapped(np.concatenate(values)), return_inverse=True)
    totals = np.bincount(places, np.concatenate(chances))
    totals, atoms = totals[totals > 0], atoms[totals > 0]
    totals = np.append(totals, column.smooth_share * (shares @ masses))
    smooth = Thinned(column.curve, edges, shares)
    return Law(smooth, lattice, atoms, totals[None] / totals.sum(), np.array(0))
