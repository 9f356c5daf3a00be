"""How y was recorded: its lattice, its ends and its atoms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from skstructest._laws.lattice import Lattice
from skstructest._saved.records import record
from skstructest._table.grids import SAME_STEP
from skstructest._table.resolution import STOP_ROWS, TIED, Atoms
from skstructest._typing import Array
from skstructest.density.univariate.fit import read_tally, stops
from skstructest.density.univariate.tally import Tally, tally_rows
from skstructest.regression.index.sample import Sample

# Each atom costs a fit. Ends come first, then the heaviest, and the rest join the smooth part.
MOST_ATOMS = 2
# If fewer of its values than this are held by one row alone, y is taken to have shown them all.
LONE_SHARE = 0.25
# Shares and percentages have a ceiling that no row need hold.
WHOLES = (1.0, 100.0)

# The number of rows that noise would take beyond a value, on the side -1 or 1.
Overshoot = Callable[[float, int], float]


@record("support")
@dataclass(frozen=True, eq=False)
class Support:
    """The values that y can take."""

    ends: tuple[float, float]
    atoms: Atoms
    listed: Array  # one point of an even lattice, or all of an uneven one
    step: float = 0.0
    decimals: float = np.inf
    is_rate: bool = False  # the step is then that of a count, which y divides by its exposure

    def given_exposures(self, y: Array, exposures: Array) -> Self:
        """Return the support of a rate, if y times its exposure has the coarser grid."""
        reading = read_tally(tally_rows(y * exposures))
        if reading.step / np.median(exposures) <= self.step or not reading.step:
            return self
        # Any other heap is a count at one common exposure, and impossible at most others.
        is_kept = np.isin(self.atoms.values, (0, *self.ends))
        step = float(f"{reading.step:.9g}")  # without the rounding error of the products
        return type(self)(self.ends, _some(self.atoms, is_kept), np.zeros(1), step, is_rate=True)

    def lattice(self, exposures: Array) -> Lattice:
        """Return the values of the smooth part, which leaves out any end that is an atom."""
        exposures = exposures if self.is_rate else np.ones(len(exposures))
        is_open = np.isin(self.ends, self.atoms.values)
        return Lattice.between(self.ends, is_open, self.listed, self.step, self.decimals, exposures)


def read_support(
    sample: Sample, bounds: tuple[float, float], expected_beyond: Overshoot
) -> Support:
    """Read y as a lone column would be read, but let it end only where its noise would go on."""
    tally = tally_rows(sample.y, sample.weights, sample.counts)
    reading = read_tally(tally)
    atoms, step = reading.atoms, reading.step or 10.0**-tally.decimals
    if tally.ends[0] == tally.ends[1]:
        atoms = Atoms(tally.values, tally.masses, np.ones(1))
    low, high = (_end(tally, atoms, side, step, expected_beyond) for side in (-1, 1))
    ends = max(low, bounds[0]), min(high, bounds[1])
    is_end = np.isin(atoms.values, ends)
    if _is_short_list(tally, reading.step):
        # The smooth part can reach each listed value, so only the ends need chances of their own.
        gap = float(np.median(np.diff(tally.values)))
        return Support(ends, _some(atoms, is_end), tally.values, gap)
    kept = np.sort(np.lexsort((-atoms.masses.round(9), ~is_end))[:MOST_ATOMS])
    return Support(ends, _some(atoms, kept), np.array([reading.origin]), step, tally.decimals)


def _end(tally: Tally, atoms: Atoms, side: int, step: float, expected_beyond: Overshoot) -> float:
    """Return the floor (side -1) or the ceiling (side 1) of y, which may be infinite.

    A last value may just be where X ends. The prior odds of a limit are the value's share of the
    rows, and each row that noise should have taken beyond it multiplies them by e.
    """
    last, n_rows = tally.ends[side > 0], tally.counts.sum()
    if last in stops(tally, atoms):
        end, own = last, tally.counts[tally.values == last].sum()
    elif side > 0 and tally.ends[0] >= 0 and last <= max(WHOLES):
        end, own = min(whole for whole in WHOLES if whole >= last), 1
    else:
        return side * np.inf
    is_limit = expected_beyond(end + side * step / 2, side) > np.log(max(n_rows / own, 1))
    return end if is_limit else side * np.inf


def _is_short_list(tally: Tally, step: float) -> bool:
    """Tell whether y repeats a few values that fill no even grid, as doses or price points do."""
    if tally.pooled is not None or len(tally.values) <= MOST_ATOMS:
        return False
    is_near, counts = np.diff(tally.values) < SAME_STEP * step, tally.counts
    has_hole = np.any(~is_near & (np.minimum(counts[:-1], counts[1:]) > STOP_ROWS))
    return bool(np.mean(counts < TIED) < LONE_SHARE and (has_hole or is_near.mean() < 0.5))


def _some(atoms: Atoms, kept: Array) -> Atoms:
    return Atoms(*(field[kept] for field in atoms))
