"""Quick, rough statistics of ordered values, along the last axis."""

import numpy as np
from scipy.special import digamma

from skstructest._typing import Array


def ranks(values: Array) -> Array:
    """Return the share of the values below each, for values without ties."""
    return (values.argsort().argsort() + 0.5) / values.shape[-1]


def entropies(values: Array) -> Array:
    """Estimate the differential entropy from spacings, with Vasicek's bias removed."""
    n = values.shape[-1]
    places, reach = np.arange(n), round(n**0.5 / 2)
    lower, upper = np.maximum(places - reach, 0), np.minimum(places + reach, n - 1)
    ordered = np.sort(values)
    spacings = np.maximum(ordered[..., upper] - ordered[..., lower], np.finfo(float).tiny)
    return np.log(spacings).mean(axis=-1) + digamma(n + 1) - digamma(upper - lower).mean()
