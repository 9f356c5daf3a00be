"""Lepski's rule: at each node, the stiffest fit that agrees with all the more flexible ones."""

from dataclasses import dataclass

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.grid import Grid, lay_grid
from skstructest.regression.index.link import Link
from skstructest.regression.index.noise import noise_variance, shared_misfit
from skstructest.regression.index.smoothers import Ladder, fit_ladder

# A squared difference is too large beyond this many times the variance that it saves...
THRESHOLD = 1.2
# ...plus this much for each factor e in the number of places where it could occur by chance.
MULTIPLICITY = 0.5
# A global polynomial is allowed this much more: if it is right, the next rung is far worse.
POLYNOMIAL_LEEWAY = 1.4
# Squared differences are pooled over this many of the flexible fit's bandwidths.
POOLING = 1.5
# Two fits of like variance still differ by chance: the least share of variance deemed saved.
LEAST_SAVING = 0.15
# In a gap or a corner, a fit that amplifies one row's noise this many times overrules nothing.
MAX_LEVERAGE = 6.0
# A row further out than this many standard deviations is taken to be that much noisier.
SURPRISE = 1.6
# No row counts as if its variance were below this share of the mean variance.
QUIETEST = 0.03


@dataclass(frozen=True)
class LinkFit:
    """A link, and what it leaves of the rows that it was fitted to."""

    link: Link
    fitted: Array
    held_out: Array  # each row's residual had it been left out
    noise: Array  # variance at each row
    freedom: float


def rung_shares(
    ladder: Ladder, grid: Grid, mass: Array, row_weight: Array, caution: float
) -> Array:
    """Share each node among the rungs, by comparing every rung with each more flexible one.

    ``mass`` is the total weight of each node's rows, and ``row_weight`` that of a typical one.
    ``caution`` multiplies the allowance for chance.
    """
    rejected = np.zeros_like(ladder.values)
    leeway = np.where(np.isinf(ladder.widths).all(axis=1, keepdims=True), POLYNOMIAL_LEEWAY, 1.0)
    for rung in range(1, len(rejected)):
        width, variance = ladder.widths[rung], ladder.variances[rung]
        stiffer = np.flatnonzero((ladder.widths[:rung] >= width).all(axis=1))
        saved = np.maximum(variance - ladder.variances[stiffer], LEAST_SAVING * variance)
        squares = (ladder.values[stiffer] - ladder.values[rung]) ** 2
        # A local quadratic is biased where the cubic is exact, so it must judge its residuals.
        squares[stiffer == ladder.highest] = ladder.departures[rung] ** 2
        pooled = grid.smooth(np.array([squares, saved]) * (mass / variance), POOLING * width)
        threshold = THRESHOLD + caution * MULTIPLICITY * np.log(ladder.freedom[rung])
        threshold = threshold * leeway[stiffer]
        supported = 1 - _soft_step(ladder.leverages[rung] * row_weight / MAX_LEVERAGE)
        verdict = supported * _soft_step(pooled[0] / (threshold * pooled[1]))
        rejected[stiffer] = np.maximum(rejected[stiffer], verdict)
    shares = 1 - rejected
    shares[1:] *= np.cumprod(rejected[:-1], axis=0)
    return shares


def _soft_step(ratio: Array) -> Array:
    """Rise from 0 to 1 as a ratio passes 1, so that the link never jumps between rungs."""
    power = np.square(np.square(np.minimum(ratio, 1e4)))
    return power / (1 + power)


def fit_link(
    index: Array,
    response: Array,
    weights: Array,
    residuals: Array,
    *,
    caution: float = 1.0,
    n_jobs: int | None = None,
) -> LinkFit:
    """Fit the link with a bandwidth chosen at each node; earlier residuals give the noise."""
    grid = lay_grid(index)
    node_noise = noise_variance(grid, residuals, weights)
    noise = node_noise[grid.cells]
    row_weight = precisions(node_noise, noise.mean())
    precision = weights * row_weight[grid.cells]
    own_noise = np.maximum(noise, (residuals / SURPRISE) ** 2)
    own_noise *= shared_misfit(grid, index, residuals / np.sqrt(noise), weights)
    ladder = fit_ladder(grid, index, response, precision, own_noise, n_jobs)
    shares = rung_shares(ladder, grid, grid.total(precision), row_weight, caution)

    def blend(field: Array) -> Array:
        return np.sum(shares * field, axis=0).reshape(grid.shape)

    size = grid.knots.shape[1]
    spacing = np.meshgrid(*np.gradient(grid.knots, axis=1), indexing="ij")
    log_widths = np.log(np.minimum(ladder.widths, size)).T
    spans = np.ptp(grid.knots, axis=1)
    bandwidths = [
        np.minimum(step * np.exp(blend(widths[:, None])), span)
        for step, widths, span in zip(spacing, log_widths, spans, strict=True)
    ]
    link = Link(
        knots=grid.knots,
        values=blend(ladder.values),
        bandwidths=np.stack(bandwidths, axis=-1),
        errors=blend(np.sqrt(ladder.variances)),
        noise=np.sqrt(node_noise).reshape(grid.shape),
    )
    fitted = link.value(index)
    leverage = np.minimum(blend(ladder.leverages).ravel()[grid.cells] * precision, 0.8)
    return LinkFit(link, fitted, (response - fitted) / (1 - leverage), noise, leverage.sum())


def precisions(noise: Array, mean_noise: float) -> Array:
    """Weigh by inverse variance, but let no quiet stretch silence the rest."""
    return (1 + QUIETEST) / (noise / mean_noise + QUIETEST)
