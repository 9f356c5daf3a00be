"""Fit and apply the rule that chooses a direction and a bandwidth at each query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._typing import Array, Seed
from skstructest._validation import check_count, check_positive
from skstructest.regression._pointwise_note import Estimates, minimise, note_estimates


class Selection(NamedTuple):
    """The prediction, unit direction and bandwidth chosen at each query."""

    prediction: Array
    direction: Array
    bandwidth: Array


@dataclass(frozen=True)
class PointwiseFit:
    """The training rows in the plane where the rule works, and the rule's settings."""

    centre: Array
    basis: Array
    points: Array
    response: Array
    weights: Array
    normalised: bool
    bandwidths: Array
    n_directions: int
    kernel_order: int
    threshold: float


def fit_pointwise(
    X: Array,
    y: Array,
    weights: Array | None,
    *,
    design_density: Callable[[Array], Array] | float | None,
    threshold: float | None,
    kernel_order: int | None,
    n_directions: int | None,
    random_state: Seed,
    n_jobs: int | None,
    verbose: int,
) -> PointwiseFit:
    """Check the options and prepare the rows."""
    if threshold is not None:
        check_positive("threshold", threshold)
    for name, count in ("kernel_order", kernel_order), ("n_directions", n_directions):
        if count is not None:
            check_count(name, count)
    weights = np.ones(len(y)) if weights is None else weights
    rows, which = np.unique(np.c_[X, y][weights > 0], axis=0, return_inverse=True)
    shares = np.bincount(which.ravel(), weights[weights > 0]) / weights.sum()
    X, y, size = rows[:, :-1], rows[:, -1], 1 / (shares @ shares)
    spread = np.sqrt(shares @ (y - shares @ y) ** 2)
    if design_density is None:
        centre = shares @ X
        scale = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
        root = np.sqrt(shares)
        slope = np.linalg.lstsq(root[:, None] * (X - centre) / scale, root * y)[0]
        basis = np.linalg.qr(np.c_[slope, np.eye(len(slope))])[0]
        basis = np.c_[basis, 0 * slope][:, :2] / scale[:, None]
    else:
        centre, basis = np.zeros(2), np.eye(2)
        shares = shares / (design_density(X) if callable(design_density) else design_density)
    levels = 1 + max(0, int(np.log2(2 * size / max(1, np.log(size)) ** 2)))
    return PointwiseFit(
        centre, basis, (X - centre) @ basis, y, shares, design_density is None,
        0.5 ** np.arange(levels), n_directions or 12, kernel_order or 2,
        (threshold or spread) / np.sqrt(size),
    )  # fmt: skip


def _select_chunk(queries: Array, fit: PointwiseFit) -> Array:
    grid = queries, fit.n_directions, fit.bandwidths, fit.kernel_order
    estimates = note_estimates(fit.points, fit.weights * fit.response, *grid)
    if fit.normalised:
        masses, mean = note_estimates(fit.points, fit.weights, *grid), fit.weights @ fit.response
        estimates = Estimates(
            *((a + 1e-6 * mean) / (b + 1e-6) for a, b in zip(estimates, masses, strict=True))
        )
    direction, level = minimise(estimates, fit.threshold / np.sqrt(fit.bandwidths))
    prediction = estimates.single[direction, level, np.arange(len(queries))]
    return np.array([prediction, direction * np.pi / fit.n_directions, fit.bandwidths[level]])


def select_pointwise(
    fit: PointwiseFit, queries: Array, *, n_jobs: int | None, verbose: int
) -> Selection:
    """Choose a direction and a bandwidth at each query, and predict with them."""
    chunks = np.split((queries - fit.centre) @ fit.basis, range(256, len(queries), 256))
    parts = map_chunks(_select_chunk, chunks, fit, n_jobs=n_jobs, verbose=verbose)
    prediction, angle, bandwidth = np.hstack(parts)
    direction = np.c_[np.cos(angle), np.sin(angle)] @ fit.basis.T
    return Selection(prediction, direction / np.linalg.norm(direction, axis=1)[:, None], bandwidth)
