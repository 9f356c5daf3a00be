"""A Gaussian process on a few hundred rows, and its residuals on each row when it is left out."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skstructest._numerics import triangles
from skstructest._saved.records import record
from skstructest._typing import Array

# Added to each squared distance. It rounds the kernel's peak, where rounding errors would count.
BLUNTNESS = 1e-6


@record("matern kernel")
@dataclass(frozen=True, eq=False)
class Matern:
    """The covariance ``amplitude * (1 + smoothness * r) * exp(-r)``, over a typical row's noise.

    A smoothness of 0 is Matérn's order 1/2, and one of 1 is order 3/2.
    """

    scales: Array  # the inverse length along each coordinate
    amplitude: float
    smoothness: float

    def distances(self, first: Array, second: Array) -> Array:
        """Return r between each of some points and each of others."""
        centre = second.mean(axis=0)  # the expansion of the square cancels least about it
        left, right = (np.ones((len(one), len(centre) + 2)) for one in (first, second))
        for lifted, points, place in (left, first, -2), (right, second, -1):
            lifted[:, :-2] = points = (points - centre) * self.scales
            lifted[:, place] = np.einsum("nd,nd->n", points, points) + BLUNTNESS / 2
        right[:, :-2] *= -2
        squares = left @ right.T
        return np.sqrt(squares, out=squares)

    def __call__(self, first: Array, second: Array) -> Array:
        """Return the covariances."""
        distances = self.distances(first, second)
        return self.at(distances, self.decays(distances))

    def decays(self, distances: Array) -> Array:
        """Return ``amplitude * exp(-r)``."""
        exponents = np.log(self.amplitude) - distances
        return np.exp(exponents, out=exponents)

    def at(self, distances: Array, decays: Array) -> Array:
        """Return the covariance at each distance, given its decay."""
        covariances = distances * self.smoothness
        covariances += 1
        covariances *= decays
        return covariances


def covariances(kernels: tuple[Matern, ...], first: Array, second: Array) -> Array:
    """Return the sum of the kernels between two sets of points."""
    total = kernels[0](first, second)
    for kernel in kernels[1:]:
        total += kernel(first, second)
    return total


class Block(NamedTuple):
    """Some rows to smooth."""

    points: Array
    targets: Array  # (rows, series)
    noise: Array  # the variance of each row, over a typical row's
    counts: Array  # the observations that it stands for
    groups: Array | None

    def take(self, rows: Array) -> Self:
        """Keep some of the rows."""
        return type(self)(*(None if field is None else field[rows] for field in self))  # type: ignore[arg-type]


class Process:
    """The process given a block's targets.

    It reads only the upper triangle of the kernels' covariance matrix, and changes the diagonal.
    """

    def __init__(self, block: Block, covariance: Array) -> None:
        self.block = block
        covariance.flat[:: len(covariance) + 1] += block.noise
        self._whitener = triangles.inverted(np.linalg.cholesky(covariance.T))
        self.coefficients = self._whitener.T @ (self._whitener @ block.targets)
        self.leverages = 1 - block.noise * np.einsum("ij,ij->j", self._whitener, self._whitener)
        # Without groups, what is left out is one of a row's observations, or all of a fraction.
        self._counts = np.maximum(block.counts, 1)
        self._diagonal = (1 - self.leverages / self._counts) / block.noise
        if block.groups is not None:
            self._together = block.groups[:, None] == block.groups
            self._group_whitener = triangles.inverted(
                np.linalg.cholesky(self.precision * self._together)
            )
        self.residuals = self._left_out(self.coefficients)

    @cached_property
    def precision(self) -> Array:
        """The inverse of the targets' covariance."""
        return triangles.squared(self._whitener)

    def gradient(self, slopes: Array) -> Array:
        """Turn a loss's slopes along the held-out residuals into those along the covariances."""
        slopes, precision = self._left_out(slopes), self.precision
        if self.block.groups is None:
            # A loss rises with the size of each residual, so these have roots.
            pulls = np.sum(slopes * self.residuals, axis=1) / self._counts
            rooted = precision * np.sqrt(pulls)
            gradient = rooted @ rooted.T
        else:
            pulls = self._together * (slopes @ self.residuals.T)
            gradient = precision @ ((pulls + pulls.T) / 2) @ precision
        halves = [precision @ slopes / 2, self.coefficients]
        gradient -= np.hstack(halves) @ np.hstack(halves[::-1]).T
        return gradient

    def _left_out(self, values: Array) -> Array:
        if self.block.groups is None:
            return values / self._diagonal[:, None]
        return self._group_whitener.T @ (self._group_whitener @ values)
