"""Columns that others determine exactly, such as a copy, a total or a change of units."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil

import numpy as np
from scipy.linalg import qr

from skstructest._numerics.statistics import spaced_rows
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.univariate.column import Column

# A relation is exact to within this share of the column's spread, which allows for float32.
TOLERANCE = 1e-5
# It may fail in this share of the rows, so that a few odd cells do not hide it.
EXCEPTIONS = 0.01
# The search takes this many rows, and this many sets of columns whose gaps differ.
SEARCH_ROWS, MAX_GROUPS = 3000, 10
# Any few rows satisfy some relation. There must be this many more of them than columns.
SPARE_ROWS = 10


@record("total")
@dataclass(frozen=True, eq=False)
class Total:
    """A column that equals a linear function of its terms, in all but a share of the rows."""

    column: int
    law: Column
    terms: Array
    slopes: Array
    intercept: float
    tolerance: float
    exceptions: float
    spellings: Array  # sorted values that recur, whose last digits arithmetic would not give

    def log_chance(self, columns: Array) -> Array:
        """Return the log chance that the relation holds. Where it does not, the law takes over."""
        x = columns[self.column]
        errors, alone = np.abs(self.shortfall(columns)), np.where(x == x, self.law.log_pdf(x), 0)
        alone[errors > self.tolerance] += np.log(self.exceptions)
        return np.where(errors <= self.tolerance, np.log1p(-self.exceptions), alone)

    def record(self, columns: Array) -> tuple[Array, Array]:
        """Return the nearest values that the column could hold, and whether they are exact."""
        x, recording = self._predict(columns), self.law.recording
        rounded = x.round(int(recording.decimals)) + 0.0 if recording.decimals < np.inf else x
        if len(self.spellings):
            nearest = self.spellings[self.spellings[:-1].searchsorted(x - self.tolerance)]
            rounded = np.where(np.abs(nearest - x) <= self.tolerance, nearest, rounded)
        held = recording.limited(rounded)
        return held, np.abs(held - x) <= self.tolerance

    def shortfall(self, columns: Array) -> Array:
        """Return how far the total exceeds what its terms give."""
        return columns[self.column] - self._predict(columns)

    def _predict(self, columns: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.slopes @ columns[self.terms] + self.intercept


def find_totals(columns: Array, weights: Array, laws: dict[int, Column]) -> tuple[Total, ...]:
    """Find the exact relations among the columns that have laws. A total follows its terms."""
    probe, numbers = spaced_rows(columns.shape[1], SEARCH_ROWS), np.array(list(laws), dtype=int)
    columns, weights = columns[:, probe], weights[probe]
    totals: list[Total] = []
    for members in _groups(~np.isnan(columns[numbers])):
        group = np.setdiff1d(numbers[members], [total.column for total in totals])
        if len(group) > 1:
            totals = _search(columns, weights, group, laws) + totals
    return tuple(totals)


def _groups(present: Array) -> Iterator[Array]:
    """Yield sets of columns that share enough complete rows to show a relation.

    The first has the columns with few gaps. A total has a value only where its terms do, so each
    other set has the columns that are present wherever one of the rest is.
    """
    shares, searched = present.mean(axis=1), np.zeros(len(present), dtype=bool)
    rest = (j for j in shares.argsort(kind="stable") if not searched[j])
    around = (present[:, present[j]].all(axis=1) for j in islice(rest, MAX_GROUPS))
    for members in chain([shares > 0.5], around):
        if 1 < members.sum() <= present[members].all(axis=0).sum() - SPARE_ROWS:
            searched |= members
            yield np.flatnonzero(members)


def _search(columns: Array, weights: Array, group: Array, laws: dict[int, Column]) -> list[Total]:
    """Find relations in a group's complete rows, and check each in all the rows that it has."""
    gaps = np.isnan(columns[group])
    rows = columns[group][:, ~gaps.any(axis=0)]
    # An exception alone spans its direction, and so has the greatest leverage.
    _, sizes, directions = np.linalg.svd(_standardise(rows)[0], full_matrices=False)
    leverages = (directions[sizes > TOLERANCE] ** 2).sum(axis=0).round(9)
    typical = rows[:, np.argsort(-leverages, kind="stable")[ceil(EXCEPTIONS * rows.shape[1]) :]]
    standard, means, spreads = _standardise(typical)
    n_values, totals = np.array([len(np.unique(x)) for x in typical]), []
    for own, relation in _solve(standard, n_values, gaps.mean(axis=1)).items():
        j, terms = int(group[own]), np.flatnonzero(relation)
        slopes = relation[terms] * (spreads[own] / spreads[terms])
        intercept, tolerance = means[own] - slopes @ means[terms], TOLERANCE * spreads[own]
        errors = np.abs(slopes @ columns[group[terms]] + intercept - columns[j])
        known = ~np.isnan(errors)
        n = np.count_nonzero(known)
        fails = n * np.average(errors[known] > tolerance, weights=weights[known])
        # Where its terms are missing, a total depends on nothing. That must be the rarer case.
        if fails < ceil(EXCEPTIONS * n) + 0.5 and 2 * n >= np.count_nonzero(~gaps[own]):
            share = (fails + 0.5) / (n + 1)
            total = j, laws[j], group[terms], slopes, intercept, tolerance, share
            totals.append(Total(*total, np.empty(0)))
    return totals


def _solve(standard: Array, n_values: Array, gaps: Array) -> dict[int, Array]:
    """Solve each null direction for its largest member, and return that member's slopes."""
    varied = np.flatnonzero(n_values > 1)
    axes, sizes, _ = np.linalg.svd(standard[varied], full_matrices=False)
    null = np.zeros((np.count_nonzero(sizes < TOLERANCE / 10), len(standard)))
    if not len(null):
        return {}
    null[:, varied] = axes.T[-len(null) :]
    # A column of two values stays a dummy. One of few values is coarsely rounded, and arithmetic
    # would seldom land on them. Among equals, the total is the column with more gaps,
    # from which less can be learnt, and then the later one.
    preference = np.where(n_values > 2, np.linspace(1, 1.001, len(standard)) + gaps, 0.001)
    solved = qr(null * preference * np.sqrt(n_values), mode="r", pivoting=True)[1][: len(null)]
    slopes = -np.linalg.solve(null[:, solved], null)
    slopes[:, solved] = 0
    slopes[np.abs(slopes) < TOLERANCE / 10] = 0
    return {j: relation for j, relation in zip(solved, slopes, strict=True) if n_values[j] > 2}


def _standardise(rows: Array) -> tuple[Array, Array, Array]:
    """Return centred rows of unit length, with the means and the standard deviations."""
    sizes = np.maximum(np.abs(rows).max(axis=1), np.finfo(float).tiny)
    scaled = rows / sizes[:, None]
    means, spreads = scaled.mean(axis=1), np.where(np.ptp(scaled, axis=1), scaled.std(axis=1), 1)
    standard = (scaled - means[:, None]) / spreads[:, None] / np.sqrt(rows.shape[1])
    return standard, means * sizes, spreads * sizes
