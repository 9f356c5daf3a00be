"""Fit an additive index or, for three or more classes, one each under a multinomial loss."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from itertools import repeat

import numpy as np

from skstructest.regression.index.family import likeliest_fit
from skstructest.regression.index.link.lepski import Lepski
from skstructest.regression.index.link.series import STIFF_SERIES
from skstructest.regression.index.link.working import Fixed
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample, thin_alike
from skstructest.regression.index.solver.classes import minimise_all, rebalanced, with_offset
from skstructest.regression.index.solver.criterion import held_out_loss, shrunk_to_plain
from skstructest.regression.index.solver.descent import (
    MOST_ROUNDS,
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
    fits, plains = _chosen(
        thin_alike(samples, CHOICE_ROWS), losses, levels, steering, has_free_link
    )
    if len(fits[0].sample.y) < len(samples[0].y):
        samples[0].workers.report(f"Refining on {len(samples[0].y):,} rows")
        fits = [
            replace(fit.on(one), smoother=Fixed()) for fit, one in zip(fits, samples, strict=True)
        ]
        fits = minimise_all(fits, PASS_ROUNDS if fits[0].loss.known_dispersion else 1)
    fits = [tapered(fit, samples[0], steering.linear) for fit in rebalanced(fits)]
    return fits, fits if len(fits) > 1 else [tapered(plains[0], samples[0], steering.linear)]


def _chosen(
    parts: list[Sample],
    losses: list[Loss],
    levels: Sequence[Sized | None],
    steering: Steering,
    has_free_link: bool,
) -> tuple[list[Fit], list[Fit]]:
    """Fit curves, which make the plain fits, and then add the terms that the rows call for."""
    workers = parts[0].workers
    by_rows = {id(part.values): Grower(part, levels, steering) for part in parts}
    growers = [by_rows[id(part.values)] for part in parts]
    workers.report(f"Fitting curves on {len(parts[0].y):,} rows")

    def with_curves(loss: Loss) -> list[Fit]:
        fits = [Fit.constant(part, loss) for part in parts]
        if len(fits) > 1:  # a class's score starts as the logarithm of its share
            fits = [with_offset(fit, np.logaddexp(0, fit.smooth.values)) for fit in fits]
        fits = minimise_all(fits, MOST_ROUNDS)
        curves = map(Grower.first_terms, growers, fits)
        return minimise_all(list(map(extended, fits, curves)), MOST_ROUNDS)

    if len(losses) == 1:
        plains = with_curves(losses[0])
    else:
        plains = [likeliest_fit(lambda loss: with_curves(loss)[0], losses)]
    if count := steering.n_pairs:
        pairs = map(Grower.strongest_pairs, growers, plains, repeat(count))
        plains = minimise_all(list(map(extended, plains, pairs)), MOST_ROUNDS)

    def grown(fits: list[Fit]) -> list[Fit]:
        if not any(found := fits[0].sample.over_classes(Grower.called_for, growers, fits)):
            return fits
        workers.report(f"Adding {sum(map(len, found))} pairs and steps")
        return minimise_all(list(map(extended, fits, found)), PASS_ROUNDS)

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
    return minimise_all(list(map(pruned, fits, plains)), PASS_ROUNDS), plains


def with_lepski_link(fit: Fit, plain: Fit, has_free_link: bool) -> Fit:
    """Give a fit Lepski's link, which never falls, and shrink the result towards the plain fit."""
    if not fit.is_spread:
        return Fit.constant(fit.sample, fit.loss)
    lepski = Lepski(monotonic=True, share=float(has_free_link), plain=fit.smooth.values)
    linked = relinked(replace(fit), lepski)  # a copy takes its cached arrays away with it
    return shrunk_to_plain(linked, plain, n_choices=2)
