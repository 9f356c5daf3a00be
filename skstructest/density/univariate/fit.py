"""The default estimate for one column: read how it was recorded, and smooth what is no atom."""

import numpy as np

from skstructest._laws.lattice import written
from skstructest._table.grids import cells
from skstructest._table.resolution import STOP_ROWS, TIED, Atoms, Layer, Reading, read_values
from skstructest._typing import Array
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.curve import UNBOUNDED, Bounds
from skstructest.density.univariate.histogram import Histogram, add, overlay, round_off
from skstructest.density.univariate.islands import circle_curve, line_curve
from skstructest.density.univariate.recording import Recording, Rounding
from skstructest.density.univariate.stack import Rule
from skstructest.density.univariate.tally import Tally, tally_rows

# A lesser heap is spread over the range that holds this many times its mass on each side.
HEAP_REACH = 5
# A rounding applies this many cells from any value that shows it.
NEARBY_CELLS = 50


def fit_column(
    values: Array,
    weights: Array | None = None,
    counts: Array | None = None,
    bounds: Bounds = UNBOUNDED,
    *,
    rule: Rule | None = None,
) -> Column:
    """Estimate the law of a sample, in which each weight is shared by a count of observations.

    A ``rule`` that smooths binned masses, given their variances, replaces Stein's.
    """
    return fit_tally(tally_rows(values, weights, counts), bounds, rule=rule)


def fit_tally(
    tally: Tally, bounds: Bounds, period: float | None = None, *, rule: Rule | None = None
) -> Column:
    """Estimate the law of a tallied sample. With a period, its values lie within one cycle."""
    # Plain floats overflow quietly when a distant bound is rescaled.
    bounds = float(bounds[0]), float(bounds[1])
    pooled = [] if tally.pooled is None else [tally.pooled]
    reading = read_tally(tally)
    parts, roundings = _spread_layers(reading, pooled, tally, bounds)
    atoms = reading.atoms
    share = sum(part.masses.sum() for part in parts)
    if not parts:
        # With nothing but atoms, one more row could still be new, and would lie among them.
        share = 1 / (tally.counts.sum() + 1)
        atoms = atoms._replace(masses=atoms.masses * (1 - share))
        even = np.ones(len(atoms.values))
        parts = [Histogram(atoms.values, atoms.values, even, even)]
    sample = add(parts)
    sample = sample.scaled(1 / sample.masses.sum())
    if period is None:
        curve = line_curve(sample, bounds, atoms.values, rule)
        limits, replacements = _limits(tally, atoms, bounds)
    else:
        curve, limits, replacements = circle_curve(sample, period, rule), UNBOUNDED, UNBOUNDED
    recording = Recording(
        reading.step, reading.origin, roundings, tally.decimals, limits, replacements
    )
    return Column(curve, float(share), atoms, recording, period)


def read_tally(tally: Tally) -> Reading:
    """Explain the ties of a tallied sample."""
    pooled = tally.pooled
    others = (0.0, 0.0) if pooled is None else (pooled.masses.sum(), pooled.variances.sum())
    return read_values(tally.values, tally.masses, tally.counts, tally.ends, others)


def worth_of_a_row(x: Array) -> float:
    """Return the independent observations that a row gives a curve. Heaps make it less than one."""
    if len(x := x[~np.isnan(x)]) < 2:
        return 1.0
    layers, heaps, *_ = read_tally(tally_rows(x))
    added = sum(one.variances.sum() - one.masses.sum() / len(x) for one in layers + heaps)
    return float(1 / (1 + len(x) * added))


def stops(tally: Tally, atoms: Atoms) -> Array:
    """Return the values that a column stops at if it ends there: atoms, and those of many rows."""
    is_constant = tally.ends[0] == tally.ends[1]
    return np.append(atoms.values, tally.values[(tally.counts > STOP_ROWS) | is_constant])


