"""Convert estimators saved by release 0.2.0, whose pickles name the class of each record."""

from typing import Any
from unicodedata import normalize

import numpy as np

from skstructest._saved.format_2_index import INDEX_RECORDS
from skstructest._saved.records import Node, convert, node
from skstructest._typing import Array

# Each class of that release, and the name of its record.
CLASSES = {
    "_saved.format_1.joint_records.Cells": "0.1.0 cells",
    "_saved.format_1.joint_records.Edges": "0.1.0 edges",
    "_saved.format_1.joint_records.Features": "0.1.0 features",
    "_saved.format_1.joint_records.Heaps": "0.1.0 heaps",
    "_saved.format_1.joint_records.JointDensity": "0.1.0 joint density",
    "_saved.format_1.joint_records.Logit": "0.1.0 logit",
    "_saved.format_1.joint_records.Stack": "0.1.0 stack",
    "_saved.format_1.joint_records.Unbounding": "0.1.0 unbounding",
    "_table.resolution.Atoms": "atoms",
    "_table.schema.Schema": "schema",
    "_table.schema.Storage": "storage",
    "density.classic.fit.ClassicFit": "classic density",
    "density.ensemble.classes.ClassDensities": "class densities",
    "density.ensemble.classes.ClassModel": "class model",
    "density.ensemble.classes.Features": "class features",
    "density.ensemble.clusters.Kernels": "kernels",
    "density.ensemble.encoding.Encoding": "encoding",
    "density.ensemble.outliers.Folds": "outlier folds",
    "density.ensemble.outliers.OutlierModel": "0.2.0 outlier model",
    "density.ensemble.views.Views": "0.2.0 outlier views",
    "density.joint.columns.Axis": "axis",
    "density.joint.columns.Category": "category",
    "density.joint.columns.Number": "number",
    "density.joint.heaps.Heaps": "heaps",
    "density.joint.layout.Layout": "layout",
    "density.joint.levels.association.Association": "association",
    "density.joint.levels.contexts.Conditional": "conditional levels",
    "density.joint.levels.contexts.Context": "context",
    "density.joint.levels.contexts.Counts": "counts",
    "density.joint.levels.factors.Factor": "factor",
    "density.joint.levels.gaps.GapModel": "gap model",
    "density.joint.model.JointDensity": "joint density",
    "density.joint.model.Marginal": "marginal density",
    "density.joint.smooth.chain.Chain": "chain",
    "density.joint.smooth.chain.Link": "chain link",
    "density.joint.smooth.covariates.Covariates": "covariates",
    "density.joint.smooth.maps.Marginals": "marginal maps",
    "density.joint.smooth.maps.Unmixing": "unmixing",
    "density.joint.smooth.mixture.Mixture": "mixture",
    "density.joint.smooth.stack.Flow": "flow",
    "density.joint.totals.Total": "total",
    "density.univariate.column.Column": "column law",
    "density.univariate.curve.Curve": "curve",
    "density.univariate.histogram.Histogram": "histogram",
    "density.univariate.recording.Recording": "recording",
    "density.univariate.recording.Rounding": "rounding",
    "density.univariate.tally.Tally": "tally",
    "oracles._smoother.Groups": "pooled rows",
    "regression.index.design.Basis": "basis",
    "regression.index.design.Block": "block",
    "regression.index.design.Design": "design",
    "regression.index.features.Features": "index features",
    "regression.index.fit.AdditiveIndex": "additive index",
    "regression.index.fit.LinearIndex": "linear index",
    "regression.index.link.Continuation": "continuation",
    "regression.index.link.Link": "link",
    "regression.index.loss.Gamma": "gamma loss",
    "regression.index.loss.Huber": "huber loss",
    "regression.index.loss.LogLoss": "log loss",
    "regression.index.loss.Poisson": "poisson loss",
    "regression.index.loss.SquaredError": "squared error",
    "regression.index.model.IndexModel": "index model",
    "regression.index.summary.Effects": "effects",
    "regression.index.terms.TermTests": "term tests",
    "regression.pointwise.field.FieldFit": "direction field",
    "regression.pointwise.frames.Frame": "frame",
    "regression.pointwise.note.NoteFit": "published pointwise fit",
    "regression.pointwise.ridges.Ridge": "ridge",
}
# A pickle holds these records as tuples, without the names of their fields.
TUPLES = {
    "0.1.0 cells": "centres lows highs rest edges background surprise",
    "0.1.0 edges": "bounds widths",
    "0.1.0 features": "knots values",
    "0.1.0 heaps": "shares lows highs",
    "0.1.0 logit": "predictors intercepts slopes",
    "0.1.0 stack": "centres scales edges heaps flows",
    "0.1.0 unbounding": "bounds",
    "atoms": "values masses widths",
    "class densities": "mixture owners",
    "axis": "lows highs centre scale",
    "heaps": "values stretches cells",
    "association": "intercepts scores effects",
    "context": "parent strength totals cells",
    "counts": "keys weights",
    "histogram": "lows highs masses variances",
    "rounding": "values lows highs shares",
}


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Turn a tree of format 2 into one of format 3."""
    state = convert(state, {"gap model": _gap_model, "joint density": _joint, "total": _total})
    state = convert(state, {"schema": _schema, "class model": _class_model, **INDEX_RECORDS})
    if "term_names_" in state:
        state |= {"cycles_": (), "is_multinomial_": False, "remainder_": None}
    if "density_" in state:
        state["calendars_"] = {}
    if "fits_" in state and "classes_" in state:
        state["class_order_"] = np.arange(len(state["classes_"]))
    return state


def _class_model(offsets: Array, **fields: Any) -> Node:
    return node("class model", offsets=offsets, floors=np.zeros(len(offsets)), **fields)


def _gap_model(complete: Array, **fields: Any) -> Node:
    return node("gap model", binned=complete, **fields)


def _joint(**fields: Any) -> Node:
    return node("joint density", calendars={}, selection=node("selection"), **fields)


def _total(**fields: Any) -> Node:
    return node("total", spellings=np.empty(0), **fields)


def _schema(levels: tuple[Any, ...], storage: tuple[Node, ...], **fields: Any) -> Node:
    storage = tuple(map(_storage, storage, levels))
    return node("schema", levels=levels, storage=storage, clocks={}, identifiers=(), **fields)


def _storage(stored: Node, levels: tuple[Any, ...] | None) -> Node:
    """Make a type list every level, spelt as the column spells it. Format 2 had trimmed them."""
    if (listed := stored["categories"]) is not None:
        spellings = {normalize("NFC", cell).strip(): cell for cell in stored["padded"]}
        listed = tuple(spellings.get(one, one) for one in dict.fromkeys(listed + (levels or ())))
    return stored | {"categories": listed, "inner": ""}
