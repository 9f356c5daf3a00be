"""One split of the rows, and the candidate densities fitted to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.smooth.chain import fit_chain
from skstructest.density.joint.smooth.directions import fit_directions
from skstructest.density.joint.smooth.em import NORMAL, STUDENT, fit_mixture, refit_mixture
from skstructest.density.joint.smooth.maps import Marginals, fit_marginals
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.stack import Flow, Map, apply, invert

# The parts that blend the columns, and so need complete rows.
BLENDS: dict[str, Callable[..., Map]] = {"directions": fit_directions, "chain": fit_chain}
# A fold holds out one row in this many.
FOLDS = 5
# No row counts for more nats than this in a comparison, so that a far one cannot decide it.
MAX_ROW_GAIN = 5.0


class Sample(NamedTuple):
    """Shuffled observations. A value is missing if it was not recorded, or if it is a level."""

    points: Points
    weights: Array
    groups: Array  # numbered from zero, at random. A group's rows are held out together.
    unrecorded: Array
    filled: Points  # for the blends, which would otherwise see only the kind of row without gaps
    worths: Array  # of a row to each column's curve. Heaped rows are worth less than one.

    @property
    def n_groups(self) -> int:
        """The number of independent observations."""
        return int(self.groups.max()) + 1


class Candidate(NamedTuple):
    """A part, and a size of mixture."""

    part: str
    size: int


class Mapped(NamedTuple):
    """A part's maps, and what they make of the rows that the part can take."""

    maps: tuple[Map, ...]
    rows: Array
    points: Points
    log_slopes: Array

    @property
    def freedoms(self) -> tuple[float, ...]:
        """A Stein map brings its own tails; Student tails on top would give absurd samples."""
        return NORMAL if self.maps else STUDENT


class Fold:
    """One split of the rows, with the candidates fitted to it and their held-out scores."""

    def __init__(self, sample: Sample, bounds: Array, number: int) -> None:
        self.sample, self.weights, self.bounds = sample, sample.weights, bounds
        self.held = (sample.groups % FOLDS == number) & (sample.n_groups > 1)
        self.parts: dict[str, Mapped] = {}
        self.mixtures: dict[Candidate, Mixture] = {}
        self.scores: dict[Candidate, Array] = {}

    def mapped(self, part: str) -> Mapped:
        """Fit a part's maps, if that is not yet done."""
        if part not in self.parts:
            points = self.sample.filled if part in BLENDS else self.sample.points
            rows = points.complete | (part not in BLENDS)
            seen = rows & ~self.held
            maps = _fit_maps(
                part, points[seen], self.weights[seen], self.bounds, self.sample.worths
            )
            self.parts[part] = Mapped(maps, rows, *apply(maps, points[rows]))
        return self.parts[part]

    def fit(self, candidate: Candidate, members: Array) -> None:
        """Fit a candidate from these first memberships. A row that it cannot take scores NaN."""
        mapped = self.mapped(candidate.part)
        held, weights = self.held[mapped.rows], self.weights[mapped.rows]
        mixture = fit_mixture(
            mapped.points[~held], weights[~held], members[:, ~held], mapped.freedoms
        )
        scores = np.full(np.count_nonzero(self.held), np.nan)
        scores[mapped.rows[self.held]] = (
            mixture.log_pdf(mapped.points[held]) + mapped.log_slopes[held]
        )
        if candidate.part in BLENDS:
            scores[~self.sample.points.complete[self.held]] = np.nan
        self.mixtures[candidate], self.scores[candidate] = mixture, scores

    def fill(self, candidate: Candidate, rng: np.random.Generator) -> Points:
        """Return the rows, with a candidate's draws in the cells that were not recorded."""
        mapped, points = self.parts[candidate.part], self.sample.points
        uniforms = rng.random((2 + len(points.values), len(points)))
        drawn = self.mixtures[candidate].fill(mapped.points, np.arange(len(points)), uniforms)
        values = invert(mapped.maps, drawn)
        return Points(np.where(self.sample.unrecorded, values, points.values), points.design)

    def lead(self, one: Candidate, other: Candidate) -> float:
        """Return the nats a held-out row by which one candidate beats another."""
        gains = (self.scores[one] - self.scores[other]).clip(-MAX_ROW_GAIN, MAX_ROW_GAIN)
        return np.nansum(gains * self.weights[self.held]) * FOLDS / self.weights.sum()

    def flow(self, part: str, shares: dict[Candidate, Array], converged: bool) -> Flow:
        """Let a part's mixtures learn from the held-out rows too, now that they have weights."""
        mapped, own = self.parts[part], [one for one in shares if one.part == part]
        weights = self.weights[mapped.rows]
        mixtures = (
            refit_mixture(
                self.mixtures[one], mapped.points, weights, mapped.freedoms, converged=converged
            )
            for one in own
        )
        maps = (
            one.levelled(len(weights)) if isinstance(one, Marginals) else one for one in mapped.maps
        )
        return Flow(part, tuple(maps), tuple(mixtures), np.array([shares[one] for one in own]))


def _fit_maps(
    part: str, points: Points, weights: Array, bounds: Array, worths: Array
) -> tuple[Map, ...]:
    maps: tuple[Map, ...] = ()
    if part == "marginals" or np.isfinite(bounds).any():
        maps = (fit_marginals(points.values, weights, bounds, worths),)
    if part not in BLENDS:
        return maps
    values = apply(maps, points)[0].values
    blend = BLENDS[part](values, weights)
    return *maps, blend, fit_marginals(blend.forward(values)[0], weights, None, worths.min())
