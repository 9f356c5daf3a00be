"""The default estimate for one column: read how it was recorded, and smooth what is no atom."""

import numpy as np

from skstructest._table.grids import cells
from skstructest._table.resolution import Atoms, Reading, Recording, Rounding, read_values
from skstructest._typing import Array
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.curve import UNBOUNDED, Bounds
from skstructest.density.univariate.histogram import Histogram, add, round_off
from skstructest.density.univariate.islands import circle_curve, line_curve
from skstructest.density.univariate.stack import Rule
from skstructest.density.univariate.tally import Tally, tally_rows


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
    pooled = [] if tally.pooled is None else [tally.pooled]
    others = sum(part.masses.sum() for part in pooled), sum(part.variances.sum() for part in pooled)
    reading = read_values(tally.values, tally.masses, tally.counts, others)
    if pooled:
        reading = reading._replace(step=0.0)
    parts, roundings = _spread_layers(
        reading, [_within(part, bounds) for part in pooled], tally, bounds
    )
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


def _spread_layers(
    reading: Reading, parts: list[Histogram], tally: Tally, bounds: Bounds
) -> tuple[list[Histogram], tuple[Rounding, ...]]:
    """Spread each layer over its cells, and note what share of the rows there it holds."""
    roundings = []
    for layer, variances in reading.layers:
        spread = Histogram(layer.values, layer.values, layer.masses, variances)
        if layer.steps.any():
            lows, highs = cells(layer.values, layer.steps)
            spread = spread._replace(lows=lows, highs=highs)
            if not reading.step or layer.steps[0] != reading.step:
                if parts:
                    # Coarser cells do not reach past the rows that were recorded more finely.
                    spread = _within(
                        spread, (tally.ends[0] - reading.step / 2, tally.ends[1] + reading.step / 2)
                    )
                edges = np.array([spread.lows, spread.highs])
                finer = sum(np.diff(part.below(edges)[0], axis=0)[0] for part in parts)
                roundings.append(
                    Rounding(layer.values, *edges, layer.masses / (layer.masses + finer))
                )
            spread = round_off(_within(spread, bounds))
        parts = [*parts, spread]
    return parts, tuple(roundings)


def _within(sample: Histogram, bounds: Bounds) -> Histogram:
    return sample._replace(lows=sample.lows.clip(*bounds), highs=sample.highs.clip(*bounds))


def _limits(tally: Tally, atoms: Atoms, bounds: Bounds) -> tuple[Bounds, Bounds]:
    """Return what no draw may pass, and what it is recorded as if it does.

    A column stops at an atom on its end. Otherwise it keeps its sign, and its bounds.
    """
    low, high = tally.ends
    floor = (
        low if low in atoms.values else max(bounds[0], min(low, 5e-324) if low >= 0 else -np.inf)
    )
    ceiling = (
        high
        if high in atoms.values
        else min(bounds[1], max(high, -5e-324) if high <= 0 else np.inf)
    )
    return (floor, ceiling), (low, high)
