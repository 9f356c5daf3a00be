"""A single-index model feature by feature: coefficients, marginal effects and lack of fit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc

from skstructest._typing import Array
from skstructest.regression.index.effects import marginal_effects
from skstructest.regression.index.intervals import Uncertainty
from skstructest.regression.index.model import FittedModel
from skstructest.regression.index.refine import Refined
from skstructest.regression.index.sample import Sample, Units, spaced_rows
from skstructest.regression.index.sketch import series

# The test of fit reads this many rows at most, and needs this many for each column.
MISFIT_ROWS, MISFIT_ROWS_PER_COLUMN = 20_000, 4
# A feature is flagged at this level, shared among all features...
MISFIT_LEVEL = 0.01
# ...if it also explains this share of the residual variance, which large samples need.
MISFIT_SHARE = 0.005


@dataclass(frozen=True)
class Effects:
    """One entry for each feature; `IndexSummary` describes the fields."""

    coefficient: Array
    coefficient_error: Array
    z_value: Array
    marginal_effect: Array
    marginal_effect_error: Array
    identified: Array
    misfit_share: Array
    misfit_p_value: Array
    misfit: Array


class IndexSummary(dict[str, Array]):
    """A table with a row for each feature: print it, or pass it to `pandas.DataFrame`.

    It is a dictionary of these columns.

    ``feature``
        The column's name.
    ``coefficient``, ``coefficient_error``, ``z_value``
        The standardised coefficient, its standard error, and their ratio. They are free of
        units, and under a straight link they are those of least squares on standardised data.
    ``marginal_effect``, ``marginal_effect_error``
        The slope of the prediction along the feature, averaged over the training rows, in
        units of y per unit of the feature; and its standard error. For a feature with two values
        it is the mean change in the prediction from the lower to the higher, over the gap
        between them: for a dummy, the difference between 1 and 0. Dummies that are never on
        together count as levels of one factor, and each is compared with all of them off.
    ``identified``
        False for a column that is constant or a combination of others, such as a full set of
        one-hot columns. Its coefficient is then one choice among many, and its errors are NaN.
    ``misfit_share``, ``misfit_p_value``, ``misfit``
        The share of the residual variance that a curve in this feature and its product with
        the index explain, the p-value of that, and whether it shows that one index is not enough.
    """

    def __repr__(self) -> str:
        headings = {
            "coefficient": "coefficient",
            "coefficient_error": "s.e.",
            "z_value": "z",
            "marginal_effect": "marginal effect",
            "marginal_effect_error": "s.e.",
        }
        columns = [[title, *(f"{x:.3g}" for x in self[key])] for key, title in headings.items()]
        columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        names = ["feature", *self["feature"]]
        names = [name.ljust(max(map(len, names))) for name in names]
        notes = [""]
        for known, misfit in zip(self["identified"], self["misfit"], strict=True):
            marks = {"not identified": not known, "one index is not enough": misfit}
            notes.append("; ".join(note for note, applies in marks.items() if applies))
        lines = zip(names, *columns, notes, strict=True)
        return "\n".join("  ".join(line).rstrip() for line in lines)


def summarise(effects: Effects, names: Sequence[str]) -> IndexSummary:
    """Copy the effects into a table with feature names."""
    return IndexSummary(feature=np.array(names, dtype=object), **asdict(effects))


def measure_effects(
    X: Array,
    sample: Sample,
    units: Units,
    refined: Refined,
    model: FittedModel,
    uncertainty: Uncertainty,
) -> Effects:
    """Scale the direction by the spread of the fit, and add marginal effects and a test of fit."""
    fit, shares = refined.fit, sample.weights / sample.size
    centred = fit.fitted - shares @ fit.fitted
    signal = np.sqrt(shares @ centred**2) + 1e-30
    signal_error = np.linalg.norm(shares * centred * fit.held_out) / signal
    direction = model.directions[:, 0] * units.spread
    errors = np.linalg.norm(uncertainty.direction_factor * units.spread[:, None], axis=1)
    coefficient, error = signal * direction, np.hypot(signal * errors, signal_error * direction)

    effect, effect_error = marginal_effects(X, sample, units, refined, model)
    error[~units.identified] = effect_error[~units.identified] = np.nan
    per_unit = model.scale / np.where(units.spread > 0, units.spread, np.inf)

    share, p_value = _misfit(X, sample, units, refined)
    return Effects(
        coefficient=coefficient,
        coefficient_error=error,
        z_value=coefficient / np.where(error > 0, error, np.nan),
        marginal_effect=per_unit * effect,
        marginal_effect_error=per_unit * effect_error,
        identified=units.identified,
        misfit_share=share,
        misfit_p_value=p_value,
        misfit=(p_value < MISFIT_LEVEL / len(p_value)) & (share > MISFIT_SHARE),
    )


def _misfit(X: Array, sample: Sample, units: Units, refined: Refined) -> tuple[Array, Array]:
    """Score-test the residuals against terms in each feature, allowing for unequal noise."""
    shares, p_values = np.full((2, X.shape[1]), np.nan)
    if sample.size < MISFIT_ROWS_PER_COLUMN * (sample.columns.shape[1] + 10):
        return shares, p_values
    rows = spaced_rows(len(sample.response), MISFIT_ROWS)
    columns, roots = sample.columns[rows], np.sqrt(sample.weights[rows])
    index = columns @ refined.directions
    # What a change of link or direction could explain is no evidence against the model.
    explained = np.vstack([series(index)[:16], (refined.fit.link.slope(index) * columns).T])
    basis = orth((explained * roots).T, rcond=1e-9)
    residuals = roots * (sample.response[rows] - refined.fit.fitted[rows])
    residuals -= basis @ (residuals @ basis)
    # The floor keeps an exact fit from being accused of its rounding errors.
    squares = residuals**2 / np.maximum(1 - np.sum(basis**2, axis=1), 0.1) + 1e-8

    for feature in np.flatnonzero(units.spread):
        values = (X[units.rows[rows], feature] - units.centre[feature]) / units.spread[feature]
        values = values / np.sqrt(1 + values**2 / 9)  # so that no one row carries the test
        terms = roots * np.array([values, values**2, values**3, values * index[:, 0]])
        terms /= np.linalg.norm(terms, axis=1, keepdims=True) + 1e-30
        _, strengths, tests = np.linalg.svd(terms - terms @ basis @ basis.T, full_matrices=False)
        tests = tests[strengths > 1e-3]
        scores = tests @ residuals
        statistic = scores @ np.linalg.solve((tests * squares) @ tests.T, scores)
        shares[feature] = scores @ scores / squares.sum()
        p_values[feature] = chdtrc(len(tests), statistic) if len(tests) else 1.0
    return shares, p_values
