"""Tell copies of a measurement, as a bootstrap makes, from rows that are equal by chance."""

from collections.abc import Sequence

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# Equal rows are as likely copies as not where one row in this many would have a twin by chance.
# It is large because, in doubt, they count, and dependent columns make more twins than this allows.
ROWS_PER_TWIN = 1000
# Copying multiplies all rows much alike. A row repeated more than this share of the others are,
# such as a row of zeros, holds further observations.
COPIED_SHARE = 0.99
# Rows enough to measure how often two agree.
PROBE_ROWS = 5000
# A lattice is sought among this many of the smallest gaps, each a whole number of steps to within
# this share of one.
PROBE_GAPS, STEP_TOLERANCE = 12, 0.02


def independent_counts(columns: Sequence[Array], counts: Array) -> Array:
    """Return the observations behind each distinct row, given how often it occurs."""
    copies = np.quantile(counts, COPIED_SHARE, method="lower")
    if copies <= 1:
        return counts
    probe = spaced_rows(len(counts), PROBE_ROWS)
    twins = len(counts) * np.prod([_chance_of_agreeing(column[probe]) for column in columns])
    return np.maximum(counts / copies ** (1 / (1 + (ROWS_PER_TWIN * twins) ** 4)), 1)


def _chance_of_agreeing(column: Array) -> float:
    """Return the chance that two different rows are recorded alike in a column."""
    values, ties = np.unique(column, return_counts=True)
    gaps = np.sort(np.diff(values[~np.isnan(values)].astype(float)))
    if not len(gaps):
        return 1.0
    seen = ties @ (ties - 1) / len(column) / (len(column) - 1)
    # Where no two agree, the step of their lattice beside their spacing says how often they would.
    steps = gaps[0] / np.arange(1, ROWS_PER_TWIN)
    with np.errstate(all="ignore"):
        multiples = gaps[:PROBE_GAPS, None] / steps
        fits = (np.abs(multiples - multiples.round()) < STEP_TOLERANCE).all(axis=0)
    step = steps[fits.argmax()] if fits.any() else 0
    return float(max(seen, step / np.median(gaps) / len(values)))
