"""Score and draw rows of levels, one column after another."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array, Random
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.contexts import Conditional

# Past this many ways to fill a row's gaps, an even sample of them stands for all.
MAX_COMPLETIONS = 64
# An irrational offset keeps that sample's probes off the boundaries between equal weights.
OFFSET = 0.5**0.5


class Completions(NamedTuple):
    """Ways to fill the gaps of rows, with the log chance of each whole row of levels."""

    rows: Array  # in order
    table: Array
    log_chances: Array


def complete(conditionals: tuple[Conditional, ...], table: Array, needed: Array) -> Completions:
    """Branch at each gap in a ``needed`` column, keeping the total chance of each row."""
    ways = Completions(np.arange(table.shape[1]), table, np.zeros(table.shape[1]))
    for conditional in conditionals:
        levels = ways.table[conditional.column]
        if (levels != GAP).any():
            ways.log_chances[:] += np.log(conditional.chances(ways.table, levels)) * (levels != GAP)
        if needed[conditional.column] and (levels == GAP).any():
            ways = _branch(_thin(ways, levels == GAP), conditional)
    return ways


def total_by_row(rows: Array, scores: Array) -> Array:
    """Return the log of the sum over each row's completions."""
    if len(rows) == rows[-1] + 1:
        return scores
    return np.logaddexp.reduceat(scores, np.flatnonzero(np.diff(rows, prepend=-1)))


def draw_levels(conditionals: tuple[Conditional, ...], n: int, rng: Random) -> Array:
    """Draw a table of ``n`` rows."""
    table = np.zeros((len(conditionals), n), dtype=int)
    for conditional in conditionals:
        table[conditional.column] = conditional.draw(table, rng)
    return table


def _branch(ways: Completions, conditional: Conditional) -> Completions:
    """Replace each completion that has a gap in a column by one for each level."""
    gaps = ways.table[conditional.column] == GAP
    chances = conditional.chances(ways.table[:, gaps])
    parents = np.arange(len(gaps)).repeat(np.where(gaps, len(chances), 1))
    rows, table, scores = (part[..., parents] for part in ways)
    table[conditional.column, gaps[parents]] = np.tile(np.arange(len(chances)), chances.shape[1])
    scores[gaps[parents]] += np.log(chances).T.ravel()
    return _thin(
        Completions(rows, table, scores), gaps[parents], max(MAX_COMPLETIONS, len(chances))
    )


def _thin(ways: Completions, branching: Array, most: int = MAX_COMPLETIONS) -> Completions:
    """Resample the completions of each branching row that has too many, keeping their total."""
    rows, table, scores = ways
    excess = branching & (np.bincount(rows)[rows] > most)
    if not excess.any():
        return ways
    totals = total_by_row(rows, scores)[rows]
    # Every row's shares add up to a whole number, so one running total serves all rows.
    shares = most * np.exp(scores - totals)
    picks = np.diff(np.floor(shares.cumsum() + OFFSET), prepend=0)
    kept = ~excess | (picks > 0)
    scores = np.where(excess, totals + np.log(np.maximum(picks, 1) / most), scores)
    return Completions(rows[kept], table[:, kept], scores[kept])
