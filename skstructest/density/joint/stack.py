"""The density of the continuous columns: several flows, weighted by cross-validation."""

from dataclasses import dataclass, replace
from itertools import islice, pairwise
from math import ceil, sqrt
from typing import TypeAlias

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.chain import Chain, fit_chain
from skstructest.density.joint.directions import fit_directions
from skstructest.density.joint.edges import Edges, fit_edges
from skstructest.density.joint.heaps import Heaps, split_heaps
from skstructest.density.joint.maps import Marginals, Unbounding, Unmixing, fit_marginals
from skstructest.density.joint.mixture import (
    NORMAL,
    STUDENT,
    Mixture,
    fit_mixture,
    normalise,
    refit_mixture,
)
from skstructest.density.joint.rows import effective_counts, quantiles
from skstructest.density.joint.spread import spread_ties

Map: TypeAlias = Marginals | Unbounding | Unmixing | Chain

PARTS = ("mixture", "marginals", "directions", "chain")
# Fewer rows than this show no shape, so the mixture stands alone.
SHAPE_LEAST_ROWS = 20
# The last two parts search over pairs of columns, which needs rows and takes time.
SEARCH_LEAST_ROWS = 40
SEARCH_ROWS_PER_COLUMN = 8
SEARCH_MAX_COLUMNS = 50
SIZES = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 45)
# A mixture grows only while it has this many rows for each component, and one for each column.
ROWS_TO_GROW = 15
# Mixtures grow until this many sizes in a row fail to gain this many nats a held-out row.
PATIENCE = 2
LEAST_GAIN = 4e-3
# Rings and spirals repay only many components. So the plain mixture grows regardless until its
# means hold this many coordinates.
PROBE_COORDINATES = 40
# A part that trails an earlier one by this many nats a row, at the same size, has not gained.
MAX_LAG = 0.05
# No row counts for more nats than this in these comparisons, so that a wild one cannot decide it.
MAX_ROW_GAIN = 5.0
FOLDS = 5
MAX_FOLD_ROWS = 4000
# Only this many folds are fitted: the others would gain about 0.01 nats a row.
FITTED_FOLDS = 3
# Averaging over folds matters less and costs more as a table grows. From this many values on,
# one fold is fitted.
ONE_FOLD_VALUES = 50_000
# Once this many rows have been held out, a part is given up unless it gains them this many nats.
ENOUGH_TO_GIVE_UP = 20
LEAST_WORTH = 0.5
# Mixtures with less weight than this are left out of the result.
LEAST_WEIGHT = 0.005
# Nothing checks the last fit, to all rows. So it leaves out a held-out row whose squared distance
# is over this many times that of any row seen before.
WILD_RATIO = 4.0
# Stacking stops early on few rows, which keeps its weights spread out: one round for this many.
ROWS_PER_ROUND = 8
STACKING_ROUNDS = (10, 200)
# Standard values are clipped here, so that their squares stay finite.
FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Flow:
    """Invertible maps, and a weighted set of mixtures for the rows that come out of them."""

    part: str
    maps: tuple[Map, ...]
    mixtures: tuple[Mixture, ...]
    weights: Array


