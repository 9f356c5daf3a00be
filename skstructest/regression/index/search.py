"""Climb from several starts, and decide among the directions by their held-out loss."""

from dataclasses import replace

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index import start
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.series import SERIES_FREQUENCY, fit_series
from skstructest.regression.index.solver import Smoother, climb, is_spread, relinked
from skstructest.regression.index.state import Fit, flat_fit
from skstructest.regression.index.working import IndexVariances

# Rounds for a first look at a start, and at most for a climb.
FIRST_ROUNDS, MOST_ROUNDS = 2, 12
# Starts are ranked on this many rows.
GLANCE_ROWS = 1_000
# With fewer rows than this for each coefficient, some link fits any data along some direction.
ROWS_PER_COEFFICIENT = 2.5
# A rival start, or one more index, must gain this many standard errors, as the best of many.
RIVAL_EVIDENCE, INDEX_EVIDENCE = 1.0, 2.0
# A rival must also add this share to the deviance explained, or remove this share of what is left.
# Smaller gains come from giving a dummy's rows their own copy of the link, which cannot be read.
RIVAL_SIGNAL, RIVAL_LOSS = 0.1, 0.5
# The best of many directions gains this many noise variances a column, even in pure noise.
SEARCH_COST = 2.0
# A start whose index has this correlation with the best so far would climb to the same place.
SAME_OPTIMUM = 0.97


def first_direction(line: Fit, lepski: Smoother, rng: np.random.Generator, search: bool) -> Fit:
    """Climb from the straight fit and from its best rivals, and keep the one that predicts best."""
    sample = line.sample
    climbed = None
    if is_spread(line.index, sample.weights):
        default = relinked(line, fit_series)
        climbed = climb(default, fit_series, MOST_ROUNDS)
        default = climbed if beats(climbed, default, 0) else default
    elif (axes := start.whitening(sample)).size:  # no trend at all, as in a balanced design
        default = along(line, axes[:, -1:])
    else:
        return line
    if not (search and has_rows_for(sample, 1)):
        return default
    starts, frequency = _starts(line, rng)
    # The series cannot follow so fast a wave, so Lepski's link alone judges it.
    fast = [along(line, starts[0])] if frequency > SERIES_FREQUENCY else []
    starts = [one for one in starts if _cosine(sample, one, default.directions) < SAME_OPTIMUM]
    if default is not climbed:  # a link without a trend shrinks it, so it also starts unshrunk
        starts.insert(0, default.directions)
    # A dummy that dominates may have split the link into two copies, so it starts without that.
    sizes = np.abs(default.directions)
    if (lesser := default.directions * (sizes < 0.99 * sizes.max())).any():
        starts.append(lesser)
    rivals = _best_of(line, starts, default)
    rivals = [
        one for one in rivals if _matters(one, default, 0.5) or _is_plainly_better(one, default)
    ]
    if not (rivals := [*sample.workers.map(climb, rivals, fit_series, MOST_ROUNDS), *fast]):
        return default
    # Lepski's comparisons run along each direction, and the links that they choose decide.
    incumbent, *linked = sample.workers.map(relinked, [default, *rivals], lepski)
    # A rival that has memorised the groups leaves no trace of them in its own residuals.
    linked = [
        replace(fit, design_effect=max(fit.design_effect, _clustering(default))) for fit in linked
    ]
    best = int(np.argmin([held_out_loss(fit).sum() for fit in linked]))
    wins = _matters(linked[best], incumbent) and beats(linked[best], incumbent, RIVAL_EVIDENCE)
    return rivals[best] if wins or _is_plainly_better(rivals[best], default) else default


def one_more_direction(fit: Fit, rng: np.random.Generator) -> Fit | None:
    """Return the best fit with one more index, or None if the design has no further direction."""
    wider = [np.c_[fit.directions, new] for new in _starts(fit, rng, further=True)[0]]
    best = _best_of(fit, wider, fit)
    return climb(best[0], fit_series, MOST_ROUNDS * len(best[0].index)) if best else None


def has_rows_for(sample: Sample, n_indices: int) -> bool:
    """Tell whether there are rows enough to tell that many directions from chance."""
    return sample.size > ROWS_PER_COEFFICIENT * n_indices * (sample.design.sizes.sum() + 1)


def held_out_loss(fit: Fit) -> Array:
    """Estimate each row's share of the deviance on fresh rows, by generalised cross-validation."""
    sample = fit.sample
    spent = min(fit.design_effect * fit.freedom / sample.size, 0.9)
    losses = sample.weights * fit.loss.deviance(fit.response, fit.smooth.values)
    if fit.loss.known_dispersion:
        return losses + sample.weights * ((1 - spent) ** -2 - 1)
    return losses / (1 - spent) ** 2


