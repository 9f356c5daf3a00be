"""The state of the solver: directions with their link, their prior and their rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.link.noise import FLOOR
from skstructest.regression.index.link.working import (
    Fixed,
    IndexVariances,
    Smooth,
    Smoother,
    Working,
    identity,
)
from skstructest.regression.index.losses import Loss
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.prior import Posterior

# The prior is itself fitted, so each degree of freedom takes more than one row (Kim and Gu, 2004).
DOF_CHARGE = 1.4
# A working residual is held to this many times the size that it would have at the mean of y.
DAMPING = 10.0
# Indices this near to dependent are refused, since a grid would lose their difference.
LEAST_SINGULAR_VALUE = 0.35


@dataclass(frozen=True, eq=False)
class Fit:
    """Directions with their link, on one sample."""

    sample: Sample
    loss: Loss
    directions: Array  # (functions, indices)
    index: Array  # (indices, rows), with the offset
    smoother: Smoother
    smooth: Smooth
    variances: Array  # of the prior, (indices, groups)
    index_variances: IndexVariances
    posterior: Posterior | None = None  # of the last step
    design_effect: float = 1.0
    least_variances: Array | float = 0.0
    clustering: float = 1.0  # the design effect on the link
    robustness: Array | float = 1.0
    offset: Array | float = 0.0  # a known part of the index: what the other classes give it

    @classmethod
    def constant(cls, sample: Sample, loss: Loss) -> Self:
        """Return the fit with no effects, under the straight link."""
        design, index = sample.design, np.zeros((1, len(sample.y)))
        level = float(loss.start((sample.y - loss.offset) / loss.scale, sample.weights))
        smooth = Smooth(identity, index[0] + level, index + 1, 2.0, 0.0, shift=level)
        directions, variances = np.zeros((design.width, 1)), np.ones((1, len(design.sizes)))
        known = IndexVariances(*np.zeros((2, 1)))
        return cls(sample, loss, directions, index, Fixed(), smooth, variances, known)

    @cached_property
    def response(self) -> Array:
        """The standardised response."""
        return (self.sample.y - self.loss.offset) / self.loss.scale

    @property
    def direction_dof(self) -> float:
        """The degrees of freedom of the directions, less their lengths, which the link counts."""
        return 0 if self.posterior is None else max(self.posterior.dof.sum() - len(self.index), 0)

    @cached_property
    def deviance(self) -> float:
        """Twice the total loss."""
        deviances = self.loss.deviance(self.response, self.smooth.values)
        return float((self.sample.weights * self.robustness) @ deviances)

    @property
    def is_spread(self) -> bool:
        """Whether every index varies, and none is nearly a blend of the others."""
        shares = self.sample.weights / self.sample.size
        centred = self.index - (self.index @ shares)[:, None]
        products = (centred * shares) @ centred.T
        scales = np.sqrt(products.diagonal())
        if not np.all(scales > 1e-10):
            return False
        return np.linalg.eigvalsh(products / np.outer(scales, scales))[0] > LEAST_SINGULAR_VALUE**2

    @cached_property
    def working(self) -> Working:
        """The loss, linearised, and the noise."""
        sample, slopes = self.sample, self.smooth.slopes
        residuals, precisions = self.loss.linearise(self.response, self.smooth.values)
        n_rows = np.sum(sample.counts * sample.votes)
        optimism = (n_rows / max(n_rows - self.smooth.dof - self.direction_dof, 1)) ** DOF_CHARGE
        variances = sample.weights / sample.counts
        if not self.loss.known_dispersion:
            variances = variances * (optimism * precisions * self.robustness * residuals**2 + FLOOR)
        # The noise that matters most is that of the rows which steer the directions.
        steepness = np.einsum("kn,kn->n", slopes, slopes)
        steepness += 0.1 * steepness.mean() + FLOOR
        information = sample.weights * sample.votes * precisions * self.robustness * steepness
        return Working(
            sample,
            self.loss,
            self.smooth,
            residuals,
            precisions,
            self.robustness,
            np.average(variances, weights=information),
            optimism,
            self.clustering,
            self.index_variances,
        ).damped(DAMPING)

    def scaled(self, factors: Array) -> Self:
        """Multiply each index by a factor. The link then needs to be fitted again."""
        return replace(
            self,
            directions=self.directions * factors,
            index=self.index * factors[:, None],
            variances=self.variances * factors[:, None] ** 2,
            index_variances=self.index_variances.scaled(factors),
            posterior=self.posterior
            and self.posterior.scaled(factors.repeat(len(self.directions))),
            offset=self.offset * factors[0],
        )

    def on(self, sample: Sample) -> Self:
        """Return the same model on other rows of the table, without any offset."""
        if sample.values is self.sample.values:
            return self
        if self.sample.kept and len(sample.y) > len(self.sample.y):
            self.sample.kept.release()  # the fit has outgrown those rows
        sample = replace(sample, design=self.sample.design)
        index = sample.index(self.directions)
        smooth = self.smooth.at(index)
        return replace(self, sample=sample, index=index, smooth=smooth, robustness=1.0, offset=0.0)
