"""The base of the joint density: a mixture of Student or normal distributions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln

from skstructest._typing import Array
from skstructest.density.joint.rows import TIE, first_largest

# Degrees of freedom on offer. Below three, samples would have no variance. The last is as good as
# normal near the data, yet far from them its scores still fall only with the log of the distance.
STUDENT = (3.0, 4.0, 6.0, 9.0, 14.0, 24.0, 50.0, 1000.0)
NORMAL = (np.inf,)
# Shares of a covariance that its target may take. The least keeps collinear columns invertible.
SHRINKAGES = np.r_[np.geomspace(1e-10, 1e-2, 17), np.geomspace(0.02, 1, 18)]
# A component with fewer rows has no spread to estimate, and is dropped.
LEAST_ROWS = 2.0
# EM stops when a round gains fewer nats than this: for each row, for each value, or in all.
ROW_TOLERANCE, VALUE_TOLERANCE, TOTAL_TOLERANCE = 1e-3, 1e-4, 1.5
MAX_ROUNDS = 30
# EM runs on this many rows, and only its last few rounds see all of a larger sample.
PILOT_ROWS = 8000
LAST_ROUNDS = 3
# Rounds of k-means before EM, on values clipped so that wild rows cannot claim every centre.
START_ROUNDS = 5
START_CLIP = 6.0
# Factors by which the fitted variances may grow to suit rows that they have not seen.
INFLATIONS = np.geomspace(1, 4, 15)
# This many rows settle the tails and the inflation.
TAIL_ROWS = 2000
# A row that alone spans some direction counts as no more than ten times as far when left out.
MAX_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Mixture:
    """Student components with shared degrees of freedom, which are infinite for normal ones.

    ``whiteners[k] @ (x - means[k])`` has the identity as its scale matrix under component k.
    """

    shares: Array
    means: Array
    whiteners: Array
    log_determinants: Array
    freedom: float

    def log_pdf(self, rows: Array) -> Array:
        """Return the log density of each row."""
        return normalise(self.log_terms(self.distances(np.ascontiguousarray(rows.T))))[1]

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows."""
        labels = rng.choice(len(self.shares), n, p=self.shares)
        rows = rng.standard_normal((n, self.means.shape[1]))
        if self.freedom < np.inf:
            rows /= np.sqrt(rng.chisquare(self.freedom, (n, 1)) / self.freedom)
        for k in np.unique(labels):
            chosen = labels == k
            rows[chosen] = self.means[k] + np.linalg.solve(self.whiteners[k], rows[chosen].T).T
        return rows

    def distances(self, columns: Array) -> Array:
        """Return squared Mahalanobis distances, with one row per component."""
        distances = np.empty((len(self.shares), columns.shape[1]))
        for mean, whitener, out in zip(self.means, self.whiteners, distances, strict=True):
            white = whitener @ (columns - mean[:, None])
            np.einsum("jn,jn->n", white, white, out=out)
        return distances

    def log_terms(self, distances: Array) -> Array:
        """Return the log of each component's share times its density."""
        offsets = np.log(self.shares) + self.log_determinants
        return offsets[:, None] + _log_kernel(distances, self.freedom, self.means.shape[1])


def normalise(log_terms: Array) -> tuple[Array, Array]:
    """Return the softmax and the log-sum-exp down the first axis, for the price of one."""
    top = log_terms.max(axis=0)
    # The floor avoids subnormal numbers, on which arithmetic is very slow.
    terms = np.exp(np.maximum(log_terms - top, -200))
    totals = terms.sum(axis=0)
    return terms / totals, top + np.log(totals)


def fit_mixture(
    rows: Array, counts: Array, size: int, freedoms: tuple[float, ...], rng: np.random.RandomState
) -> Mixture:
    """Fit at most ``size`` components by weighted EM, to shuffled rows of about unit scale."""
    pilot, pilot_counts = rows[:PILOT_ROWS], counts[:PILOT_ROWS]
    members = _start(pilot.clip(-START_CLIP, START_CLIP), pilot_counts, size, rng)
    # A Student component discounts a far row by its squared distance; the start must too.
    pulls = 1 / np.maximum(np.abs(pilot).max(axis=1) / START_CLIP, 1) ** 2
    mixture, unseen = _iterate(pilot, pilot_counts, members, pulls, freedoms, MAX_ROUNDS)
    if len(rows) > PILOT_ROWS:
        return refit_mixture(mixture, rows, counts, freedoms)
    return _widen(mixture, unseen, counts, freedoms)


