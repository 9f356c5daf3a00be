"""Tell slips of the finger and missing-value codes from extremes that belong to the data."""

import numpy as np

from skstructest._typing import Array

# Values are stray beyond a gap this many times the range of all the others (a hair over a
# whole number, or rounding would decide for whole-number data)...
GAP = 5.000001
# ...unless they are more than this share of the rows, which makes them a cluster.
STRAY_SHARE = 0.02
# Below this many rows a wide gap is no surprise.
FEWEST_ROWS = 20
# A far response is on the line of the other rows if that misses by this share of its distance.
LINE_TOLERANCE = 0.25
# Rows resemble each other beyond chance at this many standard deviations.
LIKENESS = 5.0


def stray_sides(column: Array, rows: Array | slice) -> Array:
    """Mark values that a wide gap parts from the others in ``rows``: -1 below, 1 above, else 0."""
    ordered = np.sort(column[rows])
    # Rows at the median are left out of the count, or every claim among zeros would be stray.
    varied = np.count_nonzero(ordered != ordered[len(ordered) // 2])
    if len(ordered) < FEWEST_ROWS or varied < FEWEST_ROWS / 2:
        return np.zeros(len(column), dtype=np.int8)
    most = int(np.ceil(STRAY_SHARE * varied))
    lows, highs = ordered[most::-1] / 2, ordered[-most - 1 :] / 2  # halved against overflow
    low_gaps = -np.diff(lows) / GAP > highs[0] - lows[:-1]
    high_gaps = np.diff(highs) / GAP > highs[:-1] - lows[0]
    if not (low_gaps.any() or high_gaps.any()):
        return np.zeros(len(column), dtype=np.int8)
    low, high = lows[np.r_[low_gaps, True].argmax()], highs[np.r_[high_gaps, True].argmax()]
    return (column > 2 * high).astype(np.int8) - (column < 2 * low)


def are_alike(whitened: Array) -> bool:
    """Tell whether rows have more in common than rows picked at random, such as a rare level."""
    count, rank = whitened.shape
    products = np.sum(whitened.sum(axis=0) ** 2) - np.sum(whitened**2)
    return bool(products > LIKENESS * np.sqrt(2 * count * (count - 1) * rank) and count > 1)


def hold_records(group: Array, responses: Array, ordinary: Array) -> bool:
    """Tell whether most rows of a group have responses beyond those of all the other rows.

    A slip in a column does not move the response. Only distinct and ``ordinary`` responses
    count, or a code in every field would pass.
    """
    others = responses[ordinary & ~group]
    records = responses[ordinary & group]
    records = records[(records < others.min()) | (records > others.max())]
    return len(np.unique(records)) > max(np.count_nonzero(group) / 2, 1)


def are_on_line(responses: Array, line: Array, others: Array) -> Array:
    """Flag centred responses that lie beyond all ``others`` and that a line foretold."""
    beyond = (responses < others.min()) | (responses > others.max())
    return beyond & (np.abs(responses - line) < LINE_TOLERANCE * np.abs(responses))
