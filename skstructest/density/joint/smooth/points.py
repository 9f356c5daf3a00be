"""Rows as a mixture takes them: values that may have gaps, and the covariates they depend on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skstructest._typing import Array

# Rows with gaps are handled in groups whose matrices hold about this many numbers a component.
GROUP_CELLS = 2**17


class Gaps(NamedTuple):
    """Rows that lack equally many values."""

    rows: Array
    patterns: Array  # each distinct set of missing columns
    pattern_of: Array


@dataclass(frozen=True, eq=False)
class Points:
    """One column of ``values`` and of ``design`` for each row. The first covariate is one."""

    values: Array
    design: Array

    @classmethod
    def plain(cls, values: Array) -> "Points":
        """Return points without covariates."""
        return cls(values, np.ones((1, values.shape[1])))

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, rows: Array | slice) -> "Points":
        values, design = self.values[:, rows], self.design[:, rows]
        return Points(np.ascontiguousarray(values), np.ascontiguousarray(design))

    @cached_property
    def missing(self) -> Array:
        """Where the gaps are."""
        return np.isnan(self.values)

    @cached_property
    def complete(self) -> Array:
        """Whether each row has all its values."""
        return np.asarray(~self.missing.any(axis=0))

    @cached_property
    def filled(self) -> Array:
        """The values, with zeros in the gaps."""
        return np.where(self.missing, 0, self.values) if self.gaps else self.values

    @cached_property
    def dimensions(self) -> Array | int:
        """How many values each row has."""
        return len(self.values) - (self.missing.sum(axis=0) if self.gaps else 0)

    @cached_property
    def observed(self) -> float:
        """The share of the pairs of values in a row that are both present."""
        present, d = np.asarray(self.dimensions), len(self.values)
        return float(np.mean(present * (present - 1))) / (d * (d - 1)) if d > 1 else 1.0

    @cached_property
    def effort(self) -> float:
        """The work of fitting a row, in values. Each pattern of gaps adds a matrix to invert."""
        inverted = sum(gaps.patterns.size * gaps.patterns.shape[1] for gaps in self.gaps)
        return len(self.values) + inverted / len(self)

    @cached_property
    def gaps(self) -> list[Gaps]:
        """The rows with gaps, grouped so that each group is one batch of linear algebra."""
        if not self.missing.any():
            return []
        groups, lacking = [], self.missing.sum(axis=0)
        for size in np.unique(lacking[lacking > 0]):
            alike = np.flatnonzero(lacking == size)
            for rows in np.array_split(
                alike, min(1 + len(alike) * size**2 // GROUP_CELLS, len(alike))
            ):
                columns = np.nonzero(self.missing[:, rows].T)[1].reshape(len(rows), size)
                patterns, pattern_of = np.unique(columns, axis=0, return_inverse=True)
                groups.append(Gaps(rows, patterns, pattern_of.ravel()))
        return groups
