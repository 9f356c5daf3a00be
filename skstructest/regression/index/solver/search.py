"""Fit linear indices: descend from several starts, and let the criterion decide among them."""

from dataclasses import replace
from functools import partial

import numpy as np

from skstructest._numerics.statistics import two_values
from skstructest._typing import Array
from skstructest.regression.index.family import likeliest_fit
from skstructest.regression.index.link.lepski import Lepski, Rule, lepski_shares
from skstructest.regression.index.link.series import SERIES_FREQUENCY, Series
from skstructest.regression.index.link.working import IndexVariances
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver import starts
from skstructest.regression.index.solver.criterion import (
    held_out_loss,
    merited_share,
    shrunk_to_plain,
)
from skstructest.regression.index.solver.descent import MOST_ROUNDS, minimise, relinked
from skstructest.regression.index.solver.state import Fit

# The search reads this many rows, or this many for each column...
SEARCH_ROWS, ROWS_PER_COLUMN = 4_000, 20
# ...and this many times more unless the signal is this many noise variances for each column.
GROWTH, CLEAR_SIGNAL = 12, 15.0
# Starts are ranked on this many rows, and the best two get this many rounds before the choice.
GLANCE_ROWS, FIRST_ROUNDS = 1_000, 2
# A start goes on if by then it merits this share beside the fit so far.
PROMISE = 0.25
# A search over starts and links makes about this many choices for each column.
SEARCH_CHOICES = 4
# With fewer rows than this for each coefficient, some link fits any data along some direction.
ROWS_PER_COEFFICIENT = 2.5
# Rounds on Lepski's link, for one, two and three indices; it costs more with each.
LINK_ROUNDS = (4, 1, 0)


def fit_indices(
    sample: Sample,
    losses: list[Loss],
    n_indices: range,
    rng: np.random.Generator,
    *,
    monotonic: bool = False,
    rule: Rule = lepski_shares,
) -> Fit:
    """Find and refine as many directions, within ``n_indices``, as the data support."""
    width, lepski = sample.design.width, Lepski(monotonic, rule)
    most = max(SEARCH_ROWS, ROWS_PER_COLUMN * width)
    for part in (sample.thin(most), sample.thin(GROWTH * most)):
        sample.workers.report(f"Searching for a direction on {len(part.y):,} rows")
        plain = likeliest_fit(partial(_plain_fit, part), losses)
        fit = _first_direction(plain, lepski, rng)
        signal = (Fit.constant(part, fit.loss).deviance - fit.deviance) / fit.working.dispersion
        if part is sample or signal > CLEAR_SIGNAL * width:
            break
    if not fit.is_spread:
        return Fit.constant(sample, losses[0])

    best = _on_lepski(fit, lepski)
    for count in range(2, n_indices[-1] + 1):
        is_optional = count > n_indices[0]
        if is_optional and not _has_rows_for(part, count):
            break
        sample.workers.report(f"Searching for direction {count}")
        further = [np.c_[fit.directions, new] for new in _starts(fit, rng, is_further=True)[0]]
        wider = _shortlist(fit, further)
        if not wider:
            break
        narrower, fit = fit, minimise(wider[0], count * MOST_ROUNDS)
        if is_optional and merited_share(fit, narrower, width, fit.clustering) < 0.5:
            break
        linked = _on_lepski(fit, lepski)
        if not is_optional or held_out_loss(linked) < held_out_loss(best):
            best = linked
    best = _on_all_rows(best, sample)
    return best if len(best.index) > 1 else shrunk_to_plain(best, plain, 1 + best.direction_dof)


def _plain_fit(sample: Sample, loss: Loss) -> Fit:
    """Fit a straight link, under the prior that the evidence sets or the ridge that it starts from.

    The evidence takes terms to be independent, so it can miss two that only work by cancelling.
    """
    ridge = minimise(Fit.constant(sample, loss), 1)
    fit = minimise(ridge, MOST_ROUNDS - 1)
    return ridge if merited_share(ridge, fit, ridge.direction_dof / 2) > 0.5 else fit


def _first_direction(plain: Fit, lepski: Lepski, rng: np.random.Generator) -> Fit:
    """Descend from the plain fit and from its best rivals, and keep the one that predicts best."""
    sample = plain.sample
    if not plain.is_spread:  # a balanced design may have no trend at all
        axes = starts.whitening(sample) if sample.design.varies else np.empty((0, 0))
        directions = [*_starts(plain, rng)[0], axes[:, -1:]] if axes.size else []
        return minimise(_shortlist(plain, directions)[0]) if directions else plain
    start = relinked(plain, Series(lepski.monotonic))
    fit = min(minimise(start), start, key=held_out_loss)
    if lepski.monotonic or not _has_rows_for(sample, 1):
        return fit
    directions, frequency = _starts(plain, rng)
    rivals = [
        one for one in _shortlist(plain, directions, fit) if merited_share(one, fit, 1) > PROMISE
    ]
    rivals = sample.workers.map(minimise, rivals)
    if frequency > SERIES_FREQUENCY:  # only Lepski's link can follow so fast a wave
        rivals.append(_along(plain, directions[0]))
    if not rivals:
        return fit
    # Lepski's comparisons run along each direction, and the links that they choose decide.
    incumbent, *linked = sample.workers.map(relinked, [fit, *rivals], lepski)
    shares = [merited_share(one, incumbent, SEARCH_CHOICES * sample.design.width) for one in linked]
    return rivals[np.argmax(shares)] if max(shares) > 0.5 else fit


