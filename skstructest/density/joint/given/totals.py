"""Keep exact totals when some of their cells are given, and others are drawn."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.layout import Layout


def deduce(layout: Layout, columns: Array) -> Array:
    """Return the columns with each gap filled that is the only unknown term of a given total."""
    columns, is_done = columns.copy(), False
    # One term can be the clue to another.
    while not is_done:
        is_done = True
        for total in layout.totals:
            unknown = np.isnan(columns[total.terms])
            unknown &= (unknown.sum(axis=0) == 1) & ~np.isnan(columns[total.column])
            for term in np.flatnonzero(unknown.any(axis=1)):
                j, rows, slope = total.terms[term], unknown[term], total.slopes[term]
                columns[j, rows], number, is_done = 0, layout.numbers[j], False
                x = np.nan_to_num(total.shortfall(columns[:, rows]) / slope)
                held = number.nearest(x)
                is_exact = np.abs((held - x) * slope) <= total.tolerance
                columns[j, rows] = np.where(is_exact, held, number.law.recording.limited(x))
    return columns


def add_up(layout: Layout, columns: Array, is_wanted: Array) -> None:
    """Compute the wanted cells of totals from their terms."""
    for total in layout.totals:
        rows = is_wanted[total.column]
        columns[total.column, rows] = total.record(columns[:, rows])[0]


def unmet(layout: Layout, columns: Array, is_drawn: Array) -> Array:
    """Mark each given total that its terms do not add up to, although some of them were drawn."""
    marks = np.zeros(columns.shape, dtype=bool)
    for total in layout.totals:
        was_open = ~is_drawn[total.column] & is_drawn[total.terms].any(axis=0)
        marks[total.column] = was_open & (np.abs(total.shortfall(columns)) > total.tolerance)
    return marks


def share_out(layout: Layout, columns: Array, is_drawn: Array) -> None:
    """Let each drawn term of an unmet total take up as much of the shortfall as it can hold."""
    marks = unmet(layout, columns, is_drawn)
    for total in layout.totals:
        for j, slope in zip(total.terms, total.slopes, strict=True):
            rows = marks[total.column] & is_drawn[j]
            wanted = columns[j, rows] + total.shortfall(columns[:, rows]) / slope
            columns[j, rows] = layout.numbers[j].nearest(wanted)


def meet_totals(
    layout: Layout, bounds: Array, columns: Array, is_measured: Array
) -> tuple[Array, Array]:
    """Move one drawn term of each given total until it holds, and compute the other totals.

    Return which cells were solved for, and the log of the factor that this puts on each weight.
    """
    is_free, is_solved = is_measured.copy(), np.zeros(columns.shape, dtype=bool)
    is_unknown, scores = np.isnan(columns), np.zeros(columns.shape[1])
    scales = np.zeros(len(columns))
    scales[list(layout.smooth)] = [number.axis.scale for number in layout.smooth.values()]
    add_up(layout, columns, is_unknown)
    # A subtotal comes before its total, which could otherwise leave it no term to move.
    for total in sorted(layout.totals, key=lambda total: len(total.terms)):
        # The widest term has most room to take up the difference.
        reaches = is_free[total.terms] * (scales[total.terms] * np.abs(total.slopes))[:, None]
        rows = np.flatnonzero(~is_unknown[total.column] & reaches.any(axis=0))
        terms = reaches[:, rows].argmax(axis=0)
        cells = total.terms[terms], rows
        solved = columns[cells] + total.shortfall(columns[:, rows]) / total.slopes[terms]
        columns[cells] = solved.clip(*bounds[cells[0]].T)
        is_solved[cells], is_free[np.ix_(total.terms, rows)] = True, False
        scores[rows] -= np.log(reaches[terms, rows])
    add_up(layout, columns, is_unknown)
    for total in layout.totals:
        scores += np.where(is_unknown[total.column], 0, total.log_chance(columns))
    return is_solved, scores
