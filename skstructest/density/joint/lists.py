"""Numbers that a category looks up in a list, as a route gives its distance. They are levels."""

import numpy as np

from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.columns import COARSE
from skstructest.density.joint.smooth.subsample import draw_observations

# Two rows of one level must agree on the number with this chance.
AGREEMENT = 0.25
# That chance is measured on at most this many rows, and needs this many pairs of them.
SEARCH_ROWS, LEAST_PAIRS = 5000, 30


def find_lists(columns: Array, is_number: Array, rows: Rows) -> Array:
    """Mark the columns of numbers whose values nearly all recur, and recur within levels."""
    is_listed = np.zeros(len(columns), dtype=bool)
    if is_number.all():
        return is_listed
    # The rows come sorted, and neighbours would agree for that reason alone. A draw is shuffled.
    drawn = draw_observations(rows.weights, rows.counts, 1, SEARCH_ROWS, np.random.default_rng(0))[
        0
    ]
    if rows.groups is not None:
        drawn = drawn[np.sort(np.unique(rows.groups[drawn], return_index=True)[1])]
    columns = columns[:, drawn]
    tied = [j for j in np.flatnonzero(is_number) if _recurs(columns[j])]
    if not tied:
        return is_listed
    for levels in columns[~is_number]:
        order = np.argsort(levels, kind="stable")
        pairs = np.flatnonzero(np.diff(levels[order]) == 0)
        steps = np.diff(columns[tied][:, order])[:, pairs]
        compared = np.maximum(np.sum(steps == steps, axis=1), LEAST_PAIRS / AGREEMENT)
        is_listed[tied] |= np.sum(steps == 0, axis=1) > AGREEMENT * compared
    return is_listed


def _recurs(x: Array) -> bool:
    """Tell whether most rows share their value, once the commonest value is set aside."""
    ties = np.sort(np.unique(x[x == x], return_counts=True)[1])[:-1]
    return bool(np.count_nonzero(ties == 1) < COARSE * ties.sum())
