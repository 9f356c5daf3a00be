"""How much evidence each row is. Equal rows are merged, and no count is forgotten."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skstructest._numerics.statistics import effective_size
from skstructest._table.copies import independent_counts
from skstructest._table.frequencies import are_frequencies
from skstructest._typing import Array
from skstructest._validation import check_option, check_weights

WEIGHT_TYPES = ("auto", "frequency", "relative")


class Rows(NamedTuple):
    """The distinct rows that have weight, sorted by their first column, then their second..."""

    first: Array  # where each stands in the table
    weights: Array  # scaled so that their sum is the effective number of observations
    counts: Array  # the independent observations that share each weight
    # If the given weights are relative and unequal: each given row's place here, and its weight.
    exposures: tuple[Array, Array] | None = None
    groups: Array | None = None  # if given, the code of the person whose row each is

    @property
    def size(self) -> float:
        """The effective number of observations."""
        return float(self.weights.sum())

    @property
    def n_independent(self) -> float:
        """The effective number of groups, or else of observations."""
        if self.groups is None:
            return self.size
        return effective_size(np.bincount(self.groups, self.weights))

    def bootstrapped(self, rng: np.random.Generator) -> "Rows":
        """Reweigh the observations at random, by Rubin's Bayesian bootstrap."""
        weights = self.weights * rng.gamma(self.counts) / self.counts
        return self._replace(weights=weights * (self.size / weights.sum()))

    def take(self, rows: Array) -> "Rows":
        """Keep some rows, without their exposures."""
        groups = None if self.groups is None else self.groups[rows]
        return Rows(self.first[rows], self.weights[rows], self.counts[rows], groups=groups)


def count_rows(
    columns: Sequence[Array] | Array,
    sample_weight: ArrayLike | None,
    weight_type: str = "auto",
    categories: Collection[int] = (),
    groups: Array | None = None,
) -> Rows:
    """Merge equal rows of a table, given as a sequence of its columns, and weigh them.

    Weights are relative, unless they are the counts of a frequency table. Rows of different groups
    stay apart.
    """
    if groups is not None:
        rows = count_rows(
            [*columns, groups], sample_weight, weight_type, [*categories, len(columns)]
        )
        return rows._replace(groups=groups[rows.first])
    check_option("weight_type", weight_type, WEIGHT_TYPES)
    given = check_weights(sample_weight, len(columns[0]))
    order, starts = sort_rows(columns, None if given is None else np.flatnonzero(given))
    exposures = None
    if given is None:
        weights = counts = np.diff(starts, append=len(order)).astype(float)
    else:
        given = given[order]
        relative = given / given.max()
        weights = np.add.reduceat(relative, starts)
        used = (x[order] for x in columns)
        if are_frequencies(used, given, len(starts), weight_type, categories):
            counts = np.add.reduceat(given, starts)
        else:
            places = np.arange(len(starts)).repeat(np.diff(starts, append=len(order)))
            counts = 1 / np.add.reduceat((relative / weights[places]) ** 2, starts)
            exposures = (places, given[np.lexsort((given, places))]) if np.ptp(given) else None
    first = order[starts]
    if weight_type != "frequency" and counts.max() > 1:
        # Levels often go together, so that their agreeing is no sign of a copy.
        measured = [x[first] for j, x in enumerate(columns) if j not in categories]
        counts = independent_counts(measured, counts)
    weights = weights * (effective_size(weights, counts) / weights.sum())
    return Rows(first, weights, counts, exposures)


def sort_rows(columns: Sequence[Array] | Array, rows: Array | None = None) -> tuple[Array, Array]:
    """Sort all rows or some; return their order, and where each run of equal rows starts."""
    order = np.arange(len(columns[0])) if rows is None else rows.copy()
    is_start = np.arange(len(order)) == 0
    # Each column only sorts the rows that the earlier ones left tied.
    for column in columns:
        tied = np.flatnonzero(~(is_start & np.append(is_start[1:], True)))
        if not len(tied):
            break
        values, runs = column[order[tied]], np.cumsum(is_start[tied])
        moves = np.argsort(values)
        if runs[-1] > 1:
            # Narrow integers have a radix sort.
            keys = runs.astype(np.min_scalar_type(runs[-1]))[moves]
            moves = moves[np.argsort(keys, kind="stable")]
        order[tied], values = order[tied][moves], values[moves]
        is_start[tied[1:]] |= (values[1:] != values[:-1]) & ~np.isnan(values[:-1])
    return order, np.flatnonzero(is_start)
