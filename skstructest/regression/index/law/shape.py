"""The shape of standardised residuals: Stein's estimate, and its change along the prediction."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from skstructest._numerics.statistics import weighted_quantiles
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.univariate.curve import UNBOUNDED, project
from skstructest.density.univariate.histogram import Histogram, overlay, running_total
from skstructest.density.univariate.islands import line_curve
from skstructest.density.univariate.stein import shrink

# The normal scores at which quantiles are kept: close in the middle, and as far out as a
# probability can be told from one.
SCORES = np.sinh(np.linspace(-1, 1, 129) * np.arcsinh(8.0))
# Bands are as many as this power of the rows, which is the usual rate for a smooth change.
BANDS_POWER = 0.2
# The outer bands are centred this share of the rows from each end, clear of any outliers.
END_SHARE = 0.02
# A band's departure from the common shape is measured in this many bins of equal probability.
N_BINS = 32
# This many rows' worth of the common shape stay in each band, so that it rules nothing out.
PRIOR_ROWS = 4


@record("shape")
@dataclass(frozen=True, eq=False)
class Shape:
    """Quantiles at normal scores, for each of some bands of the prediction."""

    scores: Array
    knots: Array  # the middle of each band
    quantiles: Array  # (bands, scores)


NORMAL = Shape(SCORES, np.zeros(1), SCORES[None])


def lay_bands(positions: Array, weights: Array, size: float) -> tuple[Array, Array]:
    """Return knots along some positions, and the share of each row that each knot's band holds."""
    levels = np.linspace(END_SHARE, 1 - END_SHARE, max(round(size**BANDS_POWER), 1))
    knots = np.unique(weighted_quantiles(positions, weights, levels))
    places = np.interp(positions, knots, numbers := np.arange(len(knots)))
    return knots, np.maximum(1 - np.abs(places - numbers[:, None]), 0)


def fit_shape(cells: Histogram, positions: Array) -> Shape:
    """Smooth residuals that each fill a cell, and shrink each band towards that common shape.

    Under the common shape a band's ranks are uniform, so Stein's rule smooths their histogram.
    """
    curve = line_curve(overlay(cells), UNBOUNDED, np.empty(0), None)
    knots, shares = lay_bands(positions, cells.masses, cells.size)
    levels = np.linspace(0, 1, N_BINS + 1)
    below = (curve.ppf(levels)[:, None] - cells.lows) / (cells.highs - cells.lows)
    binned = np.diff(below.clip(0, 1), axis=0) * cells.masses
    totals = (shares @ cells.masses + 1e-100)[:, None]
    sizes = totals**2 / (shares**2 @ cells.variances + 1e-200)[:, None]
    departures = shares @ binned.T / totals - binned.sum(axis=1)
    masses = project(shrink(departures + 1 / N_BINS, 1 / (sizes * N_BINS)), np.ones(N_BINS))
    masses = (sizes * masses + PRIOR_ROWS / N_BINS) / (sizes + PRIOR_ROWS)
    scores = np.array([_common_scores(one, levels) for one in masses])
    return Shape(SCORES, knots, curve.from_normal(scores.ravel()).reshape(scores.shape))


def _common_scores(masses: Array, levels: Array) -> Array:
    """Return the scores, under the common shape, of a band's quantiles."""
    below, above = (
        ndtri(np.interp(ndtr(side * SCORES), running_total(masses[::side]), levels))
        for side in (1, -1)
    )
    return np.where(SCORES < 0, below, -above)
