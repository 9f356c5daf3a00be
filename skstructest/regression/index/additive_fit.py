"""From a sample to the records that an additive estimator stores."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.family import allowed_losses
from skstructest.regression.index.finish import make_model
from skstructest.regression.index.fit import Levels
from skstructest.regression.index.inference import term_tests
from skstructest.regression.index.losses import LogLoss
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.prepare import with_linear_design
from skstructest.regression.index.remainder.confounding import effect_shifts, shifted
from skstructest.regression.index.remainder.fit import fit_remainder
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.remainder.report import RemainderFit, in_units_of
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.additive import fit_terms, with_lepski_link
from skstructest.regression.index.solver.growth import Steering, without_trends
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.with_law import with_law


@record("additive index")
@dataclass(frozen=True, eq=False)
class AdditiveIndex:
    """A model of an additive index, and what is reported of it."""

    model: IndexModel
    importances: Array
    tests: term_tests.TermTests
    remainder_share: float = 0.0


def fit_additive_indices(
    rows: list[Sample], levels: Levels, loss: str, link_function: str, steering: Steering
) -> tuple[list[AdditiveIndex], Remainder | None]:
    """Fit one response or, given the rows once for each of many classes, a multinomial model."""
    samples = _with_designs(rows, levels, steering)
    has_free_link = link_function == "auto"
    losses = allowed_losses(samples[0].y, samples[0].weights, loss, link_function)
    finish = partial(_as_model, has_free_link=has_free_link, is_multinomial=len(rows) > 1)
    flexible, plains = fit_terms(samples, losses, levels, steering, has_free_link)
    fits, models = zip(*flexible[0].sample.over_classes(finish, flexible, plains), strict=True)
    tables = term_tests.assess_terms(fits, models, levels)
    readable = [
        AdditiveIndex(model, _column_importances(table, model), table)
        for model, table in zip(models, tables, strict=True)
    ]
    results, remainder = readable, None
    if steering.remainder is not False:
        # A softmax compares the classes' scores, before each is given a link of its own.
        bases = flexible if len(rows) > 1 else list(fits)
        importances = np.linalg.norm([one.importances for one in readable], axis=0)
        if found := fit_remainder(bases, importances, levels, steering):
            remainder, parts = found
            fits, results = _with_remainder(
                readable, fits[0], remainder, parts, levels, has_free_link
            )
    if loss != LogLoss.name:  # only classifiers ask for it by name
        model = with_law(results[0].model, fits[0], rows[0], is_straight=not has_free_link)
        results = [replace(results[0], model=model)]
    return results, remainder


def _with_designs(rows: list[Sample], levels: Levels, steering: Steering) -> list[Sample]:
    """Lay out the lines. Classes share them, unless each gives some levels scores of its own."""

    def laid_out(one: Sample) -> Sample:
        sample = with_linear_design(replace(one, signs=steering.signs), levels)
        return without_trends(sample, steering.periods)

    first = laid_out(rows[0])
    if not (rows[1:] and first.design.level_scores):
        return [replace(first, y=one.y) for one in rows]
    # Every class would keep functions of its own.
    return [replace(one, kept=None) for one in (first, *map(laid_out, rows[1:]))]


def _with_remainder(
    readable: list[AdditiveIndex],
    readable_fit: Fit,
    remainder: Remainder,
    parts: list[RemainderFit],
    levels: Levels,
    has_free_link: bool,
) -> tuple[tuple[Fit, ...], list[AdditiveIndex]]:
    """Finish the fits that end in a remainder, and report them in the readable models' terms."""
    finish = partial(_as_model, has_free_link=has_free_link, is_multinomial=len(parts) > 1)
    fits, joined = [part.fit for part in parts], []
    finished = readable_fit.sample.over_classes(finish, fits, fits)
    for own, part, (fit, model) in zip(readable, parts, finished, strict=True):
        if has_free_link and len(parts) == 1:  # otherwise the link sets the units
            model = in_units_of(own.model, model)
        joined.append(part.with_errors(own.model, fit, model, remainder.unexplained))
    models, results = [own.model for own in readable], []
    shifts = effect_shifts(models, joined, remainder, readable_fit, levels)
    for own, model, part, shift in zip(readable, joined, parts, shifts, strict=True):
        tests = part.listed_in(shifted(own.tests, shift), model)
        importances = _column_importances(tests, model, remainder)
        results.append(AdditiveIndex(model, importances, tests, part.share))
    return tuple(fit for fit, _ in finished), results


def _as_model(
    flexible: Fit, plain: Fit, has_free_link: bool, is_multinomial: bool
) -> tuple[Fit, IndexModel]:
    fit = with_lepski_link(flexible, plain, has_free_link)
    model = make_model(fit, monotonic=True, is_straight=not has_free_link)
    # The classes of a multinomial model keep the scale on which they were compared.
    values = plain.smooth.values if is_multinomial else model.link.value(fit.index)
    return replace(fit), _on_nearest_line(model, fit, values)  # a copy, without cached arrays


def _on_nearest_line(model: IndexModel, fit: Fit, values: Array) -> IndexModel:
    """Show users the index as the line that comes nearest to the link's values."""
    shares, index = fit.sample.weights / fit.sample.size, fit.index[0]
    values = fit.loss.mean.reported(values, fit.loss.offset, fit.loss.scale)
    centre, level = shares @ index, shares @ values
    slope = shares @ ((index - centre) * (values - level)) / (shares @ (index - centre) ** 2 or 1)
    # A slope that is lost in the rounding of the level would put the origin out of reach.
    length = 1 / max(slope, 1e-9 * abs(level)) if slope > 0 else 1.0
    return replace(model, origins=np.array([centre - level * length]), lengths=np.array([length]))


def _column_importances(
    table: term_tests.TermTests, model: IndexModel, remainder: Remainder | None = None
) -> Array:
    """Share each pair's variance between its two columns, and the remainder's among its own."""
    variances = np.zeros(sum(len(term) == 1 for term in table.terms))
    for term, importance in zip(table.terms, table.importance * model.lengths, strict=True):
        if remainder and term == term_tests.REMAINDER:
            variances += importance**2 * remainder.column_shares
        else:
            variances[list(term)] += importance**2 / len(term)
    return np.sqrt(variances)
