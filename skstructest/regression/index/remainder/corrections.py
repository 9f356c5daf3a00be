"""Ways in which neighbours can correct an additive fit, and the weight that each deserves."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit, log_softmax, softmax

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.link.working import Smooth
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.criterion import CHOICE_COST, stein_share
from skstructest.regression.index.solver.descent import SMALL_GAIN, STEP_LENGTHS

# A smoothed indicator can be zero or less, so its logarithm levels off at about this chance.
SMALL_CHANCE = 0.05
# Limits on the corrections' weights. A held-out mean falls as the row's own y rises, and a
# negative weight would read y off it. Nor can more than all of the additive fit be taken back.
BOUNDS = [0, 0, -1, -10], 10
MOST_ROUNDS = 8
# The choices that the remainder is charged for beside its lengths: three for each kernel, the four
# weights and the link.
N_CHOICES = 11
# It costs time, memory and readability, so it must also save this share of the deviance.
LEAST_GAIN = 0.005


@record("smoothed scale")
@dataclass(frozen=True, eq=False)
class TargetScale:
    """What is smoothed: the working response or, for classes, their indicators."""

    means: Array  # of that, one for each index
    is_chance: bool

    def fitted(self, scores: Array) -> Array:
        """Return what working values, of shape (indices, rows), predict on this scale."""
        if not self.is_chance:
            return scores
        return expit(scores) if len(scores) == 1 else softmax(scores, axis=0)

    def working(self, values: Array) -> Array:
        """Invert `fitted`, roughly, for values that may lie outside its range."""
        if not self.is_chance:
            return values
        return _soft_log(values) - (_soft_log(1 - values) if len(values) == 1 else 0)

    def corrections(self, scores: Array, smoothed: Array) -> Array:
        """Return the four corrections to working values, of shape (4, indices, rows).

        ``smoothed`` has a column for the constant, and then for each centred target and residual.
        The corrections are the smoothed residual, the smoothed target, and then the index and a
        constant, each times the smoothed constant. That is near 1 among the data and 0 far away.
        """
        nearness, (targets, residuals) = smoothed[:, 0], np.split(smoothed[:, 1:].T, 2)
        fitted, means = self.fitted(scores), self.means[:, None]
        return np.array(
            [
                self.working(fitted + residuals) - self.working(fitted),
                self.working(means + targets) - self.working(means),
                nearness * (scores - self.working(means)),
                nearness * np.ones(scores.shape),
            ]
        )


def _soft_log(chances: Array) -> Array:
    return np.log(SMALL_CHANCE + (chances + np.hypot(chances, SMALL_CHANCE)) / 2)


class HeldOut(NamedTuple):
    """Some rows, with the index that each would have had if it had been left out."""

    sample: Sample
    responses: Array  # (indices, rows)
    scores: Array
    smooth: Smooth  # the link of one index
    loss: Loss
    dispersion: float

    def take(self, rows: Array) -> Self:
        """Keep some of the rows, with their weights."""
        sample = self.sample.take(rows, np.ones(len(rows)))
        return self._replace(
            sample=sample, responses=self.responses[:, rows], scores=self.scores[:, rows]
        )

    def deviance(self, moves: Array | float) -> float:
        """Return the deviance after the scores have moved."""
        scores = self.scores + moves
        if len(scores) > 1:
            deviances = -2 * np.sum(self.responses * log_softmax(scores, axis=0), axis=0)
        else:
            deviances = self.loss.deviance(self.responses[0], self.smooth.at(scores).values)
        return float(self.sample.weights @ deviances)

    def linearised(self, moves: Array, corrections: Array) -> tuple[Array, Array]:
        """Return the Jacobian in the corrections and the residuals, weighted for least squares."""
        scores = self.scores + moves
        if len(scores) > 1:
            precisions = softmax(scores, axis=0) + 1e-30
            residuals = self.responses / precisions - 1
            corrections = corrections - np.sum(precisions * corrections, axis=1, keepdims=True)
        else:
            smooth = self.smooth.at(scores)
            residuals, precisions = self.loss.linearise(self.responses, smooth.values[None])
            corrections = corrections * smooth.slopes
        roots = np.sqrt(self.sample.weights * precisions)
        return corrections * roots, residuals * roots


class Weighing(NamedTuple):
    """The corrections' weights, the held-out deviance with and without them, and their cost."""

    weights: Array
    deviance: float
    uncorrected: float
    cost: float

    def share(self, readable_deviance: float, charge: float = 1) -> float:
        """Return the share of the weights that is merited. A change of link earns them nothing."""
        gain = min(readable_deviance, self.uncorrected) - self.deviance
        return stein_share(gain, gain, charge * self.cost) if gain > 0 else 0.0


def weigh(rows: HeldOut, corrections: Array, n_lengths: float) -> Weighing:
    """Find the weights of least held-out deviance, by bounded Gauss-Newton steps."""
    weights, before = np.zeros(len(corrections)), rows.deviance(0.0)
    moves, deviance, dispersion = 0 * rows.scores, before, rows.dispersion
    for _ in range(MOST_ROUNDS):
        jacobian, residuals = rows.linearised(moves, corrections)
        # Each weight has a standard normal prior.
        information = np.tensordot(jacobian, jacobian, ((1, 2), (1, 2))) + dispersion * np.eye(4)
        strengths, axes = np.linalg.eigh(information)
        root = np.sqrt(strengths.clip(1e-14 * strengths[-1]))[:, None] * axes.T
        gradient = np.tensordot(jacobian, residuals, 2) - dispersion * weights
        target = root @ weights + np.linalg.solve(root.T, gradient)
        step = lsq_linear(root / root.max(), target / root.max(), BOUNDS, "bvls").x - weights
        trials = [weights + length * step for length in (*STEP_LENGTHS, 0)]
        deviances = [rows.deviance(np.tensordot(one, corrections, 1)) for one in trials]
        gain, weights = deviance - min(deviances), trials[np.argmin(deviances)]
        moves, deviance = np.tensordot(weights, corrections, 1), min(deviances)
        if not rows.loss.known_dispersion:
            dispersion = rows.dispersion * deviance / (before + 1e-100)
        if gain < SMALL_GAIN * dispersion / 10:
            break
    jacobian, residuals = rows.linearised(moves, moves[None])
    pulls, gain = np.sum(jacobian[0] * residuals, axis=0), before - deviance
    noise = max(np.sum(rows.sample.group_sums(pulls) ** 2) / (gain or np.inf), dispersion)
    cost = CHOICE_COST * (N_CHOICES + n_lengths) * noise + 2 * LEAST_GAIN * deviance
    return Weighing(weights, deviance, before, cost)
