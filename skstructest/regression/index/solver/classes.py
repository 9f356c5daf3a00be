"""Minimise a multinomial loss, which is binary for each class while the others are held still."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.solver.descent import SMALL_GAIN, advanced, minimise
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.solver.step import newton_step

# The priors go this share of the way in a round. Where classes nearly separate, a closer fit shows
# less evidence, and whole moves would swing to and fro.
PRIOR_SHARE = 0.6


def rebalanced(fits: list[Fit]) -> list[Fit]:
    """Give each class's fit the offset that the other classes' scores now imply."""
    return _in_turn(fits, lambda fit: fit) if fits[1:] else fits


def minimise_all(fits: list[Fit], rounds: int) -> list[Fit]:
    """Improve one fit, or that of each class.

    The classes find their posteriors side by side, which is most of the work. They then step in
    turn, since two that are confused with each other would overshoot together.
    """
    if len(fits) == 1:
        return [minimise(fits[0], rounds)]
    for _ in range(rounds if fits[0].sample.design.varies else 0):
        before, fits = _deviance(fits), _in_turn(_sharing_priors(fits), _levelled)
        steps = fits[0].sample.over_classes(partial(newton_step, share=PRIOR_SHARE), fits)
        # Another process would return a copy of the rows.
        fits = [replace(new, sample=old.sample) for (new, _), old in zip(steps, fits, strict=True)]
        fits = _in_turn(fits, _stepped)
        dof = sum(fit.direction_dof for fit in fits)
        if abs(before - _deviance(fits)) < SMALL_GAIN * (1 + dof / 10):
            break
    return fits


def _levelled(fit: Fit) -> Fit:
    """Scale a class's odds by its count over its expected count.

    The others' moves can leave a rare class far too unlikely. Newton's step for its level would
    then overshoot, and take every step of its terms down with it.
    """
    counts = np.array([fit.response, fit.loss.mean(fit.smooth.values)]) @ fit.sample.weights
    shift, smooth = -np.diff(np.log(counts + 1e-9))[0], fit.smooth
    return replace(
        fit, smooth=replace(smooth, values=smooth.values + shift, shift=smooth.shift + shift)
    )


def _stepped(fit: Fit) -> Fit:
    """Take a Newton step, with the posterior's curvature and the present gradient.

    It needs no constraints, since three or more classes can have none.
    """
    fit = _levelled(fit)
    assert fit.posterior is not None
    weights, residuals = fit.working.weights, fit.working.residuals
    scores = weights * (residuals - weights @ residuals / weights.sum()) / fit.working.dispersion
    prior = fit.directions / fit.posterior.deviations[:, None] ** 2
    step = fit.posterior.covariances(fit.sample.collect(scores[None]).T - prior)
    return advanced(fit, fit.directions + step, fit.working)[0]


def _sharing_priors(fits: list[Fit]) -> list[Fit]:
    """Hold each term's prior variance to at least the one that EM would give all the classes.

    Only differences between classes count, so a term that marks one class bears on them all. The
    mean of the variances themselves could never fall, and one rare class would raise it for ever.
    """
    keys = [
        list(zip(map(type, d.owners), d.columns, strict=True))
        for d in (f.sample.design for f in fits)
    ]
    means: defaultdict[Hashable, float] = defaultdict(float)
    for fit, own in zip(fits, keys, strict=True):
        sizes, squares = fit.sample.design.sizes, fit.directions[:, 0] ** 2
        if fit.posterior:
            squares += fit.posterior.deviations**2 * (1 - fit.posterior.dof)
        squares = np.add.reduceat(squares, sizes.cumsum() - sizes) / sizes
        for key, square in dict(zip(own, squares, strict=True)).items():
            means[key] += square / len(fits)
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
        fit = improve(with_offset(replace(fit, smooth=smooth), offset))
        earlier = np.logaddexp(earlier, fit.smooth.values - offset)
        improved.append(fit)
    return improved


def with_offset(fit: Fit, offset: Array) -> Fit:
    """Change the known part of the index."""
    return replace(fit, index=fit.index - fit.offset + offset, offset=offset)
