"""Lean a fit that is not clearly curved towards ridge regression, as far as held-out error asks.

A line is the safer fit where one index holds only roughly, or the rows are few. The blend is
still a single-index model.
"""

from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression._global.refine import Refined
from skstructest.regression._global.sample import Sample
from skstructest.regression._global.sketch import unit

# Held-out residuals allow for the link alone. The direction's degrees of freedom are charged
# this many times over, since the same rows also chose its weights and the bends that guide it.
DIRECTION_COST = 1.5
# The error is flat near its least value, so a few shares are enough to try.
N_SHARES = 5


def lean_towards_line(
    sample: Sample, refined: Refined, slopes: Array, line_held_out: Array, most: float
) -> Refined:
    """Return the blend with the least held-out error, giving the line a share up to ``most``."""
    spent = min(refined.precision.freedom / sample.size, 0.5)
    # How much further off each row would be, had it been left out.
    own_optimism = refined.fit.held_out / (1 - spent) ** DIRECTION_COST
    own_optimism -= sample.response - refined.fit.fitted
    line_optimism = line_held_out - (sample.response - sample.columns @ slopes)

    def error(share: float) -> float:
        # Each blend must be tried: between unlike directions it can be far worse than either.
        residuals = sample.response - _blend(sample, refined, slopes, share).fit.fitted
        residuals += (1 - share) * own_optimism + share * line_optimism
        return float(sample.weights @ residuals**2)

    return _blend(sample, refined, slopes, min(np.linspace(0, most, N_SHARES), key=error))


def _blend(sample: Sample, refined: Refined, slopes: Array, share: float) -> Refined:
    """Move the direction, and then the link, that share of the way to the line's."""
    fit, line = refined.fit, share * slopes[:, None]
    # A falling link has the line's direction reversed.
    sign = np.copysign(1, slopes @ refined.directions[:, 0])
    amplitude = np.sqrt(np.cov(fit.fitted, aweights=sample.weights, ddof=0)) + 1e-30
    directions = unit((1 - share) * amplitude * refined.directions + sign * line)
    values = (1 - share) * fit.link.values + np.sum(line * directions) * fit.link.knots[0]
    link = replace(fit.link, values=values)
    fitted = link.value(sample.columns @ directions)
    fit = replace(fit, link=link, fitted=fitted, held_out=fit.held_out + fit.fitted - fitted)
    # Ridge regression has shrunk its slopes already, so its share is charged no freedom.
    freedom = (1 - share) * refined.precision.freedom
    return Refined(directions, fit, replace(refined.precision, freedom=freedom))
