"""The further blocks of an additive index: curves, steps and pairs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.columns import standardised
from skstructest.regression.index.design import Basis, Block, Reader
from skstructest.regression.index.sample import Sample

# Curves are cosines of a blend of rank, with this share, and value. Their amplitudes fall as this
# power of the frequency: between a Brownian path (1) and its integral (2).
RANK_SHARE, DECAY = 0.7, 1.5
# Knots at quantiles, and as many again at even steps.
N_KNOTS = 128
# Functions of each column in a pair.
PAIR_TERMS = 5


def curve_basis(sample: Sample, column: int, n_terms: int, period: float | None) -> Basis:
    """Return waves of falling amplitude along a numeric column, which may have joined ends."""
    orders = np.arange(1, n_terms + 1)[:, None]
    if period is not None:
        knots = np.linspace(0, period, 2 * N_KNOTS + 1)
        orders = (orders + 1) // 2
        phases = 2 * np.pi * orders * knots / period + np.pi / 2 * np.arange(n_terms)[:, None]
    else:
        x = sample.values[column]
        distinct, places = np.unique(x[~np.isnan(x)], return_inverse=True)
        masses = np.bincount(places, sample.weights[~np.isnan(x)])
        ranks = masses.cumsum() - masses / 2
        ranks = (ranks - ranks[0]) / np.ptp(ranks)
        progress = RANK_SHARE * ranks + (1 - RANK_SHARE) * (distinct - distinct[0]) / np.ptp(
            distinct
        )
        kept = np.arange(len(distinct))
        if len(kept) > 2 * N_KNOTS:
            marks = np.interp(np.linspace(0, 1, 2 * N_KNOTS), progress, kept)
            kept = np.unique(marks.round().astype(int))
        knots, orders = distinct[kept], orders[: len(kept) - 1]
        phases = np.pi * orders * progress[kept]
    table = np.pad(np.cos(phases) * orders**-DECAY, ((0, 0), (0, 2)))
    return standardised(Basis(column, knots, table, period), sample.values, sample.weights)


def pair_basis(sample: Sample, column: int, period: float | None) -> Basis | None:
    """Return a few functions of any column: its value and slow waves, or its commonest levels."""
    design = sample.design
    for block in design.blocks:
        if block.kind == "levels" and block.columns == (column,):
            basis = block.bases[0]
            spreads = basis.evaluate(sample.values) ** 2 @ sample.weights
            kept = np.argsort(-spreads.round(8), kind="stable")[
                : min(block.size - 1, 2 * PAIR_TERMS)
            ]
            return standardised(
                replace(basis, table=basis.table[kept]), sample.values, sample.weights
            )
    x = sample.values[column]
    if column not in design.linear or not np.any(np.diff(x[~np.isnan(x)])):
        return None
    basis = curve_basis(sample, column, PAIR_TERMS - 1, period)
    if period is None and basis.knots is not None and len(basis.knots) > PAIR_TERMS:
        place = np.searchsorted(design.linear, column)
        line = np.r_[(basis.knots - design.centre[place]) / design.scale[place], 0, 0]
        basis = replace(basis, table=np.vstack([2 * np.tanh(line / 2), basis.table]))
    return standardised(basis, sample.values, sample.weights)


def pair_block(sample: Sample, first: Basis, second: Basis) -> Block:
    """Return the products of two bases, centred."""
    block = Block("pair", (first, second))
    return replace(block, means=block.collect(Reader(sample.values), sample.weights / sample.size))


def pair_evidence(
    sample: Sample, bases: Sequence[Basis], scores: Array
) -> dict[tuple[int, int], float]:
    """Return a rough z-value for the products of each two bases, from one matrix product."""
    functions = np.vstack([basis.evaluate(sample.values) for basis in bases])
    starts = np.cumsum([0, *(len(basis.table) for basis in bases[:-1])])
    sums = (functions * scores) @ functions.T
    squares = functions**2
    variances = (squares * (scores**2 / sample.counts)) @ squares.T

    def by_pair(matrix: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(matrix, starts, axis=0), starts, axis=1)

    z = normal_score(by_pair(sums**2), by_pair(variances), by_pair(variances**2))
    return {pair: z[pair] for pair in combinations(range(len(bases)), 2)}


def normal_score(squares: Array, trace: Array, trace_of_square: Array) -> Array:
    """Turn a sum of squared scores of known covariance into a z-value, by a cube root."""
    trace = np.abs(trace) + 1e-100
    spread = np.sqrt(2 * np.abs(trace_of_square)) / trace / 3 + 1e-100
    return (np.cbrt(squares / trace) - 1) / spread + spread


def find_step(
    sample: Sample, curve: Basis, scores: Array, information: Array
) -> tuple[float, Block] | None:
    """Return the z-value and the block of the jump that adds most to a smooth curve."""
    x = (
        sample.values[curve.column]
        if curve.period is None
        else sample.values[curve.column] % curve.period
    )
    order = np.argsort(x, kind="stable")[: np.count_nonzero(~np.isnan(x))]
    x, scores, information = x[order], scores[order], information[order]
    smooth = np.vstack(
        [np.ones(len(x)), Reader(sample.values).read(curve, curve.table[:8])[:, order]]
    )
    strengths, axes = np.linalg.eigh((smooth * information) @ smooth.T)
    smooth = (axes / np.sqrt(strengths.clip(1e-9 * strengths[-1] + 1e-300))).T @ smooth
    scores = scores - information * ((smooth @ scores) @ smooth)
    if not len(cuts := np.flatnonzero(np.diff(x))):
        return None
    mass, shared = information.cumsum()[cuts], (smooth * information).cumsum(axis=1)[:, cuts]
    # The variance is the larger of the model's and the residuals' own, which a few rows can
    # inflate.
    own = (scores**2 / sample.counts[order]).cumsum()
    total = information.sum()
    below = mass < total / 2
    local = np.where(below, own[cuts] / mass, (own[-1] - own[cuts]) / (total - mass + 1e-100))
    variances = (mass - np.sum(shared**2, axis=0)).clip(1e-6 * total) * np.maximum(local, 1)
    z = np.abs(scores.cumsum()[cuts]) / np.sqrt(variances + 1e-300)
    best = cuts[z.round(6).argmax()]
    basis = Basis(curve.column, x[best : best + 2], np.array([[0.0, 1, 0, 0]]), curve.period)
    return z.max(), Block("step", (standardised(basis, sample.values, sample.weights),))


def rising_constraints(sample: Sample, signs: dict[int, int]) -> Array | None:
    """Return the rises of each constrained column's term, between its knots and beyond them."""
    design, rows = sample.design, []
    for column, sign in signs.items():
        own = [
            block for block in design.blocks if block.columns == (column,) and block.kind != "gap"
        ]
        place = np.searchsorted(design.linear, column)
        knots = np.unique(
            np.concatenate([design.centre[[place]], *(block.bases[0].knots for block in own)])
        )
        values = np.zeros((len(sample.values), len(knots) + 1))
        values[column] = np.append(knots, knots[-1] + np.nan_to_num(design.scale[place], posinf=1))
        rows.append(sign * np.diff(design.matrix(values)).T)
    return np.vstack(rows) if rows else None
