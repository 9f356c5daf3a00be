"""Fit a remainder to finished additive fits, as far as held-out rows reward it."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.working import IndexVariances
from skstructest.regression.index.remainder.coordinates import Coordinates
from skstructest.regression.index.remainder.corrections import weigh
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.remainder.metric import Metric
from skstructest.regression.index.remainder.report import Part, column_shares
from skstructest.regression.index.remainder.smoother import fit_smoother
from skstructest.regression.index.remainder.training import Training
from skstructest.regression.index.remainder.trial import refined, run_trial
from skstructest.regression.index.solver.additive import CHOICE_ROWS, rebalanced
from skstructest.regression.index.solver.growth import Steering, extended
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.remainder import RemainderTerm


def fit_remainder(
    fits: list[Fit], importances: Array, levels: Sequence[Sized | None], steering: Steering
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
    # A bent link may have been mimicking the interactions, so a straight one is a candidate too.
    straights = [False] if fits[0].smooth.link is None else [False, True]
    candidates = [Training.of(parts, coordinates, barred, one) for one in straights]
    metric = Metric.start(coordinates.owners, importances[list(coordinates.columns)] ** 2)
    metric, best, is_promising = run_trial(candidates, metric)
    if not (is_forced or is_promising):
        return None

    sample.workers.report(f"Smoothing the remainder on {len(sample.y):,} rows")
    if (growth := len(sample.y) / len(parts[0].sample.y)) > 1:
        candidates = [Training.of(fits, coordinates, barred, one) for one in straights[: best + 1]]
    before, training = candidates[0].held_out.deviance(0.0), candidates[best]
    del candidates
    return _fitted(training, coordinates, refined(metric, training, growth), before, is_forced)


def _fitted(
    training: Training, coordinates: Coordinates, metric: Metric, before: float, is_forced: bool
) -> tuple[Remainder, list[Part]] | None:
    """Smooth every row, and shrink the result by its gain on the deviance ``before``."""
    sample = training.held_out.sample
    smoother, smoothed, leverages = fit_smoother(training.block, metric.kernels, sample.workers)
    corrections = training.scale.corrections(training.free, smoothed)
    weighing = weigh(training.held_out, corrections, metric.n_choices)
    if not (share := 1 if is_forced else weighing.share(before)):
        return None
    weights = share * weighing.weights
    remainder = Remainder(
        coordinates, smoother, training.scale, training.indices, weights, np.empty(0)
    )
    remainder = replace(remainder, column_shares=column_shares(remainder, sample))
    # The first two corrections are those that a row's own y enters.
    leverages *= min(weights[:2].sum(), 1)
    dof = float(leverages.sum())
    leverage = float(np.average(leverages / sample.counts, weights=sample.weights))
    values = np.tensordot(weights, corrections, 1)
    unexplained = min(training.held_out.deviance(values) / (before or 1), 1)
    return remainder, _parts(training, values, leverage, dof, unexplained)


def _parts(
    training: Training, values: Array, leverage: float, dof: float, unexplained: float
) -> list[Part]:
    """Add the term, and give each row its held-out index, on which a link can fairly be fitted."""
    rows, fits, known = training.held_out, [], IndexVariances(*np.zeros((2, 1)))
    for k, fit in enumerate(training.fits):
        index = rows.scores[[k]] + values[k] - (len(values) > 1) * training.indices[k].level
        fit = extended(fit, [RemainderTerm(len(rows.sample.values) + k)])
        fit.directions[-2] = 1
        smooth = fit.smooth.at(index)
        fits.append(replace(fit, index=index, offset=0.0, smooth=smooth, index_variances=known))
    parts = []
    for fit, scores, own in zip(rebalanced(fits), rows.scores, values, strict=True):
        variances = np.cov([own, scores], aweights=rows.sample.weights, ddof=0).diagonal()
        share = float(variances[0] / (variances.sum() or 1))
        parts.append(Part(fit, float(np.sqrt(variances[0])), share, leverage, dof, unexplained))
    return parts
