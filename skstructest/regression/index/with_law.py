"""Give a finished regression model the law of y around its predictions."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index.law.fit import fit_noise
from skstructest.regression.index.law.noise import Noise
from skstructest.regression.index.law.support import Support, read_support
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.criterion import held_out_values
from skstructest.regression.index.solver.state import DOF_CHARGE, Fit

# The law is fitted to this many rows at most, evenly spaced in y.
LAW_ROWS = 8_000
# The noise at an end of y is at least that of this share of the rows, predicted nearest to it.
NEAR_SHARE = 0.2


def with_law(model: IndexModel, fit: Fit, rows: Sample, is_straight: bool = False) -> IndexModel:
    """Fit the law. ``rows`` are the fit's, before far ones lost any weight.

    Predictions keep to any floor or ceiling of y, unless the user has fixed the link.
    """
    moves = DOF_CHARGE * (held_out_values(fit) - fit.smooth.values)

    def held_out(kept: Array) -> Array:
        return model.in_units(model.link.value(fit.index[:, kept]) + moves[kept])

    kept = spaced_rows(len(rows.y), LAW_ROWS)
    expected_beyond = partial(_expected_beyond, rows, kept, held_out(kept))
    support = read_support(rows, model.bounds, expected_beyond)
    if not is_straight:
        low, high = np.clip(model.limits, *support.ends).tolist()
        model = replace(model, bounds=support.ends, limits=(low, high))
    # The link's local noise has seen each row's own y, so only its usual level is kept.
    noise = np.full(model.link.noise.shape, np.median(model.link.noise))
    model = replace(model, link=replace(model.link, noise=noise))

    def fitted(kept: Array, sample: Sample, support: Support, exposures: Array) -> Noise:
        # A remainder reads its value and its fading from two last columns. Zeros give its error
        # among the training rows, and the index already holds its value.
        batches = (np.pad(sample.values[:, run], ((0, 2), (0, 0))) for run in sample.batches)
        forecast = model.forecast(fit.index[:, kept], batches, exposures)
        noise = fit_noise(sample, forecast, held_out(kept).clip(*model.limits), support)
        return replace(noise, is_centred=model.loss.estimates_mean)

    overall = fitted(kept, fit.sample.take(kept), support, np.ones(len(kept)))
    if rows.exposures is None:
        return replace(model, noise=overall)
    places, exposures = rows.exposures
    support = support.given_exposures(rows.y[places], exposures)
    given = spaced_rows(len(places), LAW_ROWS)
    kept, exposures = places[given], exposures[given]
    # Given its weight, each of the table's rows says as much of the law as any other.
    evenly = replace(
        fit.sample, weights=fit.sample.weights / rows.weights, counts=np.ones(len(moves))
    )
    exposed = fitted(kept, evenly.take(kept), support, exposures)
    return replace(model, noise=overall, exposed_noise=exposed)


def _expected_beyond(rows: Sample, kept: Array, means: Array, end: float, side: int) -> float:
    """Return how many rows normal noise would take past a value. Residuals stop at any limit."""
    errors, counts = rows.y[kept] - means, rows.counts[kept]
    near = counts * (side * means >= np.quantile(side * means, 1 - NEAR_SHARE))
    spreads = (np.hypot.reduce(errors * np.sqrt(own / own.sum())) for own in (near, counts))
    spread = max(*spreads, 1e-300)
    with np.errstate(over="ignore"):
        chances = ndtr(side * (means - end) / spread)
    return float(rows.counts.sum() * np.average(chances, weights=counts))
