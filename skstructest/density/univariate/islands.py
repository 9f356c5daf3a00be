"""Cut a sample where one axis cannot serve it all, smooth each piece, and join the curves."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import TAIL_POWER, Bounds, Curve, mix
from skstructest.density.univariate.histogram import Histogram, add, running_total
from skstructest.density.univariate.smooth import smooth_curve
from skstructest.density.univariate.stack import FOLDS, Rule

# A gap parts two islands if it is this many times as long as the rows beside it take up. Those
# rows are a share of the sample, and enough that chance makes no such gap.
VAST_GAP = 20
BESIDE_SHARE, BESIDE_ROWS = 0.002, 10
# A lone value is known only to within a share of its distance from the other rows.
LONE_WIDTH = 0.1
# Where a bump's knots lie, in units of its scale.
BUMP_KNOTS = np.sinh(np.linspace(-3, 3, 61))
# An island that spans fewer floats than this shows no shape.
SHAPELESS_FLOATS = 256


def line_curve(sample: Histogram, bounds: Bounds, atoms: Array, rule: Rule | None) -> Curve:
    """Estimate the density of a sample of unit mass."""
    islands = split_islands(sample)
    places = np.append([island.lows[0] for island in islands], atoms)
    shares = np.array([island.masses.sum() for island in islands])
    curves = []
    for island, share in zip(islands, shares, strict=True):
        low, high = island.ends
        part = island.scaled(1 / share)
        shapeless = high - low < max(SHAPELESS_FLOATS * np.spacing(abs(low)), 1e-290)
        if shapeless or part.size < FOLDS + 0.4:
            curves.append(_bump(part, places, bounds))
        else:
            curves.append(smooth_curve(part, bounds, rule))
    return mix(curves, shares, bounds)


def circle_curve(sample: Histogram, period: float, rule: Rule | None) -> Curve:
    """Estimate a density on one cycle from zero, with ends that join.

    The circle is unrolled for a turn and a half about its mean direction, and the overlapping
    ends of that fit are faded into each other.
    """
    angles = np.pi * (sample.lows + sample.highs) / period
    centre = np.angle(sample.masses @ np.exp(1j * angles)) / (2 * np.pi) * period
    reach = 0.75 * period
    turns = add([sample.moved(centre + turn * period) for turn in (-1, 0, 1, 2)])
    turns = turns.select((turns.highs > -reach) & (turns.lows < reach))
    turns = turns.within((-reach, reach))
    line = line_curve(turns.scaled(1 / turns.masses.sum()), (-reach, reach), np.empty(0), rule)
    knots = np.union1d((line.knots + centre) % period, np.linspace(0, period, 257))
    offsets = (knots - centre + period / 2) % period - period / 2
    offsets = np.array([offsets, offsets - np.copysign(period, offsets)])
    fade = np.sin(np.pi * ((reach - np.abs(offsets)) / period).clip(0, 0.5)) ** 2
    heights = (fade * np.exp(line.log_pdf(offsets.ravel())).reshape(2, -1)).sum(axis=0)
    heights = np.maximum(heights, 1e-100 / period)
    return Curve(knots, heights, (period, period), (0.0, period)).normalised()


def split_islands(sample: Histogram) -> list[Histogram]:
    """Cut a sample at its vast gaps, so that outliers and distant modes get their own axes."""
    lows, highs = sample.lows, sample.highs
    gaps = lows[1:] - highs[:-1]
    # Only a gap that dwarfs the next two bins on one side can be vast,
    pairs = np.concatenate([[np.inf], highs[1:] - lows[:-1], [np.inf]])
    # and only one that shows beside the bulk: a knot of near ties is no island.
    least = BESIDE_SHARE * 2 * (highs[-1 - len(lows) // 4] - lows[len(lows) // 4])
    tried = np.flatnonzero(gaps > np.maximum(VAST_GAP * np.minimum(pairs[:-2], pairs[2:]), least))
    if not len(tried):
        return [sample]
    rows = running_total(sample.masses**2 / np.maximum(sample.variances, 1e-300))
    # Two rows at least, to show a spacing. The extra lands within a row, and not on a gap.
    beside = max(BESIDE_SHARE * rows[-1], min(BESIDE_ROWS, rows[-1] / 2), 2) + 0.01
    reach = rows[tried + 1] + np.array([[-beside], [beside]])
    bins = np.searchsorted(rows[1:-1], reach)
    spans = np.array([highs[tried] - lows[bins[0]], highs[bins[1]] - lows[tried + 1]])
    spans[(reach < 0) | (reach > rows[-1])] = np.inf
    cuts = 1 + tried[gaps[tried] > VAST_GAP * spans.min(axis=0)]
    if not len(cuts):
        return [sample]
    parts = map(slice, np.append(0, cuts), np.append(cuts, len(lows)))
    return [piece for part in parts for piece in split_islands(sample.select(part))]


def _bump(island: Histogram, places: Array, bounds: Bounds) -> Curve:
    """Return a Student's t bump, widened as a prediction from few rows is."""
    start, length = island.lows[0], np.ptp(island.ends)
    distances = np.abs(places - start)
    # A constant column has no scale of its own, so it takes its unit.
    centre, scale = start, LONE_WIDTH * distances[distances > 0].min() if distances.any() else 1
    if length > 16 * np.spacing(abs(start)):
        lows, highs = (island.lows - start) / length, (island.highs - start) / length
        mean = island.masses @ (lows + highs) / 2
        variance = island.masses @ (((lows + highs) / 2 - mean) ** 2 + (highs - lows) ** 2 / 12)
        centre = start + length * mean
        scale = length * np.sqrt(variance * (1 + 2 / max(island.size - 1, 1)))
    scale = max(min(scale, bounds[1] - bounds[0]), 16 * np.spacing(abs(centre)), 1e-290)
    knots = np.unique((centre + scale * BUMP_KNOTS).clip(*bounds))
    # Its tails are those of every curve, whatever the number of rows.
    heights = (1 + ((knots - centre) / scale) ** 2 / TAIL_POWER) ** (-(TAIL_POWER + 1) / 2)
    reach = float(scale * BUMP_KNOTS[-1])
    return Curve(knots, heights / scale, (reach, reach), bounds).normalised()
