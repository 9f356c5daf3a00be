"""Scorers of the whole distribution that a regressor predicts."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skstructest._pipelines import in_units_of_y, predicted_law, target_transformers
from skstructest._table.targets import read_target
from skstructest._typing import Array
from skstructest.oracles._scorers import requests_weights

# Even levels whose mean pinball loss is within about 0.01% of half the CRPS of a normal law.
CRPS_LEVELS = (np.arange(200) + 0.5) / 200


@requests_weights
def neg_pinball_loss(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    levels: ArrayLike = (0.05, 0.5, 0.95),
) -> float:
    """Score a regressor's quantiles by their mean pinball loss, negated.

    Pass it as ``scoring=``, or choose the levels with :func:`make_pinball_scorer`.

    Parameters
    ----------
    estimator : fitted regressor with ``predict_distribution``, or a pipeline or search of it
        A `TransformedTargetRegressor` must have a transformer that rises with y.
    X : array-like or data frame of shape (n_samples, n_features)
        Held-out rows.
    y : array-like of shape (n_samples,)
        Their responses.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row in the mean. It is the row's exposure too, if `fit` had any.
    levels : float or array-like, default=(0.05, 0.5, 0.95)
        The probabilities whose quantiles are scored.

    Returns
    -------
    float
        In the units of y. Higher is better.

    Examples
    --------
    >>> from skstructest import SingleIndexLepskiRegressor
    >>> rng = np.random.default_rng(0)
    >>> X, noise = rng.normal(size=(2000, 1)), rng.normal(size=2000)
    >>> model = SingleIndexLepskiRegressor().fit(X, X[:, 0] + noise)
    >>> round(neg_pinball_loss(model, X, X[:, 0] + noise, levels=0.5), 1)
    -0.4
    """
    levels = np.ravel(levels)
    if not (levels.size and np.all((levels > 0) & (levels < 1))):
        raise ValueError(f"levels must lie strictly between 0 and 1; got {levels}.")
    law, weights = predicted_law(estimator, X, sample_weight)
    values, losses = read_target(y, len(law)), np.zeros(len(law))
    for level in levels:
        misses = values - in_units_of_y(estimator, law.ppf(level))
        losses += np.maximum(level * misses, (level - 1) * misses) / len(levels)
    return -float(np.average(losses, weights=weights))


def make_pinball_scorer(levels: ArrayLike) -> Callable[..., float]:
    """Return :func:`neg_pinball_loss` at other levels, still asking a search for its weights.

    Parameters
    ----------
    levels : float or array-like
        The probabilities whose quantiles are scored.

    Returns
    -------
    callable
        To pass as ``scoring=``.
    """
    return update_wrapper(partial(neg_pinball_loss, levels=levels), neg_pinball_loss)


@requests_weights
def neg_crps(estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Score a regressor's distribution by its continuous ranked probability score, negated.

    That is twice the pinball loss, averaged over all levels.

    Parameters
    ----------
    estimator, X, y, sample_weight
        As in :func:`neg_pinball_loss`.

    Returns
    -------
    float
        In the units of y. Higher is better.
    """
    return 2 * neg_pinball_loss(estimator, X, y, sample_weight, levels=CRPS_LEVELS)


@requests_weights
def mean_log_likelihood(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Score a regressor's distribution by the mean log likelihood of held-out responses.

    An atom or a rounded value is scored by its probability, so spikes gain nothing, and any other
    by its density. As in `log_loss`, no likelihood counts as less than machine precision, which
    here is spread over the range of y.

    Parameters
    ----------
    estimator, X, y, sample_weight
        As in :func:`neg_pinball_loss`, but y may not be transformed.

    Returns
    -------
    float
        Higher is better.
    """
    if target_transformers(estimator):
        raise ValueError(
            "Likelihoods of a transformed y cannot be compared with those of y. Use neg_crps."
        )
    law, weights = predicted_law(estimator, X, sample_weight)
    values = read_target(y, len(law))
    masses: Array = law.pmf(values)
    logs = np.log(masses, out=law.logpdf(values), where=masses > 0)
    least = np.log(np.finfo(float).eps / (np.ptp(values) or 1))
    return float(np.average(np.maximum(logs, least), weights=weights))
