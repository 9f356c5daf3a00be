"""Which losses and mean functions a response allows, and which of them its residuals favour."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr

from skstructest._typing import Array
from skstructest.regression.index.link.noise import relative_variances
from skstructest.regression.index.link.series import STIFF_SERIES
from skstructest.regression.index.losses import (
    LOSSES,
    Gamma,
    LogLoss,
    Loss,
    Poisson,
    Proportion,
    SquaredError,
)
from skstructest.regression.index.means import Exponential, Identity, Logistic, MeanFunction
from skstructest.regression.index.solver.criterion import held_out_loss
from skstructest.regression.index.solver.descent import relinked
from skstructest.regression.index.solver.state import Fit

# The mean function that each value of ``link_function`` fixes. None leaves it to the loss.
LINK_FUNCTIONS: dict[str, MeanFunction | None] = {
    "auto": None,
    "identity": Identity(),
    "log": Exponential(),
    "logit": Logistic(),
}
# A variance that grows is refused if its fit has this many times the squared error, on its own
# rows, that least squares has on rows left out.
TOLERANCE = 1.05
# A pilot's means, which may be negative, count as at least this share of the mean of y.
LEAST_MEAN = 0.1
# No row has more say in the choice than a residual of three standard deviations.
MOST_GAIN = 9.0


def allowed_losses(y: Array, weights: Array, loss: str, link_function: str = "auto") -> list[Loss]:
    """Return the losses to choose among, in the order of their variance's growth with the mean."""
    mean, low, high = LINK_FUNCTIONS[link_function], y.min(), y.max()
    least, most = (-np.inf, np.inf) if mean is None else mean.range
    if low < least or high > most or high == least or low == most:
        raise ValueError(
            f"link_function={link_function!r} needs y between {least:g} and {most:g}, with a mean "
            f"strictly between, but y runs from {low:g} to {high:g}. Use link_function='auto'."
        )
    has_two_values = low < high and len(y) > 2 and np.all((y == low) | (y == high))
    kinds: list[type[Loss]] = [SquaredError]
    if loss != "auto":
        kinds = [LogLoss if loss == LogLoss.name else LOSSES[loss]]
    elif link_function == "logit":
        kinds = [LogLoss if np.isin(y, (0, 1)).all() else Proportion]
    elif link_function == "auto" and has_two_values:
        kinds = [LogLoss]
    elif link_function != "identity" and 0 <= low < high:
        kinds += [Poisson, Gamma] if low > 0 else [Poisson]
    if mean is not None and (least < kinds[0].range[0] or most > kinds[0].range[1]):
        raise ValueError(
            f"link_function={link_function!r} could give means outside {kinds[0].range}, which "
            f"{kinds[0].name} cannot score. Use link_function='auto'."
        )
    return [kind.of(y, weights, mean) for kind in kinds]


def likeliest_fit(fit_under: Callable[[Loss], Fit], losses: list[Loss]) -> Fit:
    """Fit under squared error, and again if the residuals favour a variance that grows."""
    first = fit_under(losses[0])
    if len(losses) == 1 or not first.is_spread:
        return first
    bar = TOLERANCE * held_out_loss(first)
    for loss in losses[_likeliest(losses, relinked(first, STIFF_SERIES)) : 0 : -1]:
        # Where the model is wrong, weight on the small amounts can wreck the fit of the large.
        fit = fit_under(loss)
        errors = (fit.sample.y - loss.scale * loss.mean(fit.smooth.values)) / first.loss.scale
        if fit.sample.weights @ errors**2 < bar:
            return fit
    return first


def _likeliest(losses: list[Loss], pilot: Fit) -> int:
    """Return the place of the variance function that suits a pilot's residuals best."""
    sample, loss = pilot.sample, pilot.loss
    weights, counts, unit = sample.weights, sample.counts, losses[-1].scale
    means = (loss.offset + loss.scale * loss.mean(pilot.smooth.values)) / unit
    squares = (sample.y / unit - means) ** 2 + 1e-30
    means = np.maximum(means, LEAST_MEAN)
    relative = relative_variances(squares / means, weights, counts)
    squares /= relative
    shapes = np.array([loss.variance(means) for loss in losses])
    variances = shapes * np.average(squares / shapes, axis=1, weights=counts)[:, None]
    costs = np.log(variances) + squares / variances
    # Noise of constant variance would have made some amounts negative.
    costs[0] -= 2 * log_ndtr(means / np.sqrt(variances[0] * relative))
    # Each step takes weight from the large amounts, which matter most, so it needs evidence.
    for place, gains in enumerate(-np.diff(costs, axis=0).clip(-MOST_GAIN, MOST_GAIN)):
        if counts @ gains <= 2 + np.sqrt(counts @ gains**2):
            return place
    return len(losses) - 1