@dataclass(frozen=True, eq=False)
class Stack:
    """A weighted sum of flows, on columns in standard units, with its edges and heaps."""

    centres: Array
    scales: Array
    edges: Edges
    heaps: Heaps
    flows: tuple[Flow, ...]

    def log_pdf(self, rows: Array) -> Array:
        """Return the log density of rows within the bounds."""
        rows = _standardise(rows, self.centres, self.scales)
        scores = self.edges.level(self._sum_flows, rows)
        return self.heaps.add_to(scores, rows) - np.log(self.scales).sum()

    def _sum_flows(self, rows: Array) -> Array:
        terms = []
        for flow in self.flows:
            mapped, log_slopes = _apply(flow.maps, rows)
            for mixture, weight in zip(flow.mixtures, flow.weights, strict=True):
                terms.append(np.log(weight) + log_slopes + mixture.log_pdf(mapped))
        return normalise(np.array(terms))[1]

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows."""
        sources = [(flow.maps, mixture) for flow in self.flows for mixture in flow.mixtures]
        labels = rng.choice(len(sources), n, p=np.concatenate([f.weights for f in self.flows]))
        rows = np.empty((n, len(self.centres)))
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True):
            maps, mixture = sources[label]
            drawn = mixture.sample(size, rng)
            for step in reversed(maps):
                drawn = step.inverse(drawn)
            rows[labels == label] = drawn
        return self.heaps.scatter(self.edges.scatter(rows, rng), rng) * self.scales + self.centres


@dataclass(frozen=True)
class _Trial:
    """One part on one fold: mixtures of growing size, with their held-out scores."""

    maps: tuple[Map, ...]
    mixtures: list[Mixture]
    held: Array
    scores: Array

    def stand_ins(self, depth: int) -> Array:
        """Index a mixture for each of ``depth`` sizes; the largest stands in for those beyond."""
        return np.minimum(np.arange(depth), len(self.mixtures) - 1)


def fit_stack(rows: Array, counts: Array, bounds: Array, rng: np.random.RandomState) -> Stack:
    """Fit rows in random order, each of whose columns has three or more distinct values."""
    even = np.ones(len(rows))
    low, centres, high = np.array([quantiles(x, even, [0.1, 0.5, 0.9]) for x in rows.T]).T
    scales = (high - low) / 2.56  # the standard deviation, for a normal column
    rows, bounds = _standardise(rows, centres, scales), _standardise(bounds.T, centres, scales).T
    bounds = np.where(np.abs(bounds) < FARTHEST, bounds, [-np.inf, np.inf])
    heaps, left = split_heaps(rows, counts, bounds)
    rows, counts = rows[left], effective_counts(counts[left])
    rows = np.column_stack(
        [spread_ties(x, box, rng) for x, box in zip(rows.T, bounds, strict=True)]
    )
    return Stack(
        centres, scales, fit_edges(rows, bounds), heaps, _fit_flows(rows, counts, bounds, rng)
    )


def stacking_weights(scores: Array, counts: Array, start: Array) -> Array:
    """Return the weights of the candidates (rows of log densities) that predict best together."""
    likelihoods, weights = normalise(scores)[0], start / start.sum()
    for _ in range(np.clip(len(counts) // ROWS_PER_ROUND, *STACKING_ROUNDS)):
        weights *= likelihoods @ (counts / (weights @ likelihoods)) / counts.sum()
        weights = np.maximum(weights, 1e-12)
    return weights


def _standardise(rows: Array, centres: Array, scales: Array) -> Array:
    with np.errstate(over="ignore"):
        return ((rows - centres) / scales).clip(-FARTHEST, FARTHEST)


def _apply(maps: tuple[Map, ...], rows: Array) -> tuple[Array, Array]:
    total = np.zeros(len(rows))
    for step in maps:
        rows, log_slopes = step.forward(rows)
        total += log_slopes
    return rows, total


def _fit_maps(part: str, rows: Array, counts: Array, bounds: Array) -> tuple[Map, ...]:
    if part == "marginals":
        return (fit_marginals(rows, counts, bounds),)
    unbounding = Unbounding(bounds)
    if part == "mixture":
        return (unbounding,)
    rows = unbounding.forward(rows)[0]
    untangling = (fit_directions if part == "directions" else fit_chain)(rows, counts)
    return unbounding, untangling, fit_marginals(untangling.forward(rows)[0], counts)


def _try_parts(
    parts: list[str],
    rows: Array,
    counts: Array,
    held: Array,
    bounds: Array,
    rng: np.random.RandomState,
) -> list[_Trial]:
    """Fit each part's maps, then ever larger mixtures while the held-out rows reward them."""

    def lead(scores: Array, others: Array) -> float:
        return np.average((scores - others).clip(-MAX_ROW_GAIN, MAX_ROW_GAIN), weights=counts[held])

    trials: list[_Trial] = []
    for part in parts:
        maps = _fit_maps(part, rows[~held], counts[~held], bounds)
        mapped, log_slopes = _apply(maps, rows)
        # A Stein map brings its own heavy tails; Student tails on top would give absurd samples.
        freedoms = STUDENT if part == "mixture" else NORMAL
        mixtures, scores, best = [], [], 0
        for index, size in enumerate(SIZES):
            mixtures.append(fit_mixture(mapped[~held], counts[~held], size, freedoms, rng))
            scores.append(mixtures[-1].log_pdf(mapped[held]) + log_slopes[held])
            rivals = (trial.scores[trial.stand_ins(index + 1)[-1]] for trial in trials)
            keeps_up = all(lead(scores[-1], rival) > -MAX_LAG for rival in rivals)
            if keeps_up and lead(scores[-1], scores[best]) > LEAST_GAIN:
                best = index
            probing = part == "mixture" and size * rows.shape[1] < PROBE_COORDINATES
            stalled = index - best >= PATIENCE and not probing
            if stalled or max(size * ROWS_TO_GROW, rows.shape[1]) > np.count_nonzero(~held):
                break
        trials.append(_Trial(maps, mixtures, held, np.array(scores)))
    return trials


