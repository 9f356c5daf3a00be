"""Which fold scores which row, so that a training row is scored as if it were fresh."""

from dataclasses import dataclass

import numpy as np

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.encoding import Encoding
from skstructest.density.ensemble.views import Views


@record("outlier folds")
@dataclass(frozen=True, eq=False)
class FoldedViews:
    """Each fold's views, and the fold that held out each training row, by its fingerprint."""

    encoding: Encoding
    views: tuple[Views, ...]
    fingerprints: Array
    held_by: Array

    def voters(self, columns: Array) -> Array:
        """Tell which folds score each row: all, or for a training row the one that held it out."""
        prints = _fingerprints(columns)
        place = self.fingerprints[:-1].searchsorted(prints)
        is_new = self.fingerprints[place] != prints
        return is_new | (np.arange(len(self.views))[:, None] == self.held_by[place])

    def log_pdfs(self, columns: Array, voters: Array) -> Array:
        """Return each view's log density of each row, averaged over the row's voters."""
        voting = (pair for pair in zip(self.views, voters, strict=True) if pair[1].any())
        scores = np.hstack(
            [views.log_pdfs(self.encoding, columns[:, own]) for views, own in voting]
        )
        rows = np.nonzero(voters)[1]
        return np.array([np.bincount(rows, view) for view in scores]) / voters.sum(axis=0)


def remember_rows(
    encoding: Encoding, views: tuple[Views, ...], columns: Array, held_by: Array
) -> FoldedViews:
    """Return folds that know which of them held out each of these rows."""
    # A last entry ends the search.
    prints = np.append(_fingerprints(columns), np.uint64(2**64 - 1))
    order = prints.argsort()
    return FoldedViews(encoding, views, prints[order], np.append(held_by, 0)[order])


def blank(columns: Array, blanked: Array, rows: Array) -> Array:
    """Return a copy of each listed row, with a gap in its listed column."""
    copies = columns[:, rows]
    copies[blanked, np.arange(len(rows))] = np.nan
    return copies


def as_columns(X: Array) -> Array:
    """Return a copy of a table, with each column as a row."""
    return np.array(X.T, dtype=float, order="C")


def _fingerprints(columns: Array) -> Array:
    """Hash each row, as FNV-1a would its cells' bits, with the high bits folded down."""
    prints = np.zeros(columns.shape[1], dtype=np.uint64)
    for bits in np.nan_to_num(columns + 0.0, nan=np.inf).view(np.uint64):
        prints = (prints ^ bits ^ (bits >> 32)) * np.uint64(0x100000001B3)
        prints ^= prints >> 29
    return prints
