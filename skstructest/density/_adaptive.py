"""The default estimate for one column: split off what cannot be smoothed, and smooth the rest."""

import numpy as np

from skstructest._typing import Array
from skstructest.density._curve import UNBOUNDED, Bounds, Curve, mix
from skstructest.density._histogram import Histogram, interpolate, running_total
from skstructest.density._stack import FOLDS, stacked_curve
from skstructest.density._summary import Summary, summarise
from skstructest.density._ties import Heap, untie
from skstructest.density._warps import AXIS_FLOATS

# A gap parts two islands if it is this many times as long as the rows beside it take up. Those
# rows are a share of the sample, and enough that chance makes no such gap.
VAST_GAP = 20
BESIDE_SHARE, BESIDE_ROWS = 0.05, 10
# A lone value is known only to within a share of its distance from the other rows.
LONE_WIDTH = 0.1
# A heap's width, as a share of the other rows' interquartile range: narrow, yet visible in a plot.
HEAP_WIDTH = 0.02
# The mass past each side of a heap or bump. It only has to keep the scores finite.
SPILL = 1e-3
# No peak is narrower than this many floats.
LEAST_FLOATS = 16


def fit_curve(x: Array, weights: Array | None = None, bounds: Bounds = UNBOUNDED) -> Curve:
    """Estimate the density of a sample."""
    return curve_from_summary(summarise(x, weights), bounds)


def curve_from_summary(summary: Summary, bounds: Bounds) -> Curve:
    """Estimate the density of a summarised sample."""
    sample, heaps = untie(summary, bounds)
    islands = split_islands(sample.between(0, len(sample.masses)))
    shares = np.array([island.masses.sum() for island in islands])
    places = np.array([*(island.edges[0] for island in islands), *(heap.value for heap in heaps)])
    curves = [
        _island_curve(island.scaled(1 / share), places, bounds)
        for island, share in zip(islands, shares, strict=True)
    ]
    spread = np.ptp(curves[shares.argmax()].ppf(np.array([0.25, 0.75])))
    curves += [_heap_curve(heap, spread, bounds) for heap in heaps]
    return mix(curves, np.r_[shares, [heap.mass for heap in heaps]], bounds)


def split_islands(sample: Histogram) -> list[Histogram]:
    """Cut a sample at its vast gaps, so that outliers and distant modes get their own axes."""
    edges, rows = sample.edges, running_total(sample.counts)
    beside = max(BESIDE_SHARE * rows[-1], min(BESIDE_ROWS, rows[-1] / 2), 2) + 0.01
    gaps = np.flatnonzero((sample.counts == 0) & (np.diff(edges) > 0))
    reach = rows[gaps] + [[-beside], [beside]]
    spans = np.abs(interpolate(reach, rows, edges) - [edges[gaps], edges[gaps + 1]])
    spans[(reach < 0) | (reach > rows[-1])] = np.inf
    cuts = gaps[edges[gaps + 1] - edges[gaps] > VAST_GAP * spans.min(axis=0)]
    if not len(cuts):
        return [sample]
    parts = zip(np.r_[0, cuts], np.r_[cuts, len(sample.masses)], strict=True)
    islands = [sample.between(a, b) for a, b in parts if sample.counts[a:b].any()]
    return [piece for island in islands for piece in split_islands(island)]


def _island_curve(island: Histogram, places: Array, bounds: Bounds) -> Curve:
    start, length = island.edges[0], np.ptp(island.edges)
    if island.counts.sum() > FOLDS - 0.5 and length > AXIS_FLOATS * np.spacing(abs(start)):
        return stacked_curve(island, bounds)
    # Too few rows to cross-validate: a normal bump, widened as a prediction from few rows is.
    offsets = (island.edges[:-1] + np.diff(island.edges) / 2 - start) / length
    centre = island.masses @ offsets
    scale = length * np.sqrt(island.masses @ (offsets - centre) ** 2 * (1 + 2 / island.size))
    if len(island.masses) == 1:
        distances = np.abs(places - start)
        # A constant column has no scale of its own, so it takes its unit.
        scale = LONE_WIDTH * distances[distances > 0].min() if distances.any() else 1
    scale = max(min(scale, bounds[1] - bounds[0]), _least_width(start))
    centre = start + length * centre
    knots = np.unique((centre + scale * np.linspace(-3, 3, 61)).clip(*bounds))
    return Curve.through(knots, np.exp(-(((knots - centre) / scale) ** 2) / 2), SPILL, bounds)


def _heap_curve(heap: Heap, spread: float, bounds: Bounds) -> Curve:
    width = max(heap.width or HEAP_WIDTH * spread, _least_width(heap.value))
    knots = (heap.value + width * np.array([-0.5, 0.5])).clip(*bounds)
    return Curve.through(knots, np.ones(2), SPILL, bounds)


def _least_width(value: float) -> float:
    return LEAST_FLOATS * np.spacing(abs(value))
