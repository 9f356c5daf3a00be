"""Fit a remainder to finished additive fits, as far as held-out rows reward it."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.working import IndexVariances
from skstructest.regression.index.remainder.coordinates import Coordinates
from skstructest.regression.index.remainder.corrections import weigh
from skstructest.regression.index.remainder.function import Remainder, partial_scores
from skstructest.regression.index.remainder.metric import Metric
from skstructest.regression.index.remainder.report import RemainderFit, column_shares
from skstructest.regression.index.remainder.smoother import fit_smoother
from skstructest.regression.index.remainder.training import Training
from skstructest.regression.index.remainder.trial import refined, run_trial
from skstructest.regression.index.sample import thin_alike
from skstructest.regression.index.solver.additive import CHOICE_ROWS
from skstructest.regression.index.solver.classes import rebalanced
from skstructest.regression.index.solver.growth import Steering, extended
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.remainder import RemainderTerm


def fit_remainder(
    fits: list[Fit], importances: Array, levels: Sequence[Sized | None], steering: Steering
) -> tuple[Remainder, list[RemainderFit]] | None:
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

    parts = rebalanced(
        list(map(Fit.on, fits, thin_alike([fit.sample for fit in fits], CHOICE_ROWS)))
    )
    # A bent link may have been mimicking the interactions, so a straight one is a candidate too.
    straights = [False] if fits[0].smooth.link is None else [False, True]
    candidates = Training.candidates(parts, coordinates, barred, straights)
    metric = Metric.start(coordinates.owners, importances[list(coordinates.columns)] ** 2)
    metric, best, is_promising = run_trial(candidates, metric)
    if not (is_forced or is_promising):
        return None

    sample.workers.report(f"Smoothing the remainder on {len(sample.y):,} rows")
    if (times_longer := len(sample.y) / len(parts[0].sample.y)) > 1:
        candidates = Training.candidates(fits, coordinates, barred, straights[: best + 1])
    readable_deviance, training = candidates[0].held_out.deviance(0.0), candidates[best]
    del candidates
    return _fitted(training, refined(metric, training, times_longer), readable_deviance, is_forced)


def _fitted(
    training: Training, metric: Metric, readable_deviance: float, is_forced: bool
) -> tuple[Remainder, list[RemainderFit]] | None:
    """Smooth every row, and shrink the result by its gain on the model without it."""
    sample, scale, indices = training.held_out.sample, training.scale, training.indices
    smoother, smoothed, leverages = fit_smoother(training.block, metric.kernels, sample.workers)
    corrections = scale.corrections(training.scores, smoothed)
    weighing = weigh(training.held_out, corrections, metric.n_choices)
    if not (share := 1 if is_forced else weighing.share(readable_deviance)):
        return None
    weights = share * weighing.weights
    values = np.tensordot(weights, corrections, 1)
    left = training.held_out.deviance(values) / (readable_deviance or 1)
    left = float(np.clip(left, 1e-9, 1 - 1e-9))
    remainder = Remainder(
        training.coordinates, smoother, scale, indices, weights, left, np.empty(0)
    )
    remainder = replace(remainder, column_shares=column_shares(remainder, sample))

    leverages *= min(weights[:2].sum(), 1)  # a row's own y enters the first two corrections
    leverage = float(np.average(leverages / sample.counts, weights=sample.weights))
    # Its size is measured against the index that predictions have, and not the held-out one.
    own = np.tensordot(
        weights, scale.corrections(partial_scores(indices, sample.reader()), smoothed), 1
    )
    parts = []
    for old, new, term in zip(training.fits, _with_term(training, values), own, strict=True):
        variances = np.cov([term, old.index[0] - old.offset], aweights=sample.weights, ddof=0)
        size, share = np.sqrt(variances[0, 0]), variances[0, 0] / (variances.trace() or 1)
        parts.append(RemainderFit(new, float(size), float(share), leverage, float(leverages.sum())))
    return remainder, parts


def _with_term(training: Training, values: Array) -> list[Fit]:
    """Add the term, and give each row its held-out index, on which a link can fairly be fitted."""
    rows, fits, known = training.held_out, [], IndexVariances(*np.zeros((2, 1)))
    for k, fit in enumerate(training.fits):
        index = rows.scores[[k]] + values[k] - (len(values) > 1) * training.indices[k].level
        fit = extended(fit, [RemainderTerm(len(rows.sample.values) + k)])
        fit.directions[-2] = 1
        smooth = fit.smooth.at(index)
        fits.append(replace(fit, index=index, offset=0.0, smooth=smooth, index_variances=known))
    return rebalanced(fits)
