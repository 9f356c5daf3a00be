"""Rows as a mixture takes them: values that may have gaps, and the covariates they depend on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.utils import gen_batches

from skstructest._typing import Array

# Rows with gaps are handled in groups whose matrices hold about this many numbers a component.
GROUP_CELLS = 2**17
# Rows are scored in batches that hold this many numbers, and so stay in the cache.
BATCH_CELLS, LEAST_BATCH = 2**17, 256

Batch: TypeAlias = tuple[Array | slice, "Points"]


class Gaps(NamedTuple):
    """Rows that lack equally many values."""

    rows: Array
    patterns: Array  # a column for each distinct set of missing values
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

    def batches(self, width: int, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        """Yield rows and their points, for work that takes ``width`` numbers a row."""
        if len(self) <= (size := max(cells // width, LEAST_BATCH)):
            yield slice(None), self
            return
        # Rows with like gaps come together, to make few and large groups.
        order = np.lexsort([*self.missing, self.missing.sum(axis=0)]) if self.has_gaps else None
        for run in gen_batches(len(self), size):
            yield (rows := run if order is None else order[run]), self[rows]

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any value is missing."""
        return bool(self.missing.any())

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
        return np.where(self.missing, 0, self.values) if self.has_gaps else self.values

    @cached_property
    def dimensions(self) -> Array | int:
        """How many values each row has."""
        return len(self.values) - (self.missing.sum(axis=0) if self.has_gaps else 0)

    @cached_property
    def observed(self) -> float:
        """The share of the pairs of values in a row that are both present."""
        present, d = np.asarray(self.dimensions), len(self.values)
        return float(np.mean(present * (present - 1))) / (d * (d - 1)) if d > 1 else 1.0

    @cached_property
    def effort(self) -> float:
        """The work of fitting a row, in values. Each pattern of gaps adds a matrix to invert."""
        inverted = sum(gaps.patterns.size * len(gaps.patterns) for gaps in self.gaps)
        return len(self.values) + inverted / len(self)

    @cached_property
    def gaps(self) -> list[Gaps]:
        """The rows with gaps, grouped so that each group is one batch of linear algebra."""
        if not self.has_gaps:
            return []
        lacking = self.missing.sum(axis=0)
        runs: list[Array] = []
        for size in (np.flatnonzero(np.bincount(lacking)[1:]) + 1).tolist():
            alike = np.flatnonzero(lacking == size)
            count = min(1 + len(alike) * size**2 // GROUP_CELLS, len(alike))
            runs += np.array_split(alike, count) if count > 1 else [alike]
        return [self._group(rows) for rows in runs]

    def _group(self, rows: Array) -> Gaps:
        missing = self.missing.T[rows]
        # As strings of bits, patterns compare many times faster than as rows.
        bits = np.ascontiguousarray(np.packbits(missing, axis=1))
        strings = bits.view(f"S{bits.shape[1]}")[:, 0]
        _, firsts, pattern_of = np.unique(strings, return_index=True, return_inverse=True)
        patterns = np.nonzero(missing[firsts])[1].reshape(len(firsts), -1)
        return Gaps(rows, np.ascontiguousarray(patterns.T), pattern_of)
