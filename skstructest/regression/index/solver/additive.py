"""Fit an additive index or, for three or more classes, one each under a multinomial loss."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Sized
from dataclasses import replace
from itertools import repeat

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.family import likeliest_fit
from skstructest.regression.index.link.lepski import Lepski
from skstructest.regression.index.link.series import STIFF_SERIES
from skstructest.regression.index.link.working import Fixed
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample, thin_alike
from skstructest.regression.index.solver.criterion import held_out_loss, shrunk_to_plain
from skstructest.regression.index.solver.descent import (
    MOST_ROUNDS,
    SMALL_GAIN,
    minimise,
    relinked,
)
from skstructest.regression.index.solver.growth import Grower, Steering, extended, pruned, tapered
from skstructest.regression.index.solver.state import Fit

# The terms are chosen on this many rows at most, and then fitted on all.
CHOICE_ROWS = 10_000
# Passes that add terms, after the first, and the rounds after each.
PASSES, PASS_ROUNDS = 2, 3


def fit_terms(
    samples: list[Sample],
    losses: list[Loss],
    levels: Sequence[Sized | None],
    steering: Steering,
    has_free_link: bool,
) -> tuple[list[Fit], list[Fit]]:
    """Return each sample's fit with every term, and its plain fit."""
    parts, report = thin_alike(samples, CHOICE_ROWS), samples[0].workers.report
    by_rows = {id(part.values): Grower(part, levels, steering) for part in parts}
    growers = [by_rows[id(part.values)] for part in parts]
    report(f"Fitting curves on {len(parts[0].y):,} rows")

    def with_curves(loss: Loss) -> list[Fit]:
        fits = [Fit.constant(part, loss) for part in parts]
        if len(fits) > 1:  # a class's score starts as the logarithm of its share
            fits = [_offset(fit, np.logaddexp(0, fit.smooth.values)) for fit in fits]
        fits = _minimised(fits, MOST_ROUNDS)
        curves = map(Grower.first_terms, growers, fits)
        return _minimised(list(map(extended, fits, curves)), MOST_ROUNDS)

    if len(losses) == 1:
        plains = with_curves(losses[0])
    else:
        plains = [likeliest_fit(lambda loss: with_curves(loss)[0], losses)]
    if count := steering.n_pairs:
        pairs = map(Grower.strongest_pairs, growers, plains, repeat(count))
        plains = _minimised(list(map(extended, plains, pairs)), MOST_ROUNDS)

    def grown(fits: list[Fit]) -> list[Fit]:
        if not any(found := list(map(Grower.called_for, growers, fits))):
            return fits
        report(f"Adding {sum(map(len, found))} pairs and steps")
        return _minimised(list(map(extended, fits, found)), PASS_ROUNDS)

    fits = grown(plains)
    if has_free_link and len(fits) == 1 and plains[0].is_spread:
        # A link can mimic a pair, and pairs a link. Whichever predicts better alone goes first.
        linked = minimise(relinked(plains[0], STIFF_SERIES))
        if fits is not plains and held_out_loss(fits[0]) < held_out_loss(linked):
            linked = minimise(relinked(fits[0], STIFF_SERIES))
        fits = [linked]
    for _ in range(PASSES):
        before, fits = fits, grown(fits)
        if fits is before:
            break
    fits = _minimised(list(map(pruned, fits, plains)), PASS_ROUNDS)
    if parts[0] is not samples[0]:
        report(f"Refining on {len(samples[0].y):,} rows")
        fits = [
            replace(fit.on(one), smoother=Fixed()) for fit, one in zip(fits, samples, strict=True)
        ]
        fits = _minimised(fits, PASS_ROUNDS if fits[0].loss.known_dispersion else 1)
    fits = [tapered(fit, samples[0], steering.linear) for fit in rebalanced(fits)]
    return fits, fits if len(fits) > 1 else [tapered(plains[0], samples[0], steering.linear)]


def with_lepski_link(fit: Fit, plain: Fit, has_free_link: bool) -> Fit:
    """Give a fit Lepski's link, which never falls, and shrink the result towards the plain fit."""
    if not fit.is_spread:
        return Fit.constant(fit.sample, fit.loss)
    lepski = Lepski(monotonic=True, share=float(has_free_link), plain=fit.smooth.values)
    linked = relinked(replace(fit), lepski)  # a copy takes its cached arrays away with it
    return shrunk_to_plain(linked, plain, n_choices=2)


def rebalanced(fits: list[Fit]) -> list[Fit]:
    """Give each class's fit the offset that the other classes' scores now imply."""
    return _in_turn(fits, lambda fit: fit) if fits[1:] else fits


def _minimised(fits: list[Fit], rounds: int) -> list[Fit]:
    if len(fits) == 1:
        return [minimise(fits[0], rounds)]
    for _ in range(rounds):
        before, fits = (
            _deviance(fits),
            _in_turn(_sharing_priors(fits), lambda fit: minimise(fit, 1)),
        )
        dof = sum(fit.direction_dof for fit in fits)
        if abs(before - _deviance(fits)) < SMALL_GAIN * (1 + dof / 10):
            break
    return fits


def _sharing_priors(fits: list[Fit]) -> list[Fit]:
    """Give each class at least the mean of all classes' prior variances for each term.

    Only differences between classes count, so a term that marks one class bears on them all.
    """
    keys = [
        list(zip(map(type, d.owners), d.columns, strict=True))
        for d in (f.sample.design for f in fits)
    ]
    means: defaultdict[Hashable, float] = defaultdict(float)
    for fit, own in zip(fits, keys, strict=True):
        for key, variance in dict(zip(own, fit.variances[0], strict=True)).items():
            means[key] += variance / len(fits) if fit.posterior else 0
    floors = (np.array([means[key] for key in own]) for own in keys)
    return [replace(fit, least_variances=one) for fit, one in zip(fits, floors, strict=True)]


def _deviance(fits: list[Fit]) -> float:
    scores = np.array([fit.smooth.values - fit.offset for fit in fits])
    own = np.sum(scores * [fit.response for fit in fits], axis=0)
    return 2 * fits[0].sample.weights @ (np.logaddexp.reduce(scores) - own)


def _in_turn(fits: list[Fit], improve: Callable[[Fit], Fit]) -> list[Fit]:
    """Improve each class with the others held still, which makes the multinomial loss binary."""
    scores = [fit.smooth.values - fit.offset for fit in fits]
    earlier = np.full(len(scores[0]), -np.inf)
    later, improved = np.logaddexp.accumulate([earlier, *scores[:0:-1]])[::-1], []
    for fit, score, rest in zip(fits, scores, later, strict=True):
        offset = -np.logaddexp(earlier, rest)
        smooth = replace(fit.smooth, values=score + offset)
        fit = improve(_offset(replace(fit, smooth=smooth), offset))
        earlier = np.logaddexp(earlier, fit.smooth.values - offset)
        improved.append(fit)
    return improved


def _offset(fit: Fit, offset: Array) -> Fit:
    return replace(fit, index=fit.index - fit.offset + offset, offset=offset)
