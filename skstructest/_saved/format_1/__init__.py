"""Convert estimators saved by release 0.1.0.

Its pickles name private modules that are gone. Stand-ins answer for them, and hold each record's
fields until the estimator is opened. Each area's module then supplies two tables:

``RECORDS``
    For each old class, a function from its fields, already converted, to today's record.
``ESTIMATORS``
    For an estimator's class name, a function from its attributes to today's.
"""

import sys
from inspect import signature
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator

from skstructest._saved.format_1 import joint, regression, univariate
from skstructest._table.schema import Schema

AREAS = univariate, joint, regression
RECORDS = {name: convert for area in AREAS for name, convert in area.RECORDS.items()}
ESTIMATORS = [entry for area in AREAS for entry in area.ESTIMATORS.items()]


class OldRecord:
    """The fields of a format-1 record, and the full name of its class."""

    old_name: str


def answer_for_old_modules() -> None:
    """Let pickle find a stand-in under the name of each old record."""
    for name in RECORDS:
        module, _, kind = f"skstructest.{name}".rpartition(".")
        old_module = sys.modules.setdefault(module, ModuleType(module))
        setattr(old_module, kind, type(kind, (OldRecord,), {"old_name": name}))


def convert_state(estimator: BaseEstimator, state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes as today's release would hold them."""
    parameters = signature(type(estimator)).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    state = defaults | {name: _converted(value) for name, value in state.items()}
    if "n_features_in_" in state:
        state["schema_"] = Schema.of_numbers(
            state["n_features_in_"], state.get("feature_names_in_")
        )
    lineage = {kind.__name__ for kind in type(estimator).__mro__}
    for name, convert in ESTIMATORS:
        if name in lineage:
            state = convert(state)
    return state


def _converted(value: Any) -> Any:
    if isinstance(value, OldRecord):
        fields = {name: _converted(field) for name, field in vars(value).items()}
        return RECORDS[value.old_name](**fields)
    return tuple(map(_converted, value)) if type(value) is tuple else value
