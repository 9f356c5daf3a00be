"""Correct the effect of a two-valued column that goes with what the curves and pairs missed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skstructest._numerics.statistics import two_values
from skstructest._typing import Array
from skstructest.regression.index.inference.effects import factor_dummies, feature_change
from skstructest.regression.index.inference.features import list_features
from skstructest.regression.index.inference.term_tests import TermTests
from skstructest.regression.index.model import IndexModel, multinomial_inputs
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.basis import Reader

# Shifts are averaged over this many rows, for columns with at least this share in the remainder.
SHIFT_ROWS, LEAST_SHARE = 1_000, 0.005


def effect_shifts(
    readable: Sequence[IndexModel],
    models: Sequence[IndexModel],
    remainder: Remainder,
    fit: Fit,
    levels: Sequence[tuple[Any, ...] | None],
) -> Array:
    """Return how far the remainder moves each model's effect of each column."""
    part, shifts = fit.sample.thin(SHIFT_ROWS), np.zeros((len(models), len(levels)))
    (features, switches), dummies = list_features(fit.sample, levels), factor_dummies(fit.sample)
    for column, first in zip(*np.unique(features.columns, return_index=True), strict=True):
        if remainder.column_shares[column] > LEAST_SHARE and two_values(fit.sample.values[column]):
            change = feature_change(fit, part.values, column, switches[first], dummies)
            for sign, setting in (-1, change.low), (1, change.high):
                values = part.values.copy()
                values[change.columns] = setting
                values = np.vstack([values, remainder(values, part.workers)])
                moves = (_means(models, values) - _means(readable, values)) @ part.weights
                shifts[:, column] += sign * moves / part.size / change.distance
    return shifts


def shifted(tests: TermTests, shifts: Array) -> TermTests:
    """Move the effects. The remainder shrinks them too, so their limits keep the old ones in."""
    shifts = np.pad(shifts, (0, len(tests.terms) - len(shifts)))
    errors = np.hypot(tests.marginal_effect_error, shifts / 2)
    return replace(
        tests, marginal_effect=tests.marginal_effect + shifts, marginal_effect_error=errors
    )


def _means(models: Sequence[IndexModel], values: Array) -> Array:
    reader = Reader(values)
    indices = np.vstack([model.design.index(reader, model.directions) for model in models])
    inputs = multinomial_inputs(models, indices) if models[1:] else indices
    return np.array([model.mean(one[None]) for model, one in zip(models, inputs, strict=True)])
