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


def _model(normal_scores: Array, noise_quantiles: Array, **fields: Any) -> Node:
    """Write the old intervals as a law with one shape, and no model of its spread."""
    loss, atoms = fields["loss"], np.empty(0)
    name = "0.2.0 counts" if loss.pop("whole", False) else "noise"
    if loss["record"] == "log loss":
        atoms = loss["offset"] + loss["scale"] * np.arange(2.0)
    sizes = {"masses": np.full(len(atoms), 0.5), "widths": np.full(len(atoms), loss["scale"])}
    noise = node(
        name,
        support=node(
            "support",
            ends=fields["bounds"],
            atoms=node("atoms", values=atoms, **sizes),
            listed=np.zeros(1),
            step=float(name != "noise"),
        ),
        shape=node(
            "shape", scores=normal_scores, knots=np.zeros(1), quantiles=noise_quantiles[None]
        ),
        smooth_mean=loss["offset"],
        is_centred=False,
        is_confined=False,
    )
    return node("index model", noise=noise, **fields)


def _effects(freedom: float, **fields: Any) -> Node:
    return node("effects", dof=freedom, **fields)


def _term_tests(freedom: float, terms: tuple[Any, ...], **fields: Any) -> Node:
    return node("term tests", terms=terms, suffixes=("",) * len(terms), dof=freedom, **fields)


INDEX_RECORDS: dict[str, Callable[..., Node]] = {
    "block": _block,
    "continuation": partial(node, "continuation", height_share=np.inf, caution=0.0),
    "design": _design,
    "effects": _effects,
    "index model": _model,
    "term tests": _term_tests,
    **{
        name: partial(node, name, mean=node("identity mean"))
        for name in ("squared error", "huber loss")
    },
    **{name: partial(_amount_loss, name) for name in ("poisson loss", "gamma loss")},
    "log loss": partial(node, "log loss", mean=node("logistic mean")),
}