def refit_mixture(
    mixture: Mixture, rows: Array, counts: Array, freedoms: tuple[float, ...]
) -> Mixture:
    """Resume EM on a larger sample."""
    members, pulls, _ = _expect(mixture, mixture.distances(np.ascontiguousarray(rows.T)))
    rounds = LAST_ROUNDS if len(rows) > PILOT_ROWS else MAX_ROUNDS
    mixture, unseen = _iterate(rows, counts, members, pulls, freedoms, rounds)
    return _widen(mixture, unseen, counts, freedoms)


def _widen(mixture: Mixture, unseen: Array, counts: Array, freedoms: tuple[float, ...]) -> Mixture:
    """Set the tails and the variances to suit the squared distances of ``unseen`` rows."""
    # A prediction from few rows has heavy tails, whatever those rows look like.
    d, most = mixture.means.shape[1], counts.sum() / 2
    if most < STUDENT[-2]:
        freedoms = tuple(freedom for freedom in freedoms if freedom <= most) or freedoms[:1]
    freedom, inflation = _choose_tails(unseen, counts[:TAIL_ROWS], d, freedoms, INFLATIONS)
    return Mixture(
        mixture.shares,
        mixture.means,
        mixture.whiteners / np.sqrt(inflation),
        mixture.log_determinants - d * np.log(inflation) / 2,
        freedom,
    )


def _iterate(
    rows: Array,
    counts: Array,
    members: Array,
    pulls: Array,
    freedoms: tuple[float, ...],
    rounds: int,
) -> tuple[Mixture, Array]:
    """Run EM. Also return the first rows' squared distances, had each been left out of the fit."""
    columns, d = np.ascontiguousarray(rows.T), rows.shape[1]
    tolerance = max(ROW_TOLERANCE, VALUE_TOLERANCE * d, TOTAL_TOLERANCE / counts.sum())
    reached = -np.inf
    for _ in range(rounds):
        sizes = members @ counts
        alive = sizes >= min(LEAST_ROWS - TIE, sizes.max())
        weights = (members * pulls * counts)[alive]
        mixture, trusts = _maximise(columns, weights, sizes[alive])
        distances = mixture.distances(columns)
        freedom = freedoms[0]
        if len(freedoms) > 1:
            nearest = distances[_nearest(mixture, distances)]
            freedom, _ = _choose_tails(nearest, counts[:TAIL_ROWS], d, freedoms, np.ones(1))
        members, pulls, scores = _expect(replace(mixture, freedom=freedom), distances)
        previous, reached = reached, scores @ counts / counts.sum()
        if abs(reached - previous) < tolerance:
            break
    own = _nearest(mixture, distances)
    # Sherman and Morrison's formula removes a row's own scatter from its component.
    leverages = np.minimum(weights[own] * trusts[own[0]] * distances[own], MAX_LEVERAGE)
    return replace(mixture, freedom=freedom), distances[own] / (1 - leverages)


def _nearest(mixture: Mixture, distances: Array) -> tuple[Array, Array]:
    """Index the likeliest component of each of the first rows."""
    components = mixture.log_terms(distances[:, :TAIL_ROWS]).argmax(axis=0)
    return components, np.arange(len(components))


def _expect(mixture: Mixture, distances: Array) -> tuple[Array, Array, Array]:
    """Do EM's E-step: return memberships, the rows' pulls on each component, and log densities."""
    members, scores = normalise(mixture.log_terms(distances))
    if mixture.freedom == np.inf:
        return members, np.ones(1), scores
    return (
        members,
        (mixture.freedom + mixture.means.shape[1]) / (mixture.freedom + distances),
        scores,
    )


def _log_kernel(distances: Array, freedom: float, d: int) -> Array:
    if freedom == np.inf:
        return -(distances + d * np.log(2 * np.pi)) / 2
    power = (freedom + d) / 2
    constant = gammaln(power) - gammaln(freedom / 2) - d * np.log(freedom * np.pi) / 2
    return constant - power * np.log1p(distances / freedom)


