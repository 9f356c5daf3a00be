"""Fit a mixture by weighted EM. Gaps are integrated over, and covariances shrink as far as pays."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from skstructest._typing import Array
from skstructest.density.joint.mixture import Mixture, Residuals, log_student, normalise
from skstructest.density.joint.points import Points

# Degrees of freedom on offer. Below three, samples would have no variance.
STUDENT = (3.0, 4.0, 6.0, 9.0, 14.0, 24.0, 50.0, 1000.0)
NORMAL = (np.inf,)
# Shares of a covariance that its target may take. The least keeps collinear columns invertible.
SHRINKAGES = np.r_[np.geomspace(1e-10, 1e-2, 9), np.geomspace(0.02, 1, 14)]
# Factors by which the fitted variances may grow to suit rows that they have not seen.
INFLATIONS = np.geomspace(1, 4, 11)
# This many rows settle the tails and the inflation.
TAIL_ROWS = 1000
# A component with fewer rows has no spread to estimate, and is dropped.
LEAST_ROWS = 1.9
# A component's slopes lean towards the pooled ones as if it had this many more rows.
POOLED_ROWS = 20.0
# EM stops when a round gains fewer nats than this: for each row, or in all.
ROW_TOLERANCE, TOTAL_TOLERANCE = 1e-3, 1.5
MAX_ROUNDS = 30
# Rounds of k-means before EM, on values clipped so that far rows cannot claim every centre.
START_ROUNDS, START_CLIP = 2, 6.0


def fit_mixture(
    points: Points, weights: Array, members: Array, freedoms: tuple[float, ...]
) -> Mixture:
    """Fit a component for each row of ``members``, to shuffled rows of about unit scale."""
    members = members[members.any(axis=1)]
    size, d, p = len(members), len(points.values), len(points.design)
    totals = members @ points.filled.clip(-START_CLIP, START_CLIP).T
    coefficients = np.zeros((size, d, p))
    coefficients[..., 0] = totals / np.maximum(members @ ~points.missing.T, 1)
    whiteners, freedom = np.broadcast_to(np.eye(d), (size, d, d)), freedoms[len(freedoms) // 3]
    start = Mixture(np.zeros((size, p)), coefficients, whiteners, np.zeros(size), freedom)
    return refit_mixture(start, points, weights, freedoms, members=members)


def refit_mixture(
    mixture: Mixture,
    points: Points,
    weights: Array,
    freedoms: tuple[float, ...],
    rounds: int = MAX_ROUNDS,
    members: Array | None = None,
) -> Mixture:
    """Resume EM, then set the tails to suit rows that the fit has not seen."""
    tolerance, reached = max(ROW_TOLERANCE, TOTAL_TOLERANCE / len(weights)), -np.inf
    residuals = mixture.residuals(points)
    if members is None:
        members = normalise(mixture.log_terms(points, residuals))[0]
    for turn in range(rounds):
        mixture, leverages = _maximise(mixture, points, weights, members, residuals)
        residuals = mixture.residuals(points)
        members, scores = normalise(mixture.log_terms(points, residuals))
        previous, reached = reached, scores @ weights / weights.sum()
        if abs(reached - previous) < tolerance:
            break
        if turn in (1, 4) and len(freedoms) > 1:
            mixture = _set_tails(
                mixture, points, weights, members, residuals, 0 * leverages, freedoms
            )
    return _set_tails(mixture, points, weights, members, residuals, leverages, freedoms)


def partition(points: Points, size: int, seen: Array | slice, rng: np.random.Generator) -> Array:
    """Return memberships, a row for each cluster, from greedy k-means++ on the ``seen`` rows."""
    every = np.vstack([points.filled.clip(-START_CLIP, START_CLIP), points.design[1:] / 2]).T
    rows = np.ascontiguousarray(every[seen])
    chosen = [rng.integers(len(rows))]
    squares = cdist(rows[chosen], rows, "sqeuclidean")[0]
    for uniforms in rng.random((size - 1, 4)):
        odds = squares.cumsum()
        tried = odds.searchsorted(odds[-1] * uniforms)
        options = np.minimum(cdist(rows[tried], rows, "sqeuclidean"), squares)
        # Either row of an isolated pair serves exactly as well: rounding error must not choose.
        best = options.sum(axis=1).astype(np.float32).argmin()
        chosen.append(tried[best])
        squares = options[best]
    return assign(every, rows[chosen], seen)


def assign(rows: Array, centres: Array, seen: Array | slice) -> Array:
    """Move centres to the means of the ``seen`` rows nearest them, and return all memberships."""
    some = np.ascontiguousarray(rows[seen])
    for _ in range(START_ROUNDS if len(centres) > 1 else 0):
        members = _nearest(some, centres)
        centres = members @ some / members.sum(axis=1, keepdims=True)
    return _nearest(rows, centres)


def _nearest(rows: Array, centres: Array) -> Array:
    labels = (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
    return (np.flatnonzero(np.bincount(labels))[:, None] == labels).astype(float)


def _maximise(
    mixture: Mixture, points: Points, weights: Array, members: Array, residuals: Residuals
) -> tuple[Mixture, Array]:
    """Do EM's M-step. Also return the factor of each row's own scatter in each covariance."""
    masses = members * weights
    shares = masses.sum(axis=1)
    sizes = shares**2 / (masses @ weights)
    # A Student component discounts a row by its distance.
    pulls = masses * (1 + points.dimensions / mixture.freedom)
    pulls /= 1 + residuals.distances / mixture.freedom
    totals = pulls.sum(axis=1)
    pulls /= totals[:, None]
    pulled = residuals.values * pulls[:, None]
    scatters = pulled @ residuals.values.mT
    for (rows, patterns, pattern_of), covariances in zip(
        points.gaps, residuals.gap_covariances, strict=True
    ):
        by_pattern = np.zeros((len(patterns), len(sizes)))
        np.add.at(by_pattern, pattern_of, masses[:, rows].T / totals)
        cells = slice(None), patterns[:, :, None], patterns[:, None]
        np.add.at(scatters, cells, by_pattern.T[..., None, None] * covariances)

    coefficients, scatters, spent = _regress(
        mixture.coefficients, points.design, pulls, pulled, scatters, sizes
    )
    gates = _step_gates(mixture, points.design, weights, masses)
    alive = sizes >= min(LEAST_ROWS, sizes.max())
    whiteners, log_determinants, trusts = _whiten(scatters[alive], (sizes - spent + 1)[alive])
    fitted = Mixture(
        gates[alive], coefficients[alive], whiteners, log_determinants, mixture.freedom
    )
    return fitted, pulls[alive] * trusts[:, None]


def _regress(
    coefficients: Array, design: Array, pulls: Array, pulled: Array, scatters: Array, sizes: Array
) -> tuple[Array, Array, Array]:
    """Return new coefficients, the scatters about them, and the degrees of freedom they use."""
    crosses = pulled @ design.T
    if len(design) == 1:
        return coefficients + crosses, scatters - crosses * crosses.mT, np.ones(len(sizes))
    grams = (design * pulls[:, None]) @ design.T
    slopes = np.diag(np.arange(len(design)) > 0)
    moments = crosses + coefficients @ grams
    # The pooled slopes come from variation within the components.
    within = [np.tensordot(sizes, one - one[..., :1] * grams[:, :1], 1) for one in (moments, grams)]
    pooled = np.linalg.solve(within[1] + np.eye(len(design)), within[0].T).T
    priors = (POOLED_ROWS / sizes)[:, None, None] * slopes
    inverses = np.linalg.inv(grams + priors)
    steps = (moments + pooled @ priors) @ inverses - coefficients
    scatters = scatters - steps @ crosses.mT - crosses @ steps.mT + steps @ grams @ steps.mT
    spent = np.minimum(np.einsum("kij,kji->k", inverses, grams), np.maximum(sizes / 2, 1))
    return coefficients + steps, scatters / (1 - (spent - 1) / sizes)[:, None, None], spent


def _step_gates(mixture: Mixture, design: Array, weights: Array, masses: Array) -> Array:
    """Move the gates towards the memberships, by a damped Newton step under a unit prior."""
    if len(design) == 1:
        return np.log(masses.sum(axis=1, keepdims=True))
    expected = np.exp(mixture.log_shares(design)) * weights
    prior = np.diag(np.arange(len(design)) > 0) + 1e-9 * np.eye(len(design))
    curvatures = (design * ((masses + expected) / 2)[:, None]) @ design.T + prior
    slopes = (masses - expected) @ design.T - mixture.gates @ prior
    return mixture.gates + np.linalg.solve(curvatures, slopes[..., None])[..., 0]


def _whiten(scatters: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """Shrink the pooled covariance towards its diagonal, and each component towards the pool.

    Return the whiteners, their log determinants, and the share that each scatter keeps.
    """
    pooled = (sizes / sizes.sum() * scatters.T).sum(axis=2)
    scales = np.sqrt(np.maximum(pooled.diagonal(), SHRINKAGES[0] ** 2))
    spectra, axes = np.linalg.eigh((pooled / scales / scales[:, None])[None])
    variances, shrinkages = _shrink(spectra, np.ones(1), sizes.sum(keepdims=True) - len(sizes))
    whiteners = axes.mT / np.sqrt(variances)[:, :, None] / scales
    log_determinants = -np.log(variances).sum(axis=1) / 2 - np.log(scales).sum()
    if len(sizes) > 1:
        spectra, axes = np.linalg.eigh(whiteners @ scatters @ whiteners.mT)
        # The target takes a component's own size once that has rows enough to show it.
        targets = np.maximum(spectra.mean(axis=1), SHRINKAGES[0]) ** (sizes / (sizes + LEAST_ROWS))
        variances, shrinkages = _shrink(spectra, targets, sizes - 1)
        whiteners = axes.mT / np.sqrt(variances)[:, :, None] @ whiteners
        log_determinants = log_determinants - np.log(variances).sum(axis=1) / 2
    return whiteners, log_determinants, 1 - shrinkages


def _shrink(spectra: Array, targets: Array, spare_rows: Array) -> tuple[Array, Array]:
    """Pull each row of eigenvalues towards its target, by generalised cross-validation."""
    spectra, shrinkages = np.maximum(spectra, 0), SHRINKAGES[:, None]
    variances = (1 - shrinkages)[..., None] * spectra + (shrinkages * targets)[..., None]
    distances = (spectra / variances).sum(axis=2)
    leverages = (1 - shrinkages) * distances / np.maximum(spare_rows, 1)
    losses = np.log(variances).sum(axis=2) + distances / np.maximum(1 - leverages, 1e-12)
    best = losses.astype(np.float32).argmin(axis=0)
    return variances[best, np.arange(len(spectra))], SHRINKAGES[best]


def _set_tails(
    mixture: Mixture,
    points: Points,
    weights: Array,
    members: Array,
    residuals: Residuals,
    leverages: Array,
    freedoms: tuple[float, ...],
) -> Mixture:
    """Choose the degrees of freedom, and a factor on the variances, by leaving each row out."""
    rows = np.arange(min(len(points), TAIL_ROWS))
    own = members[:, rows].argmax(axis=0), rows
    distances = residuals.distances[own]
    # Sherman and Morrison's formula removes a row's own scatter from its component.
    distances /= np.maximum(1 - leverages[own] * distances, 0.1)
    # A prediction from few rows has heavy tails, whatever those rows look like.
    offered = np.array(
        [one for one in freedoms if one <= len(points) / 2 or len(points) > 100] or freedoms[:1]
    )
    dimensions = points.dimensions[rows] if points.gaps else points.dimensions
    scores = np.array(
        [log_student(distances / INFLATIONS[:, None], dimensions, one) for one in offered]
    )
    fits = (scores - np.log(INFLATIONS)[:, None] * dimensions / 2) @ weights[rows]
    tail, step = np.unravel_index(fits.argmax(), fits.shape)
    widening = np.sqrt(INFLATIONS[step])
    return replace(
        mixture,
        whiteners=mixture.whiteners / widening,
        log_determinants=mixture.log_determinants - len(points.values) * np.log(widening),
        freedom=float(offered[tail]),
    )
