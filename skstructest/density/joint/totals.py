"""Columns that others determine exactly, such as a copy, a total or a change of units."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array

# A relation is exact to within this share of the column's spread, which allows for float32.
TOLERANCE = 1e-5
# It may fail in this share of the rows, so that a few odd cells do not hide it.
EXCEPTIONS = 0.01
SEARCH_ROWS = 3000
# Any few rows satisfy some relation. There must be this many more of them than columns.
SPARE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Total:
    """A column that equals a linear function of its terms, in all but a share of the rows."""

    column: int
    terms: Array
    slopes: Array
    intercept: float
    tolerance: float
    exceptions: float

    def predict(self, columns: Array) -> Array:
        """Return the value that the terms imply, or NaN if one is missing."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.slopes @ columns[self.terms] + self.intercept

    def log_chance(self, columns: Array, alone: Array) -> Array:
        """Return the log chance that the relation holds; where it cannot, use the scores ``alone``."""
        errors = np.abs(self.predict(columns) - columns[self.column])
        holds, fails = errors <= self.tolerance, errors > self.tolerance
        return np.where(holds, np.log1p(-self.exceptions), alone + fails * np.log(self.exceptions))


def find_totals(columns: Array, numeric: Array) -> tuple[Total, ...]:
    """Find the null directions of the numeric columns, and solve each for its largest member."""
    candidates = np.flatnonzero(numeric)
    rows = columns[candidates[:, None], spaced_rows(columns.shape[1], SEARCH_ROWS)]
    # A column that is mostly gaps would leave too few complete rows.
    usable = np.isnan(rows).mean(axis=1) < 0.5
    candidates, rows = candidates[usable], rows[usable]
    rows = rows[:, ~np.isnan(rows).any(axis=0)]
    if len(rows) < 2 or rows.shape[1] < len(rows) + SPARE_ROWS:
        return ()
    # An exception alone spans its direction, and so has the greatest leverage.
    _, sizes, directions = np.linalg.svd(_standardise(rows)[0], full_matrices=False)
    leverages = (directions[sizes > TOLERANCE] ** 2).sum(axis=0).round(9)
    typical = rows[
        :, np.argsort(-leverages, kind="stable")[int(np.ceil(EXCEPTIONS * len(leverages))) :]
    ]
    standard, means, spreads = _standardise(typical)
    varied = np.flatnonzero(np.ptp(typical, axis=1) > 0)
    axes, sizes, _ = np.linalg.svd(standard[varied], full_matrices=False)
    null = axes[:, sizes < TOLERANCE / 10].T
    if not len(null):
        return ()
    # A column of two values stays a dummy. Among equals, the later column is the total.
    many = np.array([len(np.unique(x)) > 2 for x in typical[varied]])
    preference = np.where(many, 1 + 1e-3 * np.arange(len(varied)) / len(varied), 1e-3)
    solved = qr(null * preference, mode="r", pivoting=True)[1][: len(null)]
    relations, totals = np.linalg.solve(null[:, solved], null), []
    for j, relation in zip(solved[many[solved]], relations[many[solved]], strict=True):
        used = (np.abs(relation) > TOLERANCE) & ~np.isin(np.arange(len(varied)), solved)
        own, terms = varied[j], varied[used]
        slopes = -relation[used] * spreads[own] / spreads[terms]
        intercept, tolerance = means[own] - slopes @ means[terms], TOLERANCE * spreads[own]
        fails = np.count_nonzero(np.abs(slopes @ rows[terms] + intercept - rows[own]) > tolerance)
        if fails <= np.ceil(EXCEPTIONS * rows.shape[1]):
            share = (fails + 0.5) / (rows.shape[1] + 1)
            totals.append(
                Total(int(candidates[own]), candidates[terms], slopes, intercept, tolerance, share)
            )
    return tuple(totals)


def _standardise(rows: Array) -> tuple[Array, Array, Array]:
    """Return centred rows of unit length, with the means and the standard deviations."""
    sizes = np.maximum(np.abs(rows).max(axis=1), np.finfo(float).tiny)
    scaled = rows / sizes[:, None]
    means, spreads = (
        scaled.mean(axis=1),
        np.where(np.ptp(scaled, axis=1) > 0, scaled.std(axis=1), 1),
    )
    standard = (scaled - means[:, None]) / spreads[:, None] / np.sqrt(rows.shape[1])
    return standard, means * sizes, spreads * sizes
