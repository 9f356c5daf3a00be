"""The fitted index model, and the function that makes one from rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.regression.index.directions import fit_directions
from skstructest.regression.index.link import STRAIGHT_REACH, Link
from skstructest.regression.index.refine import Refined
from skstructest.regression.index.sample import BATCH_ROWS, Sample, Units

# An extreme of y is a hard bound, as for classes or counts, when this share of rows sits on it.
HEAP_SHARE = 0.02
# A bent link may leave the range of y by this share of it. Polynomials would go much further,
# in the corners of a grid where there are no rows.
OVERSHOOT = 0.5
# Index values are cut here, in standard deviations, long after the link has levelled off.
FAR = 1e100


@dataclass(frozen=True)
class FittedModel:
    """The mean of y: ``offset + scale * link((x - centre) @ directions)``, within limits."""

    centre: Array
    directions: Array  # (features, indices); each index has unit variance on the training rows
    link: Link
    offset: float
    scale: float
    limits: tuple[float, float]  # of the mean
    bounds: tuple[float, float]  # of y itself; infinite unless it heaps at an end

    @property
    def lengths(self) -> Array:
        """The length of each direction."""
        largest = np.abs(self.directions).max(axis=0)  # squares may overflow in extreme units
        return largest * np.linalg.norm(self.directions / largest, axis=0)

    @property
    def unit_directions(self) -> Array:
        """The directions as rows of unit length."""
        return (self.directions / self.lengths).T

    def index(self, X: Array) -> Array:
        """Return the standardised indices of dense or sparse rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            if sparse.issparse(X):
                index = X @ self.directions - self.centre @ self.directions
            else:
                batches = gen_batches(len(X), BATCH_ROWS)
                index = np.vstack([(X[batch] - self.centre) @ self.directions for batch in batches])
        return np.nan_to_num(index.clip(-FAR, FAR), copy=False)

    def standardised(self, values: Array) -> Array:
        """Turn values of ``x @ unit_directions.T`` into standardised indices."""
        with np.errstate(over="ignore"):
            return ((values - self.unit_directions @ self.centre) * self.lengths).clip(-FAR, FAR)

    def mean(self, index: Array) -> Array:
        """Return the mean of y at standardised indices."""
        return np.clip(self.offset + self.scale * self.link.value(index), *self.limits)

    def slope(self, index: Array) -> Array:
        """Return the derivatives of that mean with respect to ``x @ unit_directions.T``."""
        free = ~np.isin(self.mean(index), self.limits)
        return free[:, None] * self.link.slope(index) * (self.scale * self.lengths)

    def bandwidth(self, index: Array) -> Array:
        """Return the local bandwidths in the units of ``x @ unit_directions.T``."""
        return self.link.bandwidth(index) / self.lengths


def fit_model(
    sample: Sample,
    units: Units,
    n_indices: range,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> tuple[FittedModel, Refined]:
    """Fit directions and link; return them in the user's units, and in the sample's."""
    bounds = _hard_bounds(sample, units)
    # A heap of equal responses would pass for the quiet centre of heavy-tailed noise.
    huber = bool(np.isinf(bounds).all())
    refined = fit_directions(sample, n_indices, huber, rng, n_jobs, verbose)
    refined = _rising(sample, _balanced(sample, _shrunk(sample, refined)))
    directions = units.whitening @ refined.directions
    if not directions.any():  # constant columns alone: any direction will do
        directions = np.eye(*directions.shape)
    low, high = units.response_range
    link = refined.fit.link
    # Wild rows show that far values do not follow the line, so a query's may not either.
    if len(link.knots) == 1 and not units.wild.any():
        link = link.extended()
    margin = (OVERSHOOT + link.straightness * (STRAIGHT_REACH - OVERSHOOT)) * (high - low)
    model = FittedModel(
        centre=units.centre,
        directions=directions,
        link=link,
        offset=units.response_centre,
        scale=units.response_spread,
        limits=(max(low - margin, bounds[0]), min(high + margin, bounds[1])),
        bounds=bounds,
    )
    return model, refined


def _hard_bounds(sample: Sample, units: Units) -> tuple[float, float]:
    bounds = []
    for end, value, unbounded in zip((0, -1), units.response_range, (-np.inf, np.inf), strict=True):
        heap = sample.response == sample.response[end]
        is_heap = heap.sum() >= 3 and sample.weights @ heap >= HEAP_SHARE * sample.size
        bounds.append(value if is_heap else unbounded)
    return bounds[0], bounds[1]


def _shrunk(sample: Sample, refined: Refined) -> Refined:
    """Take from the link the share of its variance that turning the directions found in noise."""
    fit = refined.fit
    explained = sample.weights @ fit.fitted**2
    noise = np.average(fit.noise, weights=sample.weights)
    kept = np.exp(-refined.precision.freedom * noise / (explained + 1e-30))
    # What is taken may be signal, and where the noise is slight it is the larger error.
    errors = np.hypot(fit.link.errors, (1 - kept) * fit.link.values)
    link = replace(fit.link, values=kept * fit.link.values, errors=errors)
    return replace(refined, fit=replace(fit, link=link, fitted=kept * fit.fitted))


def _balanced(sample: Sample, refined: Refined) -> Refined:
    """Make the fitted values add up to the responses, by moving the link most where it is noisy.

    Rare large responses raise the noise around them, and so lower their own weight in the link.
    """
    fit = refined.fit
    shift = sample.weights @ (sample.response - fit.fitted) / (sample.weights @ fit.noise)
    link = replace(fit.link, values=fit.link.values + shift * fit.link.noise**2)
    moves = shift * fit.noise
    fit = replace(fit, link=link, fitted=fit.fitted + moves, held_out=fit.held_out - moves)
    return replace(refined, fit=fit)


def _rising(sample: Sample, refined: Refined) -> Refined:
    """Sign each direction so that the link rises along it on average."""
    part, link = sample.thin(100_000), refined.fit.link
    signs = np.where(part.weights @ link.slope(part.columns @ refined.directions) < 0, -1.0, 1.0)
    for axis in np.flatnonzero(signs < 0).tolist():
        link = link.mirrored(axis)
    flips = np.repeat(signs, len(refined.directions))
    precision = refined.precision
    return Refined(
        refined.directions * signs,
        replace(refined.fit, link=link),
        replace(precision, covariance=precision.covariance * np.outer(flips, flips)),
    )
