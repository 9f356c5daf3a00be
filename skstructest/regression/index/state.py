"""The state of the solver: directions with their link, their prior and their rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.loss import Loss
from skstructest.regression.index.noise import FLOOR
from skstructest.regression.index.penalty import Posterior
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.working import IndexVariances, Smooth, Working

# The prior is itself fitted, so each degree of freedom takes more than one row (Kim and Gu, 2004).
FREEDOM_CHARGE = 1.4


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
