"""Two views of a row's density: by its neighbours, and by single columns.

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
    fill_gaps,
    fit_kernels,
)
from skstructest.density.ensemble.encoding import UNSEEN_ROWS, Encoding
from skstructest.density.joint.columns import GAP
from skstructest.density.joint.smooth.maps import fit_present
from skstructest.density.univariate.curve import Curve

# Nothing narrower than this many standard deviations counts as structure.
BLUR = 0.12
# The most kernels, and the rows for each.
KERNELS, KERNEL_ROWS = 300, 3
# Training values are clipped here, where they are alone anyway, so that they widen no kernel.
FARTHEST_SEEN = 30.0


@record("outlier views")
@dataclass(frozen=True, eq=False)
class Views:
    """The two densities. The second is a Stein estimate or a table of shares for each column."""

    kernels: Kernels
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
        return np.array([self.kernels.log_pdf(encoding.points(columns)), alone])


def fit_views(
    encoding: Encoding, columns: Array, weights: Array, rng: np.random.Generator
) -> Views:
    """Fit the views to shuffled observations."""
    numbers, n = encoding.standardise(columns).clip(-FARTHEST_SEEN, FARTHEST_SEEN), len(weights)
    values = fill_gaps(np.vstack([numbers, encoding.dummies(columns, encoding.n_common)]), weights)
    fine = cluster(values, min(KERNELS, ceil(n / KERNEL_ROWS)))
    totals = (one + UNSEEN_ROWS for one in encoding.level_weights(columns, weights).values())
    return Views(
        fit_kernels(values, weights, fine, BLUR),
        tuple(fit_present(x, weights) for x in rng.normal(numbers, BLUR)),
        tuple(np.log(one / one.sum()) for one in totals),
    )
