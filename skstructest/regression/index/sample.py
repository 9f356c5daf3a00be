"""The training rows in the form that the solver reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skstructest._numerics.statistics import effective_size, spaced_rows
from skstructest._parallel import Result, Workers
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.terms.basis import Reader

# Entries of the design matrix whose functions are kept, and that are made at a time.
HELD_ENTRIES, BATCH_ENTRIES = 2**23, 2**19
# A worker gets this many entries at once.
TASK_ENTRIES = 2**22
# Rows whose temporaries stay in the cache.
RUN_ROWS = 2**14
# Rows enough to show whether ties share their residuals.
TIE_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows, sorted by their response."""

    values: Array  # (columns, rows)
    y: Array
    weights: Array  # they add up to the effective number of observations
    counts: Array  # the observations that share each weight
    groups: Array | None
    design: Design
    workers: Workers
    # 1 for each column that the index must never fall with, and -1 where it must never rise.
    signs: dict[int, int] = field(default_factory=dict)
    # If the user's weights are relative and unequal: each given row's place here, and its weight.
    exposures: tuple[Array, Array] | None = None
    kept: Reader | None = None  # the functions evaluated so far

    @property
    def size(self) -> float:
        """The effective number of observations."""
        return float(self.weights.sum())

    @cached_property
    def votes(self) -> Array | float:
        """Factors that hold each of n rows to 2 / sqrt(n) of the weight, in measuring the noise.

        A fit passes through a very heavy row, whose residual then says nothing of the others'.
        """
        share = 2 / np.sqrt(len(self.y))
        if self.weights.max() <= share * self.size:
            return 1.0
        # The limit that would hold if just the heavier rows were cut down to it.
        lighter, room = np.sort(self.weights).cumsum()[::-1], 1 - share * np.arange(len(self.y))
        return np.minimum(np.min(share * lighter[room > 0] / room[room > 0]) / self.weights, 1)

    @cached_property
    def constraints(self) -> Array:
        """Rows whose products with a direction must not be negative."""
        rises = [sign * self.design.rises(j, len(self.values)) for j, sign in self.signs.items()]
        return np.vstack([np.empty((0, self.design.width)), *rises])

    @cached_property
    def batches(self) -> list[slice]:
        """Runs of rows, whose part of the design matrix is small."""
        width = max(self.design.width, 1)
        return list(gen_batches(len(self.y), min(max(BATCH_ENTRIES // width, width), 2**16)))

    @property
    def is_short(self) -> bool:
        """Whether the design's functions can be kept at every row."""
        return len(self.y) * self.design.width <= HELD_ENTRIES and len(self.y) <= 2**16

    def keeping(self) -> Self:
        """Return a sample that evaluates each function once, for every design that has it."""
        return replace(self, kept=Reader(self.values))

    def reader(self, rows: Array | slice | None = None) -> Reader:
        """Return a reader of some rows, or of all."""
        if self.kept is None or self.kept.values is not self.values or not self.is_short:
            return Reader(self.values if rows is None else self.values[:, rows])
        return self.kept if rows is None else self.kept.take(rows)

    def matrix(self, batch: slice | None = None) -> Array:
        """Return the design matrix of a batch, or of all rows."""
        return self.design.matrix(self.reader(batch))

    def over_batches(self, function: Callable[..., Result], *shared: Any) -> list[Result]:
        """Return ``function(batch, self, *shared)`` for each batch."""
        per_task = ceil(TASK_ENTRIES / BATCH_ENTRIES)
        return self.workers.map(function, self.batches, self, *shared, per_task=per_task)

    def over_classes(
        self, function: Callable[..., Result], *columns: Iterable[Any]
    ) -> list[Result]:
        """Return the function of each class's entry in the columns, for fits as large as this."""
        per_task = ceil(TASK_ENTRIES / len(self.y) / (self.design.width + 1))
        return self.workers.map(
            partial(_call, function), zip(*columns, strict=True), per_task=per_task
        )

    def over_runs(self, function: Callable[..., Result], *shared: Any) -> list[Result]:
        """Do the same for work that makes no design matrix, which threads would only slow."""
        return [function(run, self, *shared) for run in gen_batches(len(self.y), RUN_ROWS)]

    def index(self, directions: Array) -> Array:
        """Return the value of each index at the rows."""
        if self.is_short:
            return self.design.index(self.reader(), directions)
        return np.hstack(self.over_runs(_index, directions))

    def group_sums(self, terms: Array, batch: slice = slice(None)) -> Array:
        """Add up terms within each group. Without groups, rows are independent observations."""
        if self.groups is None:
            return terms / np.sqrt(self.counts[batch])
        members = self.groups[batch]
        places = members, np.arange(len(members))
        shape = self.groups.max() + 1, len(members)
        return (sparse.csr_array((np.ones(len(members)), places), shape) @ terms.T).T

    @cached_property
    def ties(self) -> tuple[Array, sparse.csc_array, Array]:
        """Some rows, a mark of those at each value of each tied number, and each one's first."""
        rows, marks = spaced_rows(len(self.y), TIE_ROWS), []
        # With one column there is no other source of misfit, and a dummy's line fits both values.
        for x in self.values[:, rows][self.design.linear.positions] if len(self.values) > 1 else ():
            distinct, places = np.unique(x, return_inverse=True)
            if 2 < len(distinct) < len(rows):
                marks.append(places)
        starts = np.cumsum([0, *(places.max() + 1 for places in marks)])
        places = (np.reshape(marks, (-1, len(rows))) + starts[:-1, None]).T.ravel().astype(np.intp)
        pointers = len(marks) * np.arange(len(rows) + 1)
        matrix = sparse.csc_array((np.ones(len(places)), places, pointers), (starts[-1], len(rows)))
        return rows, matrix, starts[:-1]

    def collect(self, weights: Array) -> Array:
        """Return the design's functions summed under each row of ``weights``."""
        if self.is_short:
            return self.design.collect(self.reader(), weights)
        return np.sum(self.over_runs(_collect, weights), axis=0)

    def thin(self, most: int) -> Self:
        """Keep rows that are evenly spaced in the response."""
        return self if len(self.y) <= most else self.take(spaced_rows(len(self.y), most))

    def take(self, rows: Array, chances: Array | None = None) -> Self:
        """Keep some rows. Given their chances of being kept, they stand for all the others."""
        weights, counts = self.weights[rows], self.counts[rows]
        if chances is None:
            weights = weights * (effective_size(weights, counts) / weights.sum())
        else:
            weights, counts = weights / chances, counts / chances
        groups = None if self.groups is None else self.groups[rows]
        # Rows that stand for others are used once, so they borrow the functions of all.
        reader = Reader(self.values[:, rows]) if chances is None else self.reader(rows)
        return replace(
            self,
            values=reader.values,
            y=self.y[rows],
            weights=weights,
            counts=counts,
            groups=groups,
            exposures=None,
            kept=None if self.kept is None else reader,
        )

    @cached_property
    def stand_ins(self) -> tuple[Array, Array] | None:
        """Rows enough to show the curvature of the loss, and their chances; None if all are needed.

        A row is kept in proportion to its weight, and to how unusual its numbers or levels are.
        """
        most = int(np.clip(HELD_ENTRIES / 2 / (self.design.width + 1), 2**14, 2**16))
        if len(self.y) <= 2 * most:
            return None
        chances = self.weights * np.concatenate(self.over_runs(_remoteness))
        chances = np.minimum(chances * (most / chances.sum()), 1)
        rows = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
        return rows, chances[rows]


def thin_alike(samples: list[Sample], most: int) -> list[Sample]:
    """Thin each class's sample. Those that shared their values still do."""
    first = samples[0].thin(most)
    shared: dict[str, Any] = {"values": first.values, "kept": first.kept}
    others = (
        replace(one.thin(most), **shared if one.values is samples[0].values else {})
        for one in samples[1:]
    )
    return [first, *others]


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)


def _remoteness(batch: slice, sample: Sample) -> Array:
    reader = sample.reader(batch)
    return np.sum(np.broadcast_arrays(*(t.remoteness(reader) for t in sample.design.terms)), axis=0)


def _collect(batch: slice, sample: Sample, weights: Array) -> Array:
    return sample.design.collect(sample.reader(batch), weights[:, batch])


def _index(batch: slice, sample: Sample, directions: Array) -> Array:
    return sample.design.index(sample.reader(batch), directions)
