"""The density of some columns, given the values of others."""

from dataclasses import dataclass, replace

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array, Random
from skstructest.density.joint.given.fill import PARTICLES, drawn_rows, recorded_draws
from skstructest.density.joint.given.particles import batches, draw_particles, even_uniforms
from skstructest.density.joint.model import JointDensity, Marginal
from skstructest.density.univariate.column import Column
from skstructest.density.univariate.fit import fit_column

# This many particles measure the density of a condition, and the law of a column under it.
LAW_PARTICLES = 2**14
# A column's law is that of its recorded values. Those left blank weigh this much, in case all are.
BLANK = 1e-9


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
        # There is nothing to draw for a whole row, unless the given cells might have been gaps.
        is_whole = ~np.isnan(rows).any(axis=1) & ~is_given[joint.gaps.incomplete].any()
        scores = np.empty(len(X))
        for size, own in ((1, np.flatnonzero(is_whole)), (PARTICLES, np.flatnonzero(~is_whole))):
            for batch in batches(joint, columns, size, len(own)):
                scores[own[batch]] = _densities(joint, columns[:, own[batch]], is_given, size)
        scores[np.any(np.abs(rows - columns.T) > 0, axis=1)] = -np.inf
        return np.where(np.isnan(X).all(axis=1), np.nan, scores - self.log_chance)

    def sample(self, n: int, rng: Random) -> Array:
        """Draw ``n`` rows as they would be recorded."""
        return self.complete(np.full((n, len(self.columns)), np.nan), rng)

    def complete(self, X: Array, rng: Random) -> Array:
        """Draw the cells that each row lacks, with the gaps that a real row would have."""
        return drawn_rows(self.joint, self.whole_rows(X), rng, with_gaps=True)[:, self.columns]

    def marginal(self, columns: list[int]) -> "Column | Given":
        """Return the density of fewer columns. One of numbers gets a Stein estimate of its own."""
        joint, chosen = self.joint, [self.columns[j] for j in columns]
        if len(chosen) > 1 or (j := chosen[0]) not in joint.layout.numbers:
            return replace(self, columns=chosen)
        given, every = self.condition[:, None], np.arange(LAW_PARTICLES)
        particles = draw_particles(
            joint, given, ~np.isnan(given), even_uniforms(joint, 1, len(every))
        )
        rng = np.random.default_rng(0)
        x = recorded_draws(joint, given.repeat(len(every), 1), particles, every, rng)[j]
        weights = particles.shares()[0] * np.where(particles.gaps[j], BLANK, 1)
        used = weights > BLANK * weights.max()
        return fit_column(x[used], weights[used], bounds=tuple(joint.bounds[j]))

    def given(self, row: Array) -> "Given":
        """Return the density of the columns that a row lacks, given those that it has as well."""
        condition = self.whole_rows(row[None]).T
        is_given = ~np.isnan(condition[:, 0])
        (log_chance,) = _densities(self.joint, condition, is_given, LAW_PARTICLES)
        rest = [j for j in self.columns if not is_given[j]]
        return Given(self.joint, rest, condition[:, 0], float(log_chance))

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


def _densities(joint: JointDensity, columns: Array, is_given: Array, size: int) -> Array:
    recorded = np.broadcast_to(is_given[:, None], columns.shape)
    uniforms = even_uniforms(joint, columns.shape[1], size)
    return draw_particles(joint, columns, recorded, uniforms).densities()
