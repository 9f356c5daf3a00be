"""An index that is a sum of curves, category effects and pairs, grown as the residuals ask."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index import curves
from skstructest.regression.index.design import Basis, Block, Reader
from skstructest.regression.index.lepski import fit_link
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.search import held_out_loss
from skstructest.regression.index.select import chosen_loss, first_loss, refine, straight_fit
from skstructest.regression.index.series import fit_series
from skstructest.regression.index.solver import Smoother, climb, is_spread, relinked, straight
from skstructest.regression.index.state import Fit, flat_fit

# The terms are chosen on this many rows at most, and then fitted on all.
CHOICE_ROWS = 10_000
# Waves in a curve: this power of the rows, or its share of this many in all, within limits.
WAVES_POWER, MOST_WAVES, WAVES = 0.4, 400, (8, 24)
# Each step costs the square of the functions. Past these numbers, the most promising are kept.
MOST_CURVES, MOST_PAIRED_COLUMNS, PAIRS_A_PASS = 40, 60, 8
# Passes that add blocks, the rounds after each, and the rounds when the link or the loss is new.
PASSES, PASS_ROUNDS, ROUNDS = 3, 2, 5
# A new block starts with a prior variance of this many squared standard errors.
NEW_BLOCK_ROWS = 10.0


@dataclass(frozen=True)
class Steering:
    """What the user has said of the terms, by the columns' positions."""

    pairs: tuple[tuple[int, int], ...] | None  # None leaves them to the data
    n_pairs: int | None
    linear: frozenset[int]
    signs: dict[int, int]
    periods: dict[int, float]


def fit_additive(sample: Sample, loss: str, steering: Steering) -> tuple[Fit, int]:
    """Return the fit, and the number of pairs that its own were chosen among."""
    fit, n_screened = _choose_terms(sample, loss, steering)
    if not fit.directions.any():
        return fit, n_screened
    sample = replace(sample, design=fit.sample.design)
    rising = curves.rising_constraints(fit.sample, steering.signs)
    # Under a link that never falls, a curve that rises means a prediction that rises.
    return refine(fit, sample, partial(fit_link, monotonic=True), 1, rising), n_screened


def _choose_terms(sample: Sample, loss: str, steering: Steering) -> tuple[Fit, int]:
    """Grow curves, pairs and steps on some of the rows, or return a flat fit on all."""
    # A column with joined ends has no trend.
    periodic = np.isin(sample.design.linear, list(steering.periods))
    trendless = replace(sample.design, scale=np.where(periodic, np.inf, sample.design.scale))
    part, pilot_loss = sample.thin(CHOICE_ROWS), first_loss(loss, sample)
    bases = _curve_bases(part, steering)
    part = replace(part, design=trendless)
    fit = straight_fit(part, pilot_loss) if trendless.varies else flat_fit(part, pilot_loss)
    if len(bases) > MOST_CURVES:
        scores = _scores(fit)
        promise = [np.inf if b.period else _promise(b.evaluate(part.values), scores) for b in bases]
        bases = [bases[place] for place in np.sort(np.argsort(promise)[-MOST_CURVES:])]
    blocks = [Block("curve", (basis,)) for basis in bases]
    factor = cache(lambda column: curves.pair_basis(part, column, steering.periods.get(column)))
    named = [tuple(map(factor, pair)) for pair in steering.pairs or ()]
    blocks += [curves.pair_block(part, one, other) for one, other in named if one and other]
    fit = _extended(fit, blocks)
    if not fit.sample.design.varies:
        return flat_fit(sample, pilot_loss), 1

    part.workers.report(f"Fitting {len(bases)} curves on {len(part.y):,} rows")
    n_screened = 1

    def improved(fit: Fit, smoother: Smoother, rounds: int) -> Fit:
        return climb(fit, smoother, rounds, curves.rising_constraints(fit.sample, steering.signs))

    def grown(fit: Fit, smoother: Smoother, passes_left: int) -> Fit:
        nonlocal n_screened
        pairs, screened = _find_pairs(fit, factor, steering, passes_left)
        n_screened = max(n_screened, screened)
        if not (blocks := [*pairs, *_find_steps(fit, bases)]):
            return fit
        part.workers.report(f"Adding {len(blocks)} pairs and steps")
        return improved(_extended(fit, blocks), smoother, PASS_ROUNDS)

    def linked(fit: Fit) -> Fit:
        return improved(relinked(fit, fit_series), fit_series, ROUNDS)

    plain = improved(fit, straight, 2 * ROUNDS)
    fit, passes = grown(plain, straight, PASSES), PASSES - 1
    if not is_spread(fit.index, part.weights):  # nothing in the table bears on y
        return flat_fit(replace(sample, design=fit.sample.design), pilot_loss), n_screened
    # A link can mimic a pair, and pairs a link. Whichever explains more by itself goes first.
    rival = linked(plain) if fit is not plain and is_spread(plain.index, part.weights) else None
    if rival is not None and held_out_loss(rival).sum() < held_out_loss(fit).sum():
        fit, passes = rival, PASSES
    else:
        fit = linked(fit)
    fit = chosen_loss(fit, loss, curves.rising_constraints(fit.sample, steering.signs), ROUNDS)
    for passes_left in range(passes, 0, -1):
        before, fit = fit, grown(fit, fit_series, passes_left)
        if fit is before:
            break
    return fit, n_screened


