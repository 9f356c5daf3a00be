"""A jump in a numeric column's effect."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.basis import Basis, Reader
from skstructest.regression.index.terms.levels import Indicators

# A jump must explain what this many of its curve's slowest waves cannot.
SLOW_WAVES = 8


@record("step term")
@dataclass(frozen=True, eq=False)
class Step(Indicators):
    """A dummy for the rows above a cut."""

    family = "step"
    is_parametric = False


@dataclass(frozen=True, eq=False)
class Cuts:
    """The places where a column's curve could jump: between each two of its distinct values."""

    curve: Basis
    distinct: Array
    firsts: Array  # a row at each
    places: Array  # of each row among them; a gap comes after them all

    @classmethod
    def of(cls, curve: Basis, values: Array) -> Self:
        """Find them on some rows."""
        x = values[curve.column] if curve.period is None else values[curve.column] % curve.period
        distinct, firsts, places = np.unique(x, return_index=True, return_inverse=True)
        return cls(curve, distinct[~np.isnan(distinct)], firsts[~np.isnan(distinct)], places)

    def likeliest(self, reader: Reader, weights: Array, scores: Array, information: Array) -> Step:
        """Return the jump that adds most to a smooth curve, given each row's score."""
        scores, information = (
            np.bincount(self.places, one)[: len(self.distinct)] for one in (scores, information)
        )
        slow = reader.functions(self.curve)[:SLOW_WAVES].take(self.firsts, axis=1)
        slow = np.vstack([np.ones(len(scores)), slow])
        strengths, axes = np.linalg.eigh((slow * information) @ slow.T)
        slow = (axes / np.sqrt(strengths.clip(1e-9 * strengths[-1] + 1e-300))).T @ slow
        scores = scores - information * ((slow @ scores) @ slow)
        variances = information.cumsum() - np.sum((slow * information).cumsum(axis=1) ** 2, axis=0)
        z = np.abs(scores.cumsum()) / np.sqrt(variances.clip(1e-6 * information.sum() + 1e-300))
        cut = np.argmax((z / (z.max() or 1)).round(6)[:-1])
        knots, table = self.distinct[cut : cut + 2], np.array([[0.0, 1, 0, 0]])
        basis = Basis(self.curve.column, knots, table, self.curve.period)
        return Step(basis.standardised(reader.values, weights))
