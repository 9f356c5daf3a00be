"""Lepski's rule: at each node, the stiffest fit that agrees with all the more flexible ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from skstructest._typing import Array
from skstructest.regression.index.grid import Grid, lay_grid
from skstructest.regression.index.ladder import TASK_SIZE, Ladder, fit_ladder
from skstructest.regression.index.link import Link
from skstructest.regression.index.noise import (
    noise_variance,
    relative_variances,
    shared_misfit,
    without_detail,
)
from skstructest.regression.index.sample import Workers
from skstructest.regression.index.working import Smooth, Working, held_out

# A squared difference is too large beyond this many times the variance that it saves...
THRESHOLD = 1.2
# ...plus this much for each factor e in the number of places where it could occur by chance.
MULTIPLICITY = 0.45
# A global polynomial is allowed this much more: if it is right, the next rung is far worse.
POLYNOMIAL_LEEWAY = 1.4
# Squared differences are pooled over this many of the flexible fit's bandwidths.
POOLING = 1.5
# Two fits of like variance still differ by chance: the least share of variance deemed saved.
LEAST_SAVING = 0.15
# In an empty corner, a fit that amplifies one row's noise this many times overrules nothing.
CORNER_LEVERAGE = 6.0
# A row further out than this many standard deviations is taken to be that much noisier.
SURPRISE = 1.6
# No row counts as if its variance were below this share of the mean variance.
QUIETEST = 0.03

Rule = Callable[[Ladder, float, Workers], Array]


def lepski_shares(ladder: Ladder, caution: float, workers: Workers) -> Array:
    """Share each node among the rungs, by comparing every rung with each more flexible one.

    ``caution`` multiplies the allowance for chance.
    """
    n_rungs = len(ladder.values)
    n_tasks = min(n_rungs - 1, n_rungs * ladder.values.size // (8 * TASK_SIZE) + 1)
    tasks = [range(1 + task, n_rungs, n_tasks) for task in range(n_tasks)]
    rejected = np.max(workers.map(_rejections, tasks, ladder, caution), axis=0)
    shares = 1 - rejected
    shares[1:] *= np.cumprod(rejected[:-1], axis=0)
    return shares


def _rejections(judges: range, ladder: Ladder, caution: float) -> Array:
    """Return how firmly any of these rungs rejects each stiffer one, at each node."""
    rejected = np.zeros_like(ladder.values)
    leeway = np.where(np.isinf(ladder.widths).all(axis=1, keepdims=True), POLYNOMIAL_LEEWAY, 1.0)
    for rung in judges:
        width, variance = ladder.widths[rung], ladder.variances[rung]
        stiffer = np.flatnonzero((ladder.widths[:rung] >= width).all(axis=1))
        saved = np.maximum(variance - ladder.variances[stiffer], LEAST_SAVING * variance)
        squares = (ladder.values[stiffer] - ladder.values[rung]) ** 2
        # A local quadratic is biased where the cubic is exact, so it must judge its residuals.
        squares[stiffer == ladder.highest] = ladder.departures[rung] ** 2
        pooled = ladder.grid.smooth(
            np.array([squares, saved]) * (ladder.mass / variance), POOLING * width
        )
        ratios, places = pooled[0] / (leeway[stiffer] * pooled[1]), ladder.freedom[rung]
        threshold = THRESHOLD + caution * MULTIPLICITY * np.log(places)
        # As in controlling false discoveries, chance explains less the more places have failed.
        failed = (places - 1) * (_soft_step(ratios / threshold) @ ladder.mass) / ladder.mass.sum()
        verdict = _soft_step(ratios / (threshold - MULTIPLICITY * np.log1p(failed)[:, None]))
        if len(width) > 1 and np.isfinite(width).any():
            verdict *= 1 - _soft_step(ladder.leverages[rung] / CORNER_LEVERAGE)
        rejected[stiffer] = np.maximum(rejected[stiffer], verdict)
    return rejected


def _soft_step(ratio: Array) -> Array:
    """Rise from 0 to 1 as a ratio passes 1, so that the link never jumps between rungs."""
    power = np.square(np.square(np.minimum(ratio, 1e4)))
    return power / (1 + power)


def fit_link(
    index: Array,
    working: Working,
    *,
    caution: float = 1.0,
    monotonic: bool = False,
    rule: Rule = lepski_shares,
) -> Smooth:
    """Fit the link with a bandwidth chosen at each node, allowing for error in the indices."""
    sample = working.sample
    grid, nodes = lay_grid(
        index,
        sample.weights * working.precisions * working.residuals,
        sample.counts,
        working.smooth.n_cells,
        np.sqrt(working.index_variances.turning[0]),
    )
    precisions, variances, node_noise = _noise_model(index, working, grid, nodes)
    level = precisions @ working.response / sample.size
    ladder = fit_ladder(
        grid, nodes, index, working.response - level, precisions, variances, sample.workers
    )
    shares = rule(ladder, caution, sample.workers)

    def blend(field: Array) -> Array:
        return np.sum(shares * field, axis=0).reshape(grid.shape)

    values = blend(ladder.values)
    if monotonic:
        values = isotonic_regression(values, weights=ladder.mass).x
    widths = [
        np.exp(blend(np.log(one)[:, None])) for one in np.minimum(ladder.widths, grid.lengths).T
    ]
    errors, deviations = blend(np.sqrt(ladder.variances)), np.sqrt(node_noise).reshape(grid.shape)
    link = Link.through(grid.knots, values, grid.in_index_units(widths), errors, deviations)
    fitted, rises = link.value(index), link.rises(working.index_variances.reach)
    slopes = rises.reshape(len(index), -1).take(nodes, axis=1)
    # Fitted indices have lined up some noise with the response, which the link must give back.
    mean = np.average(fitted, weights=working.weights)
    signal = working.weights @ (fitted - mean) ** 2
    kept = signal / (signal + working.blur(index, fitted, slopes)) if signal > 0 else 1.0
    shift = level + (1 - kept) * mean
    leverages = blend(ladder.leverages).ravel()
    freedom = np.minimum(leverages * ladder.mass, 1).sum()
    return Smooth(
        kept * fitted + shift,
        kept * slopes,
        freedom,
        np.broadcast_to(1.0, (1, len(fitted))),
        leverages=leverages[nodes] * precisions / sample.counts,
        complexity=freedom,
        n_cells=grid.lengths[0],
        link=link.scaled(kept, shift),
    )


def _noise_model(
    index: Array, working: Working, grid: Grid, nodes: Array
) -> tuple[Array, Array, Array]:
    """Return each row's weight in the link and its variance, and the noise at each node."""
    sample, residuals = working.sample, working.residuals
    weights = sample.weights * working.precisions
    if grid.lengths[0] > working.smooth.n_cells:
        residuals = without_detail(grid, nodes, residuals, weights)
    unseen = held_out(residuals, working.leverages)
    squares = working.optimism * residuals**2 * working.precisions
    relative, node_noise = np.ones(1), np.ones(np.prod(grid.shape))
    if not working.known_dispersion:
        relative = relative_variances(squares, sample.weights, sample.counts)
        node_noise = noise_variance(grid, nodes, squares / relative, sample.weights * relative)
    noise = node_noise[nodes]
    precisions = weights / (noise / noise.mean() + QUIETEST)
    precisions *= sample.size / precisions.sum()
    variances = (
        np.maximum(noise * relative, unseen**2 * working.precisions / SURPRISE**2)
        / working.precisions
    )
    variances *= working.design_effect / sample.counts
    if len(sample.values) > 1:  # with one column there is no other source of misfit
        variances *= shared_misfit(index, working.residuals, weights, sample.counts)
    return precisions, variances, node_noise


def carried(smooth: Smooth, index: Array, reach: Array) -> Smooth:
    """Carry a link over to other rows."""
    assert smooth.link is not None
    values, slopes = (
        smooth.link.value(index),
        np.array([smooth.link.read(field, index) for field in smooth.link.rises(reach)]),
    )
    return replace(
        smooth,
        values=values,
        slopes=slopes,
        terms=np.broadcast_to(1.0, (1, len(values))),
        leverages=0.0,
    )
