"""Fit a remainder to finished additive fits, as far as held-out rows reward it."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.working import IndexVariances
from skstructest.regression.index.remainder.cells import cells
from skstructest.regression.index.remainder.coordinates import Coordinates
from skstructest.regression.index.remainder.corrections import weigh
from skstructest.regression.index.remainder.function import Remainder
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
# The trial is charged this share of the cost, since its metric is rough and its cells are small.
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

    parts = rebalanced([fit.on(fit.sample.thin(CHOICE_ROWS)) for fit in fits])
    training = Training.of(parts, coordinates, barred)
    metric = _learnt(Metric.start(coordinates.owners), training, N_BLOCKS // 2)
    if not (is_forced or _is_promising(training, metric)):
        return None

    sample.workers.report(f"Smoothing the remainder on {len(sample.y):,} rows")
    if len(sample.y) > CHOICE_ROWS:
        training = Training.of(fits, coordinates, barred)
    metric = _learnt(metric, training, N_BLOCKS)
    smoother, smoothed, leverages = fit_smoother(training.block, metric.kernels, sample.workers)
    corrections = training.scale.corrections(training.free, smoothed)
    weights, share = weigh(training.held_out, corrections, metric.n_choices)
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


def _cells(training: Training, metric: Metric, count: int) -> list[Array]:
    return cells(training.block.points * reach(metric.kernels), BLOCK_ROWS, count)


def _learnt(metric: Metric, training: Training, n_cells: int) -> Metric:
    lesson = training.block._replace(targets=training.lesson.T)
    return metric.improved(list(map(lesson.take, _cells(training, metric, n_cells))), ROUNDS)


def _is_promising(training: Training, metric: Metric) -> bool:
    """Tell whether smoothing pays within a few cells."""
    parts = _cells(training, metric, N_BLOCKS)
    smoothed = np.vstack([held_out(training.block.take(one), metric.kernels)[0] for one in parts])
    rows = np.concatenate(parts)
    corrections = training.scale.corrections(training.free[:, rows], smoothed)
    return weigh(training.held_out.take(rows), corrections, metric.n_choices, TRIAL_CHARGE)[1] > 0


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
