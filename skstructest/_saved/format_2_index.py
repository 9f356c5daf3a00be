"""The records of the index models, from format 2 to format 3."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skstructest._saved.records import Node, node
from skstructest._typing import Array


def _block(kind: str, bases: tuple[Node, ...], means: Array) -> Node:
    if kind == "pair":
        return node("pair term", bases=bases, means=means)
    return node(f"{kind} term", basis=bases[0])


def _design(
    linear: Array, centre: Array, scale: Array, blocks: tuple[Node, ...], **fields: Any
) -> Node:
    lines = node("linear term", positions=linear, centre=centre, scale=scale)
    codes = {column: own[:, None].repeat(2, axis=1) for column, own in fields["gap_codes"].items()}
    return node("design", linear=lines, others=blocks, **fields | {"gap_codes": codes})


def _amount_loss(name: str, knee: float, whole: bool, **fields: Any) -> Node:
    counts = {"whole": whole} if name == "poisson loss" else {}
    return node(name, mean=node("softplus mean", knee=knee), **counts, **fields)


def _effects(freedom: float, **fields: Any) -> Node:
    return node("effects", dof=freedom, **fields)


def _term_tests(freedom: float, terms: tuple[Any, ...], **fields: Any) -> Node:
    return node("term tests", terms=terms, suffixes=("",) * len(terms), dof=freedom, **fields)


INDEX_RECORDS: dict[str, Callable[..., Node]] = {
    "block": _block,
    "continuation": partial(node, "continuation", height_share=np.inf),
    "design": _design,
    "effects": _effects,
    "term tests": _term_tests,
    **{
        name: partial(node, name, mean=node("identity mean"))
        for name in ("squared error", "huber loss")
    },
    **{name: partial(_amount_loss, name) for name in ("poisson loss", "gamma loss")},
    "log loss": partial(node, "log loss", mean=node("logistic mean")),
}
