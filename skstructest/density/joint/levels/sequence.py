"""Score and draw rows of levels, one column after another."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array, Random
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.contexts import Conditional
from skstructest.density.joint.smooth.mixture import draw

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
    rows, scores = np.arange(table.shape[1]), np.zeros(table.shape[1])
    for conditional in conditionals:
        column = conditional.column
        gaps = table[column] == GAP
        scores += np.where(gaps, 0, np.log(conditional.chances(table, table[column])))
        if needed[column] and gaps.any():
            rows, table, scores = _thin(rows, table, scores, gaps)
            gaps = table[column] == GAP
            chances = conditional.chances(table[:, gaps])
            copies = np.where(gaps, len(chances), 1)
            rows, table, scores, gaps = (
                one.repeat(copies, axis=-1) for one in (rows, table, scores, gaps)
            )
            table[column, gaps] = np.tile(np.arange(len(chances)), chances.shape[1])
            scores[gaps] += np.log(chances).T.ravel()
            rows, table, scores = _thin(
                rows, table, scores, gaps, max(MAX_COMPLETIONS, len(chances))
            )
    return Completions(rows, table, scores)


def total_by_row(rows: Array, scores: Array) -> Array:
    """Return the log of the sum over each row's completions."""
    if len(rows) == rows[-1] + 1:
        return scores
    return np.logaddexp.reduceat(scores, np.flatnonzero(np.diff(rows, prepend=-1)))


def draw_levels(conditionals: tuple[Conditional, ...], table: Array, rng: Random) -> Array:
    """Fill the modelled columns of a table, with levels that were seen."""
    for conditional in conditionals:
        chances = conditional.chances(table) * conditional.seen[:, None]
        table[conditional.column] = draw(chances, rng.random(table.shape[1]))
    return table


def _thin(
    rows: Array, table: Array, scores: Array, branched: Array, most: int = MAX_COMPLETIONS
) -> Completions:
    """Resample the completions of each branching row that has too many, keeping their total."""
    excess = branched & (np.bincount(rows)[rows] > most)
    if not excess.any():
        return Completions(rows, table, scores)
    totals = total_by_row(rows, scores)[rows]
    shares = most * np.exp(scores - totals)
    # Every row's shares add up to a whole number, so one running total serves all rows.
    picks = np.diff(np.floor(shares.cumsum() + OFFSET), prepend=0)
    kept = ~excess | (picks > 0)
    scores = np.where(excess, totals + np.log(np.maximum(picks, 1) / most), scores)
    return Completions(rows[kept], table[:, kept], scores[kept])
