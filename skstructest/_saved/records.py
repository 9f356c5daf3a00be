"""Fitted records as a tree of dicts, tuples, arrays and numbers, and back.

In the tree a record is a dict of its fields, with its name under the key "record". The name belongs
to the format, so a record's class can be moved or renamed freely.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from skstructest._typing import Array

Kind = TypeVar("Kind", bound=type)
Node = dict[str, Any]


def _upper_triangle(entries: Array, size: int) -> Array:
    lower = np.zeros((size, size))
    lower[np.tri(size, dtype=bool)] = entries
    return lower.T


NAMES: dict[type, str] = {}
BUILDERS: dict[str, Callable[..., Any]] = {
    "sparse matrix": lambda arrays, shape: sparse.csr_array(arrays, shape),
    "upper triangle": _upper_triangle,
}


def record(name: str) -> Callable[[Kind], Kind]:
    """Let a dataclass or a named tuple be saved, under a name that no other record has had."""

    def register(kind: Kind) -> Kind:
        NAMES[kind], BUILDERS[name] = name, kind
        return kind

    return register


def node(record: str, /, **values: Any) -> Node:
    """Return a record as the tree holds it."""
    return {"record": record, **values}


def _as_node(value: Any) -> Any:
    if isinstance(value, sparse.csr_array):
        arrays = value.data, value.indices, value.indptr
        return node("sparse matrix", arrays=arrays, shape=value.shape)
    if _is_upper_triangle(value):
        return node(
            "upper triangle", entries=value.T[np.tri(len(value), dtype=bool)], size=len(value)
        )
    if type(value) not in NAMES:
        return value
    names = getattr(value, "_fields", None) or [field.name for field in fields(value) if field.init]
    return node(NAMES[type(value)], **{name: getattr(value, name) for name in names})


def _is_upper_triangle(value: Any) -> bool:
    """Tell whether it is one, as a covariance's factor is, in the layout that it would get back."""
    is_square = isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == len(value.T) > 1
    return (
        is_square and value.dtype == float and np.isfortran(value) and not np.tril(value, -1).any()
    )


def pack(value: Any, as_node: Callable[[Any], Any] = _as_node) -> Any:
    """Return a tree in which each record is a node. Only triangular arrays are copied."""
    return _map_children(lambda child: pack(child, as_node), as_node(value))


def convert(tree: Any, converters: Mapping[str, Callable[..., Any]]) -> Any:
    """Replace each named record by a function of its fields, from the leaves up."""
    tree = _map_children(lambda child: convert(child, converters), tree)
    if type(tree) is dict and tree.get("record") in converters:
        return converters[tree.pop("record")](**tree)
    return tree


def unpack(tree: Any) -> Any:
    """Invert `pack`."""
    return convert(tree, BUILDERS)


def _map_children(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: function(child) for key, child in value.items()}
    return type(value)(map(function, value)) if type(value) in (tuple, list) else value
