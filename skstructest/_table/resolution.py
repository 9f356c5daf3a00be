"""How a column was recorded: a smooth law, roundings of it, and atoms.

Each row is a draw from the smooth law, rounded to one of a few grids or to none, or else it is an
atom: a value with a probability of its own. A value's count is set against what its neighbours on
a grid predict. Excess at regular steps is a coarser rounding, and a certain excess elsewhere is a
heap. Large heaps are atoms. Lesser ones stay in the smooth law, as rows that were rounded to them.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from skstructest._numerics.statistics import effective_size, weighted_quantiles
from skstructest._saved.records import record
from skstructest._table import grids
from skstructest._table.copies import independent_counts
from skstructest._typing import Array

# Uneven weights make counts fractional. From here on, a value is held by more than one row.
TIED = np.sqrt(2)
# The share of the heaps' rows that their grid must hold. It is low, as some heaps are chance.
HEAP_QUORUM = 0.7
# A coarser rounding spreads its rows over more cells than this. Fewer are heaps in their own right.
LEAST_CELLS = 4.5
# The log likelihood ratio that makes a heap certain, once the values searched are allowed for.
EVIDENCE = 3
# Real counts stray from their neighbours' as gamma variables of about this shape do. So, however
# many the rows, a heap needs three or four times its expected count.
COUNT_SHAPE = 5
# Among more values than this, no smooth law rises from nothing to its peak in two steps.
MANY_VALUES = 24
# With more rows than this at its last value and none beyond, a column has stopped, not thinned out.
STOP_ROWS = 7.5
# A heap is an atom if it holds this share of the weight of all lighter values.
ATOM_SHARE = 0.03
# Ties that no smooth law explains count as one observation for at most so many rows.
CLUSTER_ROWS = 8
# Among this many values, roughness at most doubles the noise. Among fewer it is the column's shape.
ROUGH_VALUES = 50
# Counts are not rough if they repeat after this many steps, as those of days do.
WEEK = 7
# The width of an atom in the density, and the cell of a lesser heap, in interquartile ranges.
ATOM_WIDTH, HEAP_STEP = 0.01, 0.05


@record("atoms")
class Atoms(NamedTuple):
    """Sorted values with a probability of their own, and the width that each has in a density."""

    values: Array = np.empty(0)
    masses: Array = np.empty(0)
    widths: Array = np.empty(0)


class Layer(NamedTuple):
    """Sorted values that were rounded alike, their steps (zero if exact), and their rows.

    Each mass is shared by a count of independent observations.
    """

    values: Array
    steps: Array
    counts: Array
    masses: Array

    @property
    def variances(self) -> Array:
        """The sampling variance of each mass."""
        return self.masses**2 / self.counts

    def part(self, counts: Array) -> "Layer":
        """Keep so many rows at each value."""
        kept = counts > (grids.MARGIN - 1) * self.counts
        masses = self.masses * (counts / self.counts)
        return Layer(self.values[kept], self.steps[kept], counts[kept], masses[kept])

    def with_step(self, step: Array | float) -> "Layer":
        """Put the values on another grid."""
        return self._replace(steps=np.broadcast_to(step, len(self.values)))


class Reading(NamedTuple):
    """What the ties of a column turn out to be."""

    layers: list[Layer]  # from the finest rounding up
    heaps: list[Layer]  # one layer of lesser heaps, if there are any
    atoms: Atoms
    step: float = 0.0  # of the even grid that holds nearly all rows, if there is one
    origin: float = 0.0


def read_values(
    values: Array,
    masses: Array,
    counts: Array,
    ends: tuple[float, float],
    others: tuple[float, float] = (0.0, 0.0),
) -> Reading:
    """Explain the ties among sorted, distinct values, each with a mass and a count of rows.

    ``ends`` are the column's least and greatest values. ``others`` is the mass and the variance of
    any rows of the column that are not listed.
    """
    whole = Layer(values, np.zeros(len(values)), counts, masses)
    tied = counts > TIED
    if not tied.any() and not grids.is_evenly_spaced(values):
        return Reading([whole] if len(values) else [], [], Atoms())
    # Among rows that are not listed, a grid can only be a coarser rounding.
    finest, step, origin = ([whole], 0.0, 0.0) if others[0] else _finest_grid(whole, tied)
    # Of the values that a Poisson count with a small mean shows at all, half that mean are tied.
    # The least mean keeps a single pair from being a heap.
    chance = max(2 * tied.mean(), 0.2)
    independent = independent_counts([values], counts)
    cluster = CLUSTER_ROWS * np.median(counts / independent)
    # Copies of the last row make no floor or ceiling.
    limits = values[np.isin(values, ends) & (independent > TIED)]
    # Two cells of a grid show no shape, and a curve through them would only shift their shares.
    is_binary = step and np.count_nonzero(tied) <= 2 and counts.max() > STOP_ROWS
    layers, heaped = [], np.zeros(len(values))
    for layer in chain.from_iterable(map(_split_roundings, finest)):
        if is_binary:
            excess = layer.counts * (layer.counts > TIED)
        else:
            excess = _certain_excess(layer, chance, limits, len(values))
        heaped[np.searchsorted(values, layer.values)] += excess
        if len((rest := layer.part(layer.counts - excess)).values):
            layers.append(_discounted(rest, cluster))

    heaps, spread = whole.part(heaped), spread_of(values)
    mass = others[0] + sum(layer.masses.sum() for layer in layers)
    variance = others[1] + sum(layer.variances.sum() for layer in layers)
    is_atom = _large(heaps.masses, mass, variance) | np.isin(heaps.values, limits)
    # The fewer other rows there are, the more of the line the heaps' cells must cover.
    widening = min(1 + heaps.masses[~is_atom].sum() / max(mass, 1e-9), 1 / HEAP_STEP)
    lesser = heaps.part(heaps.counts * ~is_atom).with_step(max(step, HEAP_STEP * widening * spread))
    lesser = lesser._replace(counts=np.maximum(lesser.counts / cluster, 1))
    room = np.diff(heaps.values[is_atom], prepend=-np.inf, append=np.inf)
    widths = np.minimum(np.minimum(room[:-1], room[1:]), max(step, ATOM_WIDTH * spread))
    atoms = Atoms(heaps.values[is_atom], heaps.masses[is_atom], widths)
    return Reading(layers, [] if is_atom.all() else [lesser], atoms, step, origin)


def _finest_grid(whole: Layer, tied: Array) -> tuple[list[Layer], float, float]:
    """Part the exact values from those on the column's own grid; give its step if it is even."""
    values, votes = whole.values, np.sqrt(whole.counts)
    step, origin = grids.even_grid(values, votes, grids.QUORUM)
    held, steps = np.zeros(len(values), dtype=bool), whole.steps + step
    if step:
        held = grids.on_grid(values, votes, step, origin)
        step, origin = grids.through(values[held], step, origin)
    pairs = np.minimum(votes[:-1], votes[1:])
    dense = pairs @ grids.adjacent(values, steps) * grids.MARGIN
    if len(values) > LEAST_CELLS + 1 and dense < pairs.sum() / 2:
        # Logarithms and squares of counts have steps that widen.
        widening, regular = grids.local_steps(values)
        if votes @ (regular & tied) > HEAP_QUORUM * votes.sum():
            held, steps, step = tied | regular, widening, 0.0
    rounded = whole.with_step(steps).part(whole.counts * held)
    return [whole.part(whole.counts * ~held), rounded], step, origin


