"""Lepski's rule: at each node, the stiffest fit that agrees with all the more flexible ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from skstructest._parallel import Workers
from skstructest._typing import Array
from skstructest.regression.index.link.function import Link
from skstructest.regression.index.link.grid import Grid, lay_grid
from skstructest.regression.index.link.ladder import TASK_SIZE, Ladder, fit_ladder
from skstructest.regression.index.link.noise import noise_variance, relative_variances, unshared
from skstructest.regression.index.link.working import Smooth, Smoother, Working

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
# A row further out than this many standard deviations is taken to be that much noisier.
SURPRISE = 1.6
# No row counts as if its variance were below this share of the mean variance.
QUIETEST = 0.03
# The prior variance of the log odds around that of a cubic link: a factor of two in the odds.
LOG_ODDS_VARIANCE = 0.5
# Where there are rows, a link may leave the range of y by this share of it.
OVERSHOOT = 0.05

Rule = Callable[[Ladder, Workers], Array]


def lepski_shares(ladder: Ladder, workers: Workers) -> Array:
    """Share each node among the rungs, by comparing every rung with each more flexible one."""
    n_rungs = len(ladder.values)
    n_tasks = min(n_rungs - 1, n_rungs * ladder.values.size // (8 * TASK_SIZE) + 1)
    tasks = [range(1 + task, n_rungs, n_tasks) for task in range(n_tasks)]
    rejected = np.max(workers.map(_rejections, tasks, ladder), axis=0)
    shares = 1 - rejected
    shares[1:] *= np.cumprod(rejected[:-1], axis=0)
    return shares


def _rejections(judges: range, ladder: Ladder) -> Array:
    """Return how firmly any of these rungs rejects each stiffer one, at each node."""
    rejected = np.zeros_like(ladder.values)
    leeway = np.where(np.isinf(ladder.widths).all(axis=1, keepdims=True), POLYNOMIAL_LEEWAY, 1.0)
    for rung in judges:
        width, variance = ladder.widths[rung], ladder.variances[rung]
        stiffer = np.flatnonzero((ladder.widths[:rung] >= width).all(axis=1))
        saved = np.maximum(variance - ladder.variances[stiffer], LEAST_SAVING * variance)
        squares = (ladder.values[stiffer] - ladder.values[rung]) ** 2
        if ladder.departures is not None:
            # A local quadratic is biased where the cubic is exact, so it judges the residuals.
            squares[stiffer == ladder.highest] = ladder.departures[rung] ** 2
        pooled = ladder.grid.smooth(
            np.array([squares, saved]) * (ladder.mass / variance), POOLING * width
        )
        ratios, places = pooled[0] / (leeway[stiffer] * pooled[1]), ladder.dof[rung]
        threshold = THRESHOLD + MULTIPLICITY * np.log(places)
        # As in controlling false discoveries, chance explains less the more places have failed.
        failed = (places - 1) * (_soft_step(ratios / threshold) @ ladder.mass) / ladder.mass.sum()
        verdict = _soft_step(ratios / (threshold - MULTIPLICITY * np.log1p(failed)[:, None]))
        rejected[stiffer] = np.maximum(rejected[stiffer], verdict)
    return rejected


def _soft_step(ratio: Array) -> Array:
    """Rise from 0 to 1 as a ratio passes 1, so that the link never jumps between rungs."""
    power = np.square(np.square(np.minimum(ratio, 1e4)))
    return power / (1 + power)


@dataclass(frozen=True, eq=False)
class Lepski(Smoother):
    """Fit the link with a bandwidth chosen at each node, allowing for error in the indices."""

    monotonic: bool = False
    rule: Rule = lepski_shares
    # The link is fitted to this share of the response, and for the rest to a plainer fit's values.
    share: float = 1.0
    plain: Array | float = 0.0

    def __call__(self, index: Array, working: Working) -> Smooth:  # noqa: D102
        sample, reach = working.sample, working.index_variances.reach
        scores = sample.weights * working.precisions * working.residuals
        error = np.sqrt(working.index_variances.direction[0])
        grid, nodes = lay_grid(index, scores, sample.counts, working.smooth.n_cells, error)
        precisions, variances, noise = _noise_model(working, grid, nodes)
        response = self.share * working.response + (1 - self.share) * self.plain
        level = precisions @ response / sample.size
        rows = index, response - level, precisions, variances
        ladder = fit_ladder(grid, nodes, *rows, sample.workers)
        shares = self.rule(ladder, sample.workers)
        values = level + np.sum(shares * ladder.values, axis=0)
        leverages = np.sum(shares * ladder.leverages, axis=0)
        if working.loss.known_dispersion:
            # Where few rows speak, a prior holds the link to the global cubic.
            doubt = leverages * working.dispersion * sample.size / working.weights.sum()
            values += (
                (level + ladder.values[ladder.highest] - values)
                * doubt
                / (LOG_ODDS_VARIANCE + doubt)
            )
        if self.share:
            values = self._restrained(values, grid, nodes, working)
        if self.monotonic:
            values = isotonic_regression(values, weights=ladder.mass).x

        widths = np.exp(np.log(np.minimum(ladder.widths, grid.lengths)).T @ shares)
        link = Link.through(
            grid.knots,
            values.reshape(grid.shape),
            grid.in_index_units(widths.reshape(-1, *grid.shape)),
            np.sum(shares * np.sqrt(ladder.variances), axis=0).reshape(grid.shape),
            np.sqrt(noise).reshape(grid.shape),
        )
        link = self._shrunk(link, index, nodes, working)
        rises, dof = link.rises(reach), np.minimum(leverages * ladder.mass, 1).sum()
        return Smooth(
            lambda index: (link.value(index), np.array([link.read(one, index) for one in rises])),
            link.value(index),
            rises.reshape(len(index), -1).take(nodes, axis=1),
            dof,
            influence=leverages[nodes] * precisions / working.weights,
            complexity=dof,
            n_cells=grid.lengths[0],
            link=link,
        )

    def _restrained(self, values: Array, grid: Grid, nodes: Array, working: Working) -> Array:
        """Keep each node that holds rows near the present link, and near the range of y."""
        loss, y, n_rows = working.loss, working.sample.y, np.bincount(nodes, minlength=len(values))
        present = grid.total(nodes, working.smooth.values) / np.maximum(n_rows, 1)
        held = loss.mean.tempered(present, values - present)
        ends = np.array([y.min(), y.max()]) + OVERSHOOT * np.ptp(y) * np.array([-1, 1])
        ends = loss.mean.inverse(np.clip((ends - loss.offset) / loss.scale, *loss.mean.range))
        return np.where(n_rows > 0, held + self.share * (held.clip(*ends) - held), values)

    def _shrunk(self, link: Link, index: Array, nodes: Array, working: Working) -> Link:
        """Give back the noise that fitted indices have lined up with y."""
        weights = working.weights
        values = link.values.ravel()[nodes]
        slopes = link.rises(working.index_variances.reach).reshape(len(index), -1)[:, nodes]
        mean = np.average(values, weights=weights)
        signal = weights @ (values - mean) ** 2
        kept = signal / (signal + working.blur(index, values, slopes)) if signal > 0 else 1.0
        # What is taken away may be signal, so it counts as error.
        taken = self.share * (1 - kept) * (link.values - mean)
        errors = np.hypot(link.errors, taken)
        return Link.through(link.knots, link.values - taken, link.bandwidths, errors, link.noise)


def _noise_model(working: Working, grid: Grid, nodes: Array) -> tuple[Array, Array, Array]:
    """Return each row's weight in the link and its variance, and the noise at each node."""
    sample, residuals = working.sample, working.residuals
    weights = sample.weights * working.precisions
    unseen = unshared(grid, nodes, working.held_out(working.smooth.influence), weights)
    votes = weights * sample.votes
    squares = working.optimism * residuals**2 * working.precisions
    relative, node_noise = np.ones(1), np.ones(np.prod(grid.shape))
    if not working.loss.known_dispersion:
        relative = relative_variances(squares, sample.weights, sample.counts)
        node_noise = noise_variance(
            grid, nodes, squares / relative, votes * relative * sample.size / votes.sum()
        )
    noise = node_noise[nodes]
    precisions = weights / (noise / noise.mean() + QUIETEST)
    precisions *= sample.size / precisions.sum()
    variances = (
        np.maximum(noise * relative, unseen**2 * working.precisions / SURPRISE**2)
        / working.precisions
    )
    variances *= working.design_effect / sample.counts
    return precisions, variances, node_noise
