"""Format-1 regressors."""

from collections.abc import Callable
from typing import Any

from skstructest.regression.index.intervals import Uncertainty
from skstructest.regression.index.link import Link
from skstructest.regression.index.model import FittedModel
from skstructest.regression.index.summary import Effects
from skstructest.regression.pointwise.field import FieldFit
from skstructest.regression.pointwise.frames import Frame
from skstructest.regression.pointwise.note import NoteFit
from skstructest.regression.pointwise.ridges import Ridge

RECORDS: dict[str, Callable[..., Any]] = {
    "regression._global.intervals.Uncertainty": Uncertainty,
    "regression._global.link.Link": Link,
    "regression._global.model.FittedModel": FittedModel,
    "regression._global.summary.Effects": Effects,
    "regression._pointwise.field.FieldFit": FieldFit,
    "regression._pointwise.frames.Frame": Frame,
    "regression._pointwise.note.NoteFit": NoteFit,
    "regression._pointwise.ridges.Ridge": Ridge,
}
ESTIMATORS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
