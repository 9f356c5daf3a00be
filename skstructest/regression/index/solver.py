"""The one solver: Gauss-Newton steps of the directions, in turn with fits of the link.

It is variational Bayes. The directions have a normal posterior under the prior of `penalty`, and
the link is fitted allowing for the variance that this leaves in each index. Under a straight link
the fixed point is a penalised generalised linear model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from skstructest._typing import Array
from skstructest.regression.index.loss import Loss
from skstructest.regression.index.noise import FLOOR
from skstructest.regression.index.penalty import Posterior, ridge_variance, solve, update_variances
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.working import IndexVariances, Smooth, Working, held_out

Smoother = Callable[[Array, Working], Smooth]

# Rounds stop once one gains less than this in twice the log likelihood, and as much again for every
# ten degrees of freedom.
SMALL_GAIN = 0.5
STEP_LENGTHS = (1.0, 0.4, 0.1)
# The most that one step carries a row's log odds towards even, where their curvature grows fast.
LONGEST_MOVE = 5.0
# The prior is itself fitted, so each degree of freedom takes more than one row (Kim and Gu, 2004).
FREEDOM_CHARGE = 1.4
# No residual pulls on the directions harder than one of this many standard deviations.
PULL_LIMIT = 3.0
# A link ends this many standard deviations out, beyond which powers would drown the other rows.
FARTHEST_INDEX = 1e4
# With this many rows for each degree of freedom, no row has any leverage to speak of.
ROWS_PER_FREEDOM = 1_000
# Indices this near to dependent are refused, since a grid would lose their difference.
LEAST_SINGULAR_VALUE = 0.35
# Groups of these kinds add a straight effect, and learn their prior together.
STRAIGHT_KINDS = ("linear", "gap", "levels")


@dataclass(frozen=True, eq=False)
class Fit:
    """Directions with their link, on one sample."""

    sample: Sample
    loss: Loss
    directions: Array  # (functions, indices)
    index: Array
    smooth: Smooth
    variances: Array  # of the prior, (indices, groups)
    index_variances: IndexVariances
    posterior: Posterior | None = None  # of the last step
    design_effect: float = 1.0
    reliability: Array | float = 1.0
    leverages: Array | float = 0.0  # of each row on the directions

    @cached_property
    def response(self) -> Array:
        """The standardised response."""
        return (self.sample.y - self.loss.offset) / self.loss.scale

    @property
    def freedom(self) -> float:
        """The degrees of freedom of link and directions, which share each index's scale."""
        turning = 0 if self.posterior is None else self.posterior.freedom.sum() - len(self.index)
        return self.smooth.freedom + max(turning, 0)

    @cached_property
    def deviance(self) -> float:
        """Twice the total loss."""
        return float(
            (self.sample.weights * self.reliability)
            @ self.loss.deviance(self.response, self.smooth.values)
        )

    def on(self, rows: Array, chances: Array | None = None) -> "Fit":
        """Return the same fit, on some of its rows."""
        smooth = replace(
            self.smooth,
            values=self.smooth.values[rows],
            slopes=self.smooth.slopes[:, rows],
            terms=self.smooth.terms[:, rows],
            leverages=0.0,
        )
        reliability = np.broadcast_to(self.reliability, len(self.sample.y))[rows]
        sample = self.sample.take(rows, chances)
        return replace(
            self,
            sample=sample,
            index=self.index[:, rows],
            smooth=smooth,
            reliability=reliability,
            leverages=0.0,
        )

    def condensed(self) -> "Fit":
        """Return the fit on rows that stand for all, or itself if they are few."""
        return self if self.sample.stand_ins is None else self.on(*self.sample.stand_ins)

    def working(self) -> Working:
        """Linearise the loss, and measure the noise."""
        sample, values = self.sample, self.smooth.values
        residuals, precisions = self.loss.linearise(self.response, values)
        rows = sample.counts.sum()
        optimism = (rows / max(rows - self.freedom, 1)) ** FREEDOM_CHARGE
        squares = (
            1.0
            if self.loss.known_dispersion
            else optimism * precisions * self.reliability * residuals**2 + FLOOR
        )
        # The noise that matters is that of the rows which steer the directions.
        steepness = np.einsum("kn,kn->n", self.smooth.slopes, self.smooth.slopes)
        information = (
            sample.weights
            * precisions
            * self.reliability
            * (steepness + 0.1 * steepness.mean() + FLOOR)
        )
        dispersion = (sample.weights / sample.counts * squares) @ information / information.sum()
        return Working(
            sample,
            self.smooth,
            residuals,
            precisions,
            self.reliability,
            dispersion,
            self.loss.known_dispersion,
            optimism,
            self.design_effect,
            self.index_variances,
            self.freedom - self.smooth.freedom,
            self.smooth.leverages + self.leverages,
        )


