"""Average marginal effects, with standard errors by the delta method.

An effect errs with the link, with the direction, and with the rows that it is averaged over.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.regression.index.model import FittedModel
from skstructest.regression.index.refine import Refined
from skstructest.regression.index.sample import BATCH_ROWS, Sample, Units, spaced_rows

# Differences and errors are averaged over this many rows at most, which the errors allow for.
EFFECT_ROWS = 20_000
# The link's error is that of a polynomial about as flexible, with this many terms at most.
MOST_TERMS = 6
# Curvature is read across this many standard deviations each way, as it is noisy at a point.
CURVATURE_STEP = 0.1
# Rows enough to dismiss most columns that take more than two values.
PROBE_ROWS = 100


@dataclass(frozen=True)
class _Errors:
    """The errors of the link, as a polynomial, and of the direction."""

    link_covariance: Array
    direction_covariance: Array
    taken_back: Array  # (terms, rank): how refitting the link undoes a turn of the direction

    def variance(self, by_link: Array, by_direction: Array) -> float:
        """Return the variance of a quantity, given its gradients."""
        net = by_direction - by_link @ self.taken_back
        return abs(by_link @ self.link_covariance @ by_link + net @ self.direction_covariance @ net)


def marginal_effects(
    X: Array, sample: Sample, units: Units, refined: Refined, model: FittedModel
) -> tuple[Array, Array]:
    """Return each feature's effect and its standard error, with feature and y standardised."""
    rows, direction = spaced_rows(len(sample.response), EFFECT_ROWS), refined.directions[:, 0]
    columns, shares = sample.columns[rows], sample.weights[rows] / sample.weights[rows].sum()
    index, axes = columns @ direction, units.whitening * units.spread[:, None]
    n_terms = int(np.clip(round(refined.fit.freedom), 2, MOST_TERMS))
    powers = np.vander(index, n_terms, increasing=True)
    # The tolerance drops the terms that an index with few distinct values cannot tell apart.
    influence = np.linalg.pinv(powers * np.sqrt(shares)[:, None], 1e-10) * np.sqrt(shares)
    noise = influence * refined.fit.held_out[rows]
    errors = _Errors(
        noise @ noise.T * (len(rows) / len(sample.response)),
        refined.precision.covariance,
        (influence * _slopes(model, index)) @ columns,
    )

    # A feature's mean slope is its coefficient times the link's.
    slope, sampling = _average(_slopes(model, sample.columns @ direction), sample.weights)
    by_link = np.r_[0, shares @ powers[:, :-1]] * np.arange(n_terms)
    bends = _slopes(model, index + CURVATURE_STEP) - _slopes(model, index - CURVATURE_STEP)
    turning = (shares * bends) @ columns / (2 * CURVATURE_STEP)
    coefficients = axes @ direction
    effects = coefficients * slope
    variances = coefficients**2 * sampling + [
        errors.variance(coefficient * by_link, slope * axis + coefficient * turning)
        for coefficient, axis in zip(coefficients, axes, strict=True)
    ]

    features, gaps, is_high = _switches(X, units)
    steps, on = gaps[:, None] * axes[features], is_high[rows].astype(float)
    for feature, gap, step, group in zip(features, gaps, steps, _groups(is_high), strict=True):
        # Start from the group's baseline, since a row with two levels of one factor cannot exist.
        low = index - on @ (group * (steps @ direction))
        high = low + step @ direction
        difference, sampling = _average(_values(model, high) - _values(model, low), shares)
        by_link = shares @ (np.vander(high, n_terms) - np.vander(low, n_terms))[:, ::-1]
        high_pulls = shares * _slopes(model, high)
        pulls = high_pulls - shares * _slopes(model, low)
        by_direction = pulls @ columns - (group * (pulls @ on)) @ steps + high_pulls.sum() * step
        effects[feature] = difference / gap
        variances[feature] = (errors.variance(by_link, by_direction) + sampling) / gap**2
    return effects, np.sqrt(variances)


def _switches(X: Array, units: Units) -> tuple[Array, Array, Array]:
    """Return the two-valued features, their standardised gaps, and which rows hold the higher."""
    probe = X[units.rows[spaced_rows(len(units.rows), PROBE_ROWS)]]
    features, gaps, is_high = [], [], []
    for feature in np.flatnonzero(units.spread):
        if len(np.unique(probe[:, feature])) > 2:
            continue
        values = X[units.rows, feature]
        low, high = values.min(), values.max()
        if np.all((values == low) | (values == high)):
            features.append(feature)
            gaps.append(high / units.spread[feature] - low / units.spread[feature])
            is_high.append(values == high)
    flags = np.array(is_high, dtype=bool).reshape(-1, len(units.rows)).T
    return np.array(features, dtype=np.intp), np.array(gaps), flags


def _groups(is_high: Array) -> Array:
    """For each dummy, flag itself and those never on with it: the levels of the same factor."""
    together = np.zeros((is_high.shape[1],) * 2)
    for batch in gen_batches(len(is_high), BATCH_ROWS):
        on = is_high[batch].astype(np.float32)
        together += on.T @ on
    return (together == 0) | np.eye(len(together), dtype=bool)


def _average(values: Array, weights: Array) -> tuple[float, float]:
    """Return a weighted mean and its sampling variance."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, float(np.sum((shares * (values - mean)) ** 2))


def _values(model: FittedModel, index: Array) -> Array:
    """Return the standardised prediction at values of the standardised index."""
    return (model.mean(index[:, None]) - model.offset) / (model.scale or 1)


def _slopes(model: FittedModel, index: Array) -> Array:
    """Return the slope of that prediction."""
    return model.slope(index[:, None])[:, 0] / model.lengths / (model.scale or 1)
