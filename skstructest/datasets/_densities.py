"""Univariate densities with a closed-form characteristic function."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import check_random_state

from skstructest._typing import Array, Seed
from skstructest._validation import check_count
from skstructest.datasets._families import StandardDensity


@runtime_checkable
class KnownDensity(Protocol):
    """What the oracles need to know of a density. Any object with these members will do."""

    @property
    def squared_norm(self) -> float:
        """The integral of the squared density."""

    def pdf(self, x: ArrayLike) -> Array:
        """Return the density at each value, in the shape of ``x``."""

    def cdf(self, x: ArrayLike) -> Array:
        """Return the probability below each value, in the shape of ``x``."""

    def characteristic_function(self, frequencies: ArrayLike) -> Array:
        """Return the mean of ``exp(1j * frequency * X)`` at each frequency."""

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """Draw an array of shape (n, 1)."""


@dataclass(frozen=True)
class NormalMixture:
    """A mixture of normal densities, as a :class:`KnownDensity`.

    Parameters
    ----------
    weights : sequence of float
        Positive, and relative: they are divided by their sum.
    means : sequence of float
        The mean of each component.
    scales : sequence of float
        The standard deviation of each component.

    Examples
    --------
    >>> NormalMixture(weights=(3, 1), means=(0, 50), scales=(1, 2)).cdf([0, 25])
    array([0.375, 0.75 ])
    """

    weights: tuple[float, ...]
    means: tuple[float, ...]
    scales: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.weights) == len(self.means) == len(self.scales) > 0:
            raise ValueError("Give one weight, one mean and one scale for each component.")
        table = np.array([self.weights, self.means, self.scales], dtype=float)
        if not np.isfinite(table).all() or table[::2].min() <= 0:
            raise ValueError("The weights and scales must be positive, and every value finite.")
        table[0] /= table[0].sum()
        for name, row in zip(("weights", "means", "scales"), table.tolist(), strict=True):
            object.__setattr__(self, name, tuple(row))

    @property
    def squared_norm(self) -> float:
        """The integral of the squared density."""
        overlaps = stats.norm.pdf(
            np.subtract.outer(self.means, self.means),
            scale=np.hypot.outer(self.scales, self.scales),
        )
        return float(self.weights @ overlaps @ self.weights)

    def pdf(self, x: ArrayLike) -> Array:
        """Return the density at each value, in the shape of ``x``."""
        return stats.norm.pdf(np.expand_dims(x, -1), self.means, self.scales) @ self.weights

    def cdf(self, x: ArrayLike) -> Array:
        """Return the probability below each value, in the shape of ``x``."""
        return stats.norm.cdf(np.expand_dims(x, -1), self.means, self.scales) @ self.weights

    def characteristic_function(self, frequencies: ArrayLike) -> Array:
        """Return the mean of ``exp(1j * frequency * X)`` at each frequency."""
        column = np.expand_dims(frequencies, -1)
        return np.exp(1j * column * self.means - (column * self.scales) ** 2 / 2) @ self.weights

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """Draw an array of shape (n, 1)."""
        check_count("n", n)
        generator = check_random_state(random_state)
        parts = generator.choice(len(self.weights), size=(n, 1), p=self.weights)
        return generator.normal(np.take(self.means, parts), np.take(self.scales, parts))


# (relative weight, mean, standard deviation) of each component, after Marron and Wand (1992).
_MIXTURES: dict[str, list[Any]] = {
    "gaussian": [(1, 0, 1)],
    "skewed": [(1, 0, 1), (1, 1 / 2, 2 / 3), (3, 13 / 12, 5 / 9)],
    "strongly_skewed": [(1, 3 * (2 / 3) ** i - 3, (2 / 3) ** i) for i in range(8)],
    "kurtotic": [(2, 0, 1), (1, 0, 1 / 10)],
    "outlier": [(1, 0, 1), (9, 0, 1 / 10)],
    "bimodal": [(1, mean, 2 / 3) for mean in (-1, 1)],
    "separated": [(1, mean, 1 / 2) for mean in (-3 / 2, 3 / 2)],
    "skewed_bimodal": [(3, 0, 1), (1, 3 / 2, 1 / 3)],
    "trimodal": [(9, -6 / 5, 3 / 5), (2, 0, 1 / 4), (9, 6 / 5, 3 / 5)],
    "claw": [(5, 0, 1)] + [(1, i / 2, 1 / 10) for i in range(-2, 3)],
    "double_claw": [(343, mean, 2 / 3) for mean in (-1, 1)]
    + [(2, i / 2, 1 / 100) for i in range(-3, 4)],
    "asymmetric_claw": [(31, 0, 1)] + [(2**i, 5 / 2 - i, 2**i / 40) for i in range(5)],
    "asymmetric_double_claw": [(138, mean, 2 / 3) for mean in (-1, 1)]
    + [(1, -i / 2, 1 / 100) for i in range(1, 4)]
    + [(7, i / 2, 7 / 100) for i in range(1, 4)],
    "smooth_comb": [(2**i, (65 - 3 * 2**i) / 21, 2**i / 63) for i in range(6)],
    "discrete_comb": [(6, i / 7, 2 / 7) for i in (-15, -3, 9)]
    + [(1, i / 7, 1 / 21) for i in (16, 18, 20)],
}

MARRON_WAND: tuple[str, ...] = tuple(_MIXTURES)
DENSITIES: dict[str, KnownDensity] = {
    **{name: NormalMixture(*zip(*parts, strict=True)) for name, parts in _MIXTURES.items()},
    "exponential": StandardDensity("expon"),
    "uniform": StandardDensity("uniform"),
    "triangular": StandardDensity("triang", (0.5,), loc=-1, scale=2),
    "laplace": StandardDensity("laplace"),
    "cauchy": StandardDensity("cauchy"),
    "student3": StandardDensity("t", (3,)),
    "gamma2": StandardDensity("gamma", (2,)),
    # A pole like x ** -0.25 at zero, whose square is still integrable.
    "unbounded": StandardDensity("gamma", (0.75,)),
}
