"""Learn the metric on a few cells of the rows: first in a cheap trial, and then in earnest."""

from typing import NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.remainder.cells import cells
from skstructest.regression.index.remainder.corrections import Weighing, weigh
from skstructest.regression.index.remainder.metric import Metric
from skstructest.regression.index.remainder.smoother import neighbour_scales, smooth_held_out
from skstructest.regression.index.remainder.training import Training

# The metric is learnt in this many steps of L-BFGS, on this many cells of this many rows.
ROUNDS, N_CELLS, CELL_ROWS = 8, 8, 256
# The trial is charged this share of the cost, since its metric is rough and its cells are small.
TRIAL_CHARGE = 0.5


class Trial(NamedTuple):
    """A first metric, the place of the best candidate, and whether that is worth a full fit."""

    metric: Metric
    best: int
    is_promising: bool


def run_trial(candidates: list[Training], metric: Metric) -> Trial:
    """Smooth within cells under each candidate's link. The first is the additive fit's own."""
    metric = _learnt(metric, candidates[-1], CELL_ROWS, N_CELLS // 2)
    parts = _cells(candidates[0], metric, CELL_ROWS, N_CELLS)
    weighings = [_tried(one, metric, parts) for one in candidates]
    best = int(np.argmin([one.deviance for one in weighings]))
    before = candidates[0].held_out.take(np.concatenate(parts)).deviance(0.0)
    return Trial(metric, best, weighings[best].share(before, TRIAL_CHARGE) > 0)


def refined(metric: Metric, training: Training, times_longer: float) -> Metric:
    """Improve the trial's metric, on a table that many times longer than the trial's."""
    # A short table gets fewer and larger cells, since every cut is arbitrary. They stop at twice
    # the size, as a cell's cost grows with its cube.
    size = round(CELL_ROWS * np.clip(N_CELLS * CELL_ROWS / len(training.block.noise), 1, 2))
    return _learnt(metric, training, size, round(N_CELLS * times_longer**0.5))


def _learnt(metric: Metric, training: Training, size: int, count: int) -> Metric:
    block = training.block._replace(targets=training.metric_targets.T)
    blocks = list(map(block.take, _cells(training, metric, size, count)))
    return metric.improved(blocks, ROUNDS, training.held_out.sample.workers)


def _cells(training: Training, metric: Metric, size: int, count: int) -> list[Array]:
    return cells(training.block.points * neighbour_scales(metric.kernels), size, count)


def _tried(training: Training, metric: Metric, parts: list[Array]) -> Weighing:
    smoothed = np.vstack(
        [smooth_held_out(training.block.take(one), metric.kernels)[0] for one in parts]
    )
    rows = np.concatenate(parts)
    corrections = training.scale.corrections(training.scores[:, rows], smoothed)
    return weigh(training.held_out.take(rows), corrections, metric.n_choices)
