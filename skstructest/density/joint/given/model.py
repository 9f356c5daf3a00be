"""The density of some columns, given the values of others."""

from dataclasses import dataclass

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.given.fill import (
    MOST_PARTICLES,
    PARTICLES,
    drawn_rows,
    recorded_draws,
)
from skstructest.density.joint.given.particles import (
    Particles,
    batches,
    draw_particles,
    even_uniforms,
)
from skstructest.density.joint.given.totals import unmet
from skstructest.density.joint.model import JointDensity, Marginal

# So many particles measure a condition's density, and the marginals under it. A wide table gets
# fewer, since each costs the square of the columns, or the most levels that one of them has.
LAW_PARTICLES, LAW_WORK = (2**11, 2**14), 2**24
# A particle lighter than this share of the heaviest would only add stray values to a marginal.
NEGLIGIBLE = 1e-6


@record("conditional density")
@dataclass(frozen=True, eq=False)
class Given:
    """Some columns of a joint density, in the rows whose record holds certain other cells."""

    joint: JointDensity
    columns: list[int]
    condition: Array  # a whole row, with NaN in the cells that are not given
    log_chance: float  # the density of the condition

    def log_pdf(self, X: Array) -> Array:
        """Return the log density of the cells that each row has, or NaN if it has none."""
        joint, rows = self.joint, self.whole_rows(X)
        columns, is_given = rows.T.clip(*joint.bounds.T[..., None]), ~np.isnan(self.condition)
        # A whole row leaves nothing to draw, unless the given cells might have been gaps.
        unknowns = np.isnan(rows).sum(axis=1) + is_given[joint.gaps.incomplete].any()
        sizes = np.array([1, PARTICLES, 4 * PARTICLES, MOST_PARTICLES]).take(unknowns, mode="clip")
        scores = np.empty(len(X))
        for size in np.unique(sizes).tolist():
            for batch in batches(joint, columns, np.flatnonzero(sizes == size), size):
                scores[batch] = _particles(joint, columns[:, batch], is_given, size).densities()
        scores[np.any(np.abs(rows - columns.T) > 0, axis=1)] = -np.inf
        return np.where(np.isnan(X).all(axis=1), np.nan, scores - self.log_chance)

    def sample(self, n: int, rng: Random) -> Array:
        """Draw ``n`` rows as they would be recorded."""
        return self.complete(np.full((n, len(self.columns)), np.nan), rng)

    def complete(self, X: Array, rng: Random) -> Array:
        """Draw the cells that each row lacks, with the gaps that a real row would have."""
        return drawn_rows(self.joint, self.whole_rows(X), rng, is_filling=False)[:, self.columns]

    def unmet_totals(self, X: Array, drawn: Array) -> Array:
        """Mark the totals in some rows that the draws which completed them do not add up to."""
        columns, is_drawn = self.whole_rows(drawn).T, np.isnan(self.whole_rows(X).T)
        return unmet(self.joint.layout, columns, is_drawn)[self.columns].T

    def weighted_rows(self) -> tuple[Array, Array]:
        """Return draws as they would be recorded, with weights, to which a marginal is fitted."""
        particles, rng = _law(self.joint, self.condition), np.random.default_rng(0)
        weights = particles.shares()[0]
        kept = np.flatnonzero(weights > NEGLIGIBLE * weights.max())
        given, gaps = self.condition[:, None].repeat(len(kept), 1), particles.gaps[:, kept]
        columns = recorded_draws(self.joint, given, particles, kept, rng)
        # A column that the condition leaves wholly blank keeps its values, to have a law at all.
        columns[gaps & ~gaps.all(axis=1, keepdims=True)] = np.nan
        return columns[self.columns].T, weights[kept]

    def under(self, row: Array) -> "Given":
        """Return the density of the columns that a row lacks, given those that it has as well."""
        (condition,) = self.whole_rows(row[None])
        rest = [j for j in self.columns if np.isnan(condition[j])]
        return Given(self.joint, rest, condition, float(_law(self.joint, condition).densities()[0]))

    @property
    def is_marginal(self) -> bool:
        """Whether some columns are neither modelled nor given."""
        return bool(len(self.columns) < np.isnan(self.condition).sum())

    def whole_rows(self, X: Array) -> Array:
        """Return rows of the joint density, with the given cells in them."""
        rows = np.tile(self.condition, (len(X), 1))
        rows[:, self.columns] = X
        return rows


def as_given(density: JointDensity | Marginal | Given) -> Given:
    """Return a density as a conditional one, whose condition may be empty."""
    if isinstance(density, Given):
        return density
    joint = density.joint if isinstance(density, Marginal) else density
    columns = density.columns if isinstance(density, Marginal) else list(range(len(joint.bounds)))
    return Given(joint, columns, np.full(len(joint.bounds), np.nan), 0.0)


def _law(joint: JointDensity, condition: Array) -> Particles:
    work = max(len(condition) ** 2, joint.layout.sizes.max(initial=0))
    size = int(np.clip(LAW_WORK // work, *LAW_PARTICLES))
    return _particles(joint, condition[:, None], ~np.isnan(condition), size)


def _particles(joint: JointDensity, columns: Array, is_given: Array, size: int) -> Particles:
    recorded = np.broadcast_to(is_given[:, None], columns.shape)
    return draw_particles(joint, columns, recorded, even_uniforms(joint, columns.shape[1], size))