def flat_fit(sample: Sample, loss: Loss) -> Fit:
    """Return the fit of a constant, from which a straight one starts."""
    sizes, ones = sample.design.sizes, np.ones((1, len(sample.y)))
    mean = np.average((sample.y - loss.offset) / loss.scale, weights=sample.weights)
    level = 0.0 if loss.name == "huber" else loss.working(np.array(mean))
    smooth = Smooth(level * ones[0], ones, 1.0, ones)
    variances = np.ones((1, len(sizes)))
    return Fit(
        sample,
        loss,
        np.zeros((sizes.sum(), 1)),
        0 * ones,
        smooth,
        variances,
        IndexVariances(*np.zeros((2, 1))),
    )


def straight(index: Array, working: Working) -> Smooth:
    """Take the index as it is for the link, with an intercept."""
    level = np.average(working.response - index[0], weights=working.weights)
    ones = np.ones(index.shape)
    return Smooth(index[0] + level, ones, 2.0, ones)


def relinked(fit: Fit, smoother: Smoother, working: Working | None = None) -> Fit:
    """Fit a new link along the present directions, scaled to indices of unit variance."""
    if smoother is not straight:
        weights = fit.sample.weights
        scales = np.sqrt(fit.index**2 @ weights / weights.sum())
        fit = replace(
            fit,
            directions=fit.directions / scales,
            index=fit.index / scales[:, None],
            variances=fit.variances / scales[:, None] ** 2,
            index_variances=fit.index_variances.scaled(1 / scales),
        )
    working = replace(working or fit.working(), index_variances=fit.index_variances)
    index = fit.index if smoother is straight else fit.index.clip(-FARTHEST_INDEX, FARTHEST_INDEX)
    return replace(fit, smooth=smoother(index, working.damped()))


def climb(fit: Fit, smoother: Smoother, rounds: int, rising: Array | None = None) -> Fit:
    """Improve prior, directions and link in turn, keeping ``rising @ directions >= 0``."""
    for number in range(rounds):
        fit = replace(
            fit, loss=fit.loss.adapted(fit.response, fit.smooth.values, fit.sample.weights)
        )
        fit = _bounded(fit)
        working = fit.working()
        fit, target = _turn(fit, working, rising)
        if number % 3 == 0:  # they cost as much as a step, and change slowly
            fit = replace(fit, leverages=_leverages(fit, working))
        before, index = _cost(fit, working, smoother), fit.sample.index(target)
        feasible = rising is None or np.all(rising @ fit.directions > -1e-9)
        reach = _trusted_share(fit, index) if feasible else 1.0
        for length in reach * np.array(STEP_LENGTHS):
            moved = replace(
                fit,
                directions=fit.directions + length * (target - fit.directions),
                index=fit.index + length * (index - fit.index),
            )
            if smoother is not straight and not is_spread(moved.index, fit.sample.weights):
                continue
            moved = relinked(moved, smoother, working)
            if (gain := before - _cost(moved, working, smoother)) > -SMALL_GAIN or not feasible:
                break
        else:
            break
        fit = moved
        if abs(gain) < SMALL_GAIN * (1 + fit.freedom / 10):
            break
    return fit


def _trusted_share(fit: Fit, index: Array) -> float:
    """Return how much of the step to a new index can be taken before its linearisation fails."""
    if not fit.loss.known_dispersion:
        return 1.0
    moves = np.sum(fit.smooth.slopes * (index - fit.index), axis=0)
    return LONGEST_MOVE / np.abs(moves[moves * fit.smooth.values < 0]).max(initial=LONGEST_MOVE)


