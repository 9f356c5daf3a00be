"""Fit a mixture by weighted EM. Gaps are integrated over."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.smooth.blocks import places
from skstructest.density.joint.smooth.mixture import Mixture, Residuals, log_student, normalise
from skstructest.density.joint.smooth.points import Batch, Points
from skstructest.density.joint.smooth.shrinkage import LEAST_ROWS, whiten
from skstructest.density.joint.smooth.starts import START_CLIP

# Degrees of freedom on offer. Below three, samples would have no variance.
STUDENT = (3.0, 4.0, 6.0, 9.0, 14.0, 24.0, 50.0, 1000.0)
NORMAL = (np.inf,)
# Factors by which the fitted variances may grow to suit rows that they have not seen.
INFLATIONS = np.geomspace(1, 4, 11)
# This many rows settle the tails and the inflation.
TAIL_ROWS = 1000
# A component's slopes lean towards the pooled ones as if it had this many more rows.
POOLED_ROWS = 40.0
# EM stops when a round gains fewer nats than this: for each value's worth of work, or in all.
VALUE_TOLERANCE, TOTAL_TOLERANCE = 4e-4, 1.5
# With many gaps, that leaves slopes a standard error short. A fit that must not be goes on to this.
CONVERGED = 0.05
MAX_ROUNDS = 30
# The residuals of a batch of rows hold this many numbers. Larger arrays are slow to allocate.
FIT_CELLS = 2**19


class Expectation(NamedTuple):
    """The residuals of each batch; then each row's distances, memberships and log density."""

    batches: list[tuple[Batch, Residuals]]
    distances: Array
    members: Array
    scores: Array


