"""Add curves, pairs and steps to an additive index, and take away those that come to nothing."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver import screening
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.base import Term
from skstructest.regression.index.terms.basis import Basis, Reader
from skstructest.regression.index.terms.calendar import YEAR_DAYS, Holidays
from skstructest.regression.index.terms.curve import N_KNOTS, Curve, waves
from skstructest.regression.index.terms.pair import Pair, pair_basis
from skstructest.regression.index.terms.step import SLOW_WAVES, Cuts

# Waves in a curve: this power of the rows, or its share of this many in all, within limits.
WAVES_POWER, MOST_WAVES, WAVES = 0.4, 400, (8, 24)
# Each step costs the square of the functions. Past these numbers, the most promising are kept.
MOST_CURVES, MOST_PAIRED_COLUMNS, PAIRS_A_PASS = 40, 60, 8
# A new term starts with a prior variance of this many squared standard errors.
NEW_TERM_VARIANCE = 10.0
# A term that a search found is dropped if the prior leaves it fewer degrees of freedom than this.
LEAST_DOF = 0.3
# Rows enough to show how straight an effect is.
TAPER_ROWS = 2_000


@dataclass(frozen=True)
class Steering:
    """What the user has said of the terms, by the columns' positions."""

    pairs: tuple[tuple[int, int], ...] | None  # None leaves them to the data
    n_pairs: int | None
    linear: frozenset[int]
    signs: dict[int, int]
    periods: dict[int, float]
    remainder: bool | None  # None leaves it to the data


def without_trends(sample: Sample, periods: dict[int, float]) -> Sample:
    """Take the line from each column with joined ends."""
    linear = sample.design.linear
    scale = np.where(np.isin(linear.positions, list(periods)), np.inf, linear.scale)
    return replace(sample, design=replace(sample.design, linear=replace(linear, scale=scale)))


