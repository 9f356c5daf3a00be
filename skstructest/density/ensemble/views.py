"""Three views of a table's density: by neighbours, by clusters and by single columns.

A fine view finds rows off the data's structure, but takes repeated anomalies for structure. The
view by columns does not, so together they serve clean and contaminated tables alike.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.clusters import (
    Kernels,
    cluster,
    count_clusters,
    fill_gaps,
    fit_ellipses,
    fit_kernels,
)
from skstructest.density.ensemble.encoding import UNSEEN_ROWS, Encoding
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.smooth.maps import fit_present
from skstructest.density.joint.smooth.mixture import Mixture
from skstructest.density.joint.smooth.points import Points
from skstructest.density.univariate.curve import Curve

N_VIEWS = 3
# Nothing narrower than this many standard deviations counts as structure.
BLUR = 0.12
# The most kernels, and the rows for each.
KERNELS, KERNEL_ROWS = 300, 3
# A cluster's covariance leans towards the pooled one as if it had this many more rows.
POOLED_ROWS = 5
# Training values are clipped here, where they are alone anyway, so that they stretch no covariance.
FARTHEST_SEEN = 30.0


@record("outlier views")
@dataclass(frozen=True, eq=False)
class Views:
    """The three densities. The last is a Stein estimate or a table of shares for each column."""

    kernels: Kernels
    clusters: Mixture
    curves: tuple[Curve, ...]
    log_shares: tuple[Array, ...]

    def log_pdfs(self, encoding: Encoding, columns: Array) -> Array:
        """Return each view's log density (rows) of the cells that each row has."""
        values, alone = encoding.standardise(columns), np.zeros(columns.shape[1])
        for curve, x in zip(self.curves, values, strict=True):
            alone += np.where(np.isnan(x), 0, curve.log_pdf(x))
        for (j, category), shares in zip(encoding.categories.items(), self.log_shares, strict=True):
            levels = category.split(columns[j]).levels
            alone += np.where(levels == GAP, 0, shares[levels])
        points = Points.plain(np.vstack([values, encoding.dummies(columns, encoding.n_common)]))
        return np.array([self.kernels.log_pdf(points), self.clusters.log_pdf(points), alone])


def fit_views(
    encoding: Encoding, columns: Array, weights: Array, rng: np.random.Generator
) -> Views:
    """Fit the views to shuffled observations."""
    numbers, n = encoding.standardise(columns).clip(-FARTHEST_SEEN, FARTHEST_SEEN), len(weights)
    values = fill_gaps(np.vstack([numbers, encoding.dummies(columns, encoding.n_common)]), weights)
    fine = cluster(values, min(KERNELS, ceil(n / KERNEL_ROWS)))
    coarse = cluster(values, count_clusters(n, len(values)))
    totals = (one + UNSEEN_ROWS for one in encoding.level_weights(columns, weights).values())
    return Views(
        fit_kernels(values, weights, fine, BLUR),
        fit_ellipses(values, weights, coarse, BLUR**2, POOLED_ROWS),
        tuple(fit_present(x, weights) for x in rng.normal(numbers, BLUR)),
        tuple(np.log(one / one.sum()) for one in totals),
    )
