"""A log-linear model of one column's levels, which pools the weak evidence of many other columns.

Each level has a score, from correspondence analysis. Its log odds are its score times a weighted
sum of the other columns' scores, as in Goodman's association model.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.smooth.mixture import normalise

ROUNDS = 6
# The model costs the rows times the levels. A column with more levels acts by its counts alone.
SCORED_LEVELS = 256
# The slopes' prior variance stays in this range, and a step moves them this far at most.
VARIANCE_RANGE, LONGEST_STEP = (1e-6, 1.0), 2.0


@record("association")
class Association(NamedTuple):
    """Each level's intercept and score, and the effect of each level of some other columns."""

    intercepts: Array
    scores: Array
    effects: dict[int, Array]  # each ends in a zero, for a gap

    def chances(self, table: Array, levels: Array | None = None) -> Array:
        """Return the chance in each row of one level, or else of every level along a first axis.

        If nothing has an effect, one column of chances stands for all the rows.
        """
        total = sum((own[table[j]] for j, own in self.effects.items()), np.zeros(1))
        chances = normalise(self.intercepts[:, None] + self.scores[:, None] * total)[0]
        return chances if levels is None else np.take_along_axis(chances, levels[None], 0)[0]


def count_pairs(table: Array, sizes: Array, weights: Array) -> sparse.csr_array:
    """Return the weight of the rows at each pair of levels, of any two columns."""
    columns, rows = np.nonzero(table != GAP)
    places = (sizes.cumsum() - sizes)[columns] + table[columns, rows]
    shape = sizes.sum(), len(weights)
    dummies = sparse.csr_array((np.sqrt(weights[rows]), (places, rows)), shape)
    return dummies @ dummies.T


def mutual_information(pairs: sparse.csr_array, sizes: Array) -> Array:
    """Return the nats that each pair of columns tells of each other, less what chance gives."""
    starts, owners = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
    members = sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))
    terms = sparse.csr_array(
        (xlogy(pairs.data, pairs.data), pairs.indices, pairs.indptr), pairs.shape
    )
    margins, cells = (pairs @ members).toarray(), (terms @ members).toarray()
    totals, sides, cells = (
        np.add.reduceat(one, starts) for one in (margins, xlogy(margins, margins), cells)
    )
    nats = cells + xlogy(totals, totals) - sides - sides.T
    free = np.add.reduceat(pairs.diagonal() > 0, starts) - 1.0
    # Dummies are often exactly as strong as each other: rounding error must not rank them.
    return np.round(nats - np.minimum(np.outer(free, free), nats) / 2, 4)


def score_levels(pairs: sparse.csr_array, sizes: Array) -> list[Array]:
    """Score each column's levels along its first axis of correspondence with all the others."""
    scores, is_scored = [np.zeros(size + 1) for size in sizes], sizes <= SCORED_LEVELS
    dense = pairs[is_scored.repeat(sizes)][:, is_scored.repeat(sizes)].toarray()
    ends, totals = sizes[is_scored].cumsum(), dense.diagonal()
    # A few more rows at each level keep a rare one from taking the axis.
    roots = np.sqrt(totals + 3)
    for column, end in zip(np.flatnonzero(is_scored), ends, strict=True):
        own = slice(end - sizes[column], end)
        shares = totals[own] / max(totals[own].sum(), 1e-300)
        residuals = (dense[own] - np.outer(shares, dense[own].sum(axis=0))) / roots
        residuals[:, own] = 0
        residuals /= roots[own, None]
        strengths, axes = np.linalg.eigh(residuals @ residuals.T)
        axis = axes[:, -1] / roots[own] * (strengths[-1] > 1e-9)
        scores[column][:-1] = (axis - shares @ axis) * np.linalg.norm(roots[own])
    return scores


def fit_association(
    table: Array, weights: Array, totals: Array, scores: list[Array], column: int, others: list[int]
) -> tuple[Association, float]:
    """Fit by Newton's method, under a prior set by the evidence. Also count the slopes it uses."""
    own, intercepts = scores[column][:-1], np.log(totals)
    if not own.any() or not (others := [j for j in others if scores[j].any()]):
        return Association(intercepts, own, {}), 0.0
    design = np.array([scores[j][table[j]] for j in others])
    slopes, variance, used = np.zeros(len(others)), VARIANCE_RANGE[1] / 10, 0.0
    chances = np.tile(totals[:, None] / totals.sum(), len(weights))
    for _ in range(ROUNDS):
        means = own @ chances
        curvature = design * (weights * (own**2 @ chances - means**2)) @ design.T
        covariance = np.linalg.inv(curvature + np.eye(len(others)) / variance)
        step = covariance @ (design @ (weights * (own[table[column]] - means)) - slopes / variance)
        slopes += step / max(np.abs(step).sum() / LONGEST_STEP, 1)
        used = max(len(others) - covariance.trace() / variance, 1e-12)
        variance = float(np.clip(slopes @ slopes / used, *VARIANCE_RANGE))
        # One round of iterative scaling gives each level its own total again.
        odds = own[:, None] * (slopes @ design)
        expected = normalise(intercepts[:, None] + odds)[0] @ weights / weights.sum()
        intercepts = intercepts + np.log(totals / totals.sum() / expected)
        chances = normalise(intercepts[:, None] + odds)[0]
    effects = {j: slope * scores[j] for j, slope in zip(others, slopes, strict=True)}
    return Association(intercepts, own, effects), used
