"""Check the options of the pointwise method, fit one of its two rules, and apply it to queries."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import gen_batches

from skstructest._parallel import map_chunks
from skstructest._typing import Array
from skstructest._validation import check_count, check_positive
from skstructest.regression.index.fit import Levels
from skstructest.regression.index.inference.features import list_features
from skstructest.regression.index.prepare import with_linear_design
from skstructest.regression.index.sample import Sample
from skstructest.regression.pointwise.field import FieldFit, fit_field
from skstructest.regression.pointwise.note import NoteFit, fit_note

PointwiseFit: TypeAlias = NoteFit | FieldFit
DesignDensity: TypeAlias = Callable[[Array], ArrayLike] | float

# Higher orders oscillate so much that they only add variance.
KERNEL_ORDERS = (2, 4, 6, 8)
# Directions one degree apart. The note's rule costs the square of their number.
MOST_DIRECTIONS = 180
# The note's windows have unit length, which rounding would swallow at larger coordinates.
LARGEST_COORDINATE = 1e12
# Thresholds outside this range, in standard errors, choose no differently but would overflow.
THRESHOLD_RANGE = (1e-9, 1e9)
# The defaults of the note's rule and of the practical one, which can afford more.
NOTE_ORDER, NOTE_DIRECTIONS = 2, 12
FIELD_ORDER, FIELD_DIRECTIONS, FIELD_THRESHOLD = 4, 16, 1.5


class Selection(NamedTuple):
    """What the pointwise method chose at each query.

    The practical rule averages the fits that come close to the best. The direction and the
    bandwidth are then those of the fit with the largest weight.

    Attributes
    ----------
    prediction : ndarray of shape (n_queries,)
        The estimate of the mean response.
    direction : ndarray of shape (n_queries, n_features)
        A unit vector in the units of X, along which the response varies. Its sign is arbitrary.
    bandwidth : ndarray of shape (n_queries,)
        The full width of the window along that direction, in the units of X.
    """

    prediction: Array
    direction: Array
    bandwidth: Array


def fit_practical(
    rows: Sample,
    levels: Levels,
    rng: np.random.Generator,
    *,
    threshold: float | None,
    kernel_order: int | None,
    n_directions: int | None,
) -> FieldFit:
    """Fit the practical rule, which takes any table."""
    _check_options(threshold, kernel_order, n_directions)
    threshold = float(np.clip(threshold or FIELD_THRESHOLD, *THRESHOLD_RANGE))
    settings = threshold, kernel_order or FIELD_ORDER, int(n_directions or FIELD_DIRECTIONS)
    sample = with_linear_design(rows, levels)
    return fit_field(sample, list_features(sample, levels)[0], *settings, rng)


def fit_published(
    X: Array,
    y: Array,
    weights: Array | None,
    design_density: DesignDensity,
    *,
    threshold: float | None,
    kernel_order: int | None,
    n_directions: int | None,
    n_jobs: int | None,
    verbose: int,
) -> NoteFit:
    """Fit the note's rule, for two columns of a known density."""
    _check_options(threshold, kernel_order, n_directions)
    if X.shape[1] != 2:
        raise ValueError(
            "design_density selects the published rule, which needs two columns; X has n_features "
            f"= {X.shape[1]}. Leave design_density as None."
        )
    if threshold is not None and np.abs(X).max() > LARGEST_COORDINATE:
        raise ValueError(
            "With both design_density and threshold, the windows are one unit of X long, but X "
            f"has values up to {np.abs(X).max():.3g}. Rescale X, or leave threshold as None."
        )
    weights = np.ones(len(y)) if weights is None else weights
    density = partial(_evaluate_density, design_density)
    grid = kernel_order or NOTE_ORDER, int(n_directions or NOTE_DIRECTIONS)
    return fit_note(X, y, weights, density, threshold, *grid, n_jobs, verbose)


def select_pointwise(
    fit: PointwiseFit, queries: Array, *, n_jobs: int | None, verbose: int
) -> Selection:
    """Choose a direction and a bandwidth at each dense or sparse query, and predict with them."""
    n_queries, n_features = queries.shape
    # Wide queries come in smaller batches, since a sparse batch is made dense.
    size = min(fit.task_size, 1 + 64 * fit.task_size // n_features)
    chunks = [queries[batch] for batch in gen_batches(n_queries, size)]
    parts = map_chunks(_choose, chunks, fit, n_jobs=n_jobs, verbose=verbose)
    return Selection(*map(np.concatenate, zip(*parts, strict=True)))


def _choose(queries: Array | sparse.csr_array, fit: PointwiseFit) -> tuple[Array, Array, Array]:
    return fit.choose(queries if isinstance(queries, np.ndarray) else queries.toarray())


def _check_options(
    threshold: float | None, kernel_order: int | None, n_directions: int | None
) -> None:
    if threshold is not None:
        check_positive("threshold", threshold)
    if kernel_order is not None:
        check_count("kernel_order", kernel_order, least=2)
        if kernel_order not in KERNEL_ORDERS:
            raise ValueError(f"kernel_order must be one of {KERNEL_ORDERS}; got {kernel_order}.")
    if n_directions is not None:
        check_count("n_directions", n_directions)
        if n_directions > MOST_DIRECTIONS:
            raise ValueError(f"n_directions must be at most {MOST_DIRECTIONS}; got {n_directions}.")


def _evaluate_density(design_density: DesignDensity, points: Array) -> Array:
    if not callable(design_density):
        check_positive("design_density, unless a function of X,", design_density)
        return np.full(len(points), float(design_density))
    values = np.atleast_1d(np.asarray(design_density(points.copy()), dtype=np.float64))
    if values.shape != (len(points),):
        raise ValueError(
            f"design_density returned shape {values.shape}; return one value per row, "
            f"({len(points)},)."
        )
    if not np.all((values > 0) & (values < np.inf)):
        raise ValueError(
            "design_density must be positive and finite at every training row; return the density "
            "and not its logarithm."
        )
    return values
