"""Invertible maps of rows. Each ``forward`` also returns the log of its Jacobian determinant."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.density.univariate.curve import TAIL_POWER, Curve
from skstructest.density.univariate.fit import fit_curve

# Rows further than a few times this from a bound, in standard units, do not feel it.
SOFTNESS = 0.25
# Nearer to a bound than about 0.03, the logarithm gives way to the power that turns the tails
# of a curve into a density of finite height. This is that place, after the logarithm.
POWER_DEPTH = 2 * SOFTNESS
POWER_SCALE = TAIL_POWER * SOFTNESS
EPSILON = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Marginals:
    """Sends each column to a standard normal variable, through its Stein estimate."""

    curves: tuple[Curve, ...]

    def forward(self, rows: Array) -> tuple[Array, Array]:
        """Return the normal scores."""
        scores, heights = np.empty(rows.shape[::-1]), np.zeros(len(rows))
        for curve, x, out in zip(self.curves, rows.T, scores, strict=True):
            # Sorted values find their knots several times faster.
            order = np.argsort(x)
            out[order], log_pdf = curve.to_normal(x[order])
            heights[order] += log_pdf
        return scores.T, heights + (scores**2 + np.log(2 * np.pi)).sum(axis=0) / 2

    def inverse(self, rows: Array) -> Array:
        """Return the rows that have these normal scores."""
        return np.column_stack([c.from_normal(z) for c, z in zip(self.curves, rows.T, strict=True)])


def fit_marginals(rows: Array, counts: Array, bounds: Array | None = None) -> Marginals:
    """Fit the univariate Stein estimate to each column."""
    if bounds is None:
        return Marginals(tuple(fit_curve(x, counts) for x in rows.T))
    pairs = zip(rows.T, bounds, strict=True)
    return Marginals(tuple(fit_curve(x, counts, (low, high)) for x, (low, high) in pairs))


@dataclass(frozen=True, eq=False)
class Unbounding:
    """Stretches a box over all space: steeply near each bound, and not at all elsewhere."""

    bounds: Array

    def forward(self, rows: Array) -> tuple[Array, Array]:
        """Return the stretched rows."""
        rows, log_slopes = rows.copy(), np.zeros(len(rows))
        for j in np.flatnonzero(np.isfinite(self.bounds).any(axis=1)):
            low, high = self.bounds[j]
            gaps = rows[:, j] - low, high - rows[:, j], high - low
            shares = (-np.expm1(-np.maximum(gap, EPSILON) / SOFTNESS) for gap in gaps)
            left, right, whole = map(np.log, shares)
            x = rows[:, j] + SOFTNESS * (left - right)
            inner = x.clip(low - POWER_DEPTH, high + POWER_DEPTH)
            excess = np.abs(x - inner) / POWER_SCALE
            rows[:, j] = inner + np.sign(x - inner) * POWER_SCALE * np.expm1(excess)
            log_slopes += whole - left - right + excess
        return rows, log_slopes

    def inverse(self, rows: Array) -> Array:
        """Return the rows squeezed back into the box."""
        low, high = self.bounds.T
        inner = rows.clip(low - POWER_DEPTH, high + POWER_DEPTH)
        excess = np.log1p(np.abs(rows - inner) / POWER_SCALE)
        rows = inner + np.sign(rows - inner) * POWER_SCALE * excess
        below, above = (np.logaddexp(0, past / SOFTNESS) for past in (low - rows, rows - high))
        return rows + SOFTNESS * (below - above)


@dataclass(frozen=True, eq=False)
class Unmixing:
    """A linear change of axes."""

    centre: Array
    matrix: Array
    log_determinant: float

    def forward(self, rows: Array) -> tuple[Array, Array]:
        """Return the coordinates along the new axes."""
        return (rows - self.centre) @ self.matrix.T, np.full(len(rows), self.log_determinant)

    def inverse(self, rows: Array) -> Array:
        """Return the rows that have these coordinates."""
        return np.linalg.solve(self.matrix, rows.T).T + self.centre
