"""Grow each part's mixtures, and weigh them by held-out rows."""

from math import ceil

import numpy as np
from scipy.special import ndtri

from skstructest._typing import Array
from skstructest.density.joint.smooth.em import NORMAL, fit_mixture
from skstructest.density.joint.smooth.fold import BLENDS, FOLDS, Candidate, Fold, Sample
from skstructest.density.joint.smooth.points import Points
from skstructest.density.joint.smooth.ranks import entropies, ranks
from skstructest.density.joint.smooth.rare import add_rare_clusters
from skstructest.density.joint.smooth.stack import Flow, apply
from skstructest.density.joint.smooth.starts import partition
from skstructest.density.joint.smooth.weighing import stacking_weights

SIZES = (1, 2, 3, 4, 6, 9, 14, 20, 30, 45)
# The rows that a component needs, and that a Stein map does.
LEAST_ROWS, MAP_ROWS = 15, 30
# Blending compares pairs of columns, which needs rows for each column, and time.
BLEND_ROWS_PER_COLUMN, BLEND_MAX_COLUMNS = 8, 50
# Mixtures grow until this many sizes in a row fail to gain this many nats a held-out row, for
# each value's worth of work.
PATIENCE, LEAST_GAIN = 2, 1e-3
# Rings and spirals repay only many components, so the first part grows regardless until its means
# hold this many coordinates.
PROBE_COORDINATES = 24
# Up to this many folds are fitted, until this many rows were held out.
FITTED_FOLDS, ENOUGH_HELD = 3, 400
# A rough trial of a part takes this many rows, rounds and components.
TRIAL_ROWS, TRIAL_ROUNDS, TRIAL_SIZE = 600, 4, 4
# A part is given up if it trails by this many nats: a value in that trial, and a row in earnest.
LAG = 0.05
# One component of the first part always keeps this weight, so that scores fall slowly everywhere.
BACKGROUND = 0.002


def fit_flows(
    sample: Sample, bounds: Array, rng: np.random.Generator, converged: bool = False
) -> tuple[Flow, ...]:
    """Fit shuffled rows of about unit scale. The first fold searches, and the others confirm."""
    n_folds = min(FITTED_FOLDS, ceil(ENOUGH_HELD * FOLDS / sample.n_groups), sample.n_groups)
    starts = _search(first := Fold(sample, bounds, 0), rng)
    folds, shares = [first], _weigh([first], list(starts))
    for number in range(1, n_folds):
        folds.append(Fold(first.sample, bounds, number))
        for candidate in shares:
            folds[-1].fit(candidate, starts[candidate])
        shares = _weigh(folds, list(shares))
    shares = {one: share / n_folds for one, share in shares.items()}
    parts = dict.fromkeys(one.part for one in shares)
    flows = tuple(fold.flow(part, shares, converged) for fold in folds for part in parts)
    return add_rare_clusters(flows, sample, first.parts[flows[0].part], rng)


def _search(fold: Fold, rng: np.random.Generator) -> dict[Candidate, Array]:
    """Grow the first part, then each other that shows promise. Return the candidates' starts."""
    points = fold.sample.points
    (d, n), complete = points.values.shape, np.count_nonzero(points.complete)
    # Only a Stein map keeps the mass within bounds.
    first, *others = ["marginals"] if np.isfinite(fold.bounds).any() else ["mixture", "marginals"]
    if 1 < d <= BLEND_MAX_COLUMNS and complete > max(BLEND_ROWS_PER_COLUMN * d, MAP_ROWS, n / 4):
        others += BLENDS
    starts, best = _grow(fold, first, None, rng)
    for part in others if n > MAP_ROWS else ():
        if part in BLENDS and fold.sample.filled is points and fold.sample.unrecorded.any():
            fold.sample = fold.sample._replace(filled=fold.fill(best, rng))
        if complete <= MAP_ROWS or _shows_promise(fold, part, best, rng):
            more, grown = _grow(fold, part, best, rng)
            starts |= more
            best = grown if fold.lead(grown, best) > 0 else best
    return starts


def _grow(
    fold: Fold, part: str, rival: Candidate | None, rng: np.random.Generator
) -> tuple[dict[Candidate, Array], Candidate]:
    """Fit ever larger mixtures while that pays. Return their starts, and the best of them."""
    mapped, best, starts = fold.mapped(part), Candidate(part, 1), {}
    d, n = len(mapped.points.values), len(np.unique(fold.sample.groups[mapped.rows]))
    for size in (size for size in SIZES if size == 1 or size * max(LEAST_ROWS, d) < n):
        candidate = Candidate(part, size)
        starts[candidate] = partition(mapped.points, size, ~fold.held[mapped.rows], rng)
        fold.fit(candidate, starts[candidate])
        if fold.lead(candidate, best) > LEAST_GAIN * mapped.points.effort:
            best = candidate
        stalled = SIZES.index(size) - SIZES.index(best.size) >= PATIENCE
        probing = rival is None and size * d < PROBE_COORDINATES
        beaten = rival is not None and size >= rival.size and fold.lead(best, rival) < -LAG
        if beaten or (stalled and not probing):
            break
    return starts, best


def _shows_promise(fold: Fold, part: str, rival: Candidate, rng: np.random.Generator) -> bool:
    """Try a part roughly on a few rows, held-out ones first, and compare it with a rival."""
    rows = np.flatnonzero(fold.sample.points.complete)
    points = fold.sample.points[rows[np.argsort(~fold.held[rows], kind="stable")[:TRIAL_ROWS]]]
    d, n = points.values.shape
    if part in BLENDS:
        blended, log_slopes = apply(
            (BLENDS[part](points.values, np.ones(n), TRIAL_ROUNDS),), points
        )
        score = _rough_score(blended, 1, rng) + log_slopes.mean()
        # A blend must gain more than its parameters would by chance.
        if score < _rough_score(points, 1, rng) + d * (d + 4) / n:
            return False
    else:
        rival = Candidate(rival.part, min(rival.size, TRIAL_SIZE))
        score = _rough_score(points, rival.size, rng)
    mapped, log_slopes = apply(fold.parts[rival.part].maps, points)
    return score > np.mean(fold.mixtures[rival].log_pdf(mapped) + log_slopes) - LAG * d


def _rough_score(points: Points, size: int, rng: np.random.Generator) -> float:
    """Return the mean log density of a flow with ranks and spacings in place of Stein maps."""
    scores = Points(ndtri(ranks(points.values)), points.design)
    members = partition(scores, size, slice(None), rng)
    copula = fit_mixture(scores, np.ones(len(points)), members, NORMAL).log_pdf(scores)
    copula += (scores.values**2 + np.log(2 * np.pi)).sum(axis=0) / 2
    return copula.mean() - entropies(points.values).sum()


def _weigh(folds: list[Fold], candidates: list[Candidate]) -> dict[Candidate, Array]:
    """Return the weights, for complete rows and for others, of the candidates that have any."""
    scores = np.hstack([[fold.scores[one] for one in candidates] for fold in folds])
    weights = np.concatenate([fold.weights[fold.held] for fold in folds])
    plain, shares = [one.part not in BLENDS for one in candidates], np.zeros((len(candidates), 2))
    shares[plain] = stacking_weights(scores[plain], weights)[:, None]
    if not all(plain):
        complete = ~np.isnan(scores).any(axis=0)
        shares[:, 0] = stacking_weights(scores[:, complete], weights[complete])
    shares[0] += BACKGROUND
    shares /= shares.sum(axis=0)
    return {one: share for one, share in zip(candidates, shares, strict=True) if share.any()}
