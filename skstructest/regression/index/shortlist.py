"""Shortlist directions from many starts, and decide among them by held-out error."""

from dataclasses import dataclass, replace

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._typing import Array
from skstructest.regression.index.lepski import fit_link
from skstructest.regression.index.link import Link
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.search import curved_directions, distinct, wave_directions
from skstructest.regression.index.sketch import Sketch, climb, held_out_factors, unit

# Starts from curvature and from plane waves; the waves are sought in this many rows at most.
N_CURVED, N_WAVES, WAVE_ROWS = 2, 4, 1_500
# Gauss-Newton steps for every start, and at most for each index of those that go on.
FIRST_STEPS, FURTHER_STEPS = 3, 12
# Rivals to the least-squares start on the shortlist...
N_RIVALS = 2
# ...which must beat it by this many standard errors, as they are the best of many.
RIVAL_EVIDENCE = 1.0
# A rival must also add this share to the variance explained, or remove this share of the error.
# Smaller gains come from giving a dummy's rows their own copy of the link, which cannot be read.
RIVAL_SIGNAL, RIVAL_LOSS = 0.1, 0.5
# With fewer rows than this for each coefficient, some link fits any data along some directions.
ROWS_PER_COEFFICIENT = 2.5
# Measured on pure noise: enough that a search seldom seems to beat a line.
SEARCH_COST = 3.0
# Cosines above which two starts, or two directions that have climbed, count as one.
SAME_START, SAME_OPTIMUM = 0.9, 0.99
# Gains below this share of the variance of y do not separate two fits that are both exact.
NEGLIGIBLE_GAIN = 1e-7


@dataclass(frozen=True)
class Candidate:
    """Directions, with residuals that allow for fitting them as well as the link."""

    directions: Array
    held_out: Array
    link: Link


@dataclass(frozen=True)
class Search:
    """The rows to search, and the means to do it."""

    sample: Sample
    rng: np.random.Generator
    n_jobs: int | None
    verbose: int

    def has_rows_for(self, n_indices: int) -> bool:
        """Tell whether there are rows enough to tell that many directions from chance."""
        n_coefficients = n_indices * (self.sample.columns.shape[1] + 1)
        return self.sample.size > ROWS_PER_COEFFICIENT * n_coefficients

    def loss(self, residuals: Array) -> float:
        """Return the mean square of residuals."""
        return float(np.average(residuals**2, weights=self.sample.weights))

    def beats(self, rival: Array, incumbent: Array, standard_errors: float) -> bool:
        """Compare two sets of held-out residuals, row by row."""
        gains = self.sample.weights * (incumbent**2 - rival**2)
        margin = standard_errors * np.sqrt(gains @ gains) + NEGLIGIBLE_GAIN * self.sample.size
        return bool(gains.sum() > margin)

    def first_direction(self, slopes: Array) -> Candidate:
        """Give each shortlisted direction its Lepski link, and keep the one that predicts best."""
        starts = [unit(slopes)]
        if len(slopes) > 1:
            starts += list(self._starts(self.sample.response - self.sample.columns @ slopes))
        linear, *others = self._climb_from([start[:, None] for start in starts])
        ranked = [linear, *sorted(others, key=lambda sketch: sketch.cost)]
        kept = distinct(np.array([sketch.directions[:, 0] for sketch in ranked]), SAME_OPTIMUM)
        shortlist = [ranked[row].directions for row in kept[: 1 + N_RIVALS]]
        (default, default_cost), *rivals = map_chunks(
            _contest, shortlist, self.sample, n_jobs=self.n_jobs, verbose=self.verbose
        )
        # A dummy column can split one link into two copies, which fit as well but cost more.
        plausible = [rival for rival, cost in rivals if cost < default_cost]
        best = min(plausible, key=lambda rival: self.loss(rival.held_out), default=default)
        left = self.loss(default.held_out)
        explained = self.loss(self.sample.response) - left
        matters = left - self.loss(best.held_out) > min(RIVAL_SIGNAL * explained, RIVAL_LOSS * left)
        wins = matters and self.beats(best.held_out, default.held_out, RIVAL_EVIDENCE)
        return best if wins else default

    def one_more_direction(self, directions: Array, residuals: Array) -> tuple[Array, Array]:
        """Try each promising addition; return the best directions and their held-out residuals."""
        sample = self.sample
        across = np.eye(len(directions)) - directions @ np.linalg.pinv(directions)
        starts = (
            across
            @ np.vstack(
                [
                    self._starts(residuals),
                    # A direction that acts through products shows in the size of the residuals.
                    curved_directions(sample, np.abs(residuals), N_CURVED),
                    (sample.weights * np.abs(residuals)) @ sample.columns,
                    across[across.diagonal().argmax()],  # so that there is always one
                ]
            ).T
        )
        starts = unit(starts[:, np.linalg.norm(starts, axis=0) > 1e-6]).T
        wider = [np.column_stack([directions, starts[row]]) for row in distinct(starts, SAME_START)]
        best = min(self._climb_from(wider), key=lambda sketch: sketch.cost)
        best = climb(best.directions, sample, FURTHER_STEPS * best.directions.shape[1])
        _, with_directions = held_out_factors(sample, best)
        return best.directions, best.residuals * with_directions

    def _starts(self, residuals: Array) -> Array:
        few = replace(self.sample, response=residuals).thin(WAVE_ROWS)
        waves = wave_directions(few, N_WAVES, self.rng)
        return np.vstack([curved_directions(self.sample, residuals, N_CURVED), waves])

    def _climb_from(self, starts: list[Array]) -> list[Sketch]:
        return map_chunks(
            climb, starts, self.sample, FIRST_STEPS, n_jobs=self.n_jobs, verbose=self.verbose
        )


def _contest(directions: Array, sample: Sample) -> tuple[Candidate, float]:
    """Climb to the optimum and run Lepski's rule there; also return the sketch's cost."""
    sketch = climb(directions, sample, FURTHER_STEPS)
    index = sample.columns @ sketch.directions
    link_alone, with_direction = held_out_factors(sample, sketch)
    fit = fit_link(index, sample.response, sample.weights, sketch.residuals * with_direction)
    # Fitting a direction spends its share of the rows; searching for it spends more if few.
    spent = (len(directions) + 1) / sample.size
    unspent = 1 - spent * (1 + SEARCH_COST * spent)
    # Rows on a steep stretch steer the direction, and owe more than an even share of its fit.
    steering = np.maximum((1 - spent) * with_direction / link_alone, 1)
    return Candidate(sketch.directions, fit.held_out * steering / unspent, fit.link), sketch.cost
