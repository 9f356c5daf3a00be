"""An additive index term by term: contributions, importance and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from skstructest._numerics.statistics import two_values
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.inference.effects import EFFECT_ROWS, marginal_effects
from skstructest.regression.index.inference.features import list_features
from skstructest.regression.index.inference.sandwich import (
    Sandwich,
    fit_sandwich,
    standardised_coefficients,
)
from skstructest.regression.index.model import IndexModel, multinomial_inputs
from skstructest.regression.index.solver.starts import COLLINEAR
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.basis import Reader

# Users see as one term all that reads the same column, or the same two.
Columns = tuple[int, ...]
REMAINDER: Columns = ()


@record("term tests")
@dataclass(frozen=True, eq=False)
class TermTests:
    """One entry for each term; `IndexSummary` describes the fields."""

    terms: tuple[Columns, ...]
    importance: Array
    degrees_of_freedom: Array
    p_value: Array
    marginal_effect: Array
    marginal_effect_error: Array
    suffixes: tuple[str, ...]  # of the feature that has the marginal effect
    dof: float  # of Student's t


def list_terms(design: Design, n_columns: int) -> tuple[Columns, ...]:
    """Return each column, and then each pair."""
    return *((j,) for j in range(n_columns)), *(one for one in design.columns if len(one) > 1)


def membership(design: Design, terms: Sequence[Columns]) -> sparse.csr_array:
    """Return a row for each term, which marks its functions."""
    places = {term: place for place, term in enumerate(terms)}
    owners = np.array([places[one] for one in design.columns], dtype=int).repeat(design.sizes)
    marks = np.ones(len(owners)), (owners, np.arange(len(owners)))
    return sparse.csr_array(marks, (len(terms), len(owners)))


def importances(fit: Fit, terms: Sequence[Columns]) -> Array:
    """Return the standard deviation of each term's part in the indices, weighed by their slopes."""
    part, members = fit.sample.thin(EFFECT_ROWS), membership(fit.sample.design, terms)
    weights = [members.multiply(direction).tocsr() for direction in fit.directions.T]
    steepness, variances = fit.smooth.slopes**2 @ fit.sample.weights, np.zeros(1)
    for batch in part.batches:
        matrix, shares = part.matrix(batch), part.weights[batch] / part.size
        variances = variances + [(one @ matrix) ** 2 @ shares for one in weights]
    return np.sqrt(steepness / (steepness.sum() or 1) @ variances)


def contributions(model: IndexModel, terms: Sequence[Columns], X: Any, with_errors: bool) -> Array:
    """Return each term's part in each row's index and, if asked for, its standard error."""
    members, parts = membership(model.design, terms), []
    weights, factor = members.multiply(model.directions[:, 0]).tocsr(), model.error_factor
    blocks = [(own, factor[own] @ factor[own].T) for own in _functions(members) if with_errors]
    for values in model.batches(X, max(len(model.directions), X.shape[1])):
        matrix = model.design.matrix(Reader(values))
        part = [weights @ matrix]
        if with_errors:
            variances = [np.sum(block @ matrix[own] * matrix[own], axis=0) for own, block in blocks]
            part.append(np.sqrt(np.maximum(variances, 0)))
        parts.append(part)
    return np.concatenate(parts, axis=2).mT / model.lengths


def assess_terms(
    fits: Sequence[Fit], models: Sequence[IndexModel], levels: Sequence[tuple[Any, ...] | None]
) -> list[TermTests]:
    """Return the table of one additive model, or of each class in a multinomial one."""
    over_classes = fits[0].sample.over_classes
    sandwiches = over_classes(fit_sandwich, fits)
    effects, suffixes = _one_number_effects(fits, models, sandwiches, levels)
    return over_classes(partial(_table, suffixes), fits, models, sandwiches, effects)


def _table(
    suffixes: Array, fit: Fit, model: IndexModel, sandwich: Sandwich | None, effects: Array
) -> TermTests:
    terms = list_terms(fit.sample.design, len(suffixes))
    members, n_pairs = membership(fit.sample.design, terms), len(terms) - len(suffixes)
    effect, error = np.pad(effects, ((0, 0), (0, n_pairs)), constant_values=np.nan)
    return TermTests(
        terms,
        importances(fit, terms) / model.lengths[0],
        members @ (fit.posterior.dof if fit.posterior else np.zeros(members.shape[1])),
        _p_values(fit, terms, sandwich) if sandwich else np.full(len(terms), np.nan),
        effect,
        error,
        (*suffixes, *[""] * n_pairs),
        sandwich.dof if sandwich else 1.0,
    )