def _bounded(fit: Fit) -> Fit:
    """Give Huber's weights to the rows, lest the directions single out a few large responses."""
    if fit.loss.known_dispersion:
        return fit
    sample, (residuals, precisions) = (
        fit.sample,
        fit.loss.linearise(fit.response, fit.smooth.values),
    )
    squares = (
        held_out(residuals, fit.smooth.leverages + fit.leverages) ** 2
        * precisions
        * sample.weights
        / sample.counts
    )
    limit = PULL_LIMIT**2 * (squares @ sample.counts) / sample.counts.sum() + FLOOR
    return replace(fit, reliability=np.sqrt(limit / np.maximum(squares, limit)))


def is_spread(index: Array, weights: Array) -> bool:
    """Tell whether every index varies, and none is nearly a blend of the others."""
    products = (index * weights) @ index.T
    scales = np.sqrt(products.diagonal())
    if not np.all(scales > 1e-10 * np.sqrt(weights.sum())):
        return False
    correlations = products / np.outer(scales, scales)
    return len(index) == 1 or bool(np.linalg.eigvalsh(correlations)[0] > LEAST_SINGULAR_VALUE**2)


def _cost(fit: Fit, working: Working, smoother: Smoother) -> float:
    """Return the part of twice the free energy that a step changes."""
    blur = 0.0  # a straight link has no height or bends to give back
    if smoother is not straight:
        blur = replace(working, index_variances=fit.index_variances).blur(
            fit.index, fit.smooth.values, fit.smooth.slopes
        )
    prior = np.sum(fit.directions.T**2 / fit.variances.repeat(fit.sample.design.sizes, axis=1))
    return float((fit.deviance + blur) / working.dispersion + prior + fit.smooth.complexity)


def _turn(fit: Fit, working: Working, rising: Array | None) -> tuple[Fit, Array]:
    """Update the prior; return the fit with its new posterior, and that posterior's directions."""
    design, n_indices = fit.sample.design, len(fit.index)
    root, target, inflation = _least_squares(fit, working)
    sizes = np.tile(design.sizes, n_indices)
    starts = sizes.cumsum() - sizes
    families = np.array(
        [STRAIGHT_KINDS[0] if kind in STRAIGHT_KINDS else kind for kind in design.kinds] * n_indices
    )
    information = np.add.reduceat(np.einsum("ij,ij->j", root, root), starts)
    design_effects = np.add.reduceat(inflation, starts) / sizes
    variances = fit.variances.ravel()
    if fit.posterior is None and not fit.directions.any():
        variances = np.full(len(sizes), ridge_variance(root, target))
    posterior = solve(root, target, variances.repeat(sizes))
    variances = update_variances(
        posterior, sizes, families, information.mean() + FLOOR, design_effects
    )
    posterior = solve(root, target, variances.repeat(sizes), rising)

    # Each degree of freedom adds one dispersion to the weighted sum of the fit's variances.
    freedom = posterior.freedom.reshape(n_indices, -1).sum(axis=1)
    steepness = fit.smooth.slopes**2 @ working.weights / working.dispersion
    stretching = np.minimum(freedom, 1)
    directions = posterior.mean.reshape(n_indices, -1).T
    shares = directions.T.ravel() ** 2 + FLOOR
    updated = replace(
        fit,
        variances=variances.reshape(n_indices, -1),
        index_variances=IndexVariances(
            *np.array([freedom - stretching, stretching]) / (steepness + FLOOR)
        ),
        posterior=posterior,
        design_effect=float(inflation @ shares / shares.sum()),
    )
    return updated, directions


def _leverages(fit: Fit, working: Working) -> Array | float:
    """Return each row's pull on its own fit through the directions, if that is any."""
    sample, posterior = fit.sample, fit.posterior
    if (
        posterior is None
        or len(sample.batches) > 1
        or fit.freedom * ROWS_PER_FREEDOM < len(sample.y)
    ):
        return 0.0
    gradients = (fit.smooth.slopes[:, None] * sample.matrix()).reshape(-1, len(sample.y))
    return posterior.variances(gradients) * working.weights / (working.dispersion * sample.counts)


