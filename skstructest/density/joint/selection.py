"""Which draws to keep, so that a sample keeps the table's orders and the shares of its bins.

Whole rows are kept or passed over, since moving one cell would break its ties to the others.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from skstructest._saved.records import record
from skstructest._table.rows import Rows
from skstructest._typing import Array
from skstructest.density.joint.levels.bins import count_bins, find_bins
from skstructest.density.joint.orders import Order

# The shares may cost this many draws for each row that is kept.
MOST_DRAWS = 8
# This share of the draws is sure to be kept, so that a few cannot make all the others wait.
SURE_SHARE = 0.01
RAKINGS = 8
# Each bin counts this many more draws, so that a few cannot set its factor.
SPARE_DRAWS = 2.0
# A model that has seen the rows strays from their shares by less than fresh rows would: by this
# part of that variance. So much is left alone.
OWN_NOISE = 0.5


@record("selection")
@dataclass(frozen=True, eq=False)
class Selection:
    """A row that keeps the orders stays with a chance: a product of factors, one for each bin."""

    orders: tuple[Order, ...] = ()
    edges: dict[int, Array] = field(default_factory=dict)
    log_factors: dict[int, Array] = field(default_factory=dict)
    log_scale: float = 0.0

    def chances(self, columns: Array) -> Array:
        """Return the chance that each row is kept."""
        logs = np.full(columns.shape[1], self.log_scale)
        bins = find_bins(columns[list(self.edges)], list(self.edges.values()))
        for own, factors in zip(bins, self.log_factors.values(), strict=True):
            logs += factors[own]
        for order in self.orders:
            logs[order.is_broken(columns)] = -np.inf
        return np.exp(logs.clip(max=0))


def rake(
    selection: Selection,
    draws: Array,
    columns: Array,
    rows: Rows,
    edges: tuple[Array, ...],
) -> Selection:
    """Set the factors so that the draws kept have the shares of the real rows.

    Each step of raking is shrunk by Stein's rule, so a margin that is right gets no factors.
    """
    draws = draws[:, selection.chances(draws) > 0]
    if not (n := draws.shape[1]):
        return selection
    bins, sizes = find_bins(draws, edges), count_bins(edges)
    real = zip(find_bins(columns, edges), sizes, strict=True)
    wanted = [np.bincount(own, rows.weights, count) / rows.size for own, count in real]
    logs, log_scale, factors = np.zeros(n), 0.0, dict[int, Array]()
    for _ in range(RAKINGS):
        for j, own in enumerate(bins):
            chances = np.exp((logs + log_scale).clip(max=0))
            shares = np.bincount(own, chances, sizes[j]) / chances.sum()
            noise = OWN_NOISE / rows.n_independent + chances @ chances / chances.sum() ** 2
            if (step := _step(shares, wanted[j], SPARE_DRAWS / n, noise)).any():
                factors[j] = factors.get(j, 0) + step
                logs += step[own]
                log_scale = _log_scale(logs)
        if not factors:
            break
    kept = {j: edges[j] for j in factors}
    return replace(selection, edges=kept, log_factors=factors, log_scale=float(log_scale))


def _log_scale(logs: Array) -> float:
    """Return the least scale at which enough draws are kept, and a few are sure to be."""
    odds = np.sort(np.exp(logs))
    # The share that is kept, if each draw in turn is the first that is sure to be.
    kept = (odds.cumsum() / odds + np.arange(len(odds))[::-1]) / len(odds)
    first = min(np.count_nonzero(kept > 1 / MOST_DRAWS), int((1 - SURE_SHARE) * len(odds)))
    return -np.log(odds[first])


def _step(shares: Array, wanted: Array, spare: float, noise: float) -> Array:
    """Return the log factors that give bins their shares, as far as their gap exceeds noise."""
    # The root of a share has the same noise at any size.
    misfit = 4 * np.sum((np.sqrt(wanted) - np.sqrt(shares)) ** 2)
    chance = noise * np.count_nonzero(wanted)
    return (1 - chance / max(misfit, chance)) * np.log((wanted + spare) / (shares + spare))
