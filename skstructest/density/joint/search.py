"""Find the flows of the smooth values: grow each part's mixtures, and weigh them on held-out rows."""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skstructest._typing import Array
from skstructest.density.joint.chain import fit_chain
from skstructest.density.joint.directions import fit_directions
from skstructest.density.joint.em import NORMAL, STUDENT, fit_mixture, partition, refit_mixture
from skstructest.density.joint.maps import fit_marginals
from skstructest.density.joint.mixture import Mixture
from skstructest.density.joint.points import Points
from skstructest.density.joint.ranks import entropies, ranks
from skstructest.density.joint.stack import Flow, Map, apply
from skstructest.density.joint.weighing import sparse_weights, stacking_weights

# The parts that blend the columns, and so need complete rows.
BLENDS = {"directions": fit_directions, "chain": fit_chain}
SIZES = (1, 2, 3, 4, 6, 9, 14, 20, 30, 45)
# A component needs this many rows. A part with Stein maps needs twice as many complete ones.
LEAST_ROWS = 15
# Blending compares pairs of columns, which needs rows for each column, and time.
BLEND_ROWS_PER_COLUMN, BLEND_MAX_COLUMNS = 8, 50
# Mixtures grow until this many sizes in a row fail to gain this many nats a held-out row.
PATIENCE, LEAST_GAIN = 2, 3e-3
# Rings and spirals repay only many components, so the first part grows regardless until its means
# hold this many coordinates.
PROBE_COORDINATES = 24
# No row counts for more nats than this in a comparison, so that a far one cannot decide it.
MAX_ROW_GAIN = 5.0
# A fold holds out a fifth of the rows. Up to three are fitted, until this many rows were held out.
FOLDS, FITTED_FOLDS, ENOUGH_HELD = 5, 3, 400
# A rough trial of a part takes this many rows, rounds and components. The part is given up if it
# trails by this many nats a column.
TRIAL_ROWS, TRIAL_ROUNDS, TRIAL_SIZE, TRIAL_LAG = 600, 4, 4, 0.05
# One component of the first part always keeps this weight, so that scores fall slowly everywhere.
BACKGROUND = 0.002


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

    def __init__(self, points: Points, weights: Array, bounds: Array, number: int) -> None:
        self.points, self.weights, self.bounds = points, weights, bounds
        self.held = (np.arange(len(points)) % FOLDS == number) & (len(points) > 1)
        self.parts: dict[str, Mapped] = {}
        self.mixtures: dict[Candidate, Mixture] = {}
        self.scores: dict[Candidate, Array] = {}

    def mapped(self, part: str) -> Mapped:
        """Fit a part's maps, if that is not yet done."""
        if part not in self.parts:
            rows = self.points.complete | (part not in BLENDS)
            seen = rows & ~self.held
            maps = _fit_maps(part, self.points[seen], self.weights[seen], self.bounds)
            self.parts[part] = Mapped(maps, rows, *apply(maps, self.points[rows]))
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
        self.mixtures[candidate], self.scores[candidate] = mixture, scores

    def lead(self, one: Candidate, other: Candidate) -> float:
        """Return the nats a held-out row by which one candidate beats another."""
        gains = (self.scores[one] - self.scores[other]).clip(-MAX_ROW_GAIN, MAX_ROW_GAIN)
        return np.nansum(gains * self.weights[self.held]) * FOLDS / self.weights.sum()

    def flow(self, part: str, shares: dict[Candidate, Array]) -> Flow:
        """Let a part's mixtures learn from the held-out rows too, now that they have weights."""
        mapped, own = self.parts[part], [one for one in shares if one.part == part]
        weights = self.weights[mapped.rows]
        mixtures = (
            refit_mixture(self.mixtures[one], mapped.points, weights, mapped.freedoms)
            for one in own
        )
        return Flow(part, mapped.maps, tuple(mixtures), np.array([shares[one] for one in own]))


def fit_flows(
    points: Points, weights: Array, bounds: Array, rng: np.random.Generator
) -> tuple[Flow, ...]:
    """Fit shuffled rows of about unit scale, and average over the folds."""
    n_folds = min(FITTED_FOLDS, ceil(ENOUGH_HELD * FOLDS / len(points)), len(points))
    folds = [Fold(points, weights, bounds, number) for number in range(n_folds)]
    starts = _search(folds[0], rng)
    shares = _weigh(folds[:1], list(starts), stacking_weights if n_folds > 1 else sparse_weights)
    for done, fold in enumerate(folds[1:], 2):
        for candidate in shares:
            fold.fit(candidate, starts[candidate])
        shares = _weigh(
            folds[:done], list(shares), stacking_weights if done < n_folds else sparse_weights
        )
    shares = {one: share / n_folds for one, share in shares.items()}
    parts = dict.fromkeys(one.part for one in shares)
    return tuple(fold.flow(part, shares) for fold in folds for part in parts)


