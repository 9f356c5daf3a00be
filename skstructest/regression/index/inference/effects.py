"""Average marginal effects. Each errs with the link, the direction and the rows averaged over."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skstructest._numerics.statistics import two_values
from skstructest._typing import Array
from skstructest.regression.index.inference.sandwich import Sandwich
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.base import Switch
from skstructest.regression.index.terms.basis import Reader

# Effects are averaged over this many rows at most, which their errors allow for.
EFFECT_ROWS = 20_000
# With many features there are fewer, so that rows times features times functions stay near this.
EFFECT_WORK = 2e8
# A slope is read across at least this many standard deviations of the index, each way.
SLOPE_STEP = 0.05


def affordable(sample: Sample, n_features: int) -> Sample:
    """Keep the rows on which so many features can each be given a pass over the design."""
    width = sample.design.width
    return sample.thin(
        int(min(EFFECT_ROWS, max(EFFECT_WORK / (n_features * width + 1), 10 * width)))
    )


class Change(NamedTuple):
    """Two settings of some columns, and the distance between them in the feature's own units."""

    columns: list[int]
    low: Array
    high: Array
    distance: float


def marginal_effects(
    fits: Sequence[Fit],
    sandwiches: Sequence[Sandwich],
    features: Sequence[tuple[int, Switch | None]],
    link_inputs: Callable[[Array], Array] | None = None,
) -> Array:
    """Return the change in each fit's mean for a unit of each feature, and its standard error.

    ``link_inputs`` turns the fits' indices into those that their links read.
    """
    n_passes, results = len(features) * len(fits), np.empty((len(fits), 2, len(features)))
    averages = [
        _Averager(fit, affordable(fit.sample, n_passes), one)
        for fit, one in zip(fits, sandwiches, strict=True)
    ]
    dummies = factor_dummies(fits[0].sample)
    for number, (column, switch) in enumerate(features):
        change = feature_change(fits[0], averages[0].part.values, column, switch, dummies)
        inputs = np.array([one.indices_under(change) for one in averages])  # (fits, ends, rows)
        if link_inputs is not None:
            inputs = np.stack([link_inputs(inputs[:, end]) for end in (0, 1)], axis=1)
        # A row whose number is missing has no slope along it.
        counted = ~np.isnan(change.low[0])
        for k, average in enumerate(averages):
            results[k, :, number] = average.difference(inputs[k], counted)
        results[..., number] *= fits[0].loss.scale / change.distance
    return results


class _Averager:
    """Averages one fit's mean over rows in which some functions have been changed."""

    def __init__(self, fit: Fit, part: Sample, sandwich: Sandwich) -> None:
        self.fit, self.part, self.sandwich = fit, part, sandwich
        self.index, self.ends = part.index(fit.directions)[0], np.array([part.values] * 2)
        self.columns: list[int] = []

    def indices_under(self, change: Change) -> Array:
        """Undo the last change and make another. Return the index at both its ends."""
        self.ends[:, self.columns], self.columns = self.part.values[self.columns], change.columns
        self.ends[:, self.columns] = change.low, change.high
        self.design, self.places = self.part.design.reading(self.columns)
        self.readers, directions = list(map(Reader, self.ends)), self.fit.directions[self.places]
        rest = self.index - self.design.index(self.part.reader(), directions)
        return rest + np.vstack([self.design.index(one, directions) for one in self.readers])

    def difference(self, indices: Array, counted: Array) -> tuple[float, float]:
        """Return the mean difference between two settings, unshrunk, and its standard error."""
        shares, mean = self.part.weights * counted, self.fit.loss.mean
        shares /= shares.sum() or 1
        index, signed = indices.reshape(1, -1), np.r_[-shares, shares]
        values, slopes = self.fit.smooth.function(index)
        rates, changes = (
            signed * mean.derivative(values),
            np.subtract(*mean(values).reshape(2, -1)[::-1]),
        )
        by_link = self.sandwich.terms.at(index, values, slopes) @ rates
        pulls = (rates * slopes[0]).reshape(2, -1)
        by_direction = self.part.collect(pulls.sum(axis=0)[None])[0]
        by_direction[self.places] = np.add(*map(self.design.collect, self.readers, pulls[:, None]))
        gradient, effect = np.r_[by_link, by_direction], shares @ changes
        sampling = np.linalg.norm(self.part.group_sums(shares * (changes - effect)))
        error = np.hypot(self.sandwich.errors(gradient[None])[0], sampling)
        return effect + gradient @ self.sandwich.step, error


def factor_dummies(sample: Sample) -> dict[int, tuple[list[int], Array]]:
    """Map each two-valued number to the dummies of its factor, itself first, and their values."""
    found = {j: two_values(sample.values[j]) for j in sample.design.linear.columns}
    columns = np.array([j for j, ends in found.items() if ends], dtype=int)
    ends = np.reshape([found[j] for j in columns], (-1, 2))
    is_on = (sample.values[columns] == ends[:, 1:]).astype(np.float32)
    # Dummies that are never on together are levels of one factor.
    factors = [[k, *np.flatnonzero(row == 0)] for k, row in enumerate(is_on @ is_on.T)]
    return {columns[own[0]]: (columns[own].tolist(), ends[own]) for own in factors}


def feature_change(
    fit: Fit,
    values: Array,
    column: int,
    switch: Switch | None,
    dummies: dict[int, tuple[list[int], Array]],
) -> Change:
    """Return the two settings between which a feature's effect is measured, at some rows."""
    x, ones = values[[column]], np.ones((1, values.shape[1]))
    place = np.flatnonzero(fit.sample.design.linear.positions == column)
    line = fit.sample.design.linear.take(place)
    if switch is not None:
        # A number that is present keeps its own value, where it has one.
        low = np.where(np.isnan(x), line.centre, x) if line.size else switch.off * ones
        return Change([column], low, switch.on * ones, 1.0)
    if column in dummies:
        columns, ends = dummies[column]
        high = np.r_[ends[0, 1], ends[1:, 0]]
        return Change(columns, ends[:, :1] * ones, high[:, None] * ones, np.ptp(ends[0]))
    reach = max(fit.index_variances.reach[0], SLOPE_STEP)
    step = np.nan_to_num(line.scale[0], posinf=1) / max(abs(fit.directions[place[0], 0]) / reach, 1)
    return Change([column], x - step, x + step, 2 * step)