@dataclass
class Grower:
    """Proposes terms for fits on one set of rows. Fits that want the same term share it."""

    sample: Sample
    levels: Sequence[Sized | None]
    steering: Steering
    _cuts: dict[Basis, Cuts] = field(default_factory=dict)
    _pair_bases: dict[int, Basis | None] = field(default_factory=dict)

    def first_terms(self, fit: Fit) -> list[Term]:
        """Return a curve for each number with several values, and the pairs that the user named."""
        sample, curves = self.sample, self._curves
        if len(curves) > MOST_CURVES:
            promises = [
                np.inf if one.basis.period else screening.promise(fit, one.basis) for one in curves
            ]
            curves = [curves[k] for k in np.sort(np.argsort(promises)[-MOST_CURVES:])]
        named = [self._bases(pair) for pair in self.steering.pairs or ()]
        pairs = [Pair.of(sample.values, sample.weights, *one) for one in named if len(one) == 2]
        return [*(curve for curve in curves if curve.size), *pairs]

    def strongest_pairs(self, fit: Fit, count: int) -> list[Term]:
        """Return that many new pairs, whatever their evidence."""
        pairs = self._pairs(fit, max(count, PAIRS_A_PASS))
        return [pairs[k] for k in np.argsort(-screening.z_values(fit, pairs).round(6))[:count]]

    def called_for(self, fit: Fit) -> list[Term]:
        """Return the new pairs, steps and holidays that stand out among all their candidates."""
        sample, is_open = fit.sample, self.steering.pairs is None and self.steering.n_pairs is None
        scores, information = screening.scores_and_information(fit.working)
        curves = [term.basis for term in sample.design.others if isinstance(term, Curve)]
        for curve in set(curves) - set(self._cuts):
            self._cuts[curve] = Cuts.of(curve, sample.values)
        rows = sample.reader(), sample.weights, scores, information * fit.working.dispersion
        steps = [self._cuts[one].likeliest(*rows) for one in curves if len(one.table) >= SLOW_WAVES]
        terms = self._pairs(fit, PAIRS_A_PASS) if is_open else []
        terms += [replace(one, candidates=len(steps) * N_KNOTS // 2) for one in steps if one.size]
        bars = np.sqrt(2 * np.log([term.candidates + 1 for term in terms]))
        terms = [terms[k] for k in np.flatnonzero(screening.z_values(fit, terms) > bars)]
        years = [one.column for one in curves if one.period == YEAR_DAYS]
        holidays = [Holidays.likeliest(column, sample, *rows[2:]) for column in years]
        return [*terms, *(one for one in holidays if one.size)]

    @cached_property
    def _curves(self) -> list[Curve]:
        sample, steering, numbers = self.sample, self.steering, self.sample.design.linear.columns
        count = min(sample.size**WAVES_POWER, MOST_WAVES / max(len(numbers), 1))
        count, curves = 2 * round(np.clip(count, *WAVES) / 2), []
        for column in sorted(set(numbers) - steering.linear - set(sample.design.level_scores)):
            x, period = sample.values[column], steering.periods.get(column)
            if len(np.unique(x[~np.isnan(x)])) > (1 if period else 2):
                curves.append(Curve(waves(sample.values, sample.weights, column, count, period)))
        return curves

    def _pairs(self, fit: Fit, count: int) -> list[Term]:
        design, strengths = fit.sample.design, np.zeros(len(self.levels))
        np.add.at(strengths, [columns[0] for columns in design.columns], fit.variances[0])
        # A straight or a monotone effect must be the whole of its column's.
        barred = {*self.steering.linear, *self.steering.signs}
        free = [j for j in np.argsort(-strengths).tolist() if j not in barred]
        if len(bases := self._bases(sorted(free[:MOST_PAIRED_COLUMNS]))) < 2:
            return []
        ranked, present = screening.ranked_pairs(fit, bases), set(design.columns)
        new = [pair for pair in ranked if (pair[0].column, pair[1].column) not in present][:count]
        rows = self.sample.values, self.sample.weights
        return [replace(Pair.of(*rows, *pair), candidates=len(ranked)) for pair in new]

    def _bases(self, columns: Sequence[int]) -> list[Basis]:
        rows, periods = (self.sample.values, self.sample.weights), self.steering.periods
        for j in set(columns) - set(self._pair_bases):
            n_levels = (
                None if j in self.sample.design.linear.positions else len(self.levels[j] or ())
            )
            self._pair_bases[j] = pair_basis(*rows, j, n_levels, periods.get(j))
        return [basis for j in columns if (basis := self._pair_bases[j])]


def extended(fit: Fit, terms: Sequence[Term]) -> Fit:
    """Add terms with no effect as yet, under a prior that lets each take a little."""
    information = screening.scores_and_information(fit.working)[1].sum() / fit.working.dispersion
    variance = NEW_TERM_VARIANCE / (information + 1e-100)
    return replace(
        fit,
        sample=replace(fit.sample, design=fit.sample.design.extended(terms)),
        directions=np.pad(fit.directions, ((0, sum(term.size for term in terms)), (0, 0))),
        variances=np.pad(fit.variances, ((0, 0), (0, len(terms))), constant_values=variance),
        posterior=None,
    )


def pruned(fit: Fit, plain: Fit) -> Fit:
    """Drop the terms, beyond the plain fit's, that the prior has silenced."""
    design, sizes = fit.sample.design, fit.sample.design.sizes
    if fit.posterior is None:
        return fit
    kept = np.add.reduceat(fit.posterior.dof, sizes.cumsum() - sizes) > LEAST_DOF
    kept[: plain.variances.size] = True
    if kept.all():
        return fit
    others = tuple(design.others[k] for k in np.flatnonzero(kept[design.linear.size :]))
    sample = replace(fit.sample, design=replace(design, others=others))
    directions, variances = fit.directions[kept.repeat(sizes)], fit.variances[:, kept]
    index = sample.index(directions) + fit.offset
    fit = replace(fit, sample=sample, directions=directions, variances=variances, posterior=None)
    return replace(fit, index=index, smooth=fit.smooth.at(index))


def tapered(fit: Fit, sample: Sample, straight: frozenset[int]) -> Fit:
    """Let each line leave its column's range only as far as the column's whole effect follows it.

    A line can be much steeper than the effect, since curves and pairs cancel it among the rows.
    """
    part, design, tapers = fit.sample.thin(TAPER_ROWS), fit.sample.design, {}
    reader = Reader(part.values)
    bent = {j for term in design.others if not term.is_parametric for j in term.columns}
    # A column whose ends join has no line.
    lines = design.linear.positions[np.isfinite(design.linear.scale)].tolist()
    for column in sorted(bent.intersection(lines) - straight):
        own, places = design.reading([column])
        parts = fit.directions[places] * own.matrix(reader)
        products = np.cov([parts[0], parts.sum(axis=0)], aweights=part.weights, ddof=0)
        slopes = products[0, 1] / (products.diagonal() + 1e-100)
        # The effect's own slope, as a share of the line's, times the share that this explains.
        share = float(slopes[0].clip(0, 1) * slopes.prod())
        x = sample.values[column]
        tapers[column] = float(np.fmin.reduce(x)), float(np.fmax.reduce(x)), share
    design = replace(design, linear=replace(design.linear, tapers=tapers))
    return replace(fit, sample=replace(fit.sample, design=design))