def _curve_bases(sample: Sample, steering: Steering) -> list[Basis]:
    design, n_waves = (
        sample.design,
        min(sample.size**WAVES_POWER, MOST_WAVES / max(len(sample.design.linear), 1)),
    )
    n_waves = 2 * round(np.clip(n_waves, *WAVES) / 2)
    bases = []
    for column in design.linear.tolist():
        x, period = sample.values[column], steering.periods.get(column)
        is_free = column not in steering.linear and column not in design.level_scores
        if is_free and len(np.unique(x[~np.isnan(x)])) > (1 if period else 2):
            bases.append(curves.curve_basis(sample, column, n_waves, period))
    return [basis for basis in bases if len(basis.table)]


def _scores(fit: Fit) -> Array:
    """Return the derivative of each row's log likelihood along the index."""
    working = fit.working()
    return working.weights * working.residuals * fit.smooth.slopes[0]


def _promise(functions: Array, scores: Array) -> float:
    return float(np.sum((functions @ scores) ** 2) / (np.sum(functions**2 @ scores**2) + 1e-300))


def _find_pairs(
    fit: Fit, factor: Callable[[int], Basis | None], steering: Steering, passes_left: int
) -> tuple[list[Block], int]:
    """Return the new pairs that stand out among all, and the number screened."""
    sample, design = fit.sample, fit.sample.design
    present = {block.columns for block in design.blocks if block.kind == "pair"}
    if steering.pairs is not None or len(present) == steering.n_pairs:
        return [], 1
    # A straight or a monotone effect must be the whole of its column's.
    strengths = np.zeros(len(sample.values))
    np.add.at(strengths, [columns[0] for columns in design.columns], fit.variances[0])
    free = [
        j for j in np.argsort(-strengths).tolist() if j not in {*steering.linear, *steering.signs}
    ]
    found = map(factor, sorted(free[:MOST_PAIRED_COLUMNS]))
    if len(bases := [basis for basis in found if basis is not None and len(basis.table)]) < 2:
        return [], 1
    evidence = curves.pair_evidence(sample, bases, _scores(fit))
    new = [(a, b) for a, b in evidence if (bases[a].column, bases[b].column) not in present]
    new.sort(key=lambda pair: -round(evidence[pair], 6))
    wanted = (
        PAIRS_A_PASS
        if steering.n_pairs is None
        else -((len(present) - steering.n_pairs) // passes_left)
    )
    blocks = [
        curves.pair_block(sample, bases[a], bases[b]) for a, b in new[: max(wanted, PAIRS_A_PASS)]
    ]
    z = _evidence_beyond(fit, blocks)
    bar = np.sqrt(2 * np.log(len(evidence) + 1)) if steering.n_pairs is None else -np.inf
    return [blocks[place] for place in np.argsort(-z.round(6))[:wanted] if z[place] > bar], len(
        evidence
    )


def _evidence_beyond(fit: Fit, blocks: list[Block]) -> Array:
    """Score-test each block, allowing for what the present terms could absorb of it."""
    if not blocks or fit.posterior is None:
        return np.zeros(len(blocks))
    sample, working, scores = fit.sample, fit.working(), _scores(fit)
    matrix, information = sample.matrix(), working.weights * fit.smooth.slopes[0] ** 2
    reader = Reader(sample.values)
    functions = np.vstack([block.evaluate(reader) for block in blocks])
    functions -= (functions @ information / (information.sum() + 1e-100))[:, None]
    absorbed = fit.posterior.covariances(
        matrix @ (functions * (information / working.dispersion)).T
    )
    left, moments = functions - absorbed.T @ matrix, []
    for own in np.split(
        np.arange(len(functions)), np.cumsum([block.size for block in blocks])[:-1]
    ):
        seen = sample.group_sums(functions[own] * scores) @ sample.group_sums(left[own] * scores).T
        # Where a class is nearly certain, the residuals are too small to show their own variance.
        expected = (functions[own] * information) @ left[own].T * working.dispersion
        covariance = max(working.optimism * seen, expected, key=np.trace)
        moments.append(
            [
                np.sum((functions[own] @ scores) ** 2),
                covariance.trace(),
                np.sum(covariance * covariance.T),
            ]
        )
    return curves.normal_score(*np.transpose(moments))


def _find_steps(fit: Fit, bases: list[Basis]) -> list[Block]:
    sample, scores = fit.sample, _scores(fit)
    working = fit.working()
    information = working.dispersion * working.weights * fit.smooth.slopes[0] ** 2 + 1e-100
    found = [
        curves.find_step(sample, basis, scores, information)
        for basis in bases
        if len(basis.table) > 7
    ]
    bar = np.sqrt(2 * np.log(len(found) * curves.N_KNOTS + 1) * fit.design_effect)
    return [block for z, block in filter(None, found) if z > bar and block.size]


def _extended(fit: Fit, blocks: list[Block]) -> Fit:
    """Add blocks with no effect as yet, under a prior that lets each take a little."""
    sample = replace(fit.sample, design=fit.sample.design.extended(blocks))
    working = fit.working()
    width = (
        NEW_BLOCK_ROWS * working.dispersion / (working.weights @ fit.smooth.slopes[0] ** 2 + 1e-100)
    )
    directions = np.pad(fit.directions, ((0, sum(block.size for block in blocks)), (0, 0)))
    variances = np.pad(fit.variances, ((0, 0), (0, len(blocks))), constant_values=width)
    return replace(fit, sample=sample, directions=directions, variances=variances)
