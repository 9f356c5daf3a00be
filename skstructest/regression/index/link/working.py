"""What the solver hands to a smoother of the link, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.function import Link
from skstructest.regression.index.link.grid import FEWEST_CELLS
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import RUN_ROWS, Sample

# Past this leverage, the linear approximation to leaving a row out fails.
MAX_LEVERAGE = 0.6
# Rows are left out of the curvature only if they hold less information on the log odds than this,
# all together. They still count in the gradient, so the fit converges to the same place.
IDLE_INFORMATION = 1.0

# Maps indices of shape (indices, rows) to a link's values, and its slopes along each.
LinkFunction = Callable[[Array], tuple[Array, Array]]


class IndexVariances(NamedTuple):
    """The posterior variance of each index, on average over the rows, in two parts."""

    direction: Array  # blurs every bend of the link
    length: Array  # blurs only the link's trend

    @property
    def reach(self) -> Array:
        """Half the width of a uniform error of that variance."""
        return np.sqrt(3 * (self.direction + self.length)).clip(1e-4, 1)

    def scaled(self, factors: Array) -> Self:
        """Return the variances of indices multiplied by factors."""
        return type(self)(self.direction * factors**2, self.length * factors**2)


@dataclass(frozen=True, eq=False)
class Smooth:
    """A link, and its values at the training rows."""

    function: LinkFunction
    values: Array
    slopes: Array  # (indices, rows)
    dof: float
    # How far a row of unit weight moves its own value, for each unit of its residual.
    influence: Array | float
    shift: float = 0.0  # that the values have, beyond the function's
    complexity: float = 0.0  # its part in the objective: twice the negative log of its evidence
    # Functions beyond a constant with which it can follow the directions, and their penalty.
    basis: Array | None = None
    penalty: float = 0.0
    n_cells: int = FEWEST_CELLS  # that its detail needs
    link: Link | None = None  # its final form, which only Lepski's rule gives

    def at(self, index: Array) -> Self:
        """Return the same link at other rows."""
        runs = np.array_split(index, index.shape[1] // RUN_ROWS + 1, axis=1)
        values, slopes = map(np.hstack, zip(*map(self.function, runs), strict=True))
        return replace(self, values=values + self.shift, slopes=slopes, influence=0.0, basis=None)


@dataclass(frozen=True, eq=False)
class Working:
    """The loss near the present fit, as a weighted least-squares problem."""

    sample: Sample
    loss: Loss
    smooth: Smooth
    residuals: Array
    precisions: Array
    robustness: Array | float  # Huber's weights, which the final link does without
    dispersion: float  # the variance of a score, over its information
    optimism: float  # the noise variance over the mean squared residual
    design_effect: float
    index_variances: IndexVariances

    @cached_property
    def weights(self) -> Array:
        """Each row's weight in the least-squares problem."""
        return self.sample.weights * self.precisions * self.robustness

    @property
    def response(self) -> Array:
        """The working response."""
        return self.smooth.values + self.residuals

    def held_out(self, influence: Array | float) -> Array:
        """Return the residuals that rows would have, had each been left out of the fit."""
        leverages = influence * self.weights / self.sample.counts
        return self.residuals / (1 - np.minimum(leverages, MAX_LEVERAGE))

    def damped(self, limit: float) -> Self:
        """Hold residuals to a multiple of their size at the mean of y, and keep their scores.

        A row that the fit deems impossible would otherwise ask for an endless step.
        """
        if not len(far := np.flatnonzero(np.abs(self.residuals) > limit)):
            return self
        sample, mean, sizes = self.sample, self.loss.mean, np.abs(self.residuals[far])
        centre = (sample.weights / sample.size @ sample.y - self.loss.offset) / self.loss.scale
        stretches = mean.derivative(self.smooth.values[far]) / mean.derivative(mean.inverse(centre))
        excess = np.maximum(sizes / (limit * (1 + sizes * stretches)), 1)
        if excess.max() == 1:
            return self
        residuals, precisions = self.residuals.copy(), self.precisions.copy()
        residuals[far] /= excess
        precisions[far] *= excess
        return replace(self, residuals=residuals, precisions=precisions)

    def standing_in(self) -> tuple[Self, Array | slice]:
        """Return the rows that stand for all in a long sample, and their places."""
        return self._take(*self.sample.stand_ins) if self.sample.stand_ins else (self, slice(None))

    def condensed(self) -> tuple[Self, Array | slice]:
        """Do the same or, in a short sample, leave out the rows that are sure of their class.

        A rare level can lose all its rows, so this serves only where a prior holds every term.
        """
        if self.loss.known_dispersion and self.sample.stand_ins is None:
            rows = np.flatnonzero(self.precisions * self.sample.counts.sum() > IDLE_INFORMATION)
            if 0 < 2 * len(rows) < len(self.weights):  # otherwise a copy costs more than it saves
                return self._take(rows, np.ones(len(rows)))
        return self.standing_in()

    def _take(self, rows: Array, chances: Array) -> tuple[Self, Array]:
        smooth, basis = self.smooth, self.smooth.basis
        return replace(
            self,
            sample=self.sample.take(rows, chances),
            smooth=replace(
                smooth,
                values=smooth.values[rows],
                slopes=smooth.slopes[:, rows],
                basis=None if basis is None else basis[:, rows],
            ),
            residuals=self.residuals[rows],
            precisions=self.precisions[rows],
            robustness=np.broadcast_to(self.robustness, len(self.weights))[rows],
        ), rows

    def blur(self, index: Array, values: Array, slopes: Array) -> float:
        """Return what the error in the indices adds to a link's weighted squared residuals."""
        direction, length = self.index_variances
        trends = self.trends(index) @ values
        return float(direction @ (slopes**2 @ self.weights) + length @ trends**2)

    def trends(self, index: Array) -> Array:
        """Return weights that give a function's slope along each index, times the root mass."""
        total = self.weights.sum()
        centred = index - (index @ self.weights / total)[:, None]
        weighted = centred * self.weights
        return weighted * (np.sqrt(total) / np.einsum("kn,kn->k", weighted, centred))[:, None]


class Smoother(ABC):
    """A way to fit the link."""

    # A free link takes any height, so its indices are kept at unit variance.
    is_free: ClassVar[bool] = True
    monotonic: bool  # whether the link never falls

    @abstractmethod
    def __call__(self, index: Array, working: Working) -> Smooth:
        """Fit the link to the working response."""


class Fixed(Smoother):
    """Keep the link's present shape, and fit only its level."""

    is_free, monotonic = False, True

    def __call__(self, index: Array, working: Working) -> Smooth:  # noqa: D102
        smooth, total = working.smooth.at(index), working.weights.sum()
        shift = working.weights @ (working.response - smooth.values) / total
        return replace(
            smooth, values=smooth.values + shift, shift=smooth.shift + shift, influence=1 / total
        )


def identity(index: Array) -> tuple[Array, Array]:
    """Return the values and slopes of the straight link."""
    return index[0], np.ones(index.shape)
