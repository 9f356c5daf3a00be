"""The fitted remainder, as a function of new rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skstructest._parallel import Workers
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.remainder.coordinates import RANGE, Coordinates
from skstructest.regression.index.remainder.corrections import TargetScale
from skstructest.regression.index.remainder.smoother import LocalSmoother
from skstructest.regression.index.sample import HELD_ENTRIES
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.basis import Reader

# However smooth it is, the remainder falls by a factor of e within this share of a column's range
# beyond its end.
FADE = 0.25


@record("partial index")
class PartialIndex(NamedTuple):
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


def partial_scores(indices: Sequence[PartialIndex], reader: Reader) -> Array:
    """Return each partial index at the rows, with shape (indices, rows)."""
    return np.vstack([one.design.index(reader, one.directions) + one.level for one in indices])


@record("remainder")
@dataclass(frozen=True, eq=False)
class Remainder:
    """The function that is added to each index."""

    coordinates: Coordinates
    smoother: LocalSmoother
    scale: TargetScale
    indices: tuple[PartialIndex, ...]
    weights: Array  # of the corrections
    unexplained: float  # the share of the held-out deviance that it leaves
    column_shares: Array  # in it, of each column of the table

    def __call__(self, values: Array, workers: Workers) -> Array:
        """Return its values, in a row for each index. One more row runs from 0 to 1 as it fades."""
        values = self.indices[0].design.scored(values)
        smoothed = self.smoother(self.coordinates.points(values), workers)
        smoothed *= self._trust(self.coordinates.excess(values))[:, None]
        corrections = self.scale.corrections(partial_scores(self.indices, Reader(values)), smoothed)
        return np.vstack(
            [np.tensordot(self.weights, corrections, 1), 1 - smoothed[:, 0].clip(0, 1)]
        )

    def _trust(self, excess: Array) -> Array:
        """Return the share of the value at the data's edge that holds so far beyond it.

        That value is shrunk by the variance of its change on the way, as the kernels give it.
        """
        firsts = np.unique(self.coordinates.owners, return_index=True)[1]
        # Both variances are over that of the noise.
        signal, change = 1 / self.unexplained - 1, np.zeros(len(excess))
        for kernel in self.smoother.kernels:
            distances = RANGE * np.linalg.norm(excess * kernel.scales[firsts], axis=1)
            change += 2 * (kernel.amplitude - kernel.at(distances, kernel.decays(distances)))
        return np.exp(-np.sum((excess / FADE) ** 2, axis=1)) * signal / (signal + change)

    def appended_to(self, X: Any, workers: Workers) -> Any:
        """Return dense or sparse rows with those values as further columns."""
        # Long batches bring many rows to each leaf at once.
        width = X.shape[1] + len(self.coordinates.owners) + 8 * len(self.indices)
        batches = (X[batch] for batch in gen_batches(X.shape[0], HELD_ENTRIES // width + 1))
        if sparse.issparse(X):
            columns = np.hstack([self(batch.toarray().T, workers) for batch in batches])
            return sparse.hstack([X, columns.T], format="csr")
        return np.c_[X, np.hstack([self(batch.T, workers) for batch in batches]).T]
