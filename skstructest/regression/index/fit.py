"""From a sample to the records that an estimator stores."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.family import allowed_losses
from skstructest.regression.index.finish import make_model
from skstructest.regression.index.inference import term_tests
from skstructest.regression.index.inference.features import Features, list_features
from skstructest.regression.index.inference.sandwich import fit_sandwich
from skstructest.regression.index.inference.summary import Effects, measure_effects
from skstructest.regression.index.link.lepski import Rule, lepski_shares
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.prepare import with_linear_design
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.additive import fit_terms, with_lepski_link
from skstructest.regression.index.solver.growth import Steering, without_trends
from skstructest.regression.index.solver.search import fit_indices
from skstructest.regression.index.solver.state import Fit

Levels = tuple[tuple[Any, ...] | None, ...]


@record("linear index")
@dataclass(frozen=True, eq=False)
class LinearIndex:
    """A model of one to three linear indices, and what is reported of it."""

    model: IndexModel
    features: Features
    importances: Array  # of the table's columns
    effects: Effects | None  # for one index

    @property
    def unit_directions(self) -> Array:
        """The directions in the units of the features, as rows of unit length."""
        directions = self.features.contrasts @ self.model.directions / self.model.lengths
        # Where no column varies, any direction will do.
        return directions.T if directions.any() else np.eye(*directions.T.shape)


@record("additive index")
@dataclass(frozen=True, eq=False)
class AdditiveIndex:
    """A model of an additive index, and what is reported of it."""

    model: IndexModel
    importances: Array
    tests: term_tests.TermTests


def fit_linear_index(
    rows: Sample,
    levels: Levels,
    loss: str,
    n_indices: range,
    rng: np.random.Generator,
    *,
    monotonic: bool = False,
    with_effects: bool = True,
    rule: Rule = lepski_shares,
) -> LinearIndex:
    """Fit directions and link. Another ``rule`` can choose among the ladder's bandwidths."""
    sample = with_linear_design(rows, levels)
    # A level's score leaves out the row's own y. If y is discrete, a free link could read y off it.
    scores = sample.design.reading(sample.design.level_scores)[0]
    if scores.varies and len(np.unique(sample.y)) < sample.counts.sum() / 10:
        monotonic, n_indices = n_indices[0] == 1, n_indices[:1]
    losses = allowed_losses(sample.y, sample.weights, loss)
    fit = fit_indices(sample, losses, n_indices, rng, monotonic=monotonic, rule=rule)
    features, switches = list_features(sample, levels)
    # The length of each direction in the units of the features, without overflow.
    lengths = np.hypot.reduce(np.abs(features.contrasts @ fit.directions), axis=0, initial=0)
    origins, lengths = features.origin @ fit.directions, np.where(lengths > 0, lengths, 1.0)
    model = replace(make_model(fit, monotonic=monotonic), origins=origins, lengths=lengths)
    effects = None
    if with_effects:
        sandwich = fit_sandwich(fit)
        effects = measure_effects(fit, features, switches, sandwich)
        if sandwich is not None:
            model = replace(model, error_factor=sandwich.noise_factor[-len(fit.directions) :])
    importances = term_tests.importances(fit, term_tests.list_terms(sample.design, len(levels)))
    return LinearIndex(model, features, importances, effects)


def fit_additive_indices(
    rows: list[Sample], levels: Levels, loss: str, link_function: str, steering: Steering
) -> list[AdditiveIndex]:
    """Fit one response or, given the rows once for each of many classes, a multinomial model."""
    samples = [with_linear_design(replace(one, signs=steering.signs), levels) for one in rows]
    samples = [without_trends(one, steering.periods) for one in samples]
    has_free_link = link_function == "auto"
    losses = allowed_losses(samples[0].y, samples[0].weights, loss, link_function)
    finish = partial(_as_model, has_free_link=has_free_link, is_multinomial=len(rows) > 1)
    fits, models = zip(
        *map(finish, *fit_terms(samples, losses, levels, steering, has_free_link)), strict=True
    )
    tables = term_tests.assess_terms(fits, models, levels)
    return [
        AdditiveIndex(model, _column_importances(table, model), table)
        for model, table in zip(models, tables, strict=True)
    ]


def _as_model(
    flexible: Fit, plain: Fit, has_free_link: bool, is_multinomial: bool
) -> tuple[Fit, IndexModel]:
    fit = with_lepski_link(flexible, plain, has_free_link)
    model = make_model(fit, monotonic=True, is_straight=not has_free_link)
    # The classes of a multinomial model keep the scale on which they were compared.
    values = plain.smooth.values if is_multinomial else model.link.value(fit.index)
    fit.sample.release()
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


def _column_importances(table: term_tests.TermTests, model: IndexModel) -> Array:
    """Share each pair's variance between its two columns."""
    variances = np.zeros(sum(len(term) == 1 for term in table.terms))
    for term, importance in zip(table.terms, table.importance * model.lengths, strict=True):
        variances[list(term)] += importance**2 / len(term)
    return np.sqrt(variances)
