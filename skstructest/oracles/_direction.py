"""The direction with the least leave-one-out error of a kernel fit (Ichimura, 1993)."""

import numpy as np

from skstructest._typing import Array
from skstructest.oracles._smoother import SEARCH_GROUPS, Groups, best_bandwidth

# Random directions are screened on a subsample; the best few are refined.
RANDOM_DIRECTIONS, SCREENED_ROWS, REFINED = 300, 2000, 4
SCREEN_BINS = 12
# A refinement ends after this many steps, or when no fraction of a step gains this share.
STEPS, LEAST_GAIN = 15, 1e-4
STEP_FRACTIONS = (1, 0.25)
# Whitening drops directions this much flatter than the widest: collinear columns.
FLAT = 1e-6
# A wild value would set the whitening alone, so values are kept within this many ranges of the
# column without its extreme shares.
WILD_MARGIN, WILD_SHARE = 3, 0.02


def cross_validated_direction(X: Array, y: Array, weights: Array, degree: int) -> Array:
    """Return a unit vector in the units of ``X``. The search is deterministic."""
    low, centre, high = np.quantile(X, [WILD_SHARE, 0.5, 1 - WILD_SHARE], axis=0)
    margin = np.where(high > low, WILD_MARGIN * (high - low), np.inf)
    X = X.clip(low - margin, high + margin) - centre
    scales = np.abs(X).max(axis=0)
    scales[scales == 0] = np.inf
    X = X / scales
    X -= X.mean(axis=0)
    _, lengths, axes = np.linalg.svd(X, full_matrices=False)
    kept = lengths > FLAT * lengths[0]
    if not kept.any():
        return np.eye(X.shape[1])[0]
    whitening = axes[kept].T / lengths[kept] * len(X) ** 0.5
    white, y = X @ whitening, y - y.mean()
    refined = [_refine(start, white, y, weights, degree) for start in _starts(white, y)]
    direction = whitening @ min(refined, key=lambda pair: pair[0])[1]
    # Signed so that the link rises on average.
    direction *= np.copysign(1, (weights * y) @ X @ direction) / scales
    direction /= np.abs(direction).max()
    return direction / np.linalg.norm(direction)


def _starts(white: Array, y: Array) -> Array:
    """Screen the least-squares, principal Hessian and random directions by a binned fit."""
    generator = np.random.default_rng(0)
    slope = white.T @ y
    curvatures = np.linalg.eigh((white.T * y) @ white).eigenvectors.T
    random = generator.normal(size=(RANDOM_DIRECTIONS * (len(slope) > 1), len(slope)))
    candidates = np.vstack([slope, curvatures, random])
    candidates = candidates[candidates.any(axis=1)]
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    rows = generator.permutation(len(y))[:SCREENED_ROWS]
    ordered = y[rows][np.argsort(candidates @ white[rows].T)]
    bins = np.array_split(ordered, min(SCREEN_BINS, len(rows)), axis=1)
    explained = sum(part.sum(axis=1) ** 2 / part.shape[1] for part in bins)
    return candidates[np.union1d(np.argsort(-explained)[: REFINED - 1], [0])]


def _refine(
    direction: Array, white: Array, y: Array, weights: Array, degree: int
) -> tuple[float, Array]:
    """Take Gauss-Newton steps while they lower the leave-one-out error."""

    def assess(direction: Array) -> tuple[float, float, Groups]:
        u = white @ direction
        groups = Groups.pool(u, y[:, None], weights, SEARCH_GROUPS)
        return *best_bandwidth(u, y, weights, groups, groups.bandwidths(2), degree), groups

    bandwidth, error, groups = assess(direction)
    roots = weights**0.5
    for _ in range(STEPS * (len(direction) > 1)):
        u = white @ direction
        below, fit, above = (
            np.interp(u, groups.positions, groups.smooth(at, bandwidth, degree)[0][:, 0])
            for at in np.add.outer([-bandwidth / 4, 0, bandwidth / 4], groups.positions)
        )
        ends = np.add.outer([-bandwidth / 4, bandwidth / 4], u).clip(u.min(), u.max())
        slopes = roots * (above - below) / np.ptp(ends, axis=0)
        gradients = slopes[:, None] * (white - np.outer(u, direction))
        step = np.linalg.lstsq(gradients, roots * (y - fit), rcond=FLAT)[0]
        for fraction in STEP_FRACTIONS:
            trial = direction + fraction * step
            trial /= np.linalg.norm(trial)
            assessed = assess(trial)
            if assessed[1] < (1 - LEAST_GAIN) * error:
                direction, (bandwidth, error, groups) = trial, assessed
                break
        else:
            break
    return error, direction
