"""Turn a linear estimate, which may be negative in places, into a proper density."""

from collections.abc import Callable

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import Curve, project

# Bounds the size of a fitted curve. An estimate with finer detail is sampled at these knots.
MAX_KNOTS = 2**18
# Knots keep one spacing for this many steps from the data, and then the spacing doubles.
REACH = 48
# In units of the spread. Values farther out are left to the tails; squares stay finite.
FARTHEST = 1e100
# Values that differ by fewer units in the last place differ only by floating-point error.
ROUNDING = 64


def centre_and_spread(x: Array, masses: Array) -> tuple[float, float]:
    """Return the median, and the interquartile range scaled to a normal standard deviation.

    Where half of the mass sits at one value, the spread is the median distance of the rest.
    """
    lower, centre, upper = _quantiles(x, masses, np.array([0.25, 0.5, 0.75]))
    error = ROUNDING * np.spacing(abs(centre))
    if upper / 2 - lower / 2 > error:
        return float(centre), float((upper / 2 - lower / 2) / 0.6745)
    distances = np.abs(x / 2 - centre / 2)
    apart = distances > error
    if not apart.any():
        raise ValueError(
            "The data hold 1 sample value, perhaps repeated, and so give no scale to smooth on. "
            "Pass at least two distinct values, or use BlockSteinDensity's default method."
        )
    return float(centre), float(2 * _quantiles(distances[apart], masses[apart], np.array(0.5)))


def standardise(x: Array, centre: float, spread: float) -> Array:
    """Return ``(x - centre) / spread``, kept within `FARTHEST`."""
    with np.errstate(over="ignore"):
        return ((x - centre) / spread).clip(-FARTHEST, FARTHEST)


def proper_curve(
    signed: Callable[[Array], Array],
    sample: Array,
    centre: float,
    spread: float,
    *,
    step: float,
    tail_weight: float,
) -> Curve:
    """Project an estimate onto the densities, and mix in a Cauchy density to remove its zeros.

    ``signed``, the ``sample`` behind it, and the ``step`` that resolves it are in standardised
    units. The curve is in the units of the data.
    """
    # No curve can follow the estimate where floating-point numbers are coarser than the step.
    step = max(step, 4 * np.spacing(abs(centre)) / spread)
    knots = _knots(sample[np.spacing(np.abs(sample)) < step], step)
    with np.errstate(over="ignore"):
        places, first = np.unique(centre + spread * knots, return_index=True)
        if not (spread > 1e-290 and np.isfinite(places[-1] - places[0])):
            raise ValueError("The data are too near the limits of floating point; rescale them.")
    knots = knots[first]
    widths = np.convolve(np.diff(knots), [0.5, 0.5])
    values = np.maximum(signed(knots), 0)
    mass = values @ widths
    # A shortfall is made up in proportion: a level added everywhere would go to the outliers.
    values = project(values, widths) if mass > 1 else values / (mass or 1)
    heights = (1 - tail_weight) * values + tail_weight / (np.pi * (1 + knots**2))
    beyond = tail_weight * np.arctan2(1, min(-knots[0], knots[-1])) / np.pi
    return Curve.through(places, heights, tail_mass=beyond)


def _quantiles(x: Array, masses: Array, levels: Array) -> Array:
    """Return quantiles that treat a whole mass as repeats and follow a change of sign."""
    order = np.argsort(x)
    shares = np.cumsum(masses[order]) / masses.sum()
    below, above = (x[order[np.searchsorted(shares, levels + nudge)]] for nudge in (-1e-9, 1e-9))
    return below / 2 + above / 2


def _knots(sample: Array, step: float) -> Array:
    """Return multiples of ``step`` near the sample, and ever sparser ones away from it."""
    # The centre always counts, since the Cauchy part needs knots there.
    tiles = np.unique(np.round(np.r_[sample, 0] / (step * REACH)))
    levels = []
    while len(tiles) > 1 or step < 1:
        levels.append((step, np.unique(tiles[:, None] + [-1, 0, 1])))
        step, tiles = 2 * step, np.unique(np.round(tiles / 2))
    levels.append((step, np.array([-1.0, 0, 1])))
    knots, offsets = np.empty(0), np.arange(REACH + 1) - REACH // 2
    for step, tiles in reversed(levels):
        # Half of a level's knots belong to the coarser level too.
        if len(knots) + len(tiles) * REACH // 2 > MAX_KNOTS:
            break
        knots = np.union1d(knots, (REACH * tiles[:, None] + offsets) * step)
    return knots