def fit_mixture(
    points: Points,
    weights: Array,
    members: Array,
    freedoms: tuple[float, ...],
    rounds: int = MAX_ROUNDS,
) -> Mixture:
    """Fit a component for each row of ``members``, to shuffled rows of about unit scale."""
    members = members[members.any(axis=1)]
    size, d, p = len(members), len(points.values), len(points.design)
    totals = members @ points.filled.clip(-START_CLIP, START_CLIP).T
    coefficients = np.zeros((size, d, p))
    coefficients[..., 0] = totals / np.maximum(members @ ~points.missing.T, 1)
    whiteners, freedom = np.eye(d)[None], freedoms[len(freedoms) // 3]
    start = Mixture(np.zeros((size, p)), coefficients, whiteners, np.zeros(size), freedom)
    return refit_mixture(start, points, weights, freedoms, members, rounds)


def refit_mixture(
    mixture: Mixture,
    points: Points,
    weights: Array,
    freedoms: tuple[float, ...],
    members: Array | None = None,
    rounds: int = MAX_ROUNDS,
    *,
    converged: bool = False,
) -> Mixture:
    """Resume EM, then set the tails to suit rows that the fit has not seen."""
    tolerance = max(VALUE_TOLERANCE * points.effort, TOTAL_TOLERANCE / len(weights))
    tolerance = CONVERGED / len(weights) if converged else tolerance
    batches = list(points.batches(mixture.coefficients[..., 0].size, FIT_CELLS))
    expected, reached = _expect(mixture, batches, len(points)), -np.inf
    if members is not None:
        expected = expected._replace(members=members)
    for _ in range(rounds):
        mixture, leverages = _maximise(mixture, points, weights, expected)
        expected = _expect(mixture, batches, len(points))
        previous, reached = reached, expected.scores @ weights / weights.sum()
        if abs(reached - previous) < tolerance:
            break
    # Sherman and Morrison's formula removes a row's own scatter from its component.
    left_out = expected.distances / np.maximum(1 - leverages * expected.distances, 0.1)
    mixture = _set_tails(mixture, points, weights, expected.members, left_out, freedoms)
    # Eigenvectors have arbitrary signs, and draws would inherit them. A triangle has none.
    triangles = np.asarray(np.linalg.qr(mixture.whiteners, mode="r"))
    signs = np.sign(triangles.diagonal(axis1=1, axis2=2))
    return replace(mixture, whiteners=triangles * signs[..., None])


def _expect(mixture: Mixture, batches: list[Batch], n_rows: int) -> Expectation:
    """Do EM's E-step."""
    (distances, terms), compared = np.empty((2, len(mixture.gates), n_rows)), []
    for rows, batch in batches:
        residuals = mixture.residuals(batch, with_covariances=True)
        distances[:, rows] = residuals.distances
        terms[:, rows] = mixture.log_terms(batch, residuals)
        compared.append(((rows, batch), residuals))
    return Expectation(compared, distances, *normalise(terms))


def _maximise(
    mixture: Mixture, points: Points, weights: Array, expected: Expectation
) -> tuple[Mixture, Array]:
    """Do EM's M-step. Also return the factor of each row's own scatter in each covariance."""
    masses = expected.members * weights
    shares = masses.sum(axis=1)
    sizes = shares**2 / (masses @ weights)
    # A Student component discounts a row by its distance.
    pulls = masses * (1 + points.dimensions / mixture.freedom)
    pulls /= 1 + expected.distances / mixture.freedom
    totals = pulls.sum(axis=1)
    pulls /= totals[:, None]
    size, d, p = mixture.coefficients.shape
    scatters, crosses = np.zeros((size, d, d)), np.zeros((size, d, p))
    for (rows, batch), residuals in expected.batches:
        pulled = residuals.values * pulls[:, None, rows]
        scatters += pulled @ residuals.values.mT
        crosses += pulled @ batch.design.T
        _add_gaps(scatters, batch, residuals, masses[:, rows] / totals[:, None])
    coefficients, scatters, spent = _regress(
        mixture.coefficients, points.design, pulls, crosses, scatters, sizes
    )
    gates = _step_gates(mixture, points.design, weights, masses)
    alive = sizes >= min(LEAST_ROWS, sizes.max())
    spare = (sizes - spent + 1)[alive]
    whiteners, log_determinants, trusts = whiten(scatters[alive], spare, points.observed)
    fitted = Mixture(
        gates[alive], coefficients[alive], whiteners, log_determinants, mixture.freedom
    )
    return fitted, pulls[alive] * trusts[:, None]


def _add_gaps(scatters: Array, points: Points, residuals: Residuals, masses: Array) -> None:
    """Add to each component's scatter the covariance that the rows leave open in their gaps."""
    size, d, _ = scatters.shape
    components = np.arange(size)[:, None]
    for gaps, covariances in zip(points.gaps, residuals.gap_covariances, strict=True):
        owners = components * gaps.patterns.shape[1] + gaps.pattern_of
        shares = np.bincount(owners.ravel(), masses[:, gaps.rows].ravel()).reshape(size, 1, 1, -1)
        cells = components * d * d + places(gaps.patterns, d).ravel()
        terms = np.multiply(covariances, shares, order="C")
        scatters += np.bincount(cells.ravel(), terms.ravel(), scatters.size).reshape(size, d, d)


def _regress(
    coefficients: Array, design: Array, pulls: Array, crosses: Array, scatters: Array, sizes: Array
) -> tuple[Array, Array, Array]:
    """Return new coefficients, the scatters about them, and the degrees of freedom they use."""
    if len(design) == 1:
        return coefficients + crosses, scatters - crosses * crosses.mT, np.ones(len(sizes))
    grams = np.array([design * own @ design.T for own in pulls])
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
    curvatures = np.array([design * own @ design.T for own in masses + expected]) / 2 + prior
    slopes = (masses - expected) @ design.T - mixture.gates @ prior
    return mixture.gates + np.linalg.solve(curvatures, slopes[..., None])[..., 0]


def _set_tails(
    mixture: Mixture,
    points: Points,
    weights: Array,
    members: Array,
    distances: Array,
    freedoms: tuple[float, ...],
) -> Mixture:
    """Choose the degrees of freedom, and a factor on the variances, to suit the distances."""
    rows = np.arange(min(len(points), TAIL_ROWS))
    scaled = distances[members[:, rows].argmax(axis=0), rows] / INFLATIONS[:, None]
    # A prediction from few rows has heavy tails, whatever those rows look like.
    offered = freedoms[: np.searchsorted(freedoms, len(points) / 2) + 1]
    dimensions = points[rows].dimensions
    scores = np.array([log_student(scaled, dimensions, freedom) for freedom in offered])
    fits = (scores - np.log(INFLATIONS)[:, None] * dimensions / 2) @ weights[rows]
    tail, step = np.unravel_index(fits.argmax(), fits.shape)
    widening = np.sqrt(INFLATIONS[step])
    return replace(
        mixture,
        whiteners=mixture.whiteners / widening,
        log_determinants=mixture.log_determinants - len(points.values) * np.log(widening),
        freedom=offered[tail],
    )
