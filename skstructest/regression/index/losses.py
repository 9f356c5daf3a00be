"""Losses: how the noise in y depends on its mean. A new one is a subclass of `Loss`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from skstructest._numerics.statistics import weighted_quantiles
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.means import Identity, Logistic, MeanFunction, Softplus

# Huber's limit, in median absolute residuals: 95% efficient under normal noise.
HUBER_LIMIT = 1.345 / 0.6745
# Where an amount's mean turns from exponential to straight, as a multiple of the mean of y.
KNEE = 1.0


@dataclass(frozen=True)
class Loss(ABC):
    """A deviance for the response ``(y - offset) / scale``, whose mean is ``mean(working)``."""

    offset: float
    scale: float
    mean: MeanFunction

    name: ClassVar[str]
    default_mean: ClassVar[MeanFunction] = Identity()
    range: ClassVar[tuple[float, float]] = -np.inf, np.inf  # of the means that it can score
    known_dispersion: ClassVar[bool] = False
    estimates_mean: ClassVar[bool] = True

    @classmethod
    def of(cls, y: Array, weights: Array, mean: MeanFunction | None = None) -> Self:
        """Return the loss with the units of y built in, or refuse a y that it does not allow."""
        mean, size = mean or cls.default_mean, np.abs(y).max() or 1.0
        centre = np.average(y / size, weights=weights) if np.ptp(y / size) else y[0] / size
        deviation = np.sqrt(np.average((y / size - centre) ** 2, weights=weights))
        return cls(*mean.units(size * centre, size * deviation), mean)

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Return the variance of the response, up to the dispersion."""

    @abstractmethod
    def deviance(self, response: Array, working: Array) -> Array:
        """Return twice each row's loss."""

    def start(self, response: Array, weights: Array) -> Array:
        """Return the working value of the best constant."""
        return self.mean.inverse(np.array(np.average(response, weights=weights)))

    def linearise(self, response: Array, working: Array) -> tuple[Array, Array]:
        """Return the working residuals and their precisions, for a step of Fisher scoring."""
        mean, slope = self.mean(working), self.mean.derivative(working)
        return (response - mean) / slope, slope**2 / self.variance(mean)

    def distance(self, response: Array, working: Array) -> Array:
        """Return how far each row's working value lies below that of its response."""
        return self.linearise(response, working)[0]

    def adapted(self, response: Array, working: Array, weights: Array) -> Self:
        """Return the loss for the next step, with any parameter of its own set from this fit."""
        return self

    def for_prediction(self, response: Array, weights: Array) -> Self:
        """Return the loss to predict with."""
        return self


@record("squared error")
@dataclass(frozen=True)
class SquaredError(Loss):
    """Constant variance."""

    name = "squared_error"

    def variance(self, mean: Array) -> Array:  # noqa: D102
        return np.ones(mean.shape)

    def deviance(self, response: Array, working: Array) -> Array:  # noqa: D102
        return (response - self.mean(working)) ** 2


@record("huber loss")
@dataclass(frozen=True)
class Huber(SquaredError):
    """Squared error up to a limit, and absolute error beyond it."""

    limit: float = np.inf
    name = "huber"
    estimates_mean = False

    def deviance(self, response: Array, working: Array) -> Array:  # noqa: D102
        size = np.abs(response - self.mean(working))
        return np.minimum(size, self.limit) * (2 * size - np.minimum(size, self.limit))

    def start(self, response: Array, weights: Array) -> Array:  # noqa: D102
        median = weighted_quantiles(response, weights, 0.5)
        is_inside = self.mean.range[0] < median < self.mean.range[1]
        return self.mean.inverse(median) if is_inside else super().start(response, weights)

    def linearise(self, response: Array, working: Array) -> tuple[Array, Array]:  # noqa: D102
        residuals, precisions = super().linearise(response, working)
        return residuals, precisions / np.maximum(
            np.abs(residuals) * precisions**0.5 / self.limit, 1
        )

    def adapted(self, response: Array, working: Array, weights: Array) -> Self:  # noqa: D102
        # Where most of y is tied at its median, the first residuals are zero and show no scale.
        sizes = np.abs(response - self.mean(working))
        typical = weighted_quantiles(sizes, weights * ((sizes > 0) | ~sizes.any()), 0.5)
        return replace(self, limit=HUBER_LIMIT * max(float(typical), 1e-12))


@record("poisson loss")
@dataclass(frozen=True)
class Poisson(Loss):
    """Variance in proportion to the mean."""

    name = "poisson"
    default_mean = Softplus(KNEE)
    range = 0.0, np.inf

    @classmethod
    def of(cls, y: Array, weights: Array, mean: MeanFunction | None = None) -> Self:  # noqa: D102
        if y.min() < 0 or y.max() == 0:
            raise _refusal(cls, "of zero or more, and some above zero", y)
        return super().of(y, weights, mean)

    def variance(self, mean: Array) -> Array:  # noqa: D102
        return mean

    def deviance(self, response: Array, working: Array) -> Array:  # noqa: D102
        return 2 * special.kl_div(response, self.mean(working))


@record("gamma loss")
@dataclass(frozen=True)
class Gamma(Loss):
    """Standard deviation in proportion to the mean."""

    name = "gamma"
    default_mean = Softplus(KNEE)
    range = 0.0, np.inf

    @classmethod
    def of(cls, y: Array, weights: Array, mean: MeanFunction | None = None) -> Self:  # noqa: D102
        if y.min() <= 0:
            raise _refusal(cls, "above zero", y)
        return super().of(y, weights, mean)

    def variance(self, mean: Array) -> Array:  # noqa: D102
        return mean**2

    def deviance(self, response: Array, working: Array) -> Array:  # noqa: D102
        ratio = response / self.mean(working)
        return 2 * (ratio - 1 - np.log(ratio))

    def distance(self, response: Array, working: Array) -> Array:
        """Return it exactly. A tangent stops at -1, however many times too large a mean is."""
        return self.mean.inverse(response) - working


@record("proportion loss")
@dataclass(frozen=True)
class Proportion(Loss):
    """A share between 0 and 1, whose variance vanishes at both ends."""

    name = "log_loss"
    default_mean = Logistic()
    range = 0.0, 1.0

    def variance(self, mean: Array) -> Array:  # noqa: D102
        return mean * (1 - mean)

    def deviance(self, response: Array, working: Array) -> Array:  # noqa: D102
        return 2 * (np.logaddexp(0, working) - response * working)


@record("log loss")
@dataclass(frozen=True)
class LogLoss(Proportion):
    """A response with two values."""

    known_dispersion = True

    @classmethod
    def of(cls, y: Array, weights: Array, mean: MeanFunction | None = None) -> Self:  # noqa: D102
        return cls(y.min(), np.ptp(y), Logistic()) if np.ptp(y) else cls(0.0, 1.0, Logistic())

    def for_prediction(self, response: Array, weights: Array) -> Self:  # noqa: D102
        # With a chance of 1 in n + 1, a new row is unlike all n, and has just the classes' shares.
        shares = np.array([1 - response, response]) @ weights / weights.sum()
        return replace(self, mean=Logistic(tuple((shares / (weights.sum() + 1)).tolist())))


LOSSES: dict[str, type[Loss]] = {kind.name: kind for kind in (SquaredError, Poisson, Gamma, Huber)}


def _refusal(kind: type[Loss], needs: str, y: Array) -> ValueError:
    return ValueError(
        f"loss={kind.name!r} needs values of y {needs}, but y holds {y.min():g}. Use loss='auto'."
    )
