"""Fill the gaps of rows: with what is expected there, or with draws."""

import numpy as np

from skstructest._table.rows import sort_rows
from skstructest._typing import Array, Random
from skstructest.density.joint.given.particles import (
    Particles,
    batches,
    draw_particles,
    even_uniforms,
    random_uniforms,
)
from skstructest.density.joint.given.totals import add_up, deduce, share_out
from skstructest.density.joint.given.values import broken_orders
from skstructest.density.joint.model import JointDensity

# Each row has this many particles. A few draws get more, up to this many each and in all.
PARTICLES, MOST_PARTICLES, SPARE_PARTICLES = 64, 1024, 2**15
# Past the rank of this many rows from an end, a column's tail rests on one row alone.
LONE_ROWS = 1.5


def find_fences(joint: JointDensity, X: Array, counts: Array) -> Array:
    """Return the range of each column of numbers that more than one observation vouches for."""
    fences = np.full((X.shape[1], 2), np.nan)
    for j, number in joint.layout.numbers.items():
        share = min(LONE_ROWS / (counts @ ~np.isnan(X[:, j])), 0.5)
        fences[j] = number.law.ppf(np.array([share, 1 - share]))
    return fences


def expected_rows(joint: JointDensity, X: Array, fences: Array) -> Array:
    """Fill each gap with its conditional mean, as the column would hold it, or a likely level."""
    columns, rows = np.array(X.T, dtype=float), np.flatnonzero(np.isnan(X).any(axis=1))
    for batch in batches(joint, columns, rows, PARTICLES):
        columns[:, batch] = _expected(joint, columns[:, batch], fences)
    return columns.T


def drawn_rows(joint: JointDensity, X: Array, rng: Random, *, is_filling: bool = True) -> Array:
    """Draw each row's gaps jointly.

    Unless ``is_filling``, the draws follow the conditional law exactly, with the gaps of real rows.
    """
    columns = np.array(X.T, dtype=float)
    waiting, starts = sort_rows(columns, np.flatnonzero(np.isnan(X).any(axis=1)))
    conditions, wanted = columns[:, waiting[starts]], np.diff(starts, append=len(waiting))
    size = int(np.clip(SPARE_PARTICLES // max(len(waiting), 1), PARTICLES, MOST_PARTICLES))
    pools, accepted = np.ones(len(starts)), np.full(len(starts), size)
    while wanted.any():
        # The yield so far says how many more pools of particles each condition needs.
        asked = np.arange(len(starts)).repeat(np.ceil(wanted * pools / accepted).astype(int))
        np.add.at(pools, asked, 1)
        for batch in batches(joint, conditions, asked, size):
            drawn, gaps, sources = _accepted(joint, conditions[:, batch], size, rng, is_filling)
            drawn[gaps & (not is_filling)] = np.nan
            owners = batch[sources]
            left = wanted[owners] - 1 - (np.arange(len(owners)) - owners.searchsorted(owners))
            columns[:, waiting[(starts[owners] + left)[left >= 0]]] = drawn[:, left >= 0]
            np.add.at(accepted, owners, 1)
            np.subtract.at(wanted, owners[left >= 0], 1)
    return columns.T


def recorded_draws(
    joint: JointDensity, given: Array, particles: Particles, kept: Array, rng: Random
) -> Array:
    """Return some particles as the table would record them."""
    columns, is_measured = particles.columns[:, kept], particles.is_measured[:, kept]
    for j, number in joint.layout.numbers.items():
        columns[j, is_measured[j]] = number.record(columns[j, is_measured[j]], rng)
    return _settled(joint, given, columns, particles.is_solved[:, kept])


def _accepted(
    joint: JointDensity, given: Array, size: int, rng: Random, clip: bool
) -> tuple[Array, Array, Array]:
    """Return at least one draw from each row's pool of particles, with its gaps and its row.

    Rejection, unlike resampling, gives no two rows the same draw.
    """
    uniforms = random_uniforms(joint, given.shape[1], size, rng)
    particles = draw_particles(joint, given, ~np.isnan(given), uniforms, clip=clip)
    shares = particles.shares()
    is_rejected = rng.random(shares.shape) * shares.max(axis=1, keepdims=True) > shares
    kept = np.flatnonzero(~is_rejected)
    drawn = recorded_draws(joint, given[:, kept // size], particles, kept, rng)
    # Rounding can break an order too.
    broken, fewest = broken_orders(joint, drawn), np.full(len(shares), np.inf)
    np.minimum.at(fewest, kept // size, broken)
    is_best = broken == fewest[kept // size]
    return drawn[:, is_best], particles.gaps[:, kept[is_best]], kept[is_best] // size


def _expected(joint: JointDensity, given: Array, fences: Array) -> Array:
    n, is_gap = given.shape[1], np.isnan(given)
    particles = draw_particles(joint, given, ~is_gap, even_uniforms(joint, n, PARTICLES), clip=True)
    shares = particles.shares()
    likeliest = np.arange(n) * PARTICLES + _most_typical(joint, particles.table, shares)
    columns, deduced = particles.columns[:, likeliest], ~np.isnan(deduce(joint.layout, given))
    dummies = joint.layout.dummies
    for j, number in joint.layout.numbers.items():
        if j not in dummies and (rows := ~deduced[j]).any():
            drawn = particles.columns[j].reshape(n, -1)[rows]
            columns[j, rows] = number.nearest(_winsorised_means(drawn, shares[rows], fences[j]))
    return _settled(joint, given, columns, particles.is_solved[:, likeliest])


def _winsorised_means(drawn: Array, shares: Array, fences: Array) -> Array:
    """Return each row's mean, with draws held to the fences or else to the row's median.

    One vast value in the table would otherwise enter every fill that has a faint chance of it.
    """
    medians = np.quantile(drawn, 0.5, axis=1, weights=shares, method="inverted_cdf", keepdims=True)
    return np.vecdot(
        drawn.clip(np.minimum(medians, fences[0]), np.maximum(medians, fences[1])), shares
    )


def _most_typical(joint: JointDensity, table: Array, shares: Array) -> Array:
    """Return the particle of each row that is expected to have most labels right.

    Each column's likeliest level, chosen on its own, might contradict another's.
    """
    layout, (n, size) = joint.layout, shares.shape
    rows, hits = np.arange(n).repeat(size), np.zeros(n * size)
    is_label = [j not in layout.numbers for j in layout.levelled] + [True] * len(layout.factors)
    for levels in table[np.flatnonzero(is_label)]:
        places = np.unique(levels * n + rows, return_inverse=True)[1]
        hits += np.bincount(places, shares.ravel())[places]
    # Among equals the heaviest wins, and so is possible if any is.
    return (hits.round(9).reshape(n, size) + 1e-10 * shares).argmax(axis=1)


def _settled(joint: JointDensity, given: Array, columns: Array, is_solved: Array) -> Array:
    """Put dates on their calendars, and mend the totals that rounding broke."""
    is_gap = np.isnan(given)
    for j, calendar in joint.calendars.items():
        columns[j, is_gap[j]] = calendar.recorded(columns[j, is_gap[j]])
    is_derived = is_gap & ~np.isin(np.arange(len(given)), list(joint.layout.free))[:, None]
    exact = deduce(joint.layout, np.where(is_solved | is_derived, np.nan, columns))
    columns = np.where(np.isnan(exact), columns, exact)
    share_out(joint.layout, columns, is_gap)
    add_up(joint.layout, columns, is_derived)
    return columns
