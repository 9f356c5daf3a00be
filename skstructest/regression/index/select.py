"""Choose among starts, losses and numbers of indices, then refine on Lepski's link."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index import start
from skstructest.regression.index.lepski import Rule, carried, fit_link, lepski_shares
from skstructest.regression.index.loss import Loss, Poisson, likeliest_loss, make_loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.series import SERIES_FREQUENCY, fit_series
from skstructest.regression.index.solver import (
    Fit,
    Smoother,
    climb,
    flat_fit,
    is_spread,
    relinked,
    straight,
)
from skstructest.regression.index.working import IndexVariances, Smooth

# The search reads this many rows, or this many for each column...
SEARCH_ROWS, ROWS_PER_COLUMN = 4_000, 20
# ...and this many times more unless the signal is this many noise variances for each column.
GROWTH, CLEAR_SIGNAL = 12, 15.0
# Rounds for a first look at a start, and at most for a climb.
FIRST_ROUNDS, MOST_ROUNDS = 2, 12
# Starts are ranked on this many rows.
GLANCE_ROWS = 1_000
# Rounds on Lepski's link, for one, two and three indices; it costs more with each.
LINK_ROUNDS = (4, 1, 0)
# With fewer rows than this for each coefficient, some link fits any data along some direction.
ROWS_PER_COEFFICIENT = 2.5
# A rival start, or one more index, must gain this many standard errors, as the best of many.
RIVAL_EVIDENCE, INDEX_EVIDENCE = 1.0, 2.0
# A rival must also add this share to the deviance explained, or remove this share of what is left.
# Smaller gains come from giving a dummy's rows their own copy of the link, which cannot be read.
RIVAL_SIGNAL, RIVAL_LOSS = 0.1, 0.5
# The best of many directions gains this many noise variances a column, even in pure noise.
SEARCH_COST = 2.0
# The means, over that of y, at which an amount's mean may turn from exponential to straight.
KNEES = (0.2, 1.5)
# A start whose index has this correlation with the best so far would climb to the same place.
SAME_OPTIMUM = 0.97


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
        fit = _first_direction(line, lepski, rng, search=not monotonic)
        signal = (flat_fit(part, pilot_loss).deviance - fit.deviance) / fit.working().dispersion
        if len(part.y) == n_rows or signal > CLEAR_SIGNAL * width:
            break
    if not is_spread(fit.index, part.weights):  # no column varies on these rows
        return flat_fit(sample, pilot_loss)
    fits = [chosen_loss(fit, loss)]
    for count in range(2, n_indices[-1] + 1):
        optional = count > n_indices[0]
        if optional and not _has_rows_for(part, count):
            break
        sample.workers.report(f"Searching for direction {count}")
        wider = _one_more_direction(fits[-1], rng)
        if wider is None or (optional and not _beats(wider, fits[-1], INDEX_EVIDENCE)):
            break
        fits.append(wider)
    while True:
        fit = refine(_rising(fits.pop()), sample, lepski, LINK_ROUNDS[len(fits)])
        # A grid of more indices is coarser, and may lose more than the last direction gained.
        if (
            len(fits) < n_indices[0]
            or held_out_loss(fit).sum() / sample.size < held_out_loss(fits[-1]).sum() / part.size
        ):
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
        part = sample.thin(2 * GROWTH * used)
        sample.workers.report(f"Refining on {len(part.y):,} rows")
        index = part.index(fit.directions)
        smooth = carried(fit.smooth, index, fit.index_variances.reach)
        # New rows may hold a rare level, whose log odds take several steps.
        rounds = (
            LINK_ROUNDS[0]
            if fit.loss.known_dispersion
            else 1 + (len(sample.y) <= GROWTH * 2 * SEARCH_ROWS)
        )
        fit = climb(
            replace(fit, sample=part, index=index, smooth=smooth, reliability=1.0, leverages=0.0),
            lepski,
            rounds,
            rising,
        )
    return replace(fit, reliability=1.0)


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


def _first_direction(line: Fit, lepski: Smoother, rng: np.random.Generator, search: bool) -> Fit:
    """Climb from the straight fit and from its best rivals, and keep the one that predicts best."""
    sample = line.sample
    climbed = None
    if is_spread(line.index, sample.weights):
        default = relinked(line, fit_series)
        climbed = climb(default, fit_series, MOST_ROUNDS)
        default = climbed if _beats(climbed, default, 0) else default
    elif (axes := start.whitening(sample)).size:  # no trend at all, as in a balanced design
        default = along(line, axes[:, -1:])
    else:
        return line
    if not (search and _has_rows_for(sample, 1)):
        return default
    starts, frequency = _starts(line, rng)
    # The series cannot follow so fast a wave, so Lepski's link alone judges it.
    fast = [along(line, starts[0])] if frequency > SERIES_FREQUENCY else []
    # The straight fit's direction also starts unshrunk, since a link without a trend shrinks it.
    starts = [one for one in starts if _cosine(sample, one, default.directions) < SAME_OPTIMUM]
    # A dummy that dominates may have split the link into two copies.
    if (
        len(default.directions) > 1
        and (
            lesser := default.directions
            * (np.abs(default.directions) < np.abs(default.directions).max() / 1.01)
        ).any()
    ):
        starts.append(lesser)
    rivals = _best_of(
        line, starts if default is climbed else [default.directions, *starts], default
    )
    rivals = [
        rival
        for rival in rivals
        if _matters(rival, default, 0.5) or _is_plainly_better(rival, default)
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
    wins = _matters(linked[best], incumbent) and _beats(linked[best], incumbent, RIVAL_EVIDENCE)
    return rivals[best] if wins or _is_plainly_better(rivals[best], default) else default


def _rising(fit: Fit) -> Fit:
    """Sign each direction so that the link rises along it on average."""
    signs = np.where(fit.smooth.slopes @ fit.sample.weights < 0, -1.0, 1.0)
    return replace(fit, directions=fit.directions * signs, index=fit.index * signs[:, None])


def _one_more_direction(fit: Fit, rng: np.random.Generator) -> Fit | None:
    wider = [np.c_[fit.directions, new] for new in _starts(fit, rng, further=True)[0]]
    best = _best_of(fit, wider, fit)
    return climb(best[0], fit_series, MOST_ROUNDS * len(best[0].index)) if best else None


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
        sizes, own = (
            start.clipped(np.abs(residuals), sample.weights),
            (white * sample.weights) @ fit.index.T,
        )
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


def _has_rows_for(sample: Sample, n_indices: int) -> bool:
    return sample.size > ROWS_PER_COEFFICIENT * n_indices * (sample.design.sizes.sum() + 1)


def held_out_loss(fit: Fit) -> Array:
    """Estimate each row's share of the deviance on fresh rows, by generalised cross-validation."""
    sample = fit.sample
    spent = min(fit.design_effect * fit.freedom / sample.size, 0.9)
    losses = sample.weights * fit.loss.deviance(fit.response, fit.smooth.values)
    if fit.loss.known_dispersion:
        return losses + sample.weights * ((1 - spent) ** -2 - 1)
    return losses / (1 - spent) ** 2


def _beats(rival: Fit, incumbent: Fit, standard_errors: float) -> bool:
    sample, gains = rival.sample, held_out_loss(incumbent) - held_out_loss(rival)
    spread = np.linalg.norm(sample.group_sums(gains - sample.weights * gains.sum() / sample.size))
    search = SEARCH_COST * len(rival.directions) * rival.working().dispersion * rival.design_effect
    return bool(gains.sum() > standard_errors * spread + search + 1e-7 * sample.size)


def _is_plainly_better(rival: Fit, incumbent: Fit) -> bool:
    """Tell whether a rival predicts better with a simpler link, which no search could fake."""
    is_simpler = rival.smooth.freedom + 1 < incumbent.smooth.freedom
    return bool(is_simpler and held_out_loss(rival).sum() < held_out_loss(incumbent).sum())


def _matters(rival: Fit, incumbent: Fit, share: float = 1.0) -> bool:
    left = held_out_loss(incumbent).sum()
    explained = flat_fit(rival.sample, rival.loss).deviance - left
    return bool(
        left - held_out_loss(rival).sum()
        > share * max(min(RIVAL_SIGNAL * explained, RIVAL_LOSS * left), 0)
    )
