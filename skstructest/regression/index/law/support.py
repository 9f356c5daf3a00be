"""How y was recorded: its lattice, its ends and its atoms."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skstructest._laws.lattice import Lattice
from skstructest._saved.records import record
from skstructest._table.grids import ON_GRID, SAME_STEP
from skstructest._table.resolution import TIED, Atoms
from skstructest._typing import Array
from skstructest.density.univariate.fit import read_tally, stops
from skstructest.density.univariate.tally import Tally, tally_rows
from skstructest.regression.index.sample import Sample

# Each atom costs a fit. Ends come first, then the heaviest, and the rest join the smooth part.
MOST_ATOMS = 2
# If fewer of its values than this are held by one row alone, y is taken to have shown them all.
LONE_SHARE = 0.25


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
        """Return the support of a rate, if y is whole counts over their exposures."""
        if not np.any(y % 1) or not _are_whole(y * exposures):
            return self
        return replace(self, listed=np.zeros(1), step=1.0, decimals=np.inf, is_rate=True)

    def lattice(self, exposures: Array) -> Lattice:
        """Return the values of the smooth part, which leaves out any end that is an atom."""
        exposures = exposures if self.is_rate else np.ones(len(exposures))
        is_open = np.isin(self.ends, self.atoms.values)
        return Lattice.between(self.ends, is_open, self.listed, self.step, self.decimals, exposures)


def read_support(sample: Sample, bounds: tuple[float, float]) -> Support:
    """Read y as a lone column would be read. It ends where it stops, or else at the bounds."""
    tally = tally_rows(sample.y, sample.weights, sample.counts)
    reading = read_tally(tally)
    atoms = reading.atoms
    if len(tally.values) <= MOST_ATOMS and tally.pooled is None:
        atoms = Atoms(tally.values, tally.masses, np.full(len(tally.values), reading.step or 1))
    ends = np.where(np.isin(tally.ends, stops(tally, atoms)), tally.ends, bounds)
    ranks = np.lexsort((-atoms.masses.round(9), ~np.isin(atoms.values, ends)))
    atoms = Atoms(*(field[np.sort(ranks[:MOST_ATOMS])] for field in atoms))
    low, high = ends.tolist()
    if _is_short_list(tally, reading.step):
        return Support((low, high), atoms, tally.values, float(np.median(np.diff(tally.values))))
    step = reading.step or 10.0**-tally.decimals
    return Support((low, high), atoms, np.array([reading.origin]), step, tally.decimals)


def _is_short_list(tally: Tally, step: float) -> bool:
    """Tell whether y repeats a few values that fill no even grid, as doses or price points do."""
    is_near = np.pad(np.diff(tally.values) < SAME_STEP * step, 1)
    return bool(
        tally.pooled is None
        and len(tally.values) > MOST_ATOMS
        and np.mean(tally.counts < TIED) < LONE_SHARE
        and np.mean(is_near[:-1] | is_near[1:]) < 0.5
    )


def _are_whole(x: Array) -> bool:
    """Tell whether all are whole numbers, but for rounding to single precision or some decimals."""
    return bool(np.allclose(x, x.round(), rtol=1e-6, atol=ON_GRID / 10) and x.round().any())