def _split_roundings(layer: Layer) -> list[Layer]:
    """Move any excess at regular steps to layers of its own."""
    if len(layer.values) < LEAST_CELLS:
        return [layer] if len(layer.values) else []
    level, ceiling = _neighbours(layer)
    excess = np.maximum(layer.counts - level, 0)
    # Their regularity is evidence too, so each heap needs only half as much.
    heaped = _surprise(layer.counts, np.maximum(ceiling, 0.4)) > EVIDENCE / 2
    if np.count_nonzero(heaped) < LEAST_CELLS - 1:
        return [layer]
    step, origin = grids.even_grid(layer.values[heaped], excess[heaped], HEAP_QUORUM)
    if step <= grids.SAME_STEP * layer.steps[heaped].max():
        return [layer]
    held = grids.on_grid(layer.values, layer.counts, step, origin)
    single = np.diff(layer.values[held & heaped]) < grids.SAME_STEP * step
    if np.count_nonzero(single) < max(3, len(single) / 3):
        return [layer]
    # An atom on the grid must not hide its other cells.
    capped = np.minimum(excess[held], np.sort(excess[held])[-2])
    if effective_size(capped) < LEAST_CELLS * grids.MARGIN:
        return [layer]
    fine, coarse = layer.part(layer.counts - excess * held), layer.part(excess * held)
    return _split_roundings(fine) + _split_roundings(coarse.with_step(step))