def _least_squares(fit: Fit, working: Working) -> tuple[Array, Array, Array]:
    """Reduce a step to a regression with unit noise, in which the link follows the directions.

    Also return the design effect of each coefficient.
    """
    part, n_terms = fit.condensed(), len(fit.smooth.terms)
    near = working if part is fit else part.working()
    roots = np.sqrt(near.weights / working.dispersion)
    is_wide = len(roots) <= n_terms + fit.directions.size
    rows, grouped, apart = zip(
        *part.sample.over_batches(_linearised, part, roots, near.residuals, is_wide), strict=True
    )
    inflation = np.maximum(
        np.sum(np.sum(grouped, axis=0) ** 2, axis=-1) / (np.sum(apart, axis=0) + FLOOR), 1
    )
    reduced = np.hstack(rows).T if is_wide else square_root(np.sum(rows, axis=0))
    if part is not fit:  # the curvature can come from a few rows, but the gradient needs them all
        scores = working.weights * working.residuals / working.dispersion
        gradient = np.r_[
            fit.smooth.terms @ scores, fit.sample.collect(fit.smooth.slopes * scores).ravel()
        ]
        reduced[:-1, -1] = solve_triangular(reduced[:-1, :-1], gradient, trans="T")

    constant = reduced[:, 0] / np.linalg.norm(reduced[:, 0])
    reduced = reduced - np.outer(constant, constant @ reduced)
    terms, root, residuals = reduced[:, 1:n_terms], reduced[:, n_terms:-1], reduced[:, -1]
    present = fit.directions.T.ravel()
    if n_terms > 1:
        # Stretching an index is left to its direction, so that the prior sees its length.
        stretches = (root * present).reshape(len(root), len(fit.index), -1).sum(axis=2)
        terms = terms - stretches @ np.linalg.lstsq(stretches, terms)[0]
        strengths, axes = np.linalg.eigh(terms.T @ terms)
        penalty = (
            fit.smooth.penalty / working.dispersion + 1e-10 * strengths[-1] + 1e-9 * roots @ roots
        )
        left = np.sqrt(penalty / (np.maximum(strengths, 0) + penalty))
        terms = terms @ axes
        absorbed = terms * (left**2 / (1 + left) / penalty)
        root, residuals = (part - absorbed @ (terms.T @ part) for part in (root, residuals))
    return root, root @ present + residuals, inflation


def _linearised(
    batch: slice, sample: Sample, fit: Fit, roots: Array, residuals: Array, is_wide: bool
) -> tuple[Array, Array, Array]:
    """Return a batch's weighted Jacobian and residuals or, unless wide, their products.

    Also return the directions' scores summed within groups, and their sum of squares without.
    """
    terms, matrix, roots = fit.smooth.terms[:, batch], sample.matrix(batch), roots[batch]
    rows = np.empty((len(terms) + fit.directions.size + 1, len(roots)))
    np.multiply(terms, roots, out=rows[: len(terms)])
    turning = rows[len(terms) : -1]
    levers = fit.smooth.slopes[:, None, batch] * roots
    np.multiply(matrix, levers, out=turning.reshape(len(levers), *matrix.shape))
    rows[-1] = residuals[batch] * roots
    grouped, apart = np.zeros((len(turning), 1)), np.ones(len(turning))
    if sample.groups is not None:
        scores = turning * rows[-1]
        grouped, apart = sample.group_sums(scores, batch), scores**2 @ (1 / sample.counts[batch])
    return rows if is_wide else rows @ rows.T, grouped, apart


def square_root(products: Array) -> Array:
    """Return rows with these sums of products, which may be singular."""
    scales = np.sqrt(products.diagonal()) + np.finfo(float).tiny ** 0.25
    correlations = products / np.outer(scales, scales)
    correlations.flat[:: len(scales) + 1] += 1e-14 * len(scales) + 1e-12
    return np.linalg.cholesky(correlations).T * scales
