"""Directions along which draws spread more or less than real rows, and so mislead a regression."""

from typing import NamedTuple

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array

# A column counts if this share of the rows have it, and needs this many complete rows.
LEAST_PRESENT, ROWS_PER_COLUMN = 0.8, 5
# Standard values are clipped here, and a direction with less variance than this is an exact total.
FARTHEST, LEAST_VARIANCE = 1e6, 1e-11
MOST_DIRECTIONS = 32


@record("spreads")
class Spreads(NamedTuple):
    """Directions in some standardised columns. Along each, the real rows have unit variance."""

    columns: Array = np.empty(0, dtype=int)
    centres: Array = np.empty(0)
    scales: Array = np.empty(0)
    directions: Array = np.empty((0, 0))
    reach: float = np.inf  # of the farthest real row, along any of them

    def moments(self, columns: Array) -> Array:
        """Return each row's positions, and then their squares."""
        positions = self.positions(columns)
        return np.vstack([positions, positions**2])

    def positions(self, columns: Array) -> Array:
        """Return where each row lies along each direction, or NaN if it has a gap."""
        with np.errstate(over="ignore"):
            standard = (columns[self.columns] - self.centres[:, None]) / self.scales[:, None]
        return (self.directions @ standard.clip(-FARTHEST, FARTHEST)).clip(-self.reach, self.reach)


def find_spreads(columns: Array, weights: Array, numbers: Array, draws: Array) -> Spreads:
    """Return directions that are uncorrelated in real rows and draws alike, the worst first."""
    chosen = numbers[~np.isnan(columns[numbers]) @ weights > LEAST_PRESENT * weights.sum()]
    complete, drawn = (~np.isnan(x[chosen]).any(axis=0) for x in (columns, draws))
    columns, weights, draws = columns[:, complete], weights[complete], draws[:, drawn]
    if min(weights.sum(), drawn.sum()) < ROWS_PER_COLUMN * max(len(chosen), 1):
        return Spreads()
    shares, ranges = weights / weights.sum(), np.ptp(columns[chosen], axis=1)
    chosen, ranges = chosen[ranges > 0], ranges[ranges > 0]
    if len(chosen) < 2:
        return Spreads()
    spreads = Spreads(chosen, columns[chosen] @ shares, ranges, np.eye(len(chosen)))
    spreads = spreads._replace(scales=ranges * np.sqrt(spreads.positions(columns) ** 2 @ shares))

    real = spreads.positions(columns)
    variances, axes = np.linalg.eigh(real * shares @ real.T)
    whitener = (axes / np.sqrt(variances.clip(LEAST_VARIANCE))).T[variances > LEAST_VARIANCE]
    reach = float(np.linalg.norm(whitener @ real, axis=0).max())
    # Pulling a far draw straight in keeps its direction, whichever axes the whitener has.
    white = spreads._replace(directions=whitener).positions(draws)
    white /= np.maximum(np.linalg.norm(white, axis=0) / reach, 1)
    variances, axes = np.linalg.eigh(white @ white.T / white.shape[1])
    worst = np.argsort(-np.abs(np.log(variances.clip(LEAST_VARIANCE))))[:MOST_DIRECTIONS]
    return spreads._replace(directions=axes.T[worst] @ whitener, reach=reach)
