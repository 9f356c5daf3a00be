"""Turn levels into the few covariates on which the smooth values depend."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skstructest._saved.records import record
from skstructest._typing import Array

# Each covariate needs this many rows, and costs time with the square of their number.
ROWS_PER_COVARIATE, MAX_COVARIATES = 12, 24
# With this many rows for each slope, a covariate is kept even if it shifts no mean and no spread.
ROWS_PER_IDLE_SLOPE = 200


@record("covariates")
@dataclass(frozen=True, eq=False)
class Covariates:
    """For each covariate, the column of levels that it reads, and its value at each level."""

    columns: tuple[int, ...] = ()
    scores: tuple[Array, ...] = ()

    def design(self, table: Array) -> Array:
        """Return a constant and the covariates. A gap gets zero, which is about their mean."""
        design = np.ones((1 + len(self.columns), table.shape[1]))
        for out, column, scores in zip(design[1:], self.columns, self.scores, strict=True):
            out[:] = np.append(scores, 0)[table[column]]
        return design


def fit_covariates(table: Array, sizes: Array, smooth: Array) -> Covariates:
    """Score each column's levels along its canonical directions, and keep those above the noise."""
    if not len(table):
        return Covariates()
    (d, n), responses, found = smooth.shape, _responses(smooth), []
    for column, (x, size) in enumerate(zip(table, sizes, strict=True)):
        rows = np.bincount(x, minlength=size)
        if (free := np.count_nonzero(rows > 1) - 1) < 1:
            continue
        # The largest squared singular value that noise alone would give.
        noise = (np.sqrt(free) + np.sqrt(len(responses))) ** 2
        for strength, scores in zip(*_canonical(x, rows, responses), strict=True):
            if (spread := np.sqrt(scores**2 @ rows / rows.sum())) > 1e-6:
                found.append((round(strength / noise, 6), column, scores / spread))
    found.sort(key=lambda one: -one[0])
    useful = max(sum(one[0] > 1 for one in found), n // (ROWS_PER_IDLE_SLOPE * d))
    found = found[: min(useful, n // ROWS_PER_COVARIATE, MAX_COVARIATES)]
    return Covariates(tuple(one[1] for one in found), tuple(one[2] for one in found))


def _canonical(x: Array, rows: Array, responses: Array) -> tuple[Array, Array]:
    """Return the sum of squares along each direction in which levels differ, and their means."""
    sums = np.array([np.bincount(x, y, len(rows)) for y in responses])
    # The mean of a single row would only predict that row.
    means = (sums / np.maximum(rows, 1) - sums.sum(axis=1, keepdims=True) / len(x)) * (rows > 1)
    axes, sizes, _ = np.linalg.svd(means * np.sqrt(rows), full_matrices=False)
    free = np.count_nonzero(rows > 1) - 1
    axes, strengths = axes.T[:free], sizes[:free] ** 2
    # A rare level's mean is mostly noise, and shrinks as Stein's rule would have it.
    trust = rows / (rows + len(x) / np.maximum(strengths - free, 1)[:, None])
    return strengths, axes @ means * trust


def _responses(smooth: Array) -> Array:
    """Return uncorrelated, standard summaries of where each row lies and how far out."""
    present = ~np.isnan(smooth)
    rows = np.maximum(present.sum(axis=1, keepdims=True), 1)
    scores = np.where(
        present, ndtri(np.minimum(smooth.argsort().argsort() + 0.5, rows - 0.5) / rows), 0
    )
    responses = np.vstack([scores, (np.abs(scores) - np.sqrt(2 / np.pi)) * present])
    responses -= responses.mean(axis=1, keepdims=True)
    _, sizes, directions = np.linalg.svd(responses, full_matrices=False)
    return directions[sizes > 1e-6 * sizes[0]] * np.sqrt(smooth.shape[1])
