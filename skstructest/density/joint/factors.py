"""Dummies of one factor, which exclude each other more firmly than a penalised fit can learn."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.joint.logit import FEATURES_PER_COLUMN, Logit, fit_logit

# Rare flags exclude each other by chance. The dummies of a factor cover this share of the rows.
LEAST_COVER = 0.5
# The log odds that a dummy loses when an earlier one is set: more than any fitted slopes can give.
# Its cells still allow for a surprise.
VETO = 1e4


def earlier_siblings(dummies: dict[int, Array]) -> dict[int, list[int]]:
    """Find runs of boolean columns with at most one set in any row; list each one's forerunners."""
    runs: list[list[int]] = []
    covers: list[Array] = []
    for column, is_set in dummies.items():
        if runs and not (covers[-1] & is_set).any():
            runs[-1].append(column)
            covers[-1] = covers[-1] | is_set
        else:
            runs.append([column])
            covers.append(is_set)
    factors = [run for run, cover in zip(runs, covers, strict=True) if cover.mean() >= LEAST_COVER]
    return {run[place]: run[:place] for run in factors for place in range(1, len(run))}


def fit_dummy(is_set: Array, siblings: list[int], earlier: Array, counts: Array) -> Logit:
    """Model a dummy on the rows that its siblings leave open, and rule it out on the others."""
    # A dummy's first feature takes two values, of which the lower means that it is not set.
    vetoes = FEATURES_PER_COLUMN * np.array(siblings)
    unset, rises = earlier[vetoes].min(axis=1), np.ptp(earlier[vetoes], axis=1)
    left = (earlier[vetoes] < (unset + rises / 2)[:, None]).all(axis=0)
    is_set, earlier, counts = is_set[left], earlier[:, left], counts[left]

    shares = counts / counts.sum()
    means, rate = earlier @ shares, is_set @ shares
    centred = (earlier - means[:, None]) * (np.ptp(earlier, axis=1, keepdims=True) > 1e-9)
    own = (is_set - rate) / np.sqrt(max(rate * (1 - rate), 1e-12))
    logit = fit_logit(is_set.astype(int), 2, own[None], centred, counts)

    veto_slopes = np.outer([0, -VETO], 1 / rises)
    intercepts = logit.intercepts - logit.slopes @ means[logit.predictors] - veto_slopes @ unset
    return Logit(np.r_[logit.predictors, vetoes], intercepts, np.c_[logit.slopes, veto_slopes])
