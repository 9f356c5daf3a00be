"""Levels that name someone. A model forgets them, and its samples get made-up labels."""

from dataclasses import replace

import numpy as np

from skstructest._table.columns import label
from skstructest._table.resolution import TIED
from skstructest._table.rows import Rows
from skstructest._table.schema import UNSEEN, Schema, Storage
from skstructest._typing import Array

# Types that can hold a made-up label, by the start of their names in any library.
TEXT_TYPES = ("object", "str", "large_string", "category", "categorical")


def forget_names(schema: Schema, X: Array, rows: Rows) -> tuple[Schema, Array]:
    """Return the schema and the coded table, in which each level that names someone is unseen."""
    levels, storage, named = list(schema.levels), list(schema.storage), list[str]()
    for j in schema.categories:
        known, x = levels[j] or (), X[rows.first, j]
        listed = np.bincount(X[X[:, j] >= 0, j].astype(int), minlength=len(known))
        is_kept = ~_names_someone(x[x == x].astype(int), rows.take(x == x), listed)
        if is_kept.all():
            continue
        X = X if named else X.copy()
        codes = np.append(np.where(is_kept, is_kept.cumsum() - 1, UNSEEN), np.nan)
        X[:, j] = codes[np.nan_to_num(X[:, j], nan=len(known)).astype(int)]
        levels[j] = kept = tuple(level for level, keep in zip(known, is_kept, strict=True) if keep)
        named.append(schema.names[j])
        if storage:
            storage[j] = _as_text(storage[j], kept)
    identifiers = tuple(dict.fromkeys([*schema.identifiers, *named]))
    return replace(schema, levels=tuple(levels), storage=tuple(storage), identifiers=identifiers), X


def _names_someone(codes: Array, rows: Rows, listed: Array) -> Array:
    """Mark the levels that only one group holds, and the rare ones in a column of identifiers."""
    n_levels, counts = len(listed), np.bincount(codes, rows.counts, len(listed))
    # A level recurs if its rows do, even if they are copies, or if its count says so.
    observations = holders = np.maximum(counts, listed) * (counts > 0)
    if rows.groups is not None:
        held = np.unique(rows.groups * n_levels + codes) % max(n_levels, 1)
        holders = np.bincount(held, minlength=n_levels)
    is_single = holders < TIED
    if 2 * observations[is_single].sum() > observations.sum() + 1e-6:
        # Namesakes and families share a label. Only a word like "unknown" is held by many.
        return holders <= np.sqrt(holders.sum()) + 1e-6
    return is_single & (rows.groups is not None)


def _as_text(stored: Storage, kept: tuple[object, ...]) -> Storage:
    """Describe a column of text, without the levels that its type lists."""
    is_text = stored.dtype.lower().startswith(TEXT_TYPES)
    padded = tuple(cell for cell in stored.padded if label("", cell) in kept)
    inner = stored.inner if stored.dtype.startswith("str") else ""
    return Storage(stored.label, stored.dtype if is_text else "", padded=padded, inner=inner)
