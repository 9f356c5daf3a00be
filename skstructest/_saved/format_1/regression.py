"""Format-1 regressors."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.features import number_features
from skstructest.regression.index.fit import LinearIndex, direction_lengths
from skstructest.regression.index.link import Continuation, Link
from skstructest.regression.index.loss import SquaredError
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.summary import Effects
from skstructest.regression.pointwise.field import FieldFit
from skstructest.regression.pointwise.frames import Frame
from skstructest.regression.pointwise.note import NoteFit
from skstructest.regression.pointwise.ridges import Ridge


def _link(
    knots: Array,
    values: Array,
    bandwidths: Array,
    errors: Array,
    noise: Array,
    straightness: float,
    line_slope: float,
) -> Link:
    slopes = make_interp_spline(knots[0], values)(knots[0], 1) if len(knots) == 1 else None
    # Format 1 read these numbers from its code.
    beyond = Continuation(0.025, 1.5, 0.5, 0.4, straightness, line_slope, 2.0, 1.0)
    return Link(tuple(knots), values, slopes, np.moveaxis(bandwidths, -1, 0), errors, noise, beyond)


def _design(centre: Array, coefficients: Array) -> Design:
    """Return a design in whose units the coefficients are about one. Format 1 kept no spreads."""
    sizes = np.abs(coefficients).max(axis=1)
    return Design(np.arange(len(centre)), centre, 1 / np.where(sizes > 0, sizes, 1))


def _field(centre: Array, basis: Array, **fields: Any) -> FieldFit:
    design = _design(centre, basis)
    return FieldFit(design, basis * design.scale[:, None], basis, **fields)


def _effects(z_value: Array, **fields: Array) -> Effects:
    return Effects(**fields, freedom=np.inf)


def _index_state(state: dict[str, Any]) -> dict[str, Any]:
    if (old := state.pop("model_", None)) is None:
        return state
    # Several indices had no intervals, so their directions count as known and their noise as
    # normal.
    normal = np.array([-9.0, 9.0])
    unknown = SimpleNamespace(
        direction_factor=np.zeros((old.directions.size, 1)), scores=normal, noise_quantiles=normal
    )
    uncertainty, effects = state.pop("uncertainty_", unknown), state.pop("effects_", None)
    design = _design(old.centre, old.directions)
    features, directions = number_features(design), old.directions * design.scale[:, None]
    model = IndexModel(
        design,
        directions,
        old.link,
        SquaredError(old.offset, old.scale),
        old.limits,
        old.bounds,
        features.origin @ directions,
        direction_lengths(features, directions),
        uncertainty.direction_factor * np.tile(design.scale, directions.shape[1])[:, None],
        1.3,
        uncertainty.scores,
        uncertainty.noise_quantiles,
    )
    importances = (
        np.full(len(directions), np.nan) if effects is None else np.abs(effects.coefficient)
    )
    fit = LinearIndex(model, features, importances, effects)
    return state | {"fits_": (fit,), "index_names_": features.names(state["schema_"].names)}


RECORDS: dict[str, Callable[..., Any]] = {
    "regression._global.intervals.Uncertainty": SimpleNamespace,
    "regression._global.link.Link": _link,
    "regression._global.model.FittedModel": SimpleNamespace,
    "regression._global.summary.Effects": _effects,
    "regression._pointwise.field.FieldFit": _field,
    "regression._pointwise.frames.Frame": Frame,
    "regression._pointwise.note.NoteFit": NoteFit,
    "regression._pointwise.ridges.Ridge": Ridge,
}
ESTIMATORS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {"IndexRegressor": _index_state}
