"""Learn the kernels' lengths, from the error on held-out rows in a few cells."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from skstructest._parallel import Workers
from skstructest._typing import Array
from skstructest.regression.index.remainder.kernel import Block, Matern, Process

# Two kernels start as a broad, smooth one and a narrow, rough one. Each row holds the logarithm
# of r across a standard deviation of every column, that of the amplitude, and the logit of the
# smoothness.
START = np.array([[0.0, 1, 1], [2.3, -1, -1]])
# The share of the first metric that follows the additive fit. Among hundreds of equal columns,
# no row would be near another.
LEANING = 0.1
# Beyond these, a kernel no longer changes or its matrix cannot be factored.
LOG_SCALES, LOG_AMPLITUDES, SMOOTHNESS_LOGITS = (-7, 4), (-7, 12), (-5, 7)
# The prior variance of a column's log length, about the mean of its kernel's.
LENGTH_VARIANCE = 1 / 3
# A worker gets this many cells at once.
TASK_CELLS = 4


@dataclass(frozen=True, eq=False)
class Metric:
    """For each kernel, a log scale for each column, its log amplitude and its smoothness."""

    parameters: Array
    owners: Array  # the column of each coordinate

    @classmethod
    def start(cls, owners: Array, variances: Array) -> Self:
        """Lean a little towards the columns whose terms have the larger variances."""
        shares = LEANING * variances / (variances.sum() or 1) + (1 - LEANING) / len(variances)
        return cls(np.c_[START[:, :1] + np.log(shares) / 2, START[:, 1:]], owners)

    @property
    def kernels(self) -> tuple[Matern, ...]:
        """The kernels that the parameters stand for."""
        return tuple(
            Matern(np.exp(row[self.owners]), float(np.exp(row[-2])), float(expit(row[-1])))
            for row in self.parameters
        )

    @property
    def departures(self) -> Array:
        """How far each column's log scale lies from the mean of its kernel's."""
        return self.parameters[:, :-2] - self.parameters[:, :-2].mean(axis=1, keepdims=True)

    @property
    def penalty(self) -> float:
        """Twice the negative log prior."""
        return float(np.sum(self.departures**2) / LENGTH_VARIANCE)

    @property
    def n_choices(self) -> float:
        """About the number of lengths that the data have moved from their prior."""
        return float(np.sum(self.departures**2 / (LENGTH_VARIANCE + self.departures**2)))

    def improved(self, blocks: list[Block], rounds: int, workers: Workers) -> Self:
        """Take steps of L-BFGS on `held_out_error`."""

        def cost(flat: Array) -> tuple[float, Array]:
            value, slopes = held_out_error(
                replace(self, parameters=flat.reshape(shape)), blocks, workers
            )
            return value, slopes.ravel()

        shape = self.parameters.shape
        bounds = [*[LOG_SCALES] * (shape[1] - 2), LOG_AMPLITUDES, SMOOTHNESS_LOGITS] * shape[0]
        options = {"maxiter": rounds, "maxfun": rounds + 2}
        found = minimize(cost, self.parameters.ravel(), jac=True, bounds=bounds, options=options)
        return replace(self, parameters=found.x.reshape(shape))


def held_out_error(metric: Metric, blocks: list[Block], workers: Workers) -> tuple[float, Array]:
    """Return the log of the held-out squared error, with the prior's penalty, and its gradient."""
    errors, slopes = zip(
        *workers.map(_block_error, blocks, metric, per_task=TASK_CELLS), strict=True
    )
    error, n_rows = sum(errors) + 1e-100, sum(len(block.noise) for block in blocks)
    gradient = np.sum(slopes, axis=0) / error
    gradient[:, :-2] += 2 * metric.departures / LENGTH_VARIANCE / n_rows
    return np.log(error) + metric.penalty / n_rows, gradient


def _block_error(block: Block, metric: Metric) -> tuple[float, Array]:
    kernels, points = metric.kernels, block.points - block.points.mean(axis=0)
    distances = [kernel.distances(points, points) for kernel in kernels]
    decays = [kernel.decays(r) for kernel, r in zip(kernels, distances, strict=True)]
    parts = list(zip(kernels, distances, decays, strict=True))
    process = Process(block, reduce(iadd, (kernel.at(r, decay) for kernel, r, decay in parts)))
    weighted = process.residuals / block.noise[:, None]
    by_covariance, gradient = process.gradient(2 * weighted), []
    for kernel, r, pulls in parts:
        smoothness, pulls = kernel.smoothness, np.multiply(pulls, by_covariance, out=pulls)
        by_smoothness = np.vdot(pulls, r)
        by_amplitude = pulls.sum() + smoothness * by_smoothness
        # Now twice the slopes along squared distances.
        pulls *= np.subtract(np.divide(smoothness - 1, r, out=r), smoothness, out=r)
        by_scale = 2 * (pulls.sum(axis=1) @ points**2 - np.sum(points * (pulls @ points), axis=0))
        by_column = np.bincount(metric.owners, by_scale * kernel.scales**2)
        gradient.append([*by_column, by_amplitude, by_smoothness * smoothness * (1 - smoothness)])
    return float(np.vdot(weighted, process.residuals)), np.array(gradient)
