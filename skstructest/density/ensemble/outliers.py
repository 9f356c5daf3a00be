"""Score rows by their most suspect cell, their neighbours and their columns, on one scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from skstructest._numerics.statistics import weighted_quantiles
from skstructest._parallel import map_chunks
from skstructest._saved.records import record
from skstructest._table.resolution import TIED
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.ensemble.cells.grid import Grid, fit_grid
from skstructest.density.ensemble.cells.model import (
    CellFold,
    CellModel,
    fit_cell_fold,
    pool_experts,
)
from skstructest.density.ensemble.encoding import fit_encoding
from skstructest.density.ensemble.folds import FoldedViews, as_columns, blank, remember_rows
from skstructest.density.ensemble.views import Views, fit_views
from skstructest.density.joint.smooth.mixture import normalise
from skstructest.density.joint.smooth.subsample import draw_observations

FOLDS = 4
# Each fold learns from at most this many rows.
FIT_ROWS = 3000
# The threshold rests on at most this many rows, unless it takes more to see this many false alarms.
HELD_ROWS, HELD_ALARMS = 8000, 100
# A view's unit is half the rise from its median held-out row to this quantile, and at least this
# many nats, in case the rows are all alike.
HIGH_QUANTILE, LEAST_UNIT = 0.9, 0.2
# The views of whole rows start this many units behind that of cells, and rise this much faster. So
# they add little noise to ordinary rows, and still find a group of anomalies whose cells agree.
ROW_HANDICAP, ROW_SLOPE = 1.0, 1.5
# Past this many units they level off, lest a column's long tail take all the alarms.
ROW_REACH = 4.0
# Before its row is seen, a cell has these odds of being wrong.
PRIOR_ODDS = 0.01
# The columns' usual parts in a density are measured on this many cells.
USUAL_CELLS = 2000
BATCH_ROWS = 16384


@record("outlier scale")
@dataclass(frozen=True, eq=False)
class Scale:
    """The centre and the unit of each view's surprises, on held-out rows."""

    centres: Array
    units: Array

    def score(self, surprises: Array) -> Array:
        """Return minus the soft maximum of the views, each in its own units."""
        excess = (surprises - self.centres[:, None]) / self.units[:, None]
        excess[1:] = ROW_SLOPE * ROW_REACH * np.arcsinh(excess[1:] / ROW_REACH) - ROW_HANDICAP
        return -normalise(excess)[1]


@record("outlier detector")
@dataclass(frozen=True, eq=False)
class OutlierModel:
    """The views of cells and of rows, what each column usually adds to the latter, and a scale."""

    cells: CellModel
    folds: FoldedViews
    usual: Array
    scale: Scale

    def score(self, X: Array) -> Array:
        """Return each row's score: the lower, the more unusual."""
        return np.concatenate([self._score(*batch)[0] for batch in self._batches(X)])

    def explain(self, X: Array) -> Array:
        """Return minus the log of each cell's chance of being right, and zero for a gap."""
        ratios = np.hstack([self.cells.log_ratios(*batch) for batch in self._batches(X)])
        return np.logaddexp(0, ratios.T + np.log(PRIOR_ODDS)) * ~np.isnan(X)

    def suggest(self, X: Array, threshold: float) -> Array:
        """Return the expected value of each low row's most suspect cell, and NaN elsewhere."""
        suggested = []
        for columns, voters in self._batches(X):
            scores, ratios = self._score(columns, voters)
            rows, values = np.flatnonzero(scores < threshold), np.full(columns.shape, np.nan)
            places = np.where(np.isnan(columns), -np.inf, ratios)[:, rows].argmax(axis=0)
            values[places, rows] = self.cells.expected(columns[:, rows], voters[:, rows], places)
            suggested.append(np.where(np.isnan(columns), np.nan, values))
        return np.hstack(suggested).T

    def _batches(self, X: Array) -> Iterator[tuple[Array, Array]]:
        for batch in gen_batches(len(X), BATCH_ROWS):
            yield (columns := as_columns(X[batch])), self.folds.voters(columns)

    def _score(self, columns: Array, voters: Array) -> tuple[Array, Array]:
        ratios = self.cells.log_ratios(columns, voters)
        log_pdfs = self.folds.log_pdfs(columns, voters) + self.usual @ np.isnan(columns)
        return self.scale.score(_surprises(ratios, log_pdfs)), ratios


