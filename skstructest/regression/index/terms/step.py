"""A jump in a numeric column's effect."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.terms.basis import Basis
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
    places: Array  # of each row among those; a gap comes after them all
    slow: Array  # a constant and the curve's slowest waves, at each

    @classmethod
    def of(cls, curve: Basis, values: Array) -> Self:
        """Find them on some rows."""
        x = values[curve.column] if curve.period is None else values[curve.column] % curve.period
        distinct, places = np.unique(x, return_inverse=True)
        distinct = distinct[~np.isnan(distinct)]
        slow = replace(curve, column=0, table=curve.table[:SLOW_WAVES]).evaluate(distinct[None])
        return cls(curve, distinct, places, np.vstack([np.ones(len(distinct)), slow]))

    def likeliest(self, values: Array, weights: Array, scores: Array, information: Array) -> Step:
        """Return the jump that adds most to a smooth curve, given each row's score."""
        scores, information = (
            np.bincount(self.places, one)[: len(self.distinct)] for one in (scores, information)
        )
        strengths, axes = np.linalg.eigh((self.slow * information) @ self.slow.T)
        slow = (axes / np.sqrt(strengths.clip(1e-9 * strengths[-1] + 1e-300))).T @ self.slow
        scores = scores - information * ((slow @ scores) @ slow)
        variances = information.cumsum() - np.sum((slow * information).cumsum(axis=1) ** 2, axis=0)
        z = np.abs(scores.cumsum()) / np.sqrt(variances.clip(1e-6 * information.sum() + 1e-300))
        cut = np.argmax((z / (z.max() or 1)).round(6)[:-1])
        knots, table = self.distinct[cut : cut + 2], np.array([[0.0, 1, 0, 0]])
        return Step(replace(self.curve, knots=knots, table=table).standardised(values, weights))
