"""The joint density: the continuous columns together, then each discrete one given those before."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state, gen_batches

from skstructest._typing import Array, Seed
from skstructest.density.joint.cells import Cells, fit_cells, is_discrete
from skstructest.density.joint.factors import earlier_siblings, fit_dummy
from skstructest.density.joint.logit import (
    FEATURES_PER_COLUMN,
    Features,
    Logit,
    fit_features,
    fit_logit,
)
from skstructest.density.joint.rows import standard_rows
from skstructest.density.joint.stack import PARTS, Stack, fit_stack
from skstructest.density.univariate.curve import Curve
from skstructest.density.univariate.fit import fit_curve

# Each mixture component holds a full covariance matrix, which takes 32 MB at this width.
MAX_COLUMNS = 2000
# Rows are scored and drawn in batches, so that temporaries stay small.
BATCH_ROWS = 8192


@dataclass(frozen=True, eq=False)
class JointDensity:
    """An exactly normalised density of two or more columns.

    ``order`` lists the continuous columns, which ``continuous`` describes, and then the discrete
    ones, each with an entry in ``discrete``. ``features`` follows the same order.
    """

    bounds: Array
    order: Array
    continuous: Stack | Curve | None
    discrete: tuple[tuple[Cells, Logit], ...]
    features: tuple[Features, ...]
    part_weights: dict[str, float]

    def log_pdf(self, X: Array) -> Array:
        """Return the log density of each row, which is finite within the bounds."""
        scores = np.empty(len(X))
        for batch in gen_batches(len(X), BATCH_ROWS):
            rows = X[batch].clip(*self.bounds.T)
            inside = (rows == X[batch]).all(axis=1)
            scores[batch] = np.where(inside, self._log_pdf_inside(rows[:, self.order]), -np.inf)
        return scores

    def sample(self, n: int, rng: np.random.RandomState) -> Array:
        """Draw ``n`` rows."""
        rows = np.empty((n, len(self.order)))
        for batch in np.split(rows, range(BATCH_ROWS, n, BATCH_ROWS)):
            batch[:, self.order] = self._draw(len(batch), rng)
        return rows.clip(*self.bounds.T)

    def _draw(self, n: int, rng: np.random.RandomState) -> Array:
        rows, first = np.empty((n, len(self.order))), len(self.order) - len(self.discrete)
        if isinstance(self.continuous, Stack):
            rows[:, :first] = self.continuous.sample(n, rng)
        elif self.continuous:
            rows[:, 0] = self.continuous.ppf(rng.uniform(size=n))
        features = np.empty((len(self.features), FEATURES_PER_COLUMN, n))
        for j, table in enumerate(self.features):
            if j >= first:
                cells, logit = self.discrete[j - first]
                flat = features.reshape(len(features) * FEATURES_PER_COLUMN, n)
                rows[:, j] = cells.sample(logit.chances(flat), rng)
            features[j] = table.evaluate(rows[:, j])
        return rows

    def _log_pdf_inside(self, rows: Array) -> Array:
        scores, first = np.zeros(len(rows)), len(self.order) - len(self.discrete)
        if self.continuous:
            scores += self.continuous.log_pdf(rows[:, :first] if first > 1 else rows[:, 0])
        if self.discrete:
            features = _evaluate(self.features, rows)
            for x, (cells, logit) in zip(rows.T[first:], self.discrete, strict=True):
                scores += cells.log_pdf(x, logit.chances(features))
        return scores


def fit_joint(X: Array, weights: Array | None, bounds: Array, random_state: Seed) -> JointDensity:
    """Fit a density to two or more columns, within one pair of ``bounds`` for each."""
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has {X.shape[1]:,} columns, and bandwidth='auto' takes at most {MAX_COLUMNS:,}. "
            "Reduce them first, for example with PCA, or pass a bandwidth."
        )
    rng = check_random_state(0 if random_state is None else random_state)
    rows, counts = standard_rows(X, weights, rng)
    tied = np.array([is_discrete(x) for x in rows.T])
    order, first = np.argsort(tied, kind="stable"), int(np.count_nonzero(~tied))
    rows, limits = rows[:, order], bounds[order]

    continuous: Stack | Curve | None = None
    part_weights = {part: float(part == "marginals") for part in PARTS}
    if first > 1:
        continuous = fit_stack(rows[:, :first], counts, limits[:first], rng)
        flows = continuous.flows
        part_weights = {p: float(sum(f.weights.sum() for f in flows if f.part == p)) for p in PARTS}
    elif first == 1:
        continuous = fit_curve(rows[:, 0], counts, tuple(limits[0]))
    discrete, features = _fit_discrete(rows, counts, limits, first) if tied.any() else ((), ())
    return JointDensity(bounds, order, continuous, discrete, features, part_weights)


def _evaluate(features: tuple[Features, ...], rows: Array) -> Array:
    return np.vstack([table.evaluate(x) for table, x in zip(features, rows.T, strict=True)])


def _fit_discrete(
    rows: Array, counts: Array, bounds: Array, first: int
) -> tuple[tuple[tuple[Cells, Logit], ...], tuple[Features, ...]]:
    """Model each column from ``first`` on, given all those before it."""
    layouts = {
        j: fit_cells(rows[:, j], counts, tuple(bounds[j])) for j in range(first, len(bounds))
    }
    tables = tuple(fit_features(x, counts, layouts.get(j)) for j, x in enumerate(rows.T))
    features, discrete = _evaluate(tables, rows), []
    # A dummy whose rarer value has next to no weight has no features, and so can veto nothing.
    dummies = {
        j: cells.category_of(rows[:, j]) == 1
        for j, cells in layouts.items()
        if len(np.unique(rows[:, j])) == cells.size == 2 and tables[j].values[0].any()
    }
    siblings = earlier_siblings(dummies)
    for j, cells in layouts.items():
        earlier, own, _ = np.split(features, FEATURES_PER_COLUMN * np.array([j, j + 1]))
        if j in siblings:
            logit = fit_dummy(dummies[j], siblings[j], earlier, counts)
        else:
            logit = fit_logit(cells.category_of(rows[:, j]), cells.size, own, earlier, counts)
        discrete.append((cells, logit))
    return tuple(discrete), tables
