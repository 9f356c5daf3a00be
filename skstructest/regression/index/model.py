"""The fitted index model: what it predicts, and how sure it is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.utils import gen_batches

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.law.noise import Forecast, Noise
from skstructest.regression.index.law.predicted import PredictedDistribution
from skstructest.regression.index.link.function import Link
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.means import Logistic
from skstructest.regression.index.sample import BATCH_ENTRIES
from skstructest.regression.index.terms.basis import Reader
from skstructest.regression.index.terms.linear import FAR


@record("index model")
@dataclass(frozen=True, eq=False)
class IndexModel:
    """The mean of y: the loss's mean at ``link(design.index(x, directions))``, within limits."""

    design: Design
    directions: Array  # (functions, indices); each index has unit variance on the training rows
    link: Link
    loss: Loss
    limits: tuple[float, float]  # of the mean
    bounds: tuple[float, float]  # of y itself
    # Users see each index as ``(index - origin) / length``.
    origins: Array
    lengths: Array
    error_factor: Any  # times its transpose, the covariance of the directions, index by index
    bias_allowance: float
    # How much of the variance from each column of the error's factor reaches the prediction.
    error_shares: Array | float = 1.0
    # A regressor's law of y: for rows as they are weighted, and given each row's weight.
    noise: Noise | None = None
    exposed_noise: Noise | None = None

    def batches(self, X: Any, width: int | None = None) -> Iterator[Array]:
        """Yield runs of dense or sparse rows, in the form that the design reads."""
        for batch in gen_batches(
            X.shape[0], min(BATCH_ENTRIES // (width or X.shape[1]) + 1, 2**14)
        ):
            yield self.design.scored((X[batch].toarray() if sparse.issparse(X) else X[batch]).T)

    def index(self, X: Any) -> Array:
        """Return the standardised indices, of shape (indices, rows)."""
        return np.hstack(
            [self.design.index(Reader(values), self.directions) for values in self.batches(X)]
        )

    def reported(self, index: Array) -> Array:
        """Turn standardised indices into the user's, of shape (rows, indices)."""
        return (index.T - self.origins) / self.lengths

    def standardised(self, values: Array) -> Array:
        """Invert `reported`."""
        with np.errstate(over="ignore"):
            return (values * self.lengths + self.origins).T.clip(-FAR, FAR)

    def mean(self, index: Array) -> Array:
        """Return the mean of y at standardised indices."""
        return self.in_units(self.link.value(index)).clip(*self.limits)

    def log_odds(self, index: Array) -> Array:
        """Return the logit of a probability at standardised indices."""
        assert isinstance(self.loss.mean, Logistic)
        return self.loss.mean.log_odds(self.link.value(index))

    def slope(self, index: Array) -> Array:
        """Return the slopes of that mean along the user's indices, of shape (rows, indices)."""
        values, slopes = self.link.evaluate(index)
        means = self.in_units(values)
        slopes *= self.loss.mean.derivative(values) * (means.clip(*self.limits) == means)
        return slopes.T * (self.loss.scale * self.lengths)

    def bandwidth(self, index: Array) -> Array:
        """Return the local bandwidths in the units of the user's indices."""
        return self.link.bandwidth(index).T / self.lengths

    def mean_interval(self, index: Array, X: Any, coverage: float) -> Array:
        """Return confidence limits for the mean. Without X, the directions count as exact."""
        values, ends = self.link.value(index), ndtri((1 - coverage) / 2) * np.array([1, -1])
        errors = np.hypot(*self._errors(index, self._narrow_batches(X)))
        moved = self.in_units(values[:, None] + errors[:, None] * ends)
        changes = moved - self.in_units(values)[:, None]
        return (self.mean(index)[:, None] + changes).clip(*self.bounds)

    def forecast(self, index: Array, batches: Iterable[Array] | None, exposures: Array) -> Forecast:
        """Return the means, the noise that the loss expects there, and the errors of the means."""
        link, loss, values = self.link, self.loss, self.link.value(index)
        noise = (
            loss.scale * link.read(link.noise, index) * np.sqrt(loss.variance(loss.mean(values)))
        )
        errors, novelty = loss.scale * self._errors(index, batches) * loss.mean.derivative(values)
        return Forecast(self.mean(index), noise, errors, novelty, exposures)

    def distribution(
        self, index: Array, X: Any, exposures: Array | None = None
    ) -> PredictedDistribution:
        """Return the law of y. Without X, it is that of all rows with each index."""
        noise = self.noise if exposures is None else self.exposed_noise
        assert noise is not None
        exposures = np.ones(index.shape[1]) if exposures is None else exposures
        forecast = self.forecast(index, self._narrow_batches(X), exposures)
        if X is None:
            return noise.law(noise.read(None, forecast), forecast)
        readings, start = [], 0
        for values in self.batches(X):
            run = slice(start, start := start + values.shape[1])
            readings.append(noise.read(values, forecast.take(run)))
        return noise.law(np.hstack(readings), forecast)

    def _errors(self, index: Array, batches: Iterable[Array] | None) -> Array:
        """Return the standard error of the link's value, and what new levels add to it."""
        link = self.link
        errors = np.hypot(self.bias_allowance * link.read(link.errors, index), link.guess(index))
        parts = np.array([errors, np.zeros(len(errors))])
        if batches is None:
            return parts
        return np.hypot(parts, np.sqrt(self._turning_variances(batches, link.evaluate(index)[1])))

    def in_units(self, working: Array) -> Array:
        """Turn the link's values into means of y, without limits."""
        return self.loss.offset + self.loss.scale * self.loss.mean(working)

    def _narrow_batches(self, X: Any) -> Iterator[Array] | None:
        """Return runs of rows whose design matrix is small."""
        return None if X is None else self.batches(X, max(self.directions.size, X.shape[1]))

    def _turning_variances(self, batches: Iterable[Array], slopes: Array) -> Array:
        """Return the variance that the directions pass on, and that from new levels."""
        variances, start = [], 0
        for values in batches:
            own, reader = slopes[:, start : (start := start + values.shape[1])], Reader(values)
            gradients = self.design.jacobian(reader, own, own[:0])
            errors = (self.error_factor.T @ gradients).clip(-FAR, FAR)
            guesses = (own * self.design.guesses(reader, self.directions)).clip(-FAR, FAR)
            far, novel = np.sum(guesses**2, axis=1)
            variances.append([np.sum(self.error_shares * errors**2, axis=0) + far, novel])
        return np.hstack(variances)


def against_the_rest(scores: Array) -> Array:
    """Return each class's log odds under a softmax of scores, of shape (classes, rows)."""
    nothing = np.full((1, scores.shape[1]), -np.inf)
    earlier, later = (
        np.logaddexp.accumulate([*nothing, *one[:-1]]) for one in (scores, scores[::-1])
    )
    return scores - np.logaddexp(earlier, later[::-1])


def multinomial_inputs(models: Sequence[IndexModel], indices: Array) -> Array:
    """Turn the classes' standardised indices into those that their links read."""
    origins, lengths = np.array([(one.origins, one.lengths) for one in models]).swapaxes(0, 1)
    return against_the_rest((indices - origins) / lengths) * lengths + origins
