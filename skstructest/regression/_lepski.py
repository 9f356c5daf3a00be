"""Lepski's rule: at each node, the stiffest fit that agrees with all the more flexible ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skstructest._typing import Array
from skstructest.regression._grid import Grid, lay_grid
from skstructest.regression._link import Link
from skstructest.regression._noise import noise_variance
from skstructest.regression._smoothers import Ladder, fit_ladder

# A squared difference is too large beyond this many times the variance that it saves...
THRESHOLD = 1.5
# ...plus this much for each factor e in the number of places where it could occur by chance.
MULTIPLICITY = 0.5
# Squared differences are pooled over this many of the flexible fit's bandwidths.
POOLING = 1.5
# How sharply acceptance falls as the statistic passes the threshold.
SHARPNESS = 4.0
# Two fits of like variance still differ by chance: the least share of variance deemed saved.
LEAST_SAVING = 0.15
# In a gap or a corner a fit noisier than this many single rows overrules nothing.
USABLE = 6.0


@dataclass(frozen=True)
class LinkFit:
    """A link, and what it leaves of the rows that it was fitted to."""

    link: Link
    fitted: Array
    held_out: Array  # each row's residual had it been left out
    noise: Array  # variance at each row
    freedom: float


def rung_shares(ladder: Ladder, grid: Grid, mass: Array, noise: Array) -> Array:
    """Share each node among the rungs, by comparing every rung with each more flexible one."""
    excess = np.zeros_like(ladder.values)
    for rung in range(1, len(excess)):
        width, variance = ladder.widths[rung], ladder.variances[rung]
        stiffer = np.flatnonzero((ladder.widths[:rung] >= width).all(axis=1))
        saved = np.maximum(variance - ladder.variances[stiffer], LEAST_SAVING * variance)
        squares = (ladder.values[stiffer] - ladder.values[rung]) ** 2
        pooled = grid.smooth(np.array([squares, saved]) * (mass / variance), POOLING * width)
        threshold = THRESHOLD + MULTIPLICITY * np.log(ladder.freedom[rung])
        statistic = pooled[0] / (threshold * pooled[1])
        excess[stiffer] = np.maximum(excess[stiffer], statistic * (variance < USABLE * noise))
    accepted = expit(-SHARPNESS * np.log(excess + 1e-30))
    accepted[1:] *= np.cumprod(1 - accepted[:-1], axis=0)
    return accepted


def fit_link(
    index: Array,
    response: Array,
    weights: Array,
    residuals: Array,
    *,
    n_jobs: int | None = None,
) -> LinkFit:
    """Fit the link with a bandwidth chosen at each node; earlier residuals give the noise."""
    grid = lay_grid(index)
    node_noise = noise_variance(grid, residuals, weights)
    noise = node_noise[grid.cells]
    precision = weights * precisions(noise)
    ladder = fit_ladder(grid, index, response, precision, noise, n_jobs)
    mass = grid.total(precision)
    shares = rung_shares(ladder, grid, mass, node_noise)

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


def precisions(noise: Array) -> Array:
    """Weigh rows by their inverse variance, but let no quiet stretch silence the rest."""
    typical = noise.mean()
    return 1.03 * typical / (noise + 0.03 * typical)
