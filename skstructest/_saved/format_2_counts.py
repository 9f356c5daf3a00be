"""The law of counts in models of release 0.2.0, which was negative binomial."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from skstructest._laws.lattice import Lattice
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.law.noise import Noise
from skstructest.regression.index.law.predicted import SmoothPart


@dataclass(frozen=True, eq=False)
class NegativeBinomial:
    """Counts with given means and standard deviations, or Poisson's if those are less."""

    means: Array
    spreads: Array

    def tail(self, x: Array, rows: Array, is_upper: bool) -> Array:
        """Return the probability below x, or above it."""
        return (stats.nbinom.sf if is_upper else stats.nbinom.cdf)(x, *self._parameters(rows))

    def quantile(self, q: Array, rows: Array, is_upper: bool) -> Array:
        """Invert `tail`."""
        return (stats.nbinom.isf if is_upper else stats.nbinom.ppf)(q, *self._parameters(rows))

    def log_density(self, x: Array, rows: Array) -> Array:
        """Return the log probability of the nearest count."""
        return stats.nbinom.logpmf(x.round(), *self._parameters(rows))

    def _parameters(self, rows: Array) -> tuple[Array, Array]:
        success = np.minimum(self.means[rows] / self.spreads[rows] ** 2, 1 - 1e-6)
        return self.means[rows] * success / (1 - success), success


@record("0.2.0 counts")
@dataclass(frozen=True, eq=False)
class CountNoise(Noise):
    """Noise whose shape follows from its mean and its spread."""

    def _smooth_part(
        self, lattice: Lattice, locations: Array, spreads: Array
    ) -> tuple[SmoothPart, Array]:
        return NegativeBinomial(locations, spreads), locations