def _spread_layers(
    reading: Reading, pooled: list[Histogram], tally: Tally, bounds: Bounds
) -> tuple[list[Histogram], tuple[Rounding, ...]]:
    """Spread each layer over its cells, and note what share of the rows there it holds."""
    parts, roundings = [part.within(bounds) for part in pooled], []
    ends, limits = tally.ends, _limits(tally, reading.atoms, bounds)[0]
    for layer in reading.layers + reading.heaps:
        if not layer.steps.any():
            parts.append(Histogram(layer.values, layer.values, layer.masses, layer.variances))
            continue
        spread = Histogram(*cells(layer.values, layer.steps), layer.masses, layer.variances)
        is_heaps = any(layer is heaps for heaps in reading.heaps)
        if layer.steps[0] != reading.step:
            if parts and reading.step < layer.steps.min() == layer.steps.max():
                # Coarser cells do not reach past the rows that were recorded more finely.
                spread = spread.within((ends[0] - reading.step / 2, ends[1] + reading.step / 2))
            table = np.array([layer.values, spread.lows, spread.highs, layer.masses])
            if is_even := not is_heaps and layer.steps.min() == layer.steps.max():
                table = _whole_grid(table, layer, limits, tally.decimals)
            roundings.append(_rounding(table, layer, parts, is_even))
        spread = spread.within(bounds)
        parts.append(_widened(spread, layer.values, parts) if is_heaps else round_off(spread))
    return parts, tuple(roundings)


def _whole_grid(table: Array, layer: Layer, limits: Bounds, decimals: float) -> Array:
    """Add the empty cells near those of an even layer: each a value, two ends and a mass."""
    step, origin = layer.steps[0], layer.values[layer.counts.argmax()]
    own = ((layer.values - origin) / step).round()
    places = np.setdiff1d(own + np.arange(-NEARBY_CELLS, NEARBY_CELLS + 1)[:, None], own)
    points, empty = (written(origin + step * one, decimals) for one in (own, places))
    empty = empty[(limits[0] < empty) & (empty < limits[1])]
    # A value may only lie near the grid, and if it is one row's, it must not be written.
    table[0] = np.where(layer.counts > TIED, layer.values, points.clip(*limits))
    table = np.hstack([table, [empty, empty - step / 2, empty + step / 2, 0 * empty]])
    table = table[:, table[0].argsort()]
    table[1, 1:] = np.maximum(table[1, 1:], table[2, :-1])
    return table


def _rounding(table: Array, layer: Layer, finer: list[Histogram], is_even: bool) -> Rounding:
    """Return the share of each cell's rows that a layer holds."""
    values, lows, highs, masses = table
    others = sum(part.below(highs)[0] - part.below(lows)[0] for part in finer)
    row, usual = masses.sum() / layer.counts.sum(), masses.sum() / np.sum(masses + others)
    # One row of the usual share joins each cell, so that a few rows rule no value out. On an even
    # grid it replaces the cell's first, so that one row's value is no likelier than none.
    masses = np.maximum(masses - row, 0) if is_even else masses
    return Rounding(values, lows, highs, (masses + row * usual) / (masses + others + row))


def _widened(heaps: Histogram, values: Array, others: list[Histogram]) -> Histogram:
    """Widen irregular heaps' cells until each is a small part of the rows around it."""
    whole = add([*others, heaps])
    total = whole.masses.sum()
    ranks = whole.below(values)[0] / total
    moves = np.minimum(HEAP_REACH * heaps.masses / total, np.minimum(ranks, 1 - ranks) / 2)
    reach = np.abs(whole.quantiles(ranks + np.array([-moves, moves])) - values).min(axis=0)
    lows, highs = np.minimum(heaps.lows, values - reach), np.maximum(heaps.highs, values + reach)
    return overlay(heaps._replace(lows=lows, highs=highs))


def _limits(tally: Tally, atoms: Atoms, bounds: Bounds) -> tuple[Bounds, Bounds]:
    """Return what no draw may pass, and what it is recorded as if it does.

    A column that does not stop at an end keeps its sign, and its bounds.
    """
    low, high = tally.ends
    floor = max(bounds[0], 0 if low >= 0 else -np.inf)
    ceiling = min(bounds[1], 0 if high <= 0 else np.inf)
    held = stops(tally, atoms)
    return (low if low in held else floor, high if high in held else ceiling), (low, high)
