"""What is fitted of y around its prediction, and the law that follows for each new row."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from skstructest._laws.lattice import Lattice
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.law.predicted import PredictedDistribution, SmoothPart
from skstructest.regression.index.law.scaled import Scaled
from skstructest.regression.index.law.score import Score
from skstructest.regression.index.law.shape import Shape
from skstructest.regression.index.law.support import Support
from skstructest.regression.index.law.tilt import solve_tilts
from skstructest.regression.index.means import LARGEST_EXPONENT

# The error that the atoms' chance is taken to have, as a share of it.
CHANCE_ERROR = 0.1
# Matching the prediction may shift the smooth part by this many normal scores, and take an atom's
# log odds this far past those of any training row. Else a prediction at a floor makes it certain.
SHIFT_LIMIT, ODDS_LIMIT = 1.5, 2.0


class Forecast(NamedTuple):
    """What the model of the mean says of some rows, in the units of y."""

    means: Array
    noise: Array  # the standard deviation that the loss expects at the mean
    errors: Array  # of the means
    novelty: Array  # their further errors, from levels that no training row held
    exposures: Array

    def take(self, rows: Array | slice) -> Self:
        """Keep some of the rows."""
        return type(self)(*(field[rows] for field in self))

    def spreads(self, scores: Array | float) -> Array:
        """Return the scale of y, given the log of a factor on the noise.

        A factor below one also shrinks the prediction's error, as less noise makes for less error.
        One above leaves it alone, since far from the data that error is mostly not noise. Neither
        changes how much a new level may differ.
        """
        errors = np.hypot(self.errors * np.exp(np.minimum(scores, 0)), self.novelty)
        return np.hypot(self.noise * np.exp(scores), errors)


@record("noise")
@dataclass(frozen=True, eq=False)
class Noise:
    """A smooth part, with a spread and a shape, and atoms with their own odds against it."""

    support: Support
    shape: Shape
    spread: Score | None = None
    odds: tuple[Score, ...] = ()  # atoms without any are all that y holds
    smooth_mean: float = 0.0  # over the training rows
    is_centred: bool = True  # whether the law's mean is to be the prediction
    is_confined: bool = True  # otherwise the smooth part passes the ends, and is recorded there

    def read(self, values: Array | None, forecast: Forecast) -> Array:
        """Return the smooth part's location and spread, and then the log odds of each part."""
        forecast, odds = self.confined(forecast), self.log_odds(values, forecast)
        locations = self.locations(forecast.means, odds)
        scores = self.spread(values, spread_clues(locations, forecast)) if self.spread else 0.0
        return np.vstack([locations, forecast.spreads(scores), odds])

    def confined(self, forecast: Forecast) -> Forecast:
        """Hold each error to about the distance from an end, where the law would else pile up."""
        if not self.is_confined:
            return forecast
        rooms = np.abs(forecast.means - np.array(self.support.ends)[:, None]).min(axis=0)
        errors, novelty = np.minimum(
            [forecast.errors, forecast.novelty], rooms / 2 + forecast.noise
        )
        return forecast._replace(errors=errors, novelty=novelty)

    def log_odds(self, values: Array | None, forecast: Forecast) -> Array:
        """Return a row for each atom, and a last for the smooth part."""
        masses, n_rows = self.support.atoms.masses, len(forecast.means)
        if len(masses) > len(self.odds):
            return np.tile(np.append(np.log(masses), -np.inf)[:, None], n_rows)
        clues = odds_clues(self.support, forecast)
        return np.array([*(score(values, clues) for score in self.odds), np.zeros(n_rows)])

    def locations(self, means: Array, odds: Array) -> Array:
        """Return the mean that the smooth part needs, for the whole law to have the given one.

        Where the smooth part is unlikely, that would magnify errors, so it leans to its usual mean.
        """
        if len(odds) == 1:
            return means
        usual, chances = self.smooth_mean, softmax(odds, axis=0)
        share, surplus = chances[-1], means - np.append(self.support.atoms.values, usual) @ chances
        gain = share / (share**2 + (CHANCE_ERROR * (1 - share)) ** 2)
        return (usual + gain * surplus).clip(*self.support.ends)

    def law(self, readings: Array, forecast: Forecast) -> PredictedDistribution:
        """Return the law of each row, from what `read` gave."""
        (locations, spreads), odds, atoms = readings[:2], readings[2:].T, self.support.atoms
        lattice = self.support.lattice(forecast.exposures)
        smooth, means = self._smooth_part(lattice, locations, spreads)
        # The atoms' chances make up for what the smooth part could not.
        offsets = np.c_[np.tile(atoms.values, (len(means), 1)), means] - forecast.means[:, None]
        offsets /= np.abs(offsets).max(axis=1, keepdims=True) + 1e-300
        is_tilted = len(atoms.values) and (self.is_centred or not self.odds)
        tilts = solve_tilts(odds, offsets, offsets, LARGEST_EXPONENT if is_tilted else 0)
        odds = odds + tilts[:, None] * (offsets - offsets[:, -1:])
        for own, score in zip(odds.T, self.odds, strict=False):
            own.clip(score.limits[0] - ODDS_LIMIT, score.limits[1] + ODDS_LIMIT, out=own)
        parts = smooth, lattice, atoms.values, softmax(odds, axis=1)
        return PredictedDistribution(*parts, np.arange(len(means)), means, atoms.widths)

    def _smooth_part(
        self, lattice: Lattice, locations: Array, spreads: Array
    ) -> tuple[SmoothPart, Array]:
        """Return the smooth part, and its means as recorded."""
        edges = lattice.edges() if self.is_confined else np.array([[-np.inf], [np.inf]])
        # A rate's shape follows the expected count.
        positions = locations * lattice.exposures
        smooth = Scaled.of(self.shape, locations.clip(*lattice.ends), spreads, positions, edges)
        return smooth.centred(lattice, SHIFT_LIMIT * self.is_centred)


def odds_clues(support: Support, forecast: Forecast) -> Array:
    """Return the prediction, how far it is from each atom, and the exposure."""
    atoms = support.atoms
    distances = np.abs(forecast.means - atoms.values[:, None]) + atoms.widths[:, None] / 100
    return np.vstack([forecast.means, np.log(distances), np.log(forecast.exposures)])


def spread_clues(locations: Array, forecast: Forecast) -> Array:
    """Return the smooth part's location, and the exposure."""
    return np.array([locations, np.log(forecast.exposures)])
