"""From a sample to the record that an estimator of linear indices stores."""

from dataclasses import dataclass, replace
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
from skstructest.regression.index.losses import LogLoss
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.prepare import with_linear_design
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.search import fit_indices
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.with_law import with_law

Levels = tuple[tuple[Any, ...] | None, ...]

# A response counts as discrete if it has this many rows for each of its values.
ROWS_PER_VALUE = 10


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
    losses = allowed_losses(sample.y, sample.weights, loss)
    fit = fit_indices(sample, losses, n_indices, rng, monotonic=monotonic, rule=rule)
    if _could_read_y(fit) and len(n_indices) > 1:
        fit = fit_indices(sample, losses, n_indices[:1], rng, monotonic=monotonic, rule=rule)
    if _could_read_y(fit) and n_indices[0] == 1 and not monotonic:
        monotonic = True
        fit = fit_indices(sample, losses, n_indices[:1], rng, monotonic=True, rule=rule)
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
    if loss != LogLoss.name:  # only classifiers ask for it by name
        model = with_law(model, fit, rows)
    importances = term_tests.importances(fit, term_tests.list_terms(sample.design, len(levels)))
    return LinearIndex(model, features, importances, effects)


def _could_read_y(fit: Fit) -> bool:
    """Tell whether the indices mostly hold a level's score, while y is discrete.

    A score leaves out the row's own y, so it takes one value for each y at a level. Unless other
    columns blur those, a free link could read y off them.
    """
    sample, columns = fit.sample, list(fit.sample.design.level_scores)
    if not columns or len(np.unique(sample.y)) >= sample.counts.sum() / ROWS_PER_VALUE:
        return False
    scores, index = (one.T - one.mean(axis=1) for one in (sample.values[columns], fit.index))
    held = index @ np.linalg.lstsq(index, scores)[0]
    return bool(np.any(held.var(axis=0) > scores.var(axis=0) / 2))
