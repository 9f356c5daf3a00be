"""Dummies that exclude each other are one factor, however many they are."""

from dataclasses import dataclass

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.joint.columns import GAP

# Rare flags exclude each other by chance. The dummies of a factor cover this share of the rows.
LEAST_COVER = 0.49
# A column of two values has three levels: unset, set, and anything else.
DUMMY_LEVELS = 3


@record("factor")
@dataclass(frozen=True, eq=False)
class Factor:
    """Columns of dummies, and the share of the rows in which each is set.

    The factor's levels say which dummy is set, then that none is, then that the row is invalid.
    """

    columns: Array
    shares: Array

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.columns) + 2

    def merge(self, table: Array) -> tuple[Array, Array]:
        """Return each row's level, and the log chance of its dummies given that level."""
        dummies, none = table[self.columns], len(self.columns)
        is_set, is_unset = dummies == 1, dummies == 0
        invalid = (is_set.sum(axis=0) > 1) | (dummies > 1).any(axis=0)
        levels = np.select(
            [invalid, is_set.any(axis=0), is_unset.all(axis=0)],
            [none + 1, is_set.argmax(axis=0), none],
            GAP,
        )
        # Invalid rows share their level as independent dummies would.
        independent = np.log(self.shares) @ (dummies > 0) + np.log1p(-self.shares) @ is_unset
        undecided = np.log(np.maximum(1 - self.shares @ is_unset, self.shares.min()))
        return levels, np.select([invalid, levels == GAP], [independent, undecided], 0)

    def open_levels(self, table: Array) -> Array:
        """Tell which levels (rows) the dummies that are known to be unset leave possible."""
        is_open = np.ones((self.size, table.shape[1]), dtype=bool)
        is_open[: len(self.columns)] = table[self.columns] != 0
        return is_open

    def expand(self, levels: Array) -> Array:
        """Return the dummies at valid levels."""
        return np.arange(len(self.columns))[:, None] == levels


def find_factors(levels: dict[int, Array], weights: Array) -> tuple[Factor, ...]:
    """From each dummy, collect the later ones that exclude all so far; keep the widest covers."""
    columns, table = np.array(list(levels)), np.reshape([*levels.values()], (-1, len(weights)))
    is_set = (table == 1).astype(np.float32)
    shares = is_set @ weights / np.maximum((table != GAP) @ weights, 1e-300)
    excludes = (is_set @ is_set.T == 0) & (shares > 0) & (shares < 1)
    members, open_to = np.eye(len(columns), dtype=bool), np.triu(excludes)
    for dummy in range(len(columns)):
        members[open_to[:, dummy], dummy] = True
        open_to[members[:, dummy]] &= excludes[dummy]
    covers, taken, factors = np.round(members @ shares, 9), np.zeros(len(columns), dtype=bool), []
    for start in np.argsort(-covers, kind="stable"):
        group = members[start] & ~taken
        if group.sum() > 1 and shares[group].sum() > LEAST_COVER:
            factors.append(Factor(columns[group], shares[group]))
            taken |= group
    return tuple(factors)
