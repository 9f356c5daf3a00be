"""A single-index model feature by feature: coefficients, marginal effects and lack of fit."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, stdtr, stdtrit

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.inference.effects import affordable, marginal_effects
from skstructest.regression.index.inference.features import Features
from skstructest.regression.index.inference.sandwich import (
    Sandwich,
    spread,
    standardised_coefficients,
)
from skstructest.regression.index.link.series import series
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.base import Switch

# A feature is flagged at this level, shared among all features...
MISFIT_LEVEL = 0.01
# ...if it also explains this share of the residual variance, which large samples need.
MISFIT_SHARE = 0.005


@record("effects")
@dataclass(frozen=True, eq=False)
class Effects:
    """One entry for each feature; `IndexSummary` describes the fields."""

    coefficient: Array
    coefficient_error: Array
    marginal_effect: Array
    marginal_effect_error: Array
    identified: Array
    misfit_share: Array
    misfit_p_value: Array
    misfit: Array
    dof: float  # of Student's t

    def columns(self, coverage: float) -> dict[str, Array]:
        """Return the columns of a summary."""
        z = self.coefficient / np.where(self.coefficient_error > 0, self.coefficient_error, np.nan)
        return {
            **limits("coefficient", self.coefficient, self.coefficient_error, self.dof, coverage),
            "z_value": z,
            "p_value": 2 * stdtr(self.dof, -np.abs(z)),
            **limits(
                "marginal_effect",
                self.marginal_effect,
                self.marginal_effect_error,
                self.dof,
                coverage,
            ),
            **{
                name: getattr(self, name).copy()
                for name in ("identified", "misfit_share", "misfit_p_value", "misfit")
            },
        }


def limits(
    name: str, values: Array, errors: Array, dof: float, coverage: float
) -> dict[str, Array]:
    """Return an estimate, its standard error and its confidence limits as named columns."""
    reach = stdtrit(dof, (1 + coverage) / 2) * errors
    columns = {
        "": values.copy(),
        "_error": errors.copy(),
        "_lower": values - reach,
        "_upper": values + reach,
    }
    return {name + suffix: column for suffix, column in columns.items()}


def measure_effects(
    fit: Fit, features: Features, switches: list[Switch | None], sandwich: Sandwich | None
) -> Effects:
    """Report each feature without shrinkage or, if the rows are too few, without errors."""
    size = len(features.columns)
    unknown, nothing = np.full(size, np.nan), np.zeros(size, dtype=bool)
    standardising = features.contrasts.multiply(features.spreads[:, None]).tocsr()
    if sandwich is None:
        shares, values = fit.sample.weights / fit.sample.size, fit.smooth.values
        signal, total = spread(fit.sample, fit.loss.mean(values)), spread(fit.sample, fit.response)
        coefficients = standardising @ fit.directions[:, 0] * (signal / total)
        slope = fit.loss.scale * (
            shares @ (fit.loss.mean.derivative(values) * fit.smooth.slopes[0])
        )
        effects = features.contrasts @ fit.directions[:, 0] * slope
        return Effects(
            coefficients, unknown, effects, unknown, nothing, unknown, unknown, nothing, 1.0
        )
    coefficients, gradients = standardised_coefficients(fit, sandwich)
    listed = list(zip(features.columns.tolist(), switches, strict=True))
    effects, errors = marginal_effects([fit], [sandwich], listed)[0]
    identified = sandwich.identifies(standardising.toarray())
    share, p_value = _misfit(fit, standardising.toarray())
    return Effects(
        standardising @ coefficients,
        np.where(identified, sandwich.errors(standardising @ gradients), np.nan),
        effects,
        np.where(identified, errors, np.nan),
        identified,
        share,
        p_value,
        (p_value < MISFIT_LEVEL / max(size, 1)) & (share > MISFIT_SHARE),
        sandwich.dof,
    )


def _misfit(fit: Fit, contrasts: Array) -> tuple[Array, Array]:
    """Score-test the residuals against a cubic in each feature and its product with the index."""
    shares, p_values = np.full((2, len(contrasts)), np.nan)
    part = affordable(fit.sample, len(contrasts))
    if len(part.y) < 4 * (contrasts.shape[1] + 10) or fit.smooth.link is None:
        return shares, p_values
    matrix = part.matrix()
    index = fit.directions.T @ matrix
    smooth = fit.smooth.at(index)
    residuals, precisions = fit.loss.linearise(
        (part.y - fit.loss.offset) / fit.loss.scale, smooth.values
    )
    roots = np.sqrt(part.weights * precisions)
    # What a change of link or direction could explain is no evidence against the model.
    explained = np.vstack([series(index)[0][:16], smooth.slopes * matrix]) * roots
    basis = orth(
        (explained / (np.linalg.norm(explained, axis=1, keepdims=True) + 1e-100)).T, rcond=1e-7
    )
    residuals = roots * residuals
    residuals -= basis @ (residuals @ basis)
    # The floor keeps an exact fit from being accused of its rounding errors.
    errors = np.abs(residuals) / np.sqrt(np.maximum(1 - np.sum(basis**2, axis=1), 0.1)) + 1e-4
    for feature in np.flatnonzero(contrasts.any(axis=1)):
        values = matrix[contrasts[feature].argmax()]
        values = values / np.sqrt(1 + values**2 / 9)  # so that no one row carries the test
        terms = roots * np.array([values, values**2, values**2 * values, values * index[0]])
        terms /= np.linalg.norm(terms, axis=1, keepdims=True) + 1e-30
        terms -= terms @ basis @ basis.T
        strengths, axes = np.linalg.eigh(terms @ terms.T)
        tests = (axes / np.sqrt(strengths.clip(1e-6))).T[strengths > 1e-6] @ terms
        scores, parts = tests @ residuals, part.group_sums(tests * np.copysign(errors, residuals))
        shares[feature] = scores @ scores / (errors @ errors)
        statistic = scores @ np.linalg.lstsq(parts @ parts.T, scores)[0]
        p_values[feature] = chdtrc(len(tests), statistic) if len(tests) else 1.0
    return shares, p_values
