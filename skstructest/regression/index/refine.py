"""Refine directions on the Lepski link itself, and measure how well they are known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.regression.index.lepski import LinkFit, fit_link, precisions
from skstructest.regression.index.link import Link
from skstructest.regression.index.noise import tame
from skstructest.regression.index.sample import BATCH_ROWS, Sample, gram
from skstructest.regression.index.sketch import is_spread, prior_precision, prior_pull, unit
from skstructest.regression.index.smoothers import monomials

# Degree of the polynomial that stands for the mean of the columns given the indices.
NUISANCE_DEGREE = 3
# Refinement stops when a step is worth less than this in twice the log likelihood.
SMALL_GAIN = 0.2
# A direction can line noise up into bends, which then pull it further. The more columns, the
# easier that is, so past this many a bend must show proportionally more.
CAUTIOUS_COLUMNS = 12
# Weighted directions may stray from the least-squares ones by this many standard deviations.
AGREEMENT = 2.0
# A held-out error this many times an earlier one is more than weights or chance would cost.
SETBACK = 1.25
# The most that a link is taken to lean towards a single row.
MAX_LEVERAGE = 0.8


@dataclass(frozen=True)
class Weighting:
    """How rows count in the fit of the directions."""

    by_noise: bool = False
    huber: bool = False


@dataclass(frozen=True)
class Precision:
    """What the rows say about the directions, with coordinates listed index by index."""

    information: Array  # of the weighted squared error, with the link profiled out
    covariance: Array  # sandwich estimate
    freedom: float


class Step(NamedTuple):
    """The outcome of one Gauss-Newton step."""

    directions: Array
    residuals: Array
    precision: Precision  # measured before the step
    gain: float


@dataclass(frozen=True)
class Refined:
    """Directions with their link."""

    directions: Array
    fit: LinkFit
    precision: Precision


def refine(
    sample: Sample,
    directions: Array,
    link: Link,
    weighting: Weighting,
    caution: float,
    max_rounds: int,
    n_jobs: int | None,
) -> Refined:
    """Alternate a Gauss-Newton step of the directions with a new Lepski link."""
    caution *= max(len(directions) / CAUTIOUS_COLUMNS, 1.0)
    kept: list[Refined] = []
    for _ in range(max_rounds):
        directions, residuals, precision, gain = step(sample, directions, link, weighting)
        # Fitted directions have already absorbed part of the noise.
        inflation = 1 / np.sqrt(max(1 - precision.freedom / sample.size, 0.1))
        index = sample.columns @ directions
        fit = fit_link(
            index,
            sample.response,
            sample.weights,
            inflation * residuals,
            caution=caution,
            n_jobs=n_jobs,
        )
        latest, link = Refined(directions, fit, precision), fit.link
        if any(is_setback(sample, earlier, latest) for earlier in kept):
            break
        kept.append(latest)
        if gain < SMALL_GAIN:
            break
    return kept[-1]


def is_setback(sample: Sample, earlier: Refined, later: Refined) -> bool:
    """Tell whether a later fit predicts far worse than an earlier one.

    Steps are judged under the old link. They can squeeze a cluster of rows into fewer cells
    than the new link needs, which only its error reveals.
    """
    before, after = (sample.weights @ refined.fit.held_out**2 for refined in (earlier, later))
    return bool(after > SETBACK * before)


def agree(plain: Refined, weighted: Refined) -> bool:
    """Hausman's check: under the model, weights only take noise out of the directions.

    If they move them further than noise could, no index fits all rows, and least squares
    gives the better prediction.
    """
    moved = weighted.directions - plain.directions
    moved -= plain.directions @ np.linalg.lstsq(plain.directions, moved)[0]
    information, covariance = plain.precision.information, plain.precision.covariance
    spread = np.sqrt(2 / max(plain.precision.freedom, 1))
    allowed = np.sum(information * covariance) * (1 + AGREEMENT * spread)
    return bool(moved.T.ravel() @ information @ moved.T.ravel() <= allowed)


def variance_left(plain: Refined, weighted: Refined) -> float:
    """Return the share of the plain directions' variance that remains under the weights."""
    information = plain.precision.information
    before, after = (np.sum(information * fit.precision.covariance) for fit in (plain, weighted))
    return float(after / before) if 0 <= after < before else 1.0