def _weigh(trials: dict[str, list[_Trial]], counts: Array) -> tuple[dict[str, Array], float]:
    """Return each part's weights, one for each size of mixture, and the total score they reach."""
    tables = []
    for folds in trials.values():
        depth = max(len(trial.mixtures) for trial in folds)
        tables.append(np.hstack([trial.scores[trial.stand_ins(depth)] for trial in folds]))
    scores, depths = np.vstack(tables), np.array([len(table) for table in tables])
    # The parts start level, however many sizes each has.
    weights = stacking_weights(scores, counts, np.repeat(1 / depths, depths))
    reached = float(normalise(scores + np.log(weights)[:, None])[1] @ counts)
    return dict(zip(trials, np.split(weights, depths.cumsum()[:-1]), strict=True)), reached


def _prune(trials: dict[str, list[_Trial]], counts: Array) -> dict[str, list[_Trial]]:
    """Give up the parts that add next to nothing, the costliest first. The first always stays."""
    needed = _weigh(trials, counts)[1] - LEAST_WORTH
    for part in list(trials)[:0:-1]:
        others = {name: folds for name, folds in trials.items() if name != part}
        if _weigh(others, counts)[1] > needed:
            trials = others
    return trials


def _refit(mixture: Mixture, mapped: Array, counts: Array, held: Array) -> Mixture:
    """Let a mixture learn from its held-out rows too, once those have set its weight."""
    distances = mixture.distances(np.ascontiguousarray(mapped.T)).min(axis=0)
    tame = distances <= WILD_RATIO * distances[~held].max()
    return refit_mixture(mixture, mapped[tame], counts[tame], (mixture.freedom,))


def _fit_flows(
    rows: Array, counts: Array, bounds: Array, rng: np.random.RandomState
) -> tuple[Flow, ...]:
    """Fit the parts on each fold, weigh them on the held-out rows, and average over the folds."""
    n, d = rows.shape
    search = n >= max(SEARCH_LEAST_ROWS, SEARCH_ROWS_PER_COLUMN * d) and d <= SEARCH_MAX_COLUMNS
    parts = PARTS if search else PARTS[:2] if n >= SHAPE_LEAST_ROWS else PARTS[:1]
    trials: dict[str, list[_Trial]] = {part: [] for part in parts}
    ends = np.unique(np.arange(FOLDS + 1) * min(n, FOLDS * MAX_FOLD_ROWS) // FOLDS)
    n_folds = min(ceil(sqrt(ONE_FOLD_VALUES / rows.size)), FITTED_FOLDS)
    for start, end in islice(pairwise(ends), n_folds):
        if start >= ENOUGH_TO_GIVE_UP:
            trials = _prune(trials, counts[:start])
        held = np.isin(np.arange(n), np.arange(start, end))
        fitted = _try_parts(list(trials), rows, counts, held, bounds, rng)
        trials = {part: [*trials[part], trial] for part, trial in zip(trials, fitted, strict=True)}
    weights = _weigh(trials, counts[:end])[0]
    # One Student distribution always stays, so that scores fall slowly in every direction.
    weights["mixture"][0] += LEAST_WEIGHT

    flows = []
    for part, folds in trials.items():
        for trial in folds:
            shares = np.bincount(trial.stand_ins(len(weights[part])), weights[part])
            if len(kept := np.flatnonzero(shares >= LEAST_WEIGHT)):
                mapped = _apply(trial.maps, rows)[0]
                mixtures = tuple(
                    _refit(trial.mixtures[k], mapped, counts, trial.held) for k in kept
                )
                flows.append(Flow(part, trial.maps, mixtures, shares[kept]))
    total = sum(flow.weights.sum() for flow in flows)
    return tuple(replace(flow, weights=flow.weights / total) for flow in flows)