def beats(rival: Fit, incumbent: Fit, standard_errors: float) -> bool:
    """Tell whether a rival that a search found has clearly the lesser held-out loss."""
    sample, gains = rival.sample, held_out_loss(incumbent) - held_out_loss(rival)
    spread = np.linalg.norm(sample.group_sums(gains - sample.weights * gains.sum() / sample.size))
    search = SEARCH_COST * len(rival.directions) * rival.working().dispersion * rival.design_effect
    return bool(gains.sum() > standard_errors * spread + search + 1e-7 * sample.size)


def along(fit: Fit, directions: Array) -> Fit:
    """Start afresh from given directions, taken as exact, with a series for the link."""
    groups = fit.variances.shape[1]
    fresh = replace(
        fit,
        directions=directions,
        index=fit.sample.index(directions),
        index_variances=IndexVariances(*np.zeros((2, directions.shape[1]))),
        posterior=None,
        leverages=0.0,
    )
    # The prior starts as a ridge with the directions' own length.
    lengths = np.sum(directions**2, axis=0)[:, None]
    return relinked(replace(fresh, variances=lengths.repeat(groups, axis=1) / groups), fit_series)


def _starts(fit: Fit, rng: np.random.Generator, further: bool = False) -> tuple[list[Array], float]:
    """Suggest directions from a fit's residuals, which if ``further`` leave its own aside.

    Also return the frequency of any clear wave along the first.
    """
    sample, working = fit.sample, fit.working()
    axes = start.whitening(sample)
    white, residuals = sample.index(axes), working.residuals * np.sqrt(working.precisions)
    signal = start.clipped(residuals, sample.weights)
    waves, frequency = start.wave_directions(white, signal, 4, rng)
    found = np.vstack([waves, start.curved_directions(white, signal, 2)])
    if further:
        # A direction that acts through products shows in the size of the residuals.
        sizes = start.clipped(np.abs(residuals), sample.weights)
        own = (white * sample.weights) @ fit.index.T
        across = np.eye(len(white)) - own @ np.linalg.pinv(own)
        spare = across[across.diagonal().round(6).argmax()]  # so that there is always one
        found = np.vstack([found, start.curved_directions(white, sizes, 2), white @ sizes, spare])
        found = found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-100) @ across
        found = found[np.linalg.norm(found, axis=1) > 1e-3]
    return [axes @ direction[:, None] for direction in start.distinct(found)], frequency


def _best_of(fit: Fit, starts: list[Array], incumbent: Fit) -> list[Fit]:
    """Glance at each start, climb a little from the two best that show promise, and rank those."""
    rows = spaced_rows(len(fit.sample.y), GLANCE_ROWS)
    glance = fit.on(rows)
    costs = np.array([held_out_loss(along(glance, one)).sum() for one in starts])
    # A start must explain at least half as much as the incumbent does.
    bar = (flat_fit(glance.sample, fit.loss).deviance + held_out_loss(incumbent.on(rows)).sum()) / 2
    fits = [
        along(fit, starts[place])
        for place in np.argsort(costs)[:2]
        if costs[place] < bar or fit is incumbent
    ]
    fits = fit.sample.workers.map(climb, fits, fit_series, FIRST_ROUNDS)
    return sorted(fits, key=lambda one: held_out_loss(one).sum())


def _clustering(fit: Fit) -> float:
    """Return the design effect that the groups have on a mean of the residuals."""
    sample, working = fit.sample, fit.working()
    scores = working.weights * working.residuals
    return float(
        np.sum(sample.group_sums(scores) ** 2) / (scores**2 @ (1 / sample.counts) + 1e-300)
    )


def _cosine(sample: Sample, first: Array, second: Array) -> float:
    products = ((index := sample.index(np.c_[first, second])) * sample.weights) @ index.T
    return abs(products[0, 1]) / np.sqrt(products[0, 0] * products[1, 1])


def _is_plainly_better(rival: Fit, incumbent: Fit) -> bool:
    """Tell whether a rival predicts better with a simpler link, which no search could fake."""
    is_simpler = rival.smooth.freedom + 1 < incumbent.smooth.freedom
    return bool(is_simpler and held_out_loss(rival).sum() < held_out_loss(incumbent).sum())


def _matters(rival: Fit, incumbent: Fit, share: float = 1.0) -> bool:
    """Tell whether a rival's gain is large, or at least ``share`` of what would be."""
    left = held_out_loss(incumbent).sum()
    explained = flat_fit(rival.sample, rival.loss).deviance - left
    enough = max(min(RIVAL_SIGNAL * explained, RIVAL_LOSS * left), 0)
    return bool(left - held_out_loss(rival).sum() > share * enough)