def fit_outliers(
    X: Array,
    rows: Rows,
    categories: list[int],
    rate: float,
    rng: np.random.Generator,
    **workers: Any,
) -> tuple[OutlierModel, float]:
    """Return the model, and the score below which a share ``rate`` of fresh rows fall."""
    most = max(HELD_ROWS, ceil(HELD_ALARMS / rate))
    drawn, weights = draw_observations(rows.weights, rows.counts, 1, most, rng)
    columns, n = as_columns(X[rows.first[drawn]]), len(drawn)
    encoding, held_by = fit_encoding(columns, weights, categories), np.arange(n) % FOLDS
    grid = fit_grid(encoding, columns, weights)
    # A lone row has to stand in for the others.
    seen = [np.flatnonzero((held_by != fold) | (n == 1))[:FIT_ROWS] for fold in range(FOLDS)]
    jobs = zip(seen, rng.spawn(FOLDS), strict=True)
    views, experts = zip(
        *map_chunks(_fit_fold, jobs, grid, columns, weights, **workers), strict=True
    )
    cells = pool_experts(grid, experts, columns, weights, held_by)
    # A row that was observed twice is no stranger to any fold.
    once = rows.counts[drawn] < TIED
    folds = remember_rows(encoding, views, columns[:, once], held_by[once])

    voters = np.arange(FOLDS)[:, None] == held_by
    log_pdfs = folds.log_pdfs(columns, voters)
    usual = _usual_parts(folds, columns, voters, log_pdfs)
    held = _surprises(cells.log_ratios(columns, voters), log_pdfs + usual @ np.isnan(columns))
    scale = _fit_scale(held, weights)
    # A fresh row falls below the k-th lowest of n held-out scores with chance k / (n + 1).
    threshold = weighted_quantiles(scale.score(held), weights, (rate * (n + 1) - 0.5) / n)
    return OutlierModel(cells, folds, usual, scale), float(threshold)


def _fit_fold(
    job: tuple[Array, np.random.Generator], grid: Grid, columns: Array, weights: Array
) -> tuple[Views, CellFold]:
    (rows, rng), encoding = job, grid.encoding
    columns, weights = columns[:, rows], weights[rows]
    return fit_views(encoding, columns, weights, rng), fit_cell_fold(grid, columns, weights)


def _surprises(ratios: Array, log_pdfs: Array) -> Array:
    """Return the log likelihood ratio for one wrong cell in a row, and minus its log densities."""
    return np.vstack([normalise(ratios)[1], -log_pdfs])


def _fit_scale(surprises: Array, weights: Array) -> Scale:
    levels = [0.5, HIGH_QUANTILE]
    centres, highs = np.transpose([weighted_quantiles(x, weights, levels) for x in surprises])
    return Scale(centres, np.hypot((highs - centres) / 2, LEAST_UNIT))


def _usual_parts(folds: FoldedViews, columns: Array, voters: Array, held: Array) -> Array:
    """Return the median change in each view's held-out log density that each column makes."""
    present = ~np.isnan(columns)
    blanked, rows = np.nonzero(present & (present.cumsum(axis=1) <= 3 + USUAL_CELLS / len(columns)))
    changes = held[:, rows] - folds.log_pdfs(blank(columns, blanked, rows), voters[:, rows])
    usual = np.zeros((len(held), len(columns)))
    for j in np.unique(blanked):
        usual[:, j] = np.median(changes[:, blanked == j], axis=1)
    return usual
