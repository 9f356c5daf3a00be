"""Lean a fit that is not clearly curved towards ridge regression, as far as held-out error asks.

A line is the safer fit where one index holds only roughly, or the rows are few. The blend is
still a single-index model.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.lepski import LinkFit, fit_link
from skstructest.regression.index.refine import Refined
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.sketch import unit

# Held-out residuals allow for the link alone. The direction's degrees of freedom are charged
# this many times over, since the same rows also chose its weights and the bends that guide it.
DIRECTION_COST = 1.5
# The error is flat near its least value, so a few shares are enough to try.
N_SHARES = 5

LinkFunction = Callable[[Array], Array]  # of index values, of shape (points, 1)


def lean_towards_line(
    sample: Sample, refined: Refined, slopes: Array, line_held_out: Array, most: float
) -> Refined:
    """Return the blend with the least held-out error, giving the line a share up to ``most``."""
    fit, freedom = refined.fit, refined.precision.freedom
    # How much further off each row would be, had it been left out.
    own_optimism = fit.held_out / (1 - min(freedom / sample.size, 0.5)) ** DIRECTION_COST
    own_optimism -= sample.response - fit.fitted
    line_optimism = line_held_out - (sample.response - sample.columns @ slopes)

    def error(share: float) -> float:
        # Each blend must be tried: between unlike directions it can be far worse than either.
        directions, curve = _blend(sample, refined, slopes, share)
        residuals = sample.response - curve(sample.columns @ directions)
        residuals += (1 - share) * own_optimism + share * line_optimism
        return float(sample.weights @ residuals**2)

    share = min(np.linspace(0, most, N_SHARES), key=error)
    if share == 0:
        return refined
    directions, curve = _blend(sample, refined, slopes, share)
    held_out = fit.held_out + fit.fitted - curve(sample.columns @ directions)
    # Ridge regression has shrunk its slopes already, so its share is charged no freedom.
    precision = replace(refined.precision, freedom=(1 - share) * freedom)
    return Refined(directions, _as_link(sample, directions, curve, held_out), precision)


def _as_link(sample: Sample, directions: Array, curve: LinkFunction, held_out: Array) -> LinkFit:
    """Express a given curve as a link, with the noise and errors that Lepski's rule gives it."""
    index = sample.columns @ directions
    fit = fit_link(index, curve(index), sample.weights, held_out)
    link = replace(fit.link, values=curve(fit.link.knots.T))
    return replace(fit, link=link, fitted=link.value(index), held_out=held_out)


def straight_link(sample: Sample, slopes: Array, held_out: Array) -> LinkFit:
    """Express a linear fit as a link."""
    slope = np.linalg.norm(slopes)
    return _as_link(sample, unit(slopes[:, None]), lambda index: slope * index[:, 0], held_out)


def _blend(
    sample: Sample, refined: Refined, slopes: Array, share: float
) -> tuple[Array, LinkFunction]:
    """Move the direction, and then the link, that share of the way to the line's."""
    fit, line = refined.fit, share * slopes[:, None]
    # A falling link has the line's direction reversed.
    sign = np.copysign(1, slopes @ refined.directions[:, 0])
    amplitude = np.sqrt(np.cov(fit.fitted, aweights=sample.weights, ddof=0)) + 1e-30
    directions = unit((1 - share) * amplitude * refined.directions + sign * line)
    slope = np.sum(line * directions)
    return directions, lambda index: (1 - share) * fit.link.value(index) + slope * index[:, 0]