def _start(rows: Array, counts: Array, size: int, rng: np.random.RandomState) -> Array:
    """Return k-means memberships, with one row per component."""
    if size == 1:
        return np.ones((1, len(rows)))
    centres = _seed_centres(rows, counts, size, rng)
    for _ in range(START_ROUNDS):
        labels = (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = np.flatnonzero(np.bincount(labels))[:, None] == labels
        weights = members * counts
        centres = weights @ rows / weights.sum(axis=1, keepdims=True)
    return members.astype(float)


def _seed_centres(rows: Array, counts: Array, size: int, rng: np.random.RandomState) -> Array:
    """Pick rows by greedy k-means++.

    Either row of an isolated pair serves exactly as well, and scikit-learn's version leaves that
    choice to rounding error.
    """
    chosen = [rng.choice(len(rows), p=counts / counts.sum())]
    squares = cdist(rows[chosen], rows, "sqeuclidean")[0]
    for _ in range(size - 1):
        odds = np.cumsum(squares * counts)
        tried = np.searchsorted(odds, odds[-1] * rng.uniform(size=2 + int(np.log(size))))
        options = np.minimum(cdist(rows[tried], rows, "sqeuclidean"), squares)
        best = first_largest(-(options @ counts))
        chosen.append(tried[best])
        squares = options[best]
    return rows[chosen]


def _maximise(columns: Array, weights: Array, sizes: Array) -> tuple[Mixture, Array]:
    """Do EM's M-step. Also return the factor of a row's own scatter in each covariance."""
    d, totals = len(columns), weights.sum(axis=1)
    means = weights @ columns.T / totals[:, None]
    scatters = np.empty((len(sizes), d, d))
    for mean, roots, out in zip(means, np.sqrt(weights / totals[:, None]), scatters, strict=True):
        centred = columns - mean[:, None]
        centred *= roots
        np.matmul(centred, centred.T, out=out)

    # The pooled covariance shrinks towards its diagonal, and each component towards the pool.
    pooled = np.einsum("k,kij->ij", sizes / sizes.sum(), scatters)
    scales = np.sqrt(np.diag(pooled) + SHRINKAGES[0] ** 2)
    spectra, axes = np.linalg.eigh((pooled / np.outer(scales, scales))[None])
    spare = np.array([sizes.sum() - len(sizes)])
    variances, shrinkages = _shrink(spectra, np.ones(1), spare)
    whiteners = axes.mT / np.sqrt(variances)[:, :, None] / scales
    log_determinants = -np.log(variances).sum(axis=1) / 2 - np.log(scales).sum()
    if len(sizes) > 1:
        spectra, axes = np.linalg.eigh(whiteners @ scatters @ whiteners.mT)
        # The target takes a component's own size once that has rows enough to show it.
        targets = np.maximum(spectra.mean(axis=1), SHRINKAGES[0]) ** (sizes / (sizes + LEAST_ROWS))
        variances, shrinkages = _shrink(spectra, targets, sizes - 1)
        whiteners = axes.mT / np.sqrt(variances)[:, :, None] @ whiteners
        log_determinants = log_determinants - np.log(variances).sum(axis=1) / 2
    mixture = Mixture(sizes / sizes.sum(), means, whiteners, log_determinants, np.inf)
    return mixture, (1 - shrinkages) / totals


def _shrink(spectra: Array, targets: Array, spare_rows: Array) -> tuple[Array, Array]:
    """Pull each row of eigenvalues towards its target, by generalised cross-validation."""
    spectra = np.maximum(spectra, 0)
    shrinkages = SHRINKAGES[:, None]
    variances = (1 - shrinkages)[..., None] * spectra + (shrinkages * targets)[..., None]
    distances = (spectra / variances).sum(axis=2)
    leverages = (1 - shrinkages) * distances / np.maximum(spare_rows, 1)
    losses = np.log(variances).sum(axis=2) + distances / np.maximum(1 - leverages, 1e-12)
    best = losses.argmin(axis=0)
    return variances[best, np.arange(len(spectra))], SHRINKAGES[best]


def _choose_tails(
    distances: Array, counts: Array, d: int, freedoms: tuple[float, ...], inflations: Array
) -> tuple[float, float]:
    """Return the degrees of freedom and the factor on the variances that fit the distances best."""
    scaled = distances / inflations[:, None]
    fits = np.array([_log_kernel(scaled, freedom, d) @ counts for freedom in freedoms])
    fits -= counts.sum() * d * np.log(inflations) / 2
    tail, inflation = np.unravel_index(fits.argmax(), fits.shape)
    return freedoms[tail], float(inflations[inflation])
