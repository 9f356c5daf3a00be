"""A triangular map that removes each column's curved dependence on a few earlier columns."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import differential_entropy, rankdata

from skstructest._typing import Array
from skstructest.density.joint.ridge import ridge_step
from skstructest.density.joint.rows import quantiles

# A link has at most this many parents; the mixture that follows takes up what is left.
MAX_PARENTS = 3
KNOT_LEVELS = np.linspace(0.01, 0.99, 14)
# Pairs of columns are compared on this many rows, with this many waves.
SCREEN_ROWS = 2000
SCREEN_WAVES = 6
# A parent must gain this many nats over all the rows, about twice what chance gives.
LEAST_GAIN = 12.0
# Residuals are weighed as Student variables, so that wild ones cannot bend a link.
FREEDOM = 8.0
ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Link:
    """The centre and log spread of one column, as sums of smooth functions of its parents."""

    column: int
    parents: Array
    knots: Array
    centre: Array
    log_spread: Array
    log_spread_range: tuple[float, float]

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """Return the centre and the log spread at each row."""
        basis = _basis(rows[:, self.parents], self.knots)
        return basis @ self.centre, np.clip(basis @ self.log_spread, *self.log_spread_range)


@dataclass(frozen=True, eq=False)
class Chain:
    """Replaces columns by their standardised residuals. Parents come before their children."""

    links: tuple[Link, ...]

    def forward(self, rows: Array) -> tuple[Array, Array]:
        """Return the residuals, and the log of the Jacobian determinant."""
        residuals, log_slopes = rows.copy(), np.zeros(len(rows))
        for link in self.links:
            centre, log_spread = link.predict(rows)
            residuals[:, link.column] = (rows[:, link.column] - centre) * np.exp(-log_spread)
            log_slopes -= log_spread
        return residuals, log_slopes

    def inverse(self, rows: Array) -> Array:
        """Return the rows that have these residuals."""
        rows = rows.copy()
        for link in self.links:
            centre, log_spread = link.predict(rows)
            rows[:, link.column] = centre + rows[:, link.column] * np.exp(log_spread)
        return rows


def fit_chain(rows: Array, counts: Array) -> Chain:
    """Choose parents, strongest pair first and without cycles, and fit the links."""
    d = rows.shape[1]
    knots = np.array([quantiles(x, counts, KNOT_LEVELS) for x in rows.T])
    gains = _pair_gains(rows[:SCREEN_ROWS], knots)
    parents: list[list[int]] = [[] for _ in range(d)]
    leads_to = np.eye(d, dtype=bool)
    strongest = np.argsort(-gains, axis=None)[: np.count_nonzero(gains > LEAST_GAIN)]
    for parent, child in zip(*np.unravel_index(strongest, gains.shape), strict=True):
        if len(parents[child]) < MAX_PARENTS and not leads_to[child, parent]:
            parents[child].append(int(parent))
            leads_to |= np.outer(leads_to[:, parent], leads_to[child])
    order = [int(j) for j in np.argsort(leads_to.sum(axis=0)) if parents[j]]
    return Chain(tuple(_fit_link(rows, counts, j, np.array(parents[j]), knots) for j in order))


def _fence(rows: Array, knots: Array) -> Array:
    """Clip each column a little beyond its knots, which bounds the leverage of wild values."""
    margin = (knots[:, -1] - knots[:, 0]) / 2
    return rows.clip(knots[:, 0] - margin, knots[:, -1] + margin)


def _basis(rows: Array, knots: Array) -> Array:
    """Return a constant, the columns, and for each column a rounded corner at each knot."""
    # With the rows along the last axis, and in place, this is much faster.
    columns = np.ascontiguousarray(_fence(rows, knots).T)
    corners = columns[:, None] - knots[:, :, None]
    corners *= corners
    corners += (2 * np.gradient(knots, axis=1)[:, :, None]) ** 2
    np.sqrt(corners, out=corners)
    return np.vstack([np.ones(len(rows)), columns, *corners]).T


def _pair_gains(rows: Array, knots: Array) -> Array:
    """Return the nats that each column (row of the result) gains in predicting each other one."""
    deviations = rows - np.median(rows, axis=0)
    fenced = _fence(rows, knots)
    entropies = np.empty((len(knots), len(knots)))
    for j, x in enumerate(fenced.T):
        # Waves in the rank have no leverage, however heavy the column's tails.
        waves = np.cos(np.pi * np.outer(rankdata(x) / len(x), np.arange(SCREEN_WAVES)))
        basis = np.linalg.qr(np.c_[x, x**2, waves])[0]
        # Where only the spread depends on the parent, a fitted centre adds noise.
        options = deviations, rows - basis @ (basis.T @ fenced)
        entropies[j] = np.min([_entropy_given(basis, residuals) for residuals in options], axis=0)
    return len(rows) * (differential_entropy(rows, method="ebrahimi") - entropies)


def _entropy_given(basis: Array, residuals: Array) -> Array:
    """Return each column's entropy, given a log spread fitted in the orthonormal basis."""
    sizes = np.abs(residuals) + np.finfo(float).eps
    log_spreads = basis @ (basis.T @ np.log(sizes + np.median(sizes, axis=0) / 5))
    with np.errstate(divide="ignore"):
        entropies = differential_entropy(residuals * np.exp(-log_spreads), method="ebrahimi")
    return entropies + log_spreads.mean(axis=0)


def _fit_link(rows: Array, counts: Array, column: int, parents: Array, knots: Array) -> Link:
    """Alternate Fisher scoring for the centre and for the log spread."""
    target, basis = rows[:, column], _basis(rows[:, parents], knots[parents])
    each = np.arange(len(parents))
    groups = np.r_[0, 1 + each, 1 + len(parents) + each.repeat(knots.shape[1])]
    centre_penalties = np.where(groups == 0, 1e-6, 0.1)
    spread_penalties = np.where(groups == 0, 1e-6, 10.0)
    spread_curvature = (basis.T * counts) @ basis * 2 * FREEDOM / (FREEDOM + 3)
    log_spread, spreads = np.zeros(len(groups)), np.ones(len(rows))
    residuals = target
    for _ in range(ROUNDS):
        weights = counts * (FREEDOM + 1) / (FREEDOM * spreads**2 + residuals**2)
        weighted = basis.T * weights
        centre, centre_penalties = ridge_step(
            weighted @ basis, weighted @ target, centre_penalties, groups
        )
        residuals = target - basis @ centre
        squares = (residuals / spreads) ** 2
        slope = basis.T @ (counts * ((FREEDOM + 1) * squares / (FREEDOM + squares) - 1))
        log_spread, spread_penalties = ridge_step(
            spread_curvature, spread_curvature @ log_spread + slope, spread_penalties, groups
        )
        spreads = np.exp(basis @ log_spread)
    low, high = np.log([spreads.min(), spreads.max()])
    return Link(column, parents, knots[parents], centre, log_spread, (low, high))
