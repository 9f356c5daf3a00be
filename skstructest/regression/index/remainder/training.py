"""The training rows as the remainder sees them: what to smooth, and how noisy each is."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.noise import FLOOR
from skstructest.regression.index.link.working import Fixed, identity
from skstructest.regression.index.remainder.coordinates import Coordinates
from skstructest.regression.index.remainder.corrections import HeldOut, TargetScale
from skstructest.regression.index.remainder.function import PartialIndex, partial_scores
from skstructest.regression.index.remainder.kernel import Block
from skstructest.regression.index.solver.criterion import held_out_values
from skstructest.regression.index.solver.state import Fit

# The metric is learnt for the residuals plus this share of the fit. The curves have bent towards
# the interactions, so the residuals alone can look like noise.
FIT_SHARE = 0.4
# A residual beyond this many standard deviations marks its row as that much noisier.
SURPRISE = 2.0
# Where the link is flat, a residual moves the index as if it had this share of its mean slope.
LEAST_SLOPE = 0.2
# A row with no weight to speak of is this many times as noisy as a typical one.
NOISIEST = 1e12


@dataclass(frozen=True, eq=False)
class Training:
    """The additive fits, and their rows as points to smooth."""

    fits: list[Fit]  # on the working scale
    indices: tuple[PartialIndex, ...]
    coordinates: Coordinates
    scale: TargetScale
    held_out: HeldOut
    scores: Array  # the partial indices, had each row been left out
    # Its series are a constant, y less its mean and the barred columns' part, and the residuals.
    block: Block

    @classmethod
    def candidates(
        cls,
        fits: list[Fit],
        coordinates: Coordinates,
        barred: Collection[int],
        straights: list[bool],
    ) -> list[Self]:
        """Read one additive fit, or that of each class, under its own link or a straight one."""
        sample = fits[0].sample
        # How far each row's index moves when the row is left out.
        moves = np.array(sample.over_classes(held_out_values, fits))
        moves -= [fit.smooth.values for fit in fits]
        fits, points = list(map(_on_working_scale, fits)), coordinates.points(sample.values)
        moves /= np.vstack([fit.smooth.slopes for fit in fits])
        linked = (list(map(_straightened, fits)) if one else fits for one in straights)
        return [cls._of(one, moves, coordinates, points, barred) for one in linked]

    @classmethod
    def _of(
        cls,
        fits: list[Fit],
        moves: Array,
        coordinates: Coordinates,
        points: Array,
        barred: Collection[int],
    ) -> Self:
        fit, sample, loss = fits[0], fits[0].sample, fits[0].loss
        indices = tuple(PartialIndex.of(one, barred) for one in fits)
        slopes = np.vstack([one.smooth.slopes for one in fits])
        responses = np.array([one.response for one in fits])

        weights = sample.weights * sample.votes
        if loss.known_dispersion:
            residuals = responses - loss.mean(np.array([one.smooth.values for one in fits]))
        else:
            residuals = loss.distance(fit.response, fit.smooth.values) / slopes
            weights = weights * fit.working.precisions * slopes[0] ** 2
            squares = weights * (residuals - moves)[0] ** 2 / sample.counts
            limit = SURPRISE**2 * np.average(squares, weights=sample.counts) + FLOOR
            weights = weights / np.maximum(squares / limit, 1)
        noise = 1 / np.maximum(weights * (sample.counts.sum() / weights.sum()), 1 / NOISIEST)

        partial = partial_scores(indices, sample.reader())
        levels = np.array([one.level for one in indices])
        scale = TargetScale(levels, loss.known_dispersion)
        targets = scale.fitted(partial) + residuals
        scale = replace(scale, means=targets @ weights / weights.sum())
        targets -= scale.means[:, None]
        scores = np.vstack([one.index - one.offset for one in fits]) + moves
        # One fit's link holds its level. A softmax has to be given each class's.
        scores += levels[:, None] * (len(fits) > 1)
        held_out = HeldOut(sample, responses, scores, fit.smooth, loss, fit.working.dispersion)
        series = np.vstack([np.ones(len(noise)), targets, residuals]).T
        block = Block(points, series, noise, sample.counts, sample.groups)
        return cls(fits, indices, coordinates, scale, held_out, partial + moves, block)

    @property
    def metric_targets(self) -> Array:
        """What the metric is learnt for."""
        fitted = self.scale.fitted(self.scores) - self.scale.means[:, None]
        return self.block.targets.T[1 : 1 + len(fitted)] - (1 - FIT_SHARE) * fitted


def _on_working_scale(fit: Fit) -> Fit:
    """Rescale the index to the link's nearest line, which carries on beyond the rows."""
    if (own := fit.smooth.link) is None:  # the link is straight already
        return fit
    weights, index = fit.sample.weights / fit.sample.size, fit.index[0]
    centred = index - weights @ index
    slope = max(weights @ (centred * fit.smooth.values) / (weights @ centred**2), 1e-9)
    knots = slope * own.knots[0]
    bends = own.values - knots
    rises = np.maximum(own.rises(fit.index_variances.reach)[0] / slope, LEAST_SLOPE)

    def link(index: Array) -> tuple[Array, Array]:
        return index[0] + np.interp(index[0], knots, bends), np.interp(index, knots, rises, 1, 1)

    fit = fit.scaled(np.array([slope]))
    return replace(fit, smoother=Fixed(), smooth=replace(fit.smooth, function=link).at(fit.index))


def _straightened(fit: Fit) -> Fit:
    level = np.average(fit.smooth.values - fit.index[0], weights=fit.sample.weights)
    return replace(fit, smooth=replace(fit.smooth, function=identity, shift=level).at(fit.index))
