"""Checks of the parameters that steer an additive index."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skstructest._table.schema import Schema
from skstructest._validation import check_count, check_positive
from skstructest.regression.index.solver.growth import Steering

# Every column has a straight term, and each step costs the cube of the terms.
MAX_COLUMNS = 1_000


def read_steering(params: dict[str, Any], schema: Schema) -> Steering:
    """Turn names into positions, and refuse what cannot be honoured."""
    if len(schema.names) > MAX_COLUMNS:
        raise ValueError(
            f"X has {len(schema.names):,} columns, and an additive index takes at most "
            f"{MAX_COLUMNS:,}. Select some first, as with SelectFromModel on a single index."
        )
    listed = _listed("linear_features", params["linear_features"], "names or positions")
    linear = frozenset(schema.position(column, "linear_features") for column in listed)
    signs, periods = _signs(params["monotonic_cst"], schema), _periods(params["periods"], schema)
    pairs, n_pairs = _pairs(params["interactions"], schema)
    paired = {column for pair in pairs or () for column in pair}
    for columns, others, reason in [
        (set(signs), set(schema.categories), "is a category, which monotonic_cst cannot order"),
        (set(periods), set(schema.categories), "is a category, which can have no entry in periods"),
        (
            set(periods),
            {*signs, *linear},
            "has a period, so it can be neither monotonic nor linear",
        ),
        (set(signs), paired, "has a monotonic_cst, which interactions would break"),
    ]:
        for column in sorted(columns & others):
            raise ValueError(f"Column {schema.names[column]!r} {reason}. Leave one of the two out.")
    remainder = _remainder(params["remainder"], is_open=pairs is None and n_pairs is None)
    return Steering(pairs, n_pairs, linear, signs, periods, remainder)


def _remainder(remainder: Any, *, is_open: bool) -> bool | None:
    """Under "auto", a user who has settled the interactions gets no others."""
    if isinstance(remainder, str) and remainder == "auto":
        return None if is_open else False
    if not isinstance(remainder, bool | np.bool_):
        raise ValueError(f"remainder must be 'auto', True or False; got {remainder!r}.")
    return bool(remainder)


def _listed(name: str, value: Any, what: str) -> list[Any]:
    if value is not None and (isinstance(value, str) or not isinstance(value, Iterable)):
        raise TypeError(f"{name} must be a list of {what}; got {value!r}.")
    return [] if value is None else list(value)


def _signs(constraints: Any, schema: Schema) -> dict[int, int]:
    if isinstance(constraints, Mapping):
        signs = {
            schema.position(column, "monotonic_cst"): sign for column, sign in constraints.items()
        }
    else:
        signs = dict(enumerate(_listed("monotonic_cst", constraints, "-1, 0 or 1, or a dict")))
        if constraints is not None and len(signs) != len(schema.names):
            raise ValueError(
                f"monotonic_cst has {len(signs)} entries, but X has {len(schema.names)} columns."
            )
    for column, sign in signs.items():
        if sign not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1; got {sign!r} for {schema.names[column]!r}."
            )
    return {column: int(sign) for column, sign in signs.items() if sign}


def _periods(periods: Any, schema: Schema) -> dict[int, float]:
    if periods is not None and not isinstance(periods, Mapping):
        raise TypeError(f"periods must be a dict from columns to their periods; got {periods!r}.")
    for column, period in (periods or {}).items():
        check_positive(f"periods[{column!r}]", period)
    return {
        schema.position(column, "periods"): float(period)
        for column, period in (periods or {}).items()
    }


def _pairs(
    interactions: Any, schema: Schema
) -> tuple[tuple[tuple[int, int], ...] | None, int | None]:
    if isinstance(interactions, str) and interactions in ("auto", "none"):
        return (None if interactions == "auto" else ()), None
    if isinstance(interactions, Integral):
        check_count("interactions", interactions, least=0)
        return None, int(interactions)
    pairs = []
    for pair in _listed("interactions", interactions, "pairs of columns, a number, 'auto' or None"):
        columns = {
            schema.position(column, "interactions")
            for column in _listed("Each of interactions", pair, "two columns")
        }
        if len(columns) != 2:
            raise ValueError(f"Each of interactions must be two different columns; got {pair!r}.")
        pairs.append((min(columns), max(columns)))
    return tuple(dict.fromkeys(pairs)), None
