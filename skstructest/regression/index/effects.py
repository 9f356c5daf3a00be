"""Average marginal effects. Each errs with the link, the direction and the rows averaged over."""

from collections.abc import Iterator

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.features import Features
from skstructest.regression.index.inference import Sandwich
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.state import Fit

# Effects are averaged over this many rows at most, which their errors allow for.
EFFECT_ROWS = 20_000
# With many features there are fewer, so that rows times features times functions stay near this.
EFFECT_WORK = 2e8
# The mean slope is read across at least this many standard deviations each way.
SLOPE_STEP = 0.05


def affordable(sample: Sample, n_features: int) -> Sample:
    """Keep the rows on which so many features can each be given a pass over the design."""
    width = sample.design.sizes.sum()
    return sample.thin(
        int(min(EFFECT_ROWS, max(EFFECT_WORK / (n_features * width + 1), 10 * width)))
    )


def marginal_effects(
    fit: Fit, sandwich: Sandwich, features: Features, wanted: Array
) -> tuple[Array, Array]:
    """Return the change in the mean for a unit of each wanted feature, and its standard error."""
    part, direction, terms = (
        affordable(fit.sample, len(wanted)),
        fit.directions[:, 0],
        sandwich.terms,
    )
    matrix, shares = part.design.matrix(part.values), part.weights / part.size
    index, reach = direction @ matrix, fit.index_variances.reach

    rises = terms.link.rises(reach)

    def predict(index: Array) -> tuple[Array, Array, Array]:
        """Return the means, their average's gradient in the link, and each one's pull on it."""
        values, slopes = terms.link.value(index[None]), terms.link.read(rises[0], index[None])[None]
        pulls = shares * fit.loss.slope(values)
        return (
            fit.loss.mean(values),
            terms.at(index[None], values, slopes) @ pulls,
            pulls * slopes[0],
        )

    def average(changes: Array) -> tuple[float, float]:
        mean = shares @ changes
        return float(mean), float(np.linalg.norm(part.group_sums(shares * (changes - mean))))

    # A number's mean slope is its coefficient times the link's.
    step = max(reach[0], SLOPE_STEP)
    pairs = zip(predict(index + step), predict(index - step), strict=True)
    changes, by_link, pulls = ((high - low) / (2 * step) for high, low in pairs)
    slope, sampling = average(changes)
    units = np.where(features.spreads > 0, features.spreads, 1)[wanted]
    contrasts = features.contrasts[wanted].toarray() * units[:, None]
    coefficients = contrasts @ direction
    effects, samplings = coefficients * slope, np.abs(coefficients) * sampling
    gradients = np.outer(coefficients, np.r_[by_link, matrix @ pulls])
    gradients[:, len(by_link) :] += slope * contrasts

    baseline = None
    for row, span, low, high in _switches(fit, features, contrasts):
        if baseline is None or not np.array_equal(span, baseline):
            baseline, rest = span, index - direction[span] @ matrix[span]
            off = predict(rest + direction[span] @ low)
        on = predict(rest + direction[span] @ high)
        gap = np.abs(high - low).max() / np.abs(contrasts[row]).max()
        by_direction = matrix @ (on[2] - off[2])
        by_direction[span] = on[2].sum() * high - off[2].sum() * low
        effects[row], samplings[row] = average((on[0] - off[0]) / gap)
        gradients[row] = np.r_[on[1] - off[1], by_direction] / gap
    effects, factor = sandwich.estimate(effects, gradients)
    errors = np.hypot(np.linalg.norm(factor, axis=1), samplings)
    return effects * (fit.loss.scale / units), errors * (fit.loss.scale / units)


def _switches(
    fit: Fit, features: Features, contrasts: Array
) -> Iterator[tuple[int, Array, Array, Array]]:
    """Yield each two-valued feature, the functions that it sets, and their values off and on."""
    design, values = fit.sample.design, fit.sample.values
    owners = np.abs(contrasts).argmax(axis=1)
    for block, span in design.spans():
        for row in np.flatnonzero((span.start <= owners) & (owners < span.stop)).tolist():
            places, table = np.arange(span.start, span.stop), block.bases[0].table
            moves = table - features.origin[span, None]
            yield (
                row,
                places,
                features.origin[span],
                table[:, (contrasts[row, span] @ moves).argmax()],
            )

    dummies = [
        place for place, column in enumerate(design.linear) if _has_two_values(values[column])
    ]
    columns = values[design.linear[dummies]]
    ends = np.array([columns.min(axis=1), columns.max(axis=1)])
    is_on = (columns == ends[1][:, None]).astype(np.float32)
    # Dummies that are never on together are levels of one factor, and two cannot be on at once.
    rivals = (is_on @ is_on.T == 0) | np.eye(len(dummies), dtype=bool)
    low, high = (ends - design.centre[dummies]) / design.scale[dummies]
    for number, (place, group) in enumerate(zip(dummies, rivals, strict=True)):
        for row in np.flatnonzero((owners == place) & (contrasts[:, place] != 0)).tolist():
            on = np.where(np.arange(len(dummies)) == number, high, low)
            yield row, np.array(dummies)[group], low[group], on[group]


def _has_two_values(x: Array) -> bool:
    if len(np.unique(x[:100])) > 2:
        return False
    low, high = x.min(), x.max()
    return bool(low < high and np.all((x == low) | (x == high)))
