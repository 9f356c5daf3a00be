"""The first memberships of a mixture, by k-means.

scikit-learn's version leaves ties to rounding error, and its fixed costs exceed a small fit's.
"""

import numpy as np
from scipy.spatial.distance import cdist

from skstructest._typing import Array
from skstructest.density.joint.smooth.points import Points

# Rounds of k-means before EM, on values clipped so that far rows cannot claim every centre.
START_ROUNDS, START_CLIP = 2, 6.0
# Rows tried as each next centre.
TRIES = 4


def partition(points: Points, size: int, seen: Array | slice, rng: np.random.Generator) -> Array:
    """Return memberships, a row for each cluster, from greedy k-means++ on the ``seen`` rows."""
    every = np.vstack([points.filled.clip(-START_CLIP, START_CLIP), points.design[1:] / 2]).T
    rows = np.ascontiguousarray(every[seen])
    chosen = [rng.integers(len(rows))]
    squares = cdist(rows[chosen], rows, "sqeuclidean")[0]
    for uniforms in rng.random((size - 1, TRIES)):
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
