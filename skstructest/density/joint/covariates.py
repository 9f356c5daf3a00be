"""Turn levels into the few covariates on which the smooth values depend."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skstructest._typing import Array
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.mixture import draw, normalise

# Each covariate needs this many rows, and costs time with the square of their number.
ROWS_PER_COVARIATE, MAX_COVARIATES = 12, 24
# With this many rows for each slope, a covariate is kept even if it shifts no mean and no spread.
ROWS_PER_IDLE_SLOPE = 200


@dataclass(frozen=True, eq=False)
class Covariates:
    """For each covariate, the column of levels that it reads, and its value at each level."""

    columns: Array
    scores: tuple[Array, ...]

    def design(self, table: Array) -> Array:
        """Return a constant and the covariates, for rows without gaps in those columns."""
        design = np.ones((1 + len(self.columns), table.shape[1]))
        for out, column, scores in zip(design[1:], self.columns, self.scores, strict=True):
            out[:] = scores[table[column]]
        return design


def fit_covariates(
    table: Array, sizes: Array, smooth: Array, rng: np.random.Generator
) -> tuple[Covariates, Array]:
    """Score each column's levels along its canonical directions, and keep those above the noise.

    Also return the table, with each gap filled by a level that suits the row's smooth values.
    """
    (d, n), table, found = smooth.shape, table.copy(), []
    responses = _responses(smooth) if len(table) else smooth
    for column, (x, size) in enumerate(zip(table, sizes, strict=True)):
        present = x != GAP
        rows = np.bincount(x[present], minlength=size)
        if np.count_nonzero(rows) < 2:
            continue
        sums = np.array([np.bincount(x[present], y[present], size) for y in responses])
        means = sums / np.maximum(rows, 1) - sums.sum(axis=1, keepdims=True) / rows.sum()
        axes, sizes_, _ = np.linalg.svd(means * np.sqrt(rows), full_matrices=False)
        free = np.count_nonzero(rows) - 1
        axes, strengths = axes.T[:free], sizes_[:free] ** 2
        noise = (np.sqrt(free) + np.sqrt(len(responses))) ** 2
        # A rare level's mean is mostly noise, and shrinks as Stein's rule would have it.
        centres = (
            axes @ means * (rows / (rows + rows.sum() / np.maximum(strengths - free, 1)[:, None]))
        )
        for strength, scores in zip(strengths, centres, strict=True):
            if (spread := np.sqrt(scores**2 @ rows / rows.sum())) > 1e-6:
                found.append((round(strength / noise, 6), column, scores / spread))
        if not present.all():
            within = np.maximum(1 - strengths / n, 0.01)[:, None, None]
            misses = ((axes @ responses[:, ~present])[:, None] - centres[..., None]) ** 2 / within
            odds = normalise(-misses.sum(axis=0) / 2)[0] * rows[:, None]
            x[~present] = draw(odds, rng.random(odds.shape[1]))
    found.sort(key=lambda one: -one[0])
    useful = max(sum(one[0] > 1 for one in found), n // (ROWS_PER_IDLE_SLOPE * d))
    found = found[: min(useful, n // ROWS_PER_COVARIATE, MAX_COVARIATES)]
    return Covariates(
        np.array([one[1] for one in found], dtype=int), tuple(one[2] for one in found)
    ), table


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
