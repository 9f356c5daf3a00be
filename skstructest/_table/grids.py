"""The grids that values are rounded to: their steps, their cells, and the blur of arithmetic.

Every function takes sorted, distinct values.
"""

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# Gaps count as one step up to this ratio: above the 1.71 of logged counts, and below the 2 of a
# skipped value. It is irrational, as is the next, so that no whole gaps lie on it.
SAME_STEP = np.sqrt(3.25)
# A value is on a grid within this share of a step, which allows for thirds printed as 0.33.
ON_GRID = np.exp(-3)
# The share of the votes that a column's grid must hold. A few strays do not change how it is read.
QUORUM = 0.9
# A grid is not found if even its closest values are this many steps apart.
MOST_STEPS = 1000
# Whole counts must not lie on a boundary, where a rounding error would decide.
MARGIN = 1 + 1e-9
# Values differ only by arithmetic if they span less than this share of the column's range...
BLUR = 1e-6
# ...and less than this share of the gaps on both sides of them.
ISOLATION = 1e-3
# Recorded numbers seldom have more decimals than this, and single precision cannot show more.
MOST_DECIMALS = 8
# Values enough to show how a column is written.
PROBES = 64


def join_blurred(values: Array) -> tuple[Array, Array] | None:
    """Find any runs that stand for one value each; return where all runs start, and the values."""
    if len(values) < 2:
        return None
    if values[-1] - values[0] <= 32 * np.spacing(max(-values[0], values[-1])):
        return np.zeros(1, dtype=np.intp), values[[len(values) // 2]]
    # A few codes for missing data must not set the range, and whole units are never blur.
    trim = min(5, len(values) // 4)
    widest = min(BLUR * (values[-1 - trim] - values[trim]), 0.5)
    gaps = values[1:] - values[:-1]
    tiny = ISOLATION * gaps
    # A run is followed from the wide gap before it, or back from the one after it.
    firsts, lasts = np.flatnonzero(gaps[1:] < tiny[:-1]), np.flatnonzero(gaps[:-1] < tiny[1:])
    ahead = values.searchsorted(values[firsts + 1] + np.minimum(tiny[firsts], widest), "right") - 1
    behind = values.searchsorted(values[lasts + 1] - np.minimum(tiny[lasts + 1], widest))
    firsts, lasts = np.append(firsts + 1, behind), np.append(ahead, lasts + 1)
    before = np.where(firsts > 0, tiny[firsts - 1], np.inf)
    after = np.where(lasts < len(gaps), tiny.take(lasts, mode="clip"), np.inf)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        shares = (values[lasts] - values[firsts]) / np.minimum(before, after)
    isolated = (shares < 1) & (lasts > firsts)
    firsts, lasts, shares = firsts[isolated], lasts[isolated], shares[isolated]
    # Among many exact values, a few pairs and triples are barely this close by chance.
    is_chance = (lasts - firsts < 3) & (shares * ISOLATION * len(values) > 0.005)
    if len(firsts) <= 20 * ISOLATION * len(values) and is_chance.all():
        return None
    depth = np.bincount(firsts, minlength=len(values)) - np.bincount(lasts, minlength=len(values))
    starts = np.flatnonzero(np.append(True, depth.cumsum()[:-1] == 0))
    lows, highs = values[starts], values[np.append(starts[1:], len(values)) - 1]
    centres = lows + (highs - lows) / 2
    return starts, np.where(np.abs(centres) <= highs - lows, 0, centres)


def count_decimals(values: Array) -> float:
    """Return the decimals that nearly all values are written with, or infinity."""
    scaled = values[spaced_rows(len(values), PROBES)].clip(-(2.0**53), 2.0**53)
    scaled = scaled * 10.0 ** np.arange(MOST_DECIMALS + 1)[:, None]
    error = np.minimum(2 * np.finfo(np.float32).eps * np.abs(scaled), 1e-3)
    written = (np.abs(scaled - scaled.round()) <= error).mean(axis=1) > 0.95
    # Values that merely crowd around a round number, as seconds do around noon, would merge there.
    written &= 2 * np.count_nonzero(np.diff(scaled.round()), axis=1) >= np.count_nonzero(
        np.diff(scaled[0])
    )
    return float(written.argmax()) if written.any() else np.inf


def is_evenly_spaced(values: Array) -> bool:
    """Tell whether most gaps are alike, as those of years are. That shows a grid without ties."""
    if len(values) < 2:
        return False
    rows = spaced_rows(len(values) - 1, PROBES)
    gaps = np.sort(values[rows + 1] - values[rows])
    usual = gaps[len(gaps) // 2]
    # The usual gap is like itself, and one more may be chance.
    alike = int(np.count_nonzero(np.abs(gaps - usual) < ON_GRID / 5 * usual))
    return alike > max(len(gaps) / 2, 2)


def even_grid(values: Array, votes: Array, quorum: float) -> tuple[float, float]:
    """Return the step and a point of the coarsest even grid that holds a share of the votes.

    The step is zero if there is none.
    """
    if len(values) < 2:
        return 0.0, 0.0
    ranked = -np.sort(-votes)
    gaps = np.diff(values)
    ordered = np.sort(gaps)
    # The gaps between the commonest values reach across any strays.
    least_votes = ranked.take([1, 3, 15, 63], mode="clip") / MARGIN
    trials = {np.diff(values[votes > least]).min() for least in least_votes}
    trials |= {_common_divisor(ordered[:12]), *ordered[len(gaps) * np.array([0, 1, 5, 10]) // 20]}
    # One value is on every grid, so it may not outvote the rest.
    votes = np.minimum(votes, ranked[1])
    pairs, needed = votes[:-1] + votes[1:], quorum * votes.sum() * MARGIN
    for trial in sorted(trials, reverse=True):
        with np.errstate(over="ignore", invalid="ignore"):
            multiples = (gaps / trial).round()
            whole = (np.abs(gaps / trial - multiples) < ON_GRID) & (multiples < MOST_STEPS)
        single = whole & (multiples == 1)
        origin = values[(pairs * single).argmax() if single.any() else votes.argmax()]
        if trial < MOST_STEPS * np.spacing(abs(origin)):
            break  # that is the grid of floating point
        # Many gaps together correct for printing, unless strays are among them.
        refined = gaps[whole].sum() / multiples[whole].sum() if multiples[whole].any() else trial
        for step in (trial, refined) if abs(refined / trial - 1) > ISOLATION else (refined,):
            if votes[on_grid(values, votes, step, origin)].sum() > needed:
                return float(step), float(origin)
    return 0.0, 0.0


def _common_divisor(gaps: Array) -> float:
    """Return the step of a sparse grid from its smallest gaps, or else the smallest gap."""
    steps = gaps[0] / np.arange(1, MOST_STEPS)
    with np.errstate(all="ignore"):
        multiples = gaps[:, None] / steps
        return steps[(np.abs(multiples - multiples.round()) < ON_GRID / 5).all(axis=0).argmax()]


def on_grid(values: Array, votes: Array, step: float, origin: float) -> Array:
    """Mark the value with the most votes at each point of a grid."""
    with np.errstate(over="ignore", invalid="ignore"):
        places = (values - origin) / step
        points = places.round()
        marks = np.abs(places - points) < ON_GRID
    near = np.flatnonzero(marks)
    if (points[near[1:]] == points[near[:-1]]).any():
        near = near[np.lexsort((-votes[near], points[near]))]
        marks[near[1:][points[near[1:]] == points[near[:-1]]]] = False
    return marks


def through(values: Array, step: float, origin: float) -> tuple[float, float]:
    """Correct a grid whose points were rounded in printing, by a line through all of them."""
    places = ((values - origin) / step).round()
    misses = (values - origin) / step - places
    if len(values) < 3 or np.abs(misses).max() < ISOLATION:
        return step, origin
    reach = np.abs(places).max() + 1  # whose square could overflow
    slope, shift = np.polyfit(places / reach, misses, 1)
    return float(step * (1 + slope / reach)), float(origin + step * shift)


def local_steps(values: Array) -> tuple[Array, Array]:
    """Return each value's step on a grid that may widen, and whether both its gaps are one step."""
    gaps = np.diff(values)
    steps = np.minimum(gaps[:-1], gaps[1:])
    regular = np.maximum(gaps[:-1], gaps[1:]) < SAME_STEP * steps
    # An end has one gap, which is a skip if its neighbour's other gap says so.
    ends = np.where(regular[[0, -1]], gaps[[0, -1]], steps[[0, -1]])
    return np.r_[ends[0], steps, ends[1]], np.r_[regular[0], regular, regular[-1]]


def adjacent(values: Array, steps: Array) -> Array:
    """Mark the gaps that are a single step."""
    return np.diff(values) < SAME_STEP * np.minimum(steps[:-1], steps[1:])


def cells(values: Array, steps: Array) -> tuple[Array, Array]:
    """Return the ends of each value's cell: halfway to a neighbour, or half a step."""
    lows, highs = values - steps / 2, values + steps / 2
    middles = values[:-1] + np.diff(values) / 2
    meet = adjacent(values, steps) | (highs[:-1] > lows[1:])
    lows[1:][meet] = highs[:-1][meet] = middles[meet]
    return lows, highs
