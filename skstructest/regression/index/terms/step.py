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

    @classmethod
    def likeliest(
        cls, curve: Basis, values: Array, weights: Array, scores: Array, information: Array
    ) -> Self:
        """Return the jump that adds most to a smooth curve, given each row's score."""
        x = values[curve.column] if curve.period is None else values[curve.column] % curve.period
        order = np.argsort(x, kind="stable")[: np.count_nonzero(~np.isnan(x))]
        x, scores, information = x[order], scores[order], information[order]
        slow = Reader(values).read(curve, curve.table[:SLOW_WAVES])[:, order]
        slow = np.vstack([np.ones(len(x)), slow])
        strengths, axes = np.linalg.eigh((slow * information) @ slow.T)
        slow = (axes / np.sqrt(strengths.clip(1e-9 * strengths[-1] + 1e-300))).T @ slow
        scores = scores - information * ((slow @ scores) @ slow)
        variances = information.cumsum() - np.sum((slow * information).cumsum(axis=1) ** 2, axis=0)
        z = np.abs(scores.cumsum()) / np.sqrt(variances.clip(1e-6 * information.sum() + 1e-300))
        cut = np.argmax(np.where(np.diff(x) > 0, (z / (z.max() or 1)).round(6)[:-1], -1))
        basis = Basis(curve.column, x[cut : cut + 2], np.array([[0.0, 1, 0, 0]]), curve.period)
        return cls(basis.standardised(values, weights))