def _certain_excess(layer: Layer, chance: float, limits: Array, n_values: int) -> Array:
    """Return the rows at each value that neither its neighbours nor chance ties explain."""
    level, ceiling = _neighbours(layer)
    expected = np.maximum(ceiling, chance)
    # Floors and ceilings are looked for in two places only.
    bar = EVIDENCE + np.log(np.where(np.isin(layer.values, limits), 2, n_values))
    # The negative binomial's ratio is the difference of two of Poisson's.
    allowance = _surprise(layer.counts + COUNT_SHAPE, expected + COUNT_SHAPE)
    return np.where(_surprise(layer.counts, expected) - allowance > bar, layer.counts - level, 0)


def _large(heaps: Array, mass: float, variance: float) -> Array:
    """Mark the heaviest heaps, down to the first that is lost among all that is lighter."""
    order = np.argsort(heaps)
    ranked = heaps[order]
    lighter = mass + ranked.cumsum() - ranked
    noise = variance + (ranked**2).cumsum() - ranked**2
    stands_out = ranked / grids.MARGIN > np.minimum(ATOM_SHARE * lighter, np.sqrt(np.abs(noise)))
    large = np.empty(len(heaps), dtype=bool)
    large[order] = np.logical_and.accumulate(stands_out[::-1])[::-1]
    return large


def _neighbours(layer: Layer) -> tuple[Array, Array]:
    """Return the mean count beside each value, and the most that either side's trend predicts."""
    touch = grids.adjacent(layer.values, layer.steps)
    near, far = np.zeros((2, 2, len(layer.values)))
    near[0, 1:], near[1, :-1] = touch * layer.counts[:-1], touch * layer.counts[1:]
    far[0, 1:], far[1, :-1] = touch * near[0, :-1], touch * near[1, 1:]
    if len(layer.values) > MANY_VALUES:
        # A neighbour that is itself a heap says nothing, and the value beyond it stands in.
        near = np.where(near > np.exp(2) * (far + 1), far, near)
    level = near.mean(axis=0)
    level[[0, -1]] *= 2
    # A few rows more on each side keep the trend of small counts from being noise.
    trend = np.where(far > 0, (near + 5) / (far + 5), 1).clip(1, 4)
    return level, (near * trend).max(axis=0)


def _surprise(counts: Array, expected: Array) -> Array:
    """Return the log likelihood ratio for an excess over Poisson counts."""
    return kl_div(np.maximum(counts, expected), expected)


def _discounted(layer: Layer, cluster: float) -> Layer:
    """Count fewer observations where ties stand alone, as copies would, or counts are rough."""
    _, ceiling = _neighbours(layer)
    excess = np.maximum(layer.counts - ceiling, 0)
    alone = excess / layer.counts * np.minimum(excess / (1 + ceiling), cluster)
    most = min(1 + (effective_size(layer.counts) / ROUGH_VALUES) ** 3, cluster)
    rough = np.minimum(1 + _roughness(layer) * layer.counts, most)
    return layer._replace(counts=layer.counts / np.maximum(alone, rough))


def _roughness(layer: Layer) -> float:
    """Return r, where a count with mean m has the variance m + r m² about a smooth law.

    Some prices are more popular than the next. That is noise to a curve, however many the rows.
    """
    if not layer.steps.all():
        return 0.0
    skips = np.minimum(np.diff(layer.values), 5 * WEEK * layer.steps[1:]) / layer.steps[1:]
    skips = np.where(grids.adjacent(layer.values, layer.steps), 1, skips.round())
    places, found = np.append(0, skips.cumsum()), []
    for lag in 1, WEEK:
        wanted = places[:, None] + lag * np.arange(5)
        cells = places[:-1].searchsorted(wanted)
        if len(runs := layer.counts[cells[(places[cells] == wanted).all(axis=1)]]):
            # Anscombe's root gives Poisson counts unit variance. The difference drops the curve.
            energy, means = np.diff(2 * np.sqrt(runs + 3 / 8), 4)[:, 0] ** 2 / 70, runs.mean(axis=1)
            # A median ignores true edges. That of a squared normal variable is 0.455.
            found.append(weighted_quantiles((energy / 0.455 - 1) / means, means, 0.5))
    return float(max(min(found, default=0), 0))


def spread_of(values: Array) -> float:
    """Return the interquartile range of distinct values. A constant has only its unit."""
    quarter = len(values) // 4
    return float(values[-1 - quarter] - values[quarter]) or 1.0
