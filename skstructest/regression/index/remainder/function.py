"""The fitted remainder, as a function of new rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.remainder.coordinates import Coordinates
from skstructest.regression.index.remainder.corrections import Scale
from skstructest.regression.index.remainder.smoother import LocalSmoother
from skstructest.regression.index.sample import HELD_ENTRIES, Workers
from skstructest.regression.index.solver.state import Fit


@record("free index")
class FreeIndex(NamedTuple):
    """An additive index on the working scale, without the columns that the remainder avoids."""

    design: Design
    directions: Array
    level: float

    @classmethod
    def of(cls, fit: Fit, barred: Collection[int]) -> Self:
        """Silence the terms of a fit that read any barred column."""
        sample, directions = fit.sample, fit.directions.copy()
        directions[sample.design.reading(barred)[1]] = 0
        level = sample.weights @ (fit.smooth.values - fit.index[0]) / sample.size
        return cls(replace(sample.design, level_scores={}), directions, float(level))


def free_scores(indices: Sequence[FreeIndex], values: Array) -> Array:
    """Return each free index at the rows, with shape (indices, rows)."""
    return np.vstack([one.design.index(values, one.directions) + one.level for one in indices])


@record("remainder")
@dataclass(frozen=True, eq=False)
class Remainder:
    """The function that is added to each index."""

    coordinates: Coordinates
    smoother: LocalSmoother
    scale: Scale
    indices: tuple[FreeIndex, ...]
    weights: Array  # of the corrections
    column_shares: Array  # in it, of each column of the table

    def __call__(self, values: Array, workers: Workers) -> Array:
        """Return a row of values for each index, and a last of how far it has faded, up to 1."""
        values = self.indices[0].design.scored(values)
        smoothed = self.smoother(self.coordinates.points(values), workers)
        smoothed *= self.coordinates.fade(values)[:, None]
        corrections = self.scale.corrections(free_scores(self.indices, values), smoothed)
        return np.vstack(
            [np.tensordot(self.weights, corrections, 1), 1 - smoothed[:, 0].clip(0, 1)]
        )

    def appended_to(self, X: Any, workers: Workers) -> Any:
        """Return dense or sparse rows with those values as further columns."""
        # Long batches bring many rows to each leaf at once.
        width = X.shape[1] + len(self.coordinates.owners) + 8 * len(self.indices)
        batches = (X[batch] for batch in gen_batches(X.shape[0], HELD_ENTRIES // width + 1))
        if sparse.issparse(X):
            columns = np.hstack([self(batch.toarray().T, workers) for batch in batches])
            return sparse.hstack([X, columns.T], format="csr")
        return np.c_[X, np.hstack([self(batch.T, workers) for batch in batches]).T]
