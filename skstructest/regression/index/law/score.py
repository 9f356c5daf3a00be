"""A second, small additive model of the rows: of the size of residuals, or of an atom's odds."""

from dataclasses import dataclass, replace

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.law.shape import lay_bands
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.criterion import held_out_values
from skstructest.regression.index.solver.descent import minimise
from skstructest.regression.index.solver.growth import MOST_CURVES
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.basis import Reader
from skstructest.regression.index.terms.curve import Curve, waves
from skstructest.regression.index.terms.levels import Indicators
from skstructest.regression.index.terms.linear import Linear

# Waves in the curve of a column of X, and in that of a clue. Noise shows less detail than a mean.
COLUMN_WAVES, CLUE_WAVES = 4, 8
# More rounds of the solver hardly change the held-out scores.
ROUNDS = 4
# A level needs this many rows for a score of its own. The two residuals of a pair mirror each
# other, so each would seem to predict the other's size.
LEVEL_ROWS = 3


@record("score")
@dataclass(frozen=True, eq=False)
class Score:
    """An additive index of the columns and then of some clues, such as the prediction."""

    design: Design
    directions: Array
    n_columns: int
    level: float
    limits: tuple[float, float]  # on the training rows; it never goes further
    # Its average along the first clue, for rows whose columns are not known.
    knots: Array
    averages: Array

    def __call__(self, values: Array | None, clues: Array) -> Array:
        """Return the score on the working scale. Arrays have the rows along their last axis."""
        if values is None:
            return np.interp(clues[0], self.knots, self.averages)
        index = self.design.index(
            Reader(np.vstack([values[: self.n_columns], clues])), self.directions
        )
        return (self.level + index[0]).clip(*self.limits)


def fit_score(sample: Sample, clues: Array, loss: Loss, power: int = 1) -> tuple[Score, Array]:
    """Fit a sample's y with a plain model. Also return each row's score, had it been left out.

    Rows whose columns are not known get the average of this ``power`` of the mean.
    """
    values, weights = np.vstack([sample.values, clues]), sample.weights
    design = _design(sample, values)
    start = Fit.constant(replace(sample, values=values, design=design, signs={}).keeping(), loss)
    fit = minimise(start, ROUNDS)
    scores = fit.smooth.values
    limits = float(scores.min()), float(scores.max())
    knots, shares = lay_bands(clues[0], weights, sample.size)
    shares = shares * weights + 1e-100
    averages = loss.mean.inverse(
        (shares @ loss.mean(scores) ** power / shares.sum(axis=1)) ** (1 / power)
    )
    level, n_columns = float(fit.smooth.shift), len(sample.values)
    score = Score(design, fit.directions, n_columns, level, limits, knots, averages)
    return score, held_out_values(fit).clip(*limits)


def _design(sample: Sample, values: Array) -> Design:
    """Keep the sample's levels and gaps, and give a line and a curve to its numbers and clues."""
    # A level's score leaves out the row's own y, so it means something else in a new row.
    numbers = np.setdiff1d(sample.design.linear.positions, list(sample.design.level_scores))
    clues = np.arange(len(sample.values), len(values))
    counts = dict.fromkeys(numbers.tolist() if len(numbers) <= MOST_CURVES else (), COLUMN_WAVES)
    bases = (
        waves(values, sample.weights, column, count, None)
        for column, count in (counts | dict.fromkeys(clues.tolist(), CLUE_WAVES)).items()
        if len(np.unique(values[column][~np.isnan(values[column])])) > 2
    )
    curves = (Curve(basis) for basis in bases if len(basis.table))
    groups = (
        _large_levels(one, sample) for one in sample.design.others if isinstance(one, Indicators)
    )
    terms = tuple(term for term in (*groups, *curves) if term.size)
    return Design(Linear.of(values, sample.weights, np.r_[numbers, clues]), terms)


def _large_levels(term: Indicators, sample: Sample) -> Indicators:
    """Keep the dummies of the levels that have rows enough."""
    table, sizes = term.basis.table, sample.reader().totals(term.basis, sample.counts)
    return replace(
        term, basis=term.basis.with_table(table[sizes[table.argmax(axis=1)] >= LEVEL_ROWS])
    )