def step(sample: Sample, directions: Array, link: Link, weighting: Weighting) -> Step:
    """Turn the directions so as to lower the weighted squared error under a fixed link."""
    index = sample.columns @ directions
    fitted, slopes = link.value(index), link.slope(index)
    residuals, weights = sample.response - fitted, sample.weights
    noise, error = link.read(link.noise, index), link.read(link.errors, index)
    # A link leans towards its own rows, by about its variance over theirs.
    optimism = 1 / np.sqrt(1 - np.minimum((error / noise) ** 2, MAX_LEVERAGE))
    if weighting.by_noise:
        weights = weights * precisions(noise**2, np.mean(noise**2))
    if weighting.huber:
        residuals = noise * tame(residuals / noise, sample.weights)
    variance = weights @ residuals**2 / sample.size + 1e-20
    prior = prior_precision(sample, directions, weights @ slopes**2 / variance)

    size = directions.shape[1] * len(_levers(sample.columns[:1], index[:1]))
    (normal, scatter), score = np.zeros((2, size, size)), np.zeros(size)
    for batch in gen_batches(len(index), BATCH_ROWS):
        levers = _levers(sample.columns[batch], index[batch])
        design = (slopes[batch].T[:, None, :] * levers).reshape(-1, levers.shape[1]).T
        pulls = weights[batch] * residuals[batch]
        normal += gram(design, weights[batch])
        scatter += gram(design, (pulls * optimism[batch]) ** 2)
        score += pulls @ design
    moves, precision = _solve(normal, scatter, score, directions, prior, variance)

    turns = moves[-len(directions) :]
    shifts = np.vstack(
        [
            _levers(sample.columns[b], index[b]).T @ moves
            for b in gen_batches(len(index), BATCH_ROWS)
        ]
    )
    before = weights @ residuals**2
    for length in (1.0, 0.5, 0.2):
        turned, moved = unit(directions + length * turns), link.value(index + length * shifts)
        loss = weights @ (residuals + fitted - moved) ** 2
        gain = (before - loss) / variance + np.sum(prior * (directions**2 - turned**2))
        if gain > 0 and is_spread(turned):
            worth = length**2 * turns.T.ravel() @ precision.information @ turns.T.ravel()
            return Step(turned, optimism * (sample.response - moved), precision, worth / variance)
    return Step(directions, optimism * (sample.response - fitted), precision, 0.0)


def _levers(columns: Array, index: Array) -> Array:
    """List what can move an index: smooth functions of the indices, then the columns."""
    squashed = index.T / np.sqrt(4 + index.T**2)
    return np.vstack([monomials(squashed, NUISANCE_DEGREE), index.T, columns.T])


def _solve(
    normal: Array, scatter: Array, score: Array, directions: Array, prior: Array, variance: float
) -> tuple[Array, Precision]:
    """Solve for the levers' moves; the functions of the indices are nuisance parameters."""
    rank, n_indices = directions.shape
    turning = np.arange(len(score)).reshape(n_indices, -1)[:, -rank:].ravel()
    ridge = variance * prior.T.ravel()
    damping = 1e-9 * (normal.diagonal() + normal.diagonal().mean()) + 1e-9 * variance
    damping[turning] += ridge
    score[turning] -= variance * prior_pull(directions, prior).T.ravel()
    inverse = np.linalg.inv(normal + np.diag(damping))
    moves = (inverse @ score).reshape(n_indices, -1).T

    across = np.kron(np.eye(n_indices), np.eye(rank) - directions @ np.linalg.pinv(directions))
    own = inverse[np.ix_(turning, turning)]
    influence = across @ inverse[turning]
    # The prior's share keeps the covariance honest where the rows say little.
    scatter[turning, turning] += variance * ridge
    information = np.linalg.inv(own) - np.diag(damping[turning])
    freedom = float(np.sum(own * information))
    return moves, Precision(information, influence @ scatter @ influence.T, freedom)
