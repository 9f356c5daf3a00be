"""How far rows share their residuals, within the user's groups or wherever a number is tied."""

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.sample import Sample

# Ties must agree by this many standard errors more than chance would make them.
CHANCE = 2.0


def group_effect(sample: Sample, scores: Array) -> float:
    """Return how many times noisier the groups make a sum of the rows' scores."""
    apart = scores**2 @ (1 / sample.counts)
    return max(float(np.sum(sample.group_sums(scores) ** 2) / (apart + 1e-300)), 1.0)


def clustering(sample: Sample, scores: Array) -> float:
    """Return that design effect for the groups or, if it is larger, for the ties in one column.

    Rows that share a value, such as one patient's age, often share a misfit too, and a link
    would draw it as detail.
    """
    rows, marks, starts = sample.ties
    excess, squares = 0.0, scores[rows] ** 2
    if len(starts):
        sums, own, fourth = (marks @ np.c_[scores[rows], squares, squares**2]).T
        products, variances = np.add.reduceat([sums**2 - own, own**2 - fourth], starts, axis=1)
        excess = np.max(products - CHANCE * np.sqrt(2 * np.abs(variances))) / (
            squares.sum() + 1e-300
        )
    return max(1 + excess * len(scores) / len(rows), group_effect(sample, scores))