def _one_number_effects(
    fits: Sequence[Fit],
    models: Sequence[IndexModel],
    sandwiches: Sequence[Sandwich | None],
    levels: Sequence[tuple[Any, ...] | None],
) -> tuple[Array, Array]:
    """Return the effect, its error and its suffix for each straight or two-valued column."""
    sample, terms = fits[0].sample, [term for fit in fits for term in fit.sample.design.others]
    curved = {column for term in terms if not term.is_parametric for column in term.columns}
    straight = set(sample.design.linear.columns) - curved - set(sample.design.level_scores)
    features, switches = list_features(sample, levels)
    firsts = zip(*np.unique(features.columns, return_index=True), strict=True)
    wanted = {int(j): k for j, k in firsts if j in straight or two_values(sample.values[j])}
    effects, suffixes = (
        np.full((len(fits), 2, len(levels)), np.nan),
        np.full(len(levels), "", object),
    )
    if wanted and len(known := list(filter(None, sandwiches))) == len(fits):
        listed = [(column, switches[k]) for column, k in wanted.items()]
        found = marginal_effects(
            fits, known, listed, partial(multinomial_inputs, models) if fits[1:] else None
        )
        identified = known[0].identifies(features.contrasts[list(wanted.values())].toarray())
        effects[..., list(wanted)] = np.where(identified, found, np.nan)
        suffixes[list(wanted)] = [features.suffixes[k] for k in wanted.values()]
    return effects, suffixes


def _p_values(fit: Fit, terms: Sequence[Columns], sandwich: Sandwich) -> Array:
    """Test each term against zero. A pair's p-value allows for its choice among the candidates."""
    design, part = fit.sample.design, fit.sample.thin(EFFECT_ROWS)
    coefficients, gradients = standardised_coefficients(fit, sandwich)
    places, found = _functions(membership(design, terms)), np.full(len(terms), np.nan)
    products = [np.zeros((len(own), len(own))) for own in places]
    for matrix in map(part.matrix, part.batches):
        for total, own in zip(products, places, strict=True):
            total += (functions := matrix[own]) @ functions.T
    candidates = np.repeat([term.candidates for term in design.owners], design.sizes)
    for place, own in enumerate(places):
        # A full set of dummies has a direction that changes no row, and says nothing.
        strengths, axes = np.linalg.eigh(products[place])
        seen = axes[:, strengths > COLLINEAR * strengths.max(initial=0)].T
        rates = seen @ gradients[own]
        # A term that is truly zero has no bias from its own prior.
        factor = np.hstack(
            [rates @ sandwich.noise_factor, np.delete(rates @ sandwich.bias_factor, own, 1)]
        )
        if factor.any():
            estimates, scale = seen @ coefficients[own], rates @ sandwich.model_factor
            p_value = _quadratic_test(estimates, scale, factor, sandwich.dof)
            found[place] = -np.expm1(candidates[own].min() * np.log1p(-min(p_value, 1 - 1e-16)))
    return found


def _functions(members: sparse.csr_array) -> list[Array]:
    return np.split(members.indices, members.indptr[1:-1])


def _quadratic_test(estimates: Array, model_factor: Array, factor: Array, dof: float) -> float:
    """Test Wald's statistic under the model's covariance, against its law under the sandwich.

    Inverting the sandwich itself would trust the variances that a few rows make too small.
    """
    axes, deviations, _ = np.linalg.svd(model_factor, full_matrices=False)
    whitener = (axes / np.maximum(deviations, 1e-8 * deviations[0])).T
    statistic = np.sum((whitener @ estimates) ** 2)
    variances = np.linalg.svd(whitener @ factor, compute_uv=False) ** 2
    # A chi-squared law is matched in three moments (Pearson, 1959).
    first, second, third = (np.sum((variances / variances[0]) ** k) for k in (1, 2, 3))
    matched = second**3 / third**2
    ratio = 1 + (statistic / variances[0] - first) / np.sqrt(matched * second)
    return float(fdtrc(matched, dof, max(ratio, 0)))