def _has_rows_for(sample: Sample, n_indices: int) -> bool:
    return sample.size > ROWS_PER_COEFFICIENT * n_indices * (sample.design.width + 1)


def _starts(
    fit: Fit, rng: np.random.Generator, is_further: bool = False
) -> tuple[list[Array], float]:
    """Suggest directions from a fit's residuals. A further one leaves the fit's own aside.

    Also return the frequency of any clear wave along the first.
    """
    sample, design = fit.sample, fit.sample.design
    # Started with weight on a dummy, a link would give each of its groups a copy of its own.
    measured = [
        not (j in design.level_scores or two_values(sample.values[j]))
        for j in design.linear.columns
    ]
    is_used = np.pad(np.array(measured, bool), (0, design.width - len(measured))) | is_further
    if not (axes := starts.whitening(sample, is_used)).size:
        return [], 0.0
    white, residuals = sample.index(axes), fit.working.residuals * np.sqrt(fit.working.precisions)
    signal = starts.clipped(residuals, sample.weights)
    waves, frequency = starts.wave_directions(white, signal, 4, rng)
    found = np.vstack([waves, starts.curved_directions(white, signal, 2)])
    if is_further:
        # A direction that acts through products shows in the size of the residuals.
        sizes = starts.clipped(np.abs(residuals), sample.weights)
        own = (white * sample.weights) @ fit.index.T
        across = np.eye(len(white)) - own @ np.linalg.pinv(own)
        spare = across[across.diagonal().round(6).argmax()]  # so that there is always one
        found = np.vstack([found, starts.curved_directions(white, sizes, 2), white @ sizes, spare])
        found = found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-100) @ across
        found = found[np.linalg.norm(found, axis=1) > 1e-3]
    return [axes @ direction[:, None] for direction in starts.distinct(found)], frequency


def _shortlist(fit: Fit, directions: list[Array], incumbent: Fit | None = None) -> list[Fit]:
    """Glance at each start, descend a little from the two best, and rank those."""
    glance = fit.on(fit.sample.thin(GLANCE_ROWS))
    costs, bar = [_along(glance, one).deviance for one in directions], np.inf
    if incumbent is not None:  # a rival must start with half of what the incumbent explains
        bar = (
            Fit.constant(glance.sample, fit.loss).deviance + incumbent.on(glance.sample).deviance
        ) / 2
    fits = [_along(fit, directions[k]) for k in np.argsort(costs)[:2] if costs[k] < bar]
    return sorted(fit.sample.workers.map(minimise, fits, FIRST_ROUNDS), key=held_out_loss)


def _along(fit: Fit, directions: Array) -> Fit:
    """Start afresh from given directions, taken as exact, under a ridge prior of their length."""
    n_groups = fit.variances.shape[1]
    fresh = replace(
        fit,
        directions=directions,
        index=fit.sample.index(directions),
        variances=np.sum(directions**2, axis=0)[:, None].repeat(n_groups, axis=1) / n_groups,
        index_variances=IndexVariances(*np.zeros((2, directions.shape[1]))),
        posterior=None,
        clustering=1.0,
    )
    return relinked(fresh, Series())


def _on_lepski(fit: Fit, lepski: Lepski) -> Fit:
    """Sign each direction so that the link rises on average, and descend on Lepski's link."""
    signs = np.where(fit.smooth.slopes @ fit.sample.weights < 0, -1.0, 1.0)
    linked = relinked(fit.scaled(signs), lepski)
    # Steps on a link with no real detail to add would only line the direction up with its noise.
    is_sharper = merited_share(linked, fit, 0) > 0.5
    return minimise(linked, LINK_ROUNDS[len(signs) - 1] * is_sharper)


def _on_all_rows(fit: Fit, sample: Sample) -> Fit:
    """Refine a fit on ever more of the sample."""
    while (used := len(fit.sample.y)) < len(sample.y):
        part = sample.thin(2 * GROWTH * used)
        sample.workers.report(f"Refining on {len(part.y):,} rows")
        # New rows may hold a rare level, whose log odds take several steps.
        is_long = len(sample.y) > 2 * GROWTH * SEARCH_ROWS
        fit = minimise(fit.on(part), LINK_ROUNDS[0] if fit.loss.known_dispersion else 2 - is_long)
    return fit
