"""Choose the loss and the number of indices, then refine on Lepski's link."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.lepski import Rule, carried, fit_link, lepski_shares
from skstructest.regression.index.loss import Loss, Poisson, likeliest_loss, make_loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.search import (
    INDEX_EVIDENCE,
    MOST_ROUNDS,
    beats,
    first_direction,
    has_rows_for,
    held_out_loss,
    one_more_direction,
)
from skstructest.regression.index.series import fit_series
from skstructest.regression.index.solver import climb, is_spread, relinked, straight
from skstructest.regression.index.state import Fit, flat_fit
from skstructest.regression.index.working import Smooth

# The search reads this many rows, or this many for each column...
SEARCH_ROWS, ROWS_PER_COLUMN = 4_000, 20
# ...and this many times more unless the signal is this many noise variances for each column.
GROWTH, CLEAR_SIGNAL = 12, 15.0
# Rounds on Lepski's link, for one, two and three indices; it costs more with each.
LINK_ROUNDS = (4, 1, 0)
# The means, over that of y, at which an amount's mean may turn from exponential to straight.
KNEES = (0.2, 1.5)


def fit_indices(
    sample: Sample,
    loss: str,
    n_indices: range,
    rng: np.random.Generator,
    *,
    monotonic: bool = False,
    rule: Rule = lepski_shares,
) -> Fit:
    """Find and refine as many directions, within ``n_indices``, as the data support."""
    width, n_rows = sample.design.sizes.sum(), len(sample.y)
    pilot_loss = first_loss(loss, sample)
    lepski = partial(fit_link, monotonic=monotonic, rule=rule)
    if not sample.design.varies:
        return flat_fit(sample, pilot_loss)
    most = max(SEARCH_ROWS, ROWS_PER_COLUMN * width)
    for part in (sample.thin(most), sample.thin(GROWTH * most)):
        sample.workers.report(f"Searching for a direction on {len(part.y):,} rows")
        line = straight_fit(part, pilot_loss)
        fit = first_direction(line, lepski, rng, search=not monotonic)
        signal = (flat_fit(part, pilot_loss).deviance - fit.deviance) / fit.working().dispersion
        if len(part.y) == n_rows or signal > CLEAR_SIGNAL * width:
            break
    if not is_spread(fit.index, part.weights):  # no column varies on these rows
        return flat_fit(sample, pilot_loss)
    fits = [chosen_loss(fit, loss)]
    for count in range(2, n_indices[-1] + 1):
        optional = count > n_indices[0]
        if optional and not has_rows_for(part, count):
            break
        sample.workers.report(f"Searching for direction {count}")
        wider = one_more_direction(fits[-1], rng)
        if wider is None or (optional and not beats(wider, fits[-1], INDEX_EVIDENCE)):
            break
        fits.append(wider)
    fit = refine(_rising(fits.pop()), sample, lepski, LINK_ROUNDS[len(fits)])
    # A grid of more indices is coarser, and may lose more than the last direction gained.
    while len(fits) >= n_indices[0] and _mean_loss(fit) >= _mean_loss(fits[-1]):
        fit = refine(_rising(fits.pop()), sample, lepski, LINK_ROUNDS[len(fits)])
    return fit


def straight_fit(sample: Sample, loss: Loss) -> Fit:
    """Fit a penalised generalised linear model, with the knee that suits an amount best."""
    losses = [replace(loss, knee=knee) for knee in KNEES] if isinstance(loss, Poisson) else [loss]
    fits = [climb(flat_fit(sample, one), straight, MOST_ROUNDS) for one in losses]
    return min(fits, key=lambda fit: held_out_loss(fit).sum())


def first_loss(name: str, sample: Sample) -> Loss:
    """Return the loss asked for or, for "auto", one that suits the range of y."""
    y = sample.y  # sorted
    if name == "auto":
        has_two_values = y[0] < y[-1] and np.all((y == y[0]) | (y == y[-1])) and len(y) > 2
        # Far from zero, the variance functions of an amount hardly differ.
        is_amount = 0 <= y[0] < 0.9 * y[-1]
        name = "log_loss" if has_two_values else "poisson" if is_amount else "squared_error"
    return make_loss(name, y, sample.weights)


def chosen_loss(
    pilot: Fit, name: str, rising: Array | None = None, rounds: int = MOST_ROUNDS
) -> Fit:
    """Settle the variance function of an amount, if it was left open, and climb under it."""
    sample, means = pilot.sample, pilot.loss.mean(pilot.smooth.values)
    if name != "auto" or not isinstance(pilot.loss, Poisson):
        return pilot
    name = likeliest_loss(pilot.response, means, sample.weights, sample.counts)
    if name == "poisson":
        return pilot
    loss = make_loss(name, sample.y, sample.weights, pilot.loss.knee)
    values = loss.working((pilot.loss.scale * means - loss.offset) / loss.scale)
    fit = replace(pilot, loss=loss, smooth=replace(pilot.smooth, values=values))
    return climb(relinked(fit, fit_series), fit_series, rounds, rising)


def refine(
    fit: Fit,
    sample: Sample,
    lepski: Callable[..., Smooth],
    rounds: int,
    rising: Array | None = None,
) -> Fit:
    """Climb on Lepski's link, on the fit's own rows and then on ever more of the sample."""
    doubt = fit.working().lining_up * fit.smooth.straightness
    lepski = partial(lepski, caution=1 + doubt)
    fit = climb(relinked(fit, lepski), lepski, rounds, rising)
    while (used := len(fit.sample.y)) < len(sample.y):
        fit.sample.release()
        part = sample.thin(2 * GROWTH * used)
        sample.workers.report(f"Refining on {len(part.y):,} rows")
        index = part.index(fit.directions)
        smooth = carried(fit.smooth, index, fit.index_variances.reach)
        fit = replace(fit, sample=part, index=index, smooth=smooth, reliability=1.0, leverages=0.0)
        # New rows may hold a rare level, whose log odds take several steps. Else one is enough.
        is_long = len(sample.y) > 2 * GROWTH * SEARCH_ROWS
        rounds = LINK_ROUNDS[0] if fit.loss.known_dispersion else 1 if is_long else 2
        fit = climb(fit, lepski, rounds, rising)
    return replace(fit, reliability=1.0)


def _mean_loss(fit: Fit) -> float:
    return held_out_loss(fit).sum() / fit.sample.size


def _rising(fit: Fit) -> Fit:
    """Sign each direction so that the link rises along it on average."""
    signs = np.where(fit.smooth.slopes @ fit.sample.weights < 0, -1.0, 1.0)
    return replace(fit, directions=fit.directions * signs, index=fit.index * signs[:, None])
