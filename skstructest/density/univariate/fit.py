"""The default estimate for one column: split off what cannot be smoothed, and smooth the rest."""

from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import TAIL_POWER, UNBOUNDED, Bounds, Curve, mix
from skstructest.density.univariate.histogram import Histogram, interpolate, running_total
from skstructest.density.univariate.lattice import FEW_VALUES, row_mass
from skstructest.density.univariate.stack import FOLDS, stacked_curve
from skstructest.density.univariate.summary import Summary, summarise
from skstructest.density.univariate.ties import Heap, untie
from skstructest.density.univariate.warps import AXIS_FLOATS

# A gap parts two islands if it is this many times as long as the rows beside it take up. Those
# rows are a share of the sample, and enough that chance makes no such gap.
VAST_GAP = 20
BESIDE_SHARE, BESIDE_ROWS = 0.002, 10
# A lone value is known only to within a share of its distance from the other rows.
LONE_WIDTH = 0.1
# A heap's width, as a share of the other rows' interquartile range: narrow, yet visible in a plot.
HEAP_WIDTH = 0.02
# The mass past each side of a heap or bump. It only has to keep the scores finite.
SPILL = 1e-3
# A relative change in height that is not worth a knot.
NEGLIGIBLE = 1e-4
# A few classes leave a row's mass, and at most this, to classes that were not seen.
UNSEEN = 0.04
# Where a bump's knots lie, in units of its scale.
BUMP_KNOTS = np.sinh(np.linspace(-3.5, 3.5, 141))
# No peak is narrower than this many floats.
LEAST_FLOATS = 16
# An island that spans fewer floats than this shows no shape.
SHAPELESS_FLOATS = 256


def fit_curve(x: Array, weights: Array | None = None, bounds: Bounds = UNBOUNDED) -> Curve:
    """Estimate the density of a sample."""
    return curve_from_summary(summarise(x, weights), bounds)


def curve_from_summary(summary: Summary, bounds: Bounds) -> Curve:
    """Estimate the density of a summarised sample."""
    sample, heaps = untie(summary, bounds)
    islands = split_islands(sample.between(0, len(sample.masses)))
    shares = np.array([island.masses.sum() for island in islands])
    places = np.array([*(island.edges[0] for island in islands), *(heap.value for heap in heaps)])
    classes = summary.pooled is None and len(summary.values) <= FEW_VALUES
    unseen = min(row_mass(summary.masses), UNSEEN) if classes else 0
    curves = [
        _island_curve(island.scaled(1 / share), places, unseen, bounds)
        for island, share in zip(islands, shares, strict=True)
    ]
    spread = np.ptp(curves[shares.argmax()].ppf(np.array([0.25, 0.75])))
    curves += [_heap_curve(heap, spread, bounds) for heap in heaps]
    whole = mix(curves, np.r_[shares, [heap.mass for heap in heaps]], bounds)
    return whole if len(curves) == 1 else whole.thinned(NEGLIGIBLE)


def split_islands(sample: Histogram) -> list[Histogram]:
    """Cut a sample at its vast gaps, so that outliers and distant modes get their own axes."""
    edges, rows = sample.edges, running_total(sample.counts)
    # Two rows at least, to show a spacing. The extra lands within a row, and not on a gap.
    beside = max(BESIDE_SHARE * rows[-1], min(BESIDE_ROWS, rows[-1] / 2), 2) + 0.01
    filled = np.flatnonzero(sample.counts)
    skips = np.diff(filled) > 1
    starts, stops = filled[:-1][skips] + 1, filled[1:][skips]
    reach = rows[starts] + [[-beside], [beside]]
    spans = np.abs(interpolate(reach, rows, edges) - [edges[starts], edges[stops]])
    spans[(reach < 0) | (reach > rows[-1])] = np.inf
    cuts = starts[edges[stops] - edges[starts] > VAST_GAP * spans.min(axis=0)]
    if not len(cuts):
        return [sample]
    parts = zip(np.r_[0, cuts], np.r_[cuts, len(sample.masses)], strict=True)
    islands = [sample.between(a, b) for a, b in parts]
    return [piece for island in islands for piece in split_islands(island)]


def _island_curve(island: Histogram, places: Array, unseen: float, bounds: Bounds) -> Curve:
    """Smooth an island and leave the share ``unseen`` to a bump, or all if its rows are too few."""
    length, resolution = np.ptp(island.edges), np.spacing(abs(island.edges[0]))
    if island.counts.sum() < FOLDS - 0.5 or length < SHAPELESS_FLOATS * resolution:
        return _bump(island, places, bounds)
    fit = stacked_curve if length > AXIS_FLOATS * resolution else _stacked_near_zero
    smooth = fit(island, bounds)
    return mix([smooth, _bump(island, places, bounds)], np.array([1 - unseen, unseen]), bounds)


def _stacked_near_zero(island: Histogram, bounds: Bounds) -> Curve:
    """Smooth an island where floats are dense enough for bins, and move the curve back."""
    start = island.edges[0]
    moved = replace(island, edges=island.edges - start)
    curve = stacked_curve(moved, (bounds[0] - start, bounds[1] - start))
    knots, first = np.unique((curve.knots + start).clip(*bounds), return_index=True)
    return Curve(knots, curve.heights[first], curve.tail_scales, bounds).normalised()


def _bump(island: Histogram, places: Array, bounds: Bounds) -> Curve:
    """Return a Student's t bump, widened as a prediction from few rows is."""
    start, length = island.edges[0], np.ptp(island.edges)
    offsets = (island.edges[:-1] + np.diff(island.edges) / 2 - start) / length
    centre, freedom = island.masses @ offsets, max(island.size - 1, 1)
    scale = length * np.sqrt(island.masses @ (offsets - centre) ** 2 * (1 + 2 / freedom))
    if len(island.masses) == 1:
        distances = np.abs(places - start)
        # A constant column has no scale of its own, so it takes its unit.
        scale = LONE_WIDTH * distances[distances > 0].min() if distances.any() else 1
    scale = max(min(scale, bounds[1] - bounds[0]), _least_width(start))
    centre = start + length * centre
    knots = np.unique((centre + scale * BUMP_KNOTS).clip(*bounds))
    # Its tails are those of every curve, whatever the number of rows.
    heights = (1 + ((knots - centre) / scale) ** 2 / TAIL_POWER) ** (-(TAIL_POWER + 1) / 2)
    return Curve.through(knots, heights, SPILL, bounds)


def _heap_curve(heap: Heap, spread: float, bounds: Bounds) -> Curve:
    width = max(heap.width or HEAP_WIDTH * spread, _least_width(heap.value))
    knots = (heap.value + width * np.array([-0.5, 0.5])).clip(*bounds)
    return Curve.through(knots, np.ones(2), SPILL, bounds)


def _least_width(value: float) -> float:
    return LEAST_FLOATS * np.spacing(abs(value))