def _search(fold: Fold, rng: np.random.Generator) -> dict[Candidate, Array]:
    """Grow the first part, then each other that shows promise. Return the candidates' starts."""
    d, complete = len(fold.points.values), np.count_nonzero(fold.points.complete)
    first = "marginals" if np.isfinite(fold.bounds).any() else "mixture"
    starts, best = _grow(fold, first, None, rng)
    parts = ["marginals"] if first == "mixture" else []
    if (
        1 < d <= min(BLEND_MAX_COLUMNS, complete / BLEND_ROWS_PER_COLUMN)
        and complete > 2 * LEAST_ROWS
    ):
        parts += BLENDS
    for part in parts if len(fold.points) > 2 * LEAST_ROWS else ():
        if complete <= 2 * LEAST_ROWS or _shows_promise(fold, part, best, rng):
            more, grown = _grow(fold, part, best, rng)
            starts |= more
            best = grown if fold.lead(grown, best) > 0 else best
    return starts


def _grow(
    fold: Fold, part: str, rival: Candidate | None, rng: np.random.Generator
) -> tuple[dict[Candidate, Array], Candidate]:
    """Fit ever larger mixtures while held-out rows reward them. Return their starts and the best."""
    points, best, starts = fold.mapped(part).points, Candidate(part, 1), {}
    d = len(points.values)
    for size in SIZES[: max(np.searchsorted(SIZES, len(points) / max(LEAST_ROWS, d)), 1)]:
        candidate = Candidate(part, size)
        starts[candidate] = partition(points, size, ~fold.held[fold.mapped(part).rows], rng)
        fold.fit(candidate, starts[candidate])
        if fold.lead(candidate, best) > LEAST_GAIN:
            best = candidate
        if rival is None:
            done = size * d >= PROBE_COORDINATES and size >= SIZES[-1:][0] * 0
        else:
            done = True
            if size >= rival.size and fold.lead(best, rival) < -TRIAL_LAG:
                break
        if done and SIZES.index(size) - SIZES.index(best.size) >= PATIENCE:
            break
    return starts, best


def _shows_promise(fold: Fold, part: str, rival: Candidate, rng: np.random.Generator) -> bool:
    """Try a part roughly on a few rows, with their ranks in place of Stein estimates."""
    rows = np.flatnonzero(fold.points.complete)
    rows = rows[np.argsort(~fold.held[rows], kind="stable")[:TRIAL_ROWS]]
    points, weights = fold.points[rows], np.ones(len(rows))

    def rough_score(values: Array, size: int) -> float:
        scores = Points(ndtri(ranks(values)), points.design)
        mixture = fit_mixture(scores, weights, partition(scores, size, slice(None), rng), NORMAL)
        normal = (scores.values**2 + np.log(2 * np.pi)).sum(axis=0) / 2
        return np.mean(mixture.log_pdf(scores) + normal) - entropies(values).sum()

    d = len(points.values)
    if part in BLENDS:
        values, log_slopes = BLENDS[part](points.values, weights, TRIAL_ROUNDS).forward(
            points.values
        )
        score = rough_score(values, 1) + log_slopes.mean()
        if score < rough_score(points.values, 1) + d**2 / len(rows) / 2:
            return False
    else:
        rival = Candidate(rival.part, min(rival.size, TRIAL_SIZE))
        score = rough_score(points.values, rival.size)
    mapped, log_slopes = apply(fold.parts[rival.part].maps, points)
    return score > np.mean(fold.mixtures[rival].log_pdf(mapped) + log_slopes) - TRIAL_LAG * d


def _fit_maps(part: str, points: Points, weights: Array, bounds: Array) -> tuple[Map, ...]:
    maps: tuple[Map, ...] = ()
    if part == "marginals" or np.isfinite(bounds).any():
        maps = (fit_marginals(points.values, weights, bounds),)
    if part not in BLENDS:
        return maps
    values = apply(maps, points)[0].values
    blend = BLENDS[part](values, weights)
    return *maps, blend, fit_marginals(blend.forward(values)[0], weights)


def _weigh(folds: list[Fold], candidates: list[Candidate], rule) -> dict[Candidate, Array]:
    """Return the weights, for complete rows and for others, of the candidates that have any."""
    scores = np.hstack([[fold.scores[one] for one in candidates] for fold in folds])
    weights = np.concatenate([fold.weights[fold.held] for fold in folds])
    plain, shares = [one.part not in BLENDS for one in candidates], np.zeros((len(candidates), 2))
    shares[plain] = rule(scores[plain], weights)[:, None]
    if not all(plain):
        complete = ~np.isnan(scores).any(axis=0)
        shares[:, 0] = rule(scores[:, complete], weights[complete])
    shares[0] += BACKGROUND
    shares /= shares.sum(axis=0)
    return {one: share for one, share in zip(candidates, shares, strict=True) if share.any()}
