"""Mean functions: the fixed maps from the working scale, where the link is fitted, to the mean."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from skstructest._saved.records import record
from skstructest._typing import Array

# Exponents stop here, so that a mean never reaches its bound and a weight never vanishes.
LARGEST_EXPONENT = 30.0
# The most that one step may raise a logarithm, or carry log odds past even.
LONGEST_MOVE = 5.0


class MeanFunction(ABC):
    """The inverse link of a generalised linear model. Means are in standard units."""

    range: ClassVar[tuple[float, float]]

    @abstractmethod
    def __call__(self, working: Array) -> Array:
        """Return the mean."""

    @abstractmethod
    def inverse(self, mean: Array) -> Array:
        """Return the working value."""

    @abstractmethod
    def derivative(self, working: Array) -> Array:
        """Return the slope of the mean."""

    def step_limit(self, working: Array, moves: Array) -> float:
        """Return the share of a step that can be taken before its linearisation fails."""
        return 1.0

    def tempered(self, working: Array, moves: Array) -> Array:
        """Return moved values, whose means go no further than their tangents would."""
        means = self(working) + self.derivative(working) * moves
        is_inside = (self.range[0] < means) & (means < self.range[1])
        direct = self.inverse(np.where(is_inside, means, self(working))) - working
        return working + np.where(is_inside & (np.abs(direct) < np.abs(moves)), direct, moves)

    def units(self, mean: float, deviation: float) -> tuple[float, float]:
        """Return the offset and scale that standardise a y of that mean and standard deviation."""
        return 0.0, mean

    def reported(self, working: Array, offset: float, scale: float) -> Array:
        """Return working values on the scale where users read an additive index: that of y."""
        return offset + scale * self(working)


@record("identity mean")
@dataclass(frozen=True)
class Identity(MeanFunction):
    """The working scale is that of y."""

    range = -np.inf, np.inf

    def __call__(self, working: Array) -> Array:  # noqa: D102
        return working

    def inverse(self, mean: Array) -> Array:  # noqa: D102
        return mean

    def derivative(self, working: Array) -> Array:  # noqa: D102
        return np.ones(working.shape)

    def units(self, mean: float, deviation: float) -> tuple[float, float]:  # noqa: D102
        return mean, deviation or 1.0


@record("softplus mean")
@dataclass(frozen=True)
class Softplus(MeanFunction):
    """Exponential below the knee, so never negative, and straight above, so never explosive."""

    knee: float
    range = 0.0, np.inf

    def __call__(self, working: Array) -> Array:  # noqa: D102
        return self.knee * np.logaddexp(0, np.maximum(working / self.knee, -LARGEST_EXPONENT))

    def inverse(self, mean: Array) -> Array:  # noqa: D102
        mean = np.maximum(mean / self.knee, np.exp(-LARGEST_EXPONENT))
        return self.knee * (mean + np.log(-np.expm1(-mean)))

    def derivative(self, working: Array) -> Array:  # noqa: D102
        return special.expit(np.maximum(working / self.knee, -LARGEST_EXPONENT))


@record("exponential mean")
@dataclass(frozen=True)
class Exponential(MeanFunction):
    """The log link, under which terms multiply."""

    range = 0.0, np.inf

    def __call__(self, working: Array) -> Array:  # noqa: D102
        return np.exp(working.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))

    def inverse(self, mean: Array) -> Array:  # noqa: D102
        return np.log(np.maximum(mean, np.exp(-LARGEST_EXPONENT)))

    def derivative(self, working: Array) -> Array:  # noqa: D102
        return self(working)

    def step_limit(self, working: Array, moves: Array) -> float:  # noqa: D102
        return LONGEST_MOVE / moves.max(initial=LONGEST_MOVE)

    def reported(self, working: Array, offset: float, scale: float) -> Array:  # noqa: D102
        return working + np.log(scale)


@record("logistic mean")
@dataclass(frozen=True)
class Logistic(MeanFunction):
    """The logit link, which may keep a least probability for each of the two outcomes."""

    floors: tuple[float, float] = (0.0, 0.0)
    range = 0.0, 1.0

    def __call__(self, working: Array) -> Array:  # noqa: D102
        return self._probability(working, 1)

    def inverse(self, mean: Array) -> Array:  # noqa: D102
        odds = special.logit((mean - self.floors[1]) / (1 - sum(self.floors)))
        return odds.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)

    def derivative(self, working: Array) -> Array:  # noqa: D102
        smaller = special.expit(-np.minimum(np.abs(working), LARGEST_EXPONENT))
        return (1 - sum(self.floors)) * smaller * (1 - smaller)

    def step_limit(self, working: Array, moves: Array) -> float:  # noqa: D102
        inward = -np.sign(working) * moves  # the curvature is greatest at even odds
        return 1 / np.max(inward / (np.abs(working) + LONGEST_MOVE), initial=1)

    def units(self, mean: float, deviation: float) -> tuple[float, float]:  # noqa: D102
        return 0.0, 1.0

    def reported(self, working: Array, offset: float, scale: float) -> Array:  # noqa: D102
        return working

    def log_odds(self, working: Array) -> Array:
        """Return the logit of the mean, without the rounding of a probability near one."""
        return np.log(self._probability(working, 1) / self._probability(-working, 0))

    def _probability(self, working: Array, outcome: int) -> Array:
        unbounded = special.expit(working.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
        return self.floors[outcome] + (1 - sum(self.floors)) * unbounded
