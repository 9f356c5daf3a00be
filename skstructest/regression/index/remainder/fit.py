"""Fit a remainder to finished additive fits, as far as held-out rows reward it."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index.link.working import IndexVariances
from skstructest.regression.index.remainder.cells import cells
from skstructest.regression.index.remainder.coordinates import Coordinates
from skstructest.regression.index.remainder.corrections import weigh
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.remainder.kernel import Block
from skstructest.regression.index.remainder.metric import Metric
from skstructest.regression.index.remainder.report import Part, column_shares
from skstructest.regression.index.remainder.smoother import fit_smoother, held_out, reach
from skstructest.regression.index.remainder.training import Training
from skstructest.regression.index.solver.additive import CHOICE_ROWS, rebalanced
from skstructest.regression.index.solver.growth import Steering, extended
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.remainder import RemainderTerm

# The metric is learnt on cells of this many rows, in two stages of this many steps of L-BFGS. The
# first stage is a trial, on half as many cells.
BLOCK_ROWS, N_BLOCKS, ROUNDS = 256, 8, 8
# The choices that the remainder is charged for beside its lengths: the kernels' and the weights.
N_CHOICES = 6
# The trial passes at this share of the charge, since its metric is rough and its cells are small.
TRIAL_CHARGE = 0.5


def fit_remainder(
    fits: list[Fit], levels: Sequence[Sized | None], steering: Steering
) -> tuple[Remainder, list[Part]] | None:
    """Return the remainder of one fit or of each class's, or None if it is not worth having."""
    sample, is_forced = fits[0].sample, bool(steering.remainder)
    # A level's score leaves out the row's own y, which near neighbours could read off it.
    barred = {*steering.linear, *steering.signs, *sample.design.level_scores}
    coordinates = Coordinates.of(sample.thin(CHOICE_ROWS), levels, steering.periods, barred)
    if not coordinates.bases:
        if is_forced:
            raise ValueError(
                "remainder=True needs a column that varies, outside linear_features and "
                "monotonic_cst, and that is not a category with very many levels."
            )
        return None

    training, rows = Training.of(fits, barred), spaced_rows(len(sample.y), CHOICE_ROWS)
    block, metric = training.block(coordinates, rows), Metric.start(coordinates.owners)
    metric = _learnt(metric, block._replace(targets=training.lesson.T[rows]), N_BLOCKS // 2)
    if not (is_forced or _is_promising(training, rows, block, metric)):
        return None

    sample.workers.report(f"Smoothing the remainder on {len(sample.y):,} rows")
    block = training.block(coordinates, slice(None))
    metric = _learnt(metric, block._replace(targets=training.lesson.T), N_BLOCKS)
    smoother, smoothed, leverages = fit_smoother(block, metric.kernels, sample.workers)
    corrections = training.scale.corrections(training.free, smoothed)
    weights, share = weigh(training.held_out, corrections, N_CHOICES + metric.n_choices)
    if not (is_forced or share):
        return None
    weights *= 1 if is_forced else share
    remainder = Remainder(
        coordinates, smoother, training.scale, training.indices, weights, np.empty(0)
    )
    remainder = replace(remainder, column_shares=column_shares(remainder, sample))
    # The first two corrections are those that a row's own y enters.
    dof = float(weights[:2].sum() * leverages.sum())
    leverage = float(np.average(leverages / sample.counts, weights=sample.weights))
    return remainder, _parts(training, np.tensordot(weights, corrections, 1), leverage, dof)


def _cells(block: Block, metric: Metric, count: int) -> list[Array]:
    return cells(block.points * reach(metric.kernels), BLOCK_ROWS, count)


def _learnt(metric: Metric, block: Block, n_cells: int) -> Metric:
    return metric.improved([block.take(rows) for rows in _cells(block, metric, n_cells)], ROUNDS)


def _is_promising(training: Training, rows: Array, block: Block, metric: Metric) -> bool:
    """Tell whether smoothing within a few cells of the block, which holds ``rows``, pays."""
    parts = _cells(block, metric, N_BLOCKS)
    smoothed = np.vstack([held_out(block.take(part), metric.kernels)[0] for part in parts])
    rows, n_choices = rows[np.concatenate(parts)], TRIAL_CHARGE * (N_CHOICES + metric.n_choices)
    corrections = training.scale.corrections(training.free[:, rows], smoothed)
    return weigh(training.held_out.take(rows), corrections, n_choices)[1] > 0


def _parts(training: Training, values: Array, leverage: float, dof: float) -> list[Part]:
    """Add the term, and give each row its held-out index, on which a link can fairly be fitted."""
    rows, fits, known = training.held_out, [], IndexVariances(*np.zeros((2, 1)))
    for k, fit in enumerate(training.fits):
        index = rows.scores[[k]] + values[k] - (len(values) > 1) * training.indices[k].level
        fit = extended(fit, [RemainderTerm(len(rows.sample.values) + k)])
        fit.directions[-2] = 1
        smooth = fit.smooth.at(index)
        fits.append(replace(fit, index=index, offset=0.0, smooth=smooth, index_variances=known))
    unexplained, parts = min(rows.deviance(values) / (rows.deviance(0.0) or 1), 1), []
    for fit, scores, own in zip(rebalanced(fits), rows.scores, values, strict=True):
        variances = np.cov([own, scores], aweights=rows.sample.weights, ddof=0).diagonal()
        share = float(variances[0] / (variances.sum() or 1))
        parts.append(Part(fit, float(np.sqrt(variances[0])), share, leverage, dof, unexplained))
    return parts
