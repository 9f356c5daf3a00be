"""A linear index as users read it: numbers, gaps, and levels against a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.terms.base import Switch
from skstructest.regression.index.terms.basis import Reader


@record("index features")
@dataclass(frozen=True, eq=False)
class Features:
    """One entry for each feature, in the order of the table's columns."""

    columns: Array
    suffixes: tuple[str, ...]  # what follows the column's name
    n_rows: Array
    # Each row is the change in the design's functions as a feature grows by one of its units.
    contrasts: sparse.csr_array
    spreads: Array  # standard deviations, in those units
    origin: Array  # the design's functions where every feature is zero

    def names(self, column_names: Sequence[str]) -> Array:
        """Return each feature's name."""
        pairs = zip(self.columns, self.suffixes, strict=True)
        return np.array(
            [f"{column_names[column]}{suffix}" for column, suffix in pairs], dtype=object
        )


def list_features(
    sample: Sample, levels: Sequence[tuple[Any, ...] | None]
) -> tuple[Features, list[Switch | None]]:
    """List the numbers, each number's gaps, and each level but the reference.

    Also return the switch that turns each feature on, which is None for a number.
    """
    design, linear = sample.design, sample.design.linear
    columns, switches = list(linear.columns), list[Switch | None]([None] * linear.size)
    suffixes = [" (level score)" * (column in design.level_scores) for column in columns]
    n_rows = [*np.einsum("jn,n->j", ~np.isnan(sample.values), sample.counts)[linear.positions]]
    spreads = [*np.where(np.isfinite(linear.scale), linear.scale, 0)]
    places = np.arange(linear.size + 1)
    contrasts = [sparse.csr_array((1 / linear.scale, places[:-1], places), (linear.size,) * 2)]
    origin = [-linear.centre / linear.scale]
    for term in design.others:
        own = term.switches(sample.values, sample.weights, sample.counts, levels)
        values = np.zeros((len(sample.values), len(own) + 1))
        values[term.columns[0]] = [own[0].off if own else 0, *(one.on for one in own)]
        functions = term.evaluate(Reader(values))
        origin.append(functions[:, 0])
        contrasts.append(sparse.csr_array(functions[:, 1:].T - functions[:, 0]))
        columns += [term.columns[0]] * len(own)
        switches += own
        suffixes += [one.suffix for one in own]
        n_rows += [one.n_rows for one in own]
        spreads += [np.sqrt(one.share * (1 - one.share)) for one in own]
    order = np.argsort(columns, kind="stable")
    features = Features(
        np.array(columns, dtype=int)[order],
        tuple(suffixes[place] for place in order),
        np.array(n_rows)[order],
        sparse.block_diag(contrasts, format="csr")[order],
        np.array(spreads)[order],
        np.concatenate(origin),
    )
    return features, [switches[place] for place in order]
