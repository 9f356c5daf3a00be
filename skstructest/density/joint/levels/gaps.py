"""Where a table has gaps, so that synthetic rows have them in the same places."""

from dataclasses import dataclass

import numpy as np

from skstructest._saved.records import record
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.levels.bins import count_bins, find_bins
from skstructest.density.joint.levels.contexts import Conditional
from skstructest.density.joint.levels.search import LevelSearch


@record("gap model")
@dataclass(frozen=True, eq=False)
class GapModel:
    """Each incomplete column's chance of a gap, given the columns that are recorded before it.

    Its table holds the bins of some columns, and then a mark for each incomplete column's gaps.
    """

    incomplete: Array
    binned: Array
    edges: tuple[Array, ...]
    conditionals: tuple[Conditional, ...]

    def draw(self, columns: Array, recorded: Array, uniforms: Array) -> tuple[Array, Array]:
        """Draw gaps outside the ``recorded`` cells, and return the log chance of none in them."""
        bins, sizes = find_bins(columns[self.binned], self.edges), count_bins(self.edges)
        table = np.vstack([bins, np.isnan(columns[self.incomplete])], dtype=np.intp)
        gaps, scores = np.zeros(columns.shape, dtype=bool), np.zeros(columns.shape[1])
        for conditional, own in zip(self.conditionals, uniforms, strict=True):
            column = self.incomplete[conditional.column - len(bins)]
            chances = conditional.chances(table, np.zeros(len(own), dtype=int))
            scores += np.log(chances) * recorded[column]
            table[conditional.column] = gaps[column] = (own > chances) & ~recorded[column]
            for place in np.flatnonzero(self.binned == column):
                table[place, gaps[column]] = sizes[place] - 1
        return gaps, scores


def fit_gaps(columns: Array, edges: tuple[Array, ...], rows: Rows) -> GapModel:
    """Learn where the gaps are. A column whose values explain another's gaps comes before it."""
    gaps = np.isnan(columns)
    incomplete, is_done = np.flatnonzero(gaps.any(axis=1)), ~gaps.any(axis=1)
    if is_done.all():
        return GapModel(incomplete, incomplete, (), ())
    marks = len(columns) + np.arange(len(incomplete))
    table = np.vstack([find_bins(columns, edges), gaps[incomplete]])
    search = LevelSearch(table, np.append(count_bins(edges), [2] * len(marks)), rows)
    # What each column's values say of each one's gaps, beyond what its own gaps do.
    needs = search.information[marks][:, incomplete] - search.information[marks][:, marks]
    np.fill_diagonal(needs, 0)
    is_done, conditionals = np.append(is_done, np.zeros(len(marks), dtype=bool)), []
    for _ in marks:
        k = np.where(is_done[marks], np.inf, needs.clip(0) @ ~is_done[marks]).round(4).argmin()
        conditionals.append(search.conditional(int(marks[k]), np.flatnonzero(is_done)))
        is_done[[marks[k], incomplete[k]]] = True
    return GapModel(incomplete, np.arange(len(columns)), edges, tuple(conditionals))
