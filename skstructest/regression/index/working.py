"""What the solver hands to a smoother of the link, and what it gets back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.grid import FEWEST_CELLS
from skstructest.regression.index.link import Link
from skstructest.regression.index.sample import Sample

# No row holds the link less firmly than this share of the average row.
DAMPING = 0.02
# Past this leverage, the linear approximation to leaving a row out fails.
MAX_LEVERAGE = 0.8
# An index whose error has this share of its variance can half line noise up into bends.
LOOSE, SPARE_COLUMNS = 0.1, 10


class IndexVariances(NamedTuple):
    """What the posterior leaves unknown of each index, on average over the rows."""

    turning: Array  # from its direction, which blurs every bend of the link
    stretching: Array  # from its length, which only the link's trend feels

    @property
    def reach(self) -> Array:
        """Half the width of a uniform error of that variance."""
        return np.sqrt(3 * (self.turning + self.stretching)).clip(1e-4, 1)

    def scaled(self, factors: Array) -> Self:
        """Return the variances of indices multiplied by factors."""
        return type(self)(self.turning * factors**2, self.stretching * factors**2)


@dataclass(frozen=True, eq=False)
class Smooth:
    """A link at the training rows."""

    values: Array
    slopes: Array  # (indices, rows)
    freedom: float
    # Functions of the indices along which the link can follow a turn of the directions, the first
    # constant, and the penalty on their coefficients.
    terms: Array
    penalty: float = 0.0
    leverages: Array | float = 0.0
    complexity: float = 0.0  # twice the negative log prior, with the Occam factor
    straightness: float = 0.0  # the chance that its bends are noise
    n_cells: int = FEWEST_CELLS  # that its detail needs
    link: Link | None = None  # Lepski's rule also gives it as a function


@dataclass(frozen=True, eq=False)
class Working:
    """The loss near the present fit, as a weighted least-squares problem."""

    sample: Sample
    smooth: Smooth
    residuals: Array
    precisions: Array
    reliability: (
        Array | float
    )  # Huber's weights, which the direction has and the final link has not
    dispersion: float  # the variance of a score, over its information
    known_dispersion: bool
    optimism: float  # how much smaller squared residuals are than the noise that they show
    design_effect: float
    index_variances: IndexVariances
    turning_freedom: float
    leverages: Array | float

    @cached_property
    def weights(self) -> Array:
        """Each row's weight in the least-squares problem."""
        return self.sample.weights * self.precisions * self.reliability

    @property
    def response(self) -> Array:
        """The working response."""
        return self.smooth.values + self.residuals

    @property
    def lining_up(self) -> float:
        """The directions' freedom, as far as they are loose enough to line noise up into bends."""
        looseness = np.sum(self.index_variances)
        # Columns that the prior has silenced can still be called on.
        freedom = self.turning_freedom + min(self.sample.design.sizes.sum() - 1, SPARE_COLUMNS)
        return self.optimism * freedom * looseness / (looseness + LOOSE)

    def damped(self) -> Self:
        """Tie the link to its present values where rows say little, as where a class is certain."""
        precisions = np.maximum(self.precisions, DAMPING * self.weights.sum() / self.sample.size)
        return replace(
            self, residuals=self.residuals * (self.precisions / precisions), precisions=precisions
        )

    def blur(self, index: Array, values: Array, slopes: Array) -> float:
        """Return what the error in the indices adds to a link's weighted squared residuals."""
        turning, stretching = self.index_variances
        return float(
            turning @ (slopes**2 @ self.weights) + stretching @ (self.trends(index) @ values) ** 2
        )

    def trends(self, index: Array) -> Array:
        """Return weights that give a function's trend along each index, times the root mass."""
        total = self.weights.sum()
        centred = index - (index @ self.weights / total)[:, None]
        weighted = centred * self.weights
        return weighted * (np.sqrt(total) / np.einsum("kn,kn->k", weighted, centred))[:, None]


def held_out(residuals: Array, leverages: Array | float) -> Array:
    """Return the residuals that rows would have, had each been left out of the fit."""
    return residuals / (1 - np.minimum(leverages, MAX_LEVERAGE))
