"""Invertible maps of values. Each ``forward`` also returns the log of its Jacobian determinant."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.univariate.curve import UNBOUNDED, Bounds, Curve
from skstructest.density.univariate.fit import fit_column

# Normal scores run to infinity at a bound, where a dependent column's height would vanish. So
# those beyond a rank, this number over the root of the rows, all take their mean.
EDGE_RANK = 0.1


@record("marginal maps")
@dataclass(frozen=True, eq=False)
class Marginals:
    """Sends each column to a standard normal variable, through its Stein estimate."""

    curves: tuple[Curve, ...]
    limits: Array  # the scores at those ranks, for each column

    def forward(self, values: Array) -> tuple[Array, Array]:
        """Return the normal scores. A gap stays a gap."""
        scores, heights = np.full(values.shape, np.nan), np.zeros(values.shape[1])
        for curve, x, out in zip(self.curves, values, scores, strict=True):
            # Sorted values find their knots several times faster.
            order = np.argsort(x)[: np.count_nonzero(x == x)]
            out[order], log_pdf = curve.to_normal(x[order])
            heights[order] += log_pdf
        # The mean of a normal variable beyond z is about z + 1 / z.
        limits = scores.clip(self.limits[:, :1], self.limits[:, 1:])
        beyond = np.abs(scores - limits) > 0
        scores[beyond] = limits[beyond] + 1 / limits[beyond]
        return scores, heights + np.nansum(scores**2 + np.log(2 * np.pi), axis=0) / 2

    def inverse(self, values: Array) -> Array:
        """Return the values that have these normal scores. A gap stays a gap."""
        return np.array([c.from_normal(z) for c, z in zip(self.curves, values, strict=True)])

    def levelled(self, n_rows: int) -> "Marginals":
        """Level off the scores near each bound. A mixture fitted to such ties would collapse."""
        edge, bounds = ndtri(EDGE_RANK / np.sqrt(n_rows)), [curve.bounds for curve in self.curves]
        return Marginals(self.curves, np.where(np.isfinite(bounds), [edge, -edge], self.limits))


def fit_marginals(
    values: Array, weights: Array, bounds: Array | None = None, worths: Array | float = 1.0
) -> Marginals:
    """Fit the Stein estimate to each column's values, which are each worth so many observations."""
    open_ends = np.tile(UNBOUNDED, (len(values), 1))
    bounds = open_ends if bounds is None else bounds
    columns = zip(values, bounds, np.broadcast_to(worths, len(values)), strict=True)
    curves = tuple(fit_present(x, weights, tuple(ends), worth) for x, ends, worth in columns)
    return Marginals(curves, open_ends)


def fit_present(x: Array, weights: Array, bounds: Bounds = UNBOUNDED, worth: float = 1.0) -> Curve:
    """Fit the Stein estimate to standard values. If all are gaps, their centre stands in."""
    used = ~np.isnan(x) | np.isnan(x).all()
    counts = np.full(np.count_nonzero(used), worth)
    return fit_column(np.nan_to_num(x[used]), weights[used], counts, bounds).curve


@record("unmixing")
@dataclass(frozen=True, eq=False)
class Unmixing:
    """A linear change of axes."""

    centre: Array
    matrix: Array
    log_determinant: float

    def forward(self, values: Array) -> tuple[Array, Array]:
        """Return the coordinates along the new axes."""
        moved = self.matrix @ (values - self.centre[:, None])
        return moved, np.full(values.shape[1], self.log_determinant)

    def inverse(self, values: Array) -> Array:
        """Return the values that have these coordinates."""
        return np.linalg.solve(self.matrix, values) + self.centre[:, None]
