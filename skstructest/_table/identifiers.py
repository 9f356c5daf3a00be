"""Levels that name someone. A model forgets them, and its samples get made-up labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from skstructest._table.columns import label
from skstructest._table.levels import are_identifiers
from skstructest._table.resolution import TIED
from skstructest._table.rows import Rows
from skstructest._table.schema import UNSEEN, WITHHELD, Schema, Storage
from skstructest._typing import Array

# Namesakes and families share a label. One that this many share is a word, such as "unknown".
MANY_HOLDERS = 5
# Types that can hold a made-up label, by the start of their names in any library.
TEXT_TYPES = ("object", "str", "large_string", "category", "categorical")


def forget_names(schema: Schema, X: Array, rows: Rows) -> tuple[Schema, Array]:
    """Return the schema and the coded table without the levels that name someone.

    An identifier becomes an unseen level. Any other level that only one group holds is withheld.
    """
    if X.shape[1] == 1 and rows.exposures is not None and rows.groups is None:
        return schema, X  # levels and their shares
    levels, storage, named, given = list(schema.levels), list(schema.storage), list[str](), X
    for j in schema.categories:
        known = levels[j] or ()
        holders = _count_holders(X[:, j], rows, len(known))
        if is_named := are_identifiers(holders):
            named.append(schema.names[j])
        elif rows.groups is None:
            continue
        is_kept = holders > (MANY_HOLDERS - 0.5 if is_named else TIED)
        X, code = X.copy() if X is given else X, UNSEEN if is_named else WITHHELD
        codes = np.append(np.where(is_kept, is_kept.cumsum() - 1, code), np.nan)
        X[:, j] = codes[np.nan_to_num(X[:, j], nan=len(known)).astype(int)]
        levels[j] = tuple(level for level, keep in zip(known, is_kept, strict=True) if keep)
        if storage:
            stored = _without(storage[j], set(known).difference(levels[j] or ()))
            storage[j] = _as_text(stored) if is_named else stored
    return replace(
        schema, levels=tuple(levels), storage=tuple(storage), identifiers=tuple(named)
    ), X


def _count_holders(x: Array, rows: Rows, n_levels: int) -> Array:
    """Return the number of groups at each level, or else of rows."""
    rows = rows.take(~np.isnan(x[rows.first]))
    codes = x[rows.first].astype(int)
    if rows.groups is not None:
        held = np.unique(rows.groups * n_levels + codes) % max(n_levels, 1)
        return np.bincount(held, minlength=n_levels)
    # A level recurs if its rows do, even as copies, or if its count says so.
    counts = np.bincount(codes, rows.counts, n_levels)
    return np.maximum(counts, np.bincount(x[x == x].astype(int), minlength=n_levels)) * (counts > 0)


def _without(stored: Storage, forgotten: set[Any]) -> Storage:
    def kept(cells: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(cell for cell in cells if label("", cell) not in forgotten)

    categories = stored.categories and kept(stored.categories)
    # The name of an enumeration lists its levels too.
    dtype = "Enum" if stored.dtype.startswith("Enum") else stored.dtype
    return replace(stored, dtype=dtype, categories=categories, padded=kept(stored.padded))


def _as_text(stored: Storage) -> Storage:
    """Describe a column of text, whose type lists no levels."""
    dtype = stored.dtype if stored.dtype.lower().startswith(TEXT_TYPES) else ""
    inner = stored.inner if stored.dtype.startswith("str") else ""
    return Storage(stored.label, dtype, padded=stored.padded, inner=inner)
