"""Fit the law of y around its prediction: each atom's odds, then a spread, then a shape."""

from dataclasses import replace

import numpy as np

from skstructest._table.grids import ISOLATION
from skstructest._typing import Array
from skstructest.density.univariate.histogram import Histogram
from skstructest.regression.index.law.noise import Forecast, Noise, odds_clues, spread_clues
from skstructest.regression.index.law.scaled import released, rooms
from skstructest.regression.index.law.score import Score, fit_score
from skstructest.regression.index.law.shape import NORMAL, fit_shape
from skstructest.regression.index.law.support import Support
from skstructest.regression.index.losses import Gamma, LogLoss
from skstructest.regression.index.means import Exponential, Logistic
from skstructest.regression.index.sample import Sample

# A rounded residual is spread over this share of its cell. New rows get the rest by being rounded.
CELL_SHARE = 0.5
# Leaving a row out is approximate, so no residual is known more finely than this share of its
# spread. Near ties would otherwise become spikes.
FINEST = 0.2
# An exact fit leaves residuals of at least this share of the noise, so that they have a logarithm.
LEAST_SIZE = 1e-3


def fit_noise(sample: Sample, forecast: Forecast, held_out: Array, support: Support) -> Noise:
    """Fit the law of a sample's y, given its predictions as they are and without each row.

    Only the residuals use the second kind. As clues beside the columns, they would give y away.
    """
    shares = _atom_shares(sample, support)
    left = (1 - shares.sum(axis=0)).round(9)
    if not left.any():
        return Noise(support, NORMAL, smooth_mean=float(sample.y[0]))
    clues = odds_clues(support, forecast)
    odds = tuple(_fit_odds(sample, clues, own, left) for own in shares)
    rest, rows = _part(sample, left), np.flatnonzero(left)
    noise = Noise(support, NORMAL, odds=odds, smooth_mean=float(rest.weights / rest.size @ rest.y))
    return _with_smooth_part(noise, rest, noise.confined(forecast.take(rows)), held_out[rows])


def _with_smooth_part(noise: Noise, sample: Sample, forecast: Forecast, held_out: Array) -> Noise:
    """Fit the size of the residuals, and then the shape of residuals over their size."""
    odds, y, usual = noise.log_odds(sample.values, forecast), sample.y, forecast.spreads(0.0)
    lattice, locations = (
        noise.support.lattice(forecast.exposures),
        noise.locations(forecast.means, odds),
    )
    centres = noise.locations(held_out, odds).clip(*lattice.ends)
    cells = y + CELL_SHARE * (lattice.cells(y, np.arange(len(y))) - y)
    lows, highs = released((cells - centres) / usual, rooms(lattice.edges(), centres, usual))
    middles, widths = (lows + highs) / 2, highs - lows
    sizes = np.hypot(middles, widths / CELL_SHARE / np.sqrt(12))
    spread, scores = fit_score(
        replace(sample, y=np.maximum(sizes, LEAST_SIZE)),
        spread_clues(locations, forecast),
        Gamma(0.0, 1.0, Exponential()),
        power=2,  # variances average, and spreads do not
    )
    middles, widths = np.array([middles, widths]) * usual / forecast.spreads(scores)
    # The last term keeps a cell's ends apart in floating point.
    reach = np.maximum(widths, FINEST) / 2 + 1e-6 * np.abs(middles)
    masses = sample.weights / sample.size
    residuals = Histogram(middles - reach, middles + reach, masses, masses**2 / sample.counts)
    return replace(noise, spread=spread, shape=fit_shape(residuals, locations * lattice.exposures))


def _atom_shares(sample: Sample, support: Support) -> Array:
    """Return each row's share in each atom. Inside a lattice, the smooth part keeps some."""
    atoms = support.atoms
    is_at = np.abs(sample.y - atoms.values[:, None]) <= atoms.widths[:, None] * ISOLATION
    shares = atoms.masses / (is_at @ sample.weights / sample.size + 1e-100)
    is_whole = np.isin(atoms.values, support.ends) | (not support.step)
    return is_at * np.where(is_whole, 1, np.minimum(shares, 1))[:, None]


def _fit_odds(sample: Sample, clues: Array, own: Array, left: Array) -> Score:
    """Fit an atom against the smooth part, without the rows of any other atom."""
    rows = np.flatnonzero(own + left)
    part = replace(_part(sample, own + left), y=own[rows] / (own + left)[rows])
    score, _ = fit_score(part, clues[:, rows], LogLoss(0.0, 1.0, Logistic()))
    # Among n rows, neither outcome can be shown to be rarer than one in n.
    low, high = np.clip(score.limits, -np.log1p(part.size), np.log1p(part.size)).tolist()
    return replace(score, limits=(low, high))


def _part(sample: Sample, shares: Array) -> Sample:
    """Keep a share of each row."""
    shared = replace(sample, weights=sample.weights * shares, counts=sample.counts * shares)
    return shared.take(np.flatnonzero(shares))
