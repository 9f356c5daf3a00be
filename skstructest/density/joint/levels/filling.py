"""Draw a level for each gap in a training table, so that every row counts in every context."""

import numpy as np

from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.levels.search import LevelSearch

# Equal rows with gaps are filled one by one, up to this many in all.
MOST_COPIES = 25_000
# Rows that also lack a column's best parent wait for a model without it, at most this many times.
RETRIES = 2


def split_rows(rows: Rows, has_gaps: Array) -> tuple[Rows, Array]:
    """Part each row with gaps into its observations. Also return where each came from."""
    counts = rows.counts * has_gaps
    copies = (counts * MOST_COPIES / max(counts.sum(), MOST_COPIES)).round().clip(1).astype(int)
    source = np.arange(len(copies)).repeat(copies)
    rows = rows._replace(weights=rows.weights / copies, counts=rows.counts / copies)
    return rows.take(source), source


def fill_levels(
    table: Array, sizes: Array, n_filled: int, rows: Rows, rng: np.random.Generator
) -> Array:
    """Return the first columns of a table, with each gap drawn given the rest of its row."""
    search, table = LevelSearch(table, sizes, rows), table.copy()
    for column, levels in enumerate(table[:n_filled]):
        for retries in range(RETRIES, -1, -1):
            if not len(gaps := np.flatnonzero(levels == GAP)):
                break
            known = table[:, gaps] != GAP
            conditional = search.conditional(column, np.flatnonzero(known.any(axis=1)))
            if retries and conditional.contexts:
                gaps = gaps[known[conditional.contexts[0].parent]]
            levels[gaps] = conditional.draw(table[:, gaps], rng)
    return table[:n_filled]
