"""The one criterion for finished fits: the loss on each row, had it been left out."""

from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.lepski import Lepski
from skstructest.regression.index.link.working import Working
from skstructest.regression.index.means import LONGEST_MOVE
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.descent import minimise, relinked
from skstructest.regression.index.solver.prior import Posterior
from skstructest.regression.index.solver.state import Fit

# With this many rows for each degree of freedom, no row has any leverage to speak of.
ROWS_PER_DOF = 1_000
# Each choice that was made on the same rows flatters a fit by this many noise variances.
CHOICE_COST = 2.0
# A bend's place and its width are both chosen, though not quite freely.
BEND_CHOICES = 1.5
# A share this large is rounded up, which saves fitting another link and loses very little.
NEARLY_ALL = 0.8
# Rounds that take a plain fit from some of the rows to all.
FULL_ROUNDS = 2


def held_out_values(fit: Fit) -> Array:
    """Approximate the working value that each row would get from the other rows."""
    sample, working = fit.sample, fit.working
    influence = fit.direction_dof / working.weights.sum()
    has_leverage = sample.is_short and fit.direction_dof * ROWS_PER_DOF > len(sample.y)
    # Several directions are loose within their span, but the link makes up for any move there.
    if fit.posterior and has_leverage and len(fit.index) == 1:
        # The link's level follows the directions, so they turn about the rows that carry weight.
        centre = sample.collect(fit.smooth.slopes * working.weights / working.weights.sum())
        (part, rows), influence = working.condensed(), np.zeros(len(sample.y))
        variances = part.sample.over_batches(_variances, part, fit.posterior, centre.T)
        influence[rows] = np.concatenate(variances) / working.dispersion
    influence = fit.design_effect * influence + fit.smooth.influence
    return working.response - working.held_out(influence)


def _variances(
    batch: slice, sample: Sample, working: Working, posterior: Posterior, centre: Array
) -> Array:
    slopes = working.smooth.slopes[:, batch]
    gradients = sample.design.jacobian(sample.reader(batch), slopes, slopes[:0])
    return posterior.variances(np.subtract(gradients, centre, out=gradients))


def held_out_loss(fit: Fit) -> float:
    """Return the deviance of those values."""
    return float(fit.sample.weights @ fit.loss.deviance(fit.response, held_out_values(fit)))


def merited_share(
    rival: Fit, incumbent: Fit, n_choices: float, clustering: float | None = None
) -> float:
    """Return the rival's share in the mix of two fits that has the least held-out loss.

    The rival pays for its choices, which makes this Stein's rule for shrinking it to the incumbent.
    A share above a half means that it is the better of the two. Each further bend of its link is
    a choice too, and a dearer one under ``clustering``, which by default is the incumbent's.
    """
    sample, loss, response = rival.sample, rival.loss, rival.response
    # A copy takes its linearised loss away with it, which is several arrays of the rows.
    old, new = held_out_values(replace(incumbent)), held_out_values(rival)
    gain = sample.weights @ (loss.deviance(response, old) - loss.deviance(response, new))
    # How far apart the two fits are, and the noise in the rows where they differ.
    means = loss.mean(new)
    distances = sample.weights * np.abs(loss.deviance(means, old) - loss.deviance(means, new))
    if not distances.sum() > 1e-12 * abs(gain):
        return 0.0
    scores = sample.weights * rival.working.precisions * rival.working.residuals
    scores *= (new - old).clip(-LONGEST_MOVE, LONGEST_MOVE)
    # A rival's own residuals are smallest just where it bends, so the dispersion is a floor.
    noise = max(np.sum(sample.group_sums(scores) ** 2) / distances.sum(), rival.working.dispersion)
    bends = max(rival.smooth.dof - incumbent.smooth.dof, 0)
    for_bends = (
        BEND_CHOICES * (clustering or incumbent.clustering) * bends * rival.working.dispersion
    )
    cost = CHOICE_COST * (n_choices * noise + for_bends)
    return stein_share(gain, distances.sum(), cost)


def stein_share(gain: float, distance: float, cost: float) -> float:
    """Return the best share for a rival, given its gain, its distance and its choices' cost."""
    return float(np.clip(0.5 + (gain - cost) / (2 * distance), 0, 1))


def shrunk_to_plain(flexible: Fit, plain: Fit, n_choices: float) -> Fit:
    """Mix a fit on Lepski's link with the plain fit, whose design is the start of its own."""
    lepski, weights = flexible.smoother, flexible.sample.weights
    assert isinstance(lepski, Lepski)
    if not plain.is_spread:
        return flexible
    has_seen_all, plain = len(plain.sample.y) == len(weights), plain.on(flexible.sample)
    share = merited_share(flexible, plain, n_choices, flexible.clustering) / NEARLY_ALL
    if share >= 1:
        return flexible
    if not has_seen_all:  # it is in the running, so it is worth a fit on every row
        return shrunk_to_plain(flexible, minimise(plain, FULL_ROUNDS), n_choices)
    # Indices mix on the working scale, where each is as large as its effect.
    fit = flexible.scaled(np.average(flexible.smooth.slopes**2, axis=1, weights=weights) ** 0.5)
    if share == 0 or not fit.is_spread:  # a flat link leaves no index to mix
        fit, share = plain, 0.0
    else:
        directions = np.pad(
            plain.directions, ((0, len(fit.directions) - len(plain.directions)), (0, 0))
        )
        values = share * fit.smooth.values + (1 - share) * plain.smooth.values
        fit = replace(
            fit,
            directions=share * fit.directions + (1 - share) * directions,
            index=share * fit.index + (1 - share) * plain.index,
            smooth=replace(fit.smooth, values=values),
        )
    # A link that the user has fixed follows the mixed index exactly.
    towards = plain.smooth.values if lepski.share else fit.smooth.values
    mixed = relinked(fit, replace(lepski, share=share * lepski.share, plain=towards))
    # Directions that are far apart have no good index between them.
    if share > NEARLY_ALL / 2 and held_out_loss(mixed) > held_out_loss(plain):
        return flexible
    # What the mix takes from the flexible link may be signal, so it counts as error.
    link = mixed.smooth.link
    assert link is not None
    taken = np.sqrt(share * lepski.share) * (
        flexible.smooth.function(link.knots[0][None])[0] - link.values
    )
    link = replace(link, errors=np.hypot(link.errors, taken))
    return replace(mixed, smooth=replace(mixed.smooth, link=link))
