"""A report on how well a synthetic table stands in for a real one, and what it gives away."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skstructest._table.identifiers import MANY_HOLDERS
from skstructest._table.read import describe, encode, open_table
from skstructest._table.schema import UNSEEN, Schema
from skstructest._typing import Array
from skstructest.oracles import _table_distances as distances

LEAST_ROWS = 20
# Pairs are compared on this many rows of each table. So many real ones, halved this many times,
# show the distances of fresh rows.
PAIR_ROWS, SPLITS = 20_000, 8
# So many rows seek their nearest real row: the most that this many distances allow, within limits.
DISTANCES, SEEKING_ROWS = 10**8, (200, 2000)
# A near copy lies as close to a real row as this share of the real rows do to another.
NEAR_SHARE = 0.05
PRINTED_COLUMNS, PRINTED_PAIRS = 12, 5


@dataclass(frozen=True, eq=False, repr=False)
class TableComparison:
    """The result of `compare_tables`. Print it, or draw it with ``plotting.ComparisonDisplay``.

    A pair of figures holds that of the synthetic rows, and then what fresh real rows would show.

    Attributes
    ----------
    margins : dict
        A pair of distances for each column, the worst first. It is the total variation over levels,
        or the largest difference in the share up to a number, or else in the share of gaps.
    pairs : dict
        The same for the dependence between each two columns, with each cut into five bins.
    detection : float
        The area under the curve with which gradient boosting tells synthetic rows from real ones.
        At 0.5 it cannot. Without a holdout, copies push it below that.
    copies, near_copies : (float, float)
        The shares of rows that equal a real row, and that lie as near to one as the closest
        twentieth of the real rows do to each other.
    nearest : (ndarray, ndarray)
        Gower's distance from some rows to the nearest real row, with numbers as ranks.
    identifiers : dict
        For each column of identifiers, the share of synthetic rows with a rare real label.
        These columns enter no other figure.
    """

    margins: dict[str, tuple[float, float]]
    pairs: dict[tuple[str, str], tuple[float, float]]
    detection: float
    copies: tuple[float, float]
    near_copies: tuple[float, float]
    nearest: tuple[Array, Array]
    identifiers: dict[str, float]

    def __repr__(self) -> str:
        pairs = {" and ".join(names): figures for names, figures in self.pairs.items()}
        sections = [
            ("Margins", self.margins, PRINTED_COLUMNS),
            ("Pairs", pairs, PRINTED_PAIRS),
            ("Rows", {"copies": self.copies, "near copies": self.near_copies}, 2),
        ]
        rows = [("", "synthetic", "fresh")]
        for title, figures, most in (one for one in sections if one[1]):
            rows.append(
                (title + f", worst {most} of {len(figures)}" * (len(figures) > most), "", "")
            )
            rows += [(f"  {name}", f"{a:.1%}", f"{b:.1%}") for name, (a, b) in figures.items()][
                :most
            ]
        rows += [
            (f"  real labels in {name}", f"{x:.1%}", "") for name, x in self.identifiers.items()
        ]
        rows.append(("Detection, area under the curve", f"{self.detection:.2f}", "0.50"))
        width = max(len(row[0]) for row in rows)
        return "\n".join(f"{name:{width}}  {a:>9}  {b:>6}".rstrip() for name, a, b in rows)


def compare_tables(
    real: Any, synthetic: Any, holdout: Any = None, *, categorical_features: Any = None
) -> TableComparison:
    """Check a synthetic table, from any source, against the real one that it was made from.

    Parameters
    ----------
    real : array-like or data frame of shape (n_samples, n_features)
        The rows that were fitted. They may hold text, dates and gaps.
    synthetic : array-like or data frame
        The synthetic rows, with the same columns.
    holdout : array-like or data frame, default=None
        Real rows that were not fitted. They show how often fresh rows are copies, and the
        classifier judges against them. Without any, each real row stands in for a fresh one.
    categorical_features : list of names, positions or booleans, default=None
        Columns to read as categories, besides those of text, categories or booleans.

    Returns
    -------
    TableComparison

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest.oracles import compare_tables
    >>> real = np.random.default_rng(0).normal(size=(200, 3))
    >>> compare_tables(real, real[:100]).copies
    (1.0, 0.0)
    """
    schema = describe(open_table(real), categorical_features)
    given = {"real": real, "synthetic": synthetic} | (
        {} if holdout is None else {"holdout": holdout}
    )
    opened = [_opened(table, name, schema) for name, table in given.items()]
    tables = [_shuffled_codes(table, schema) for table in opened]
    own = describe(opened[1], schema.categories or None)
    identifiers = _identifiers(schema, own, tables[0], tables[1])
    if not (used := [j for j in range(len(schema.names)) if j not in identifiers]):
        raise ValueError("The tables hold only identifiers, so there is nothing to compare.")
    names, is_level = [schema.names[j] for j in used], np.isin(used, schema.categories)
    tables = [table[:, used] for table in tables]
    ranks = [distances.ranked(table, tables[0], is_level) for table in tables]

    margins = _beside_fresh(distances.margin_distances, tables[0], tables[1], is_level)
    pairs = _beside_fresh(
        distances.pair_distances, ranks[0][:PAIR_ROWS], ranks[1][:PAIR_ROWS], is_level
    )
    firsts, seconds = np.triu_indices(len(used), 1)
    pair_names = [(names[j], names[k]) for j, k in zip(firsts, seconds, strict=True)]
    nearest, near_copies = _near_copies(ranks, is_level)
    fresh = None if holdout is None else tables[2]
    return TableComparison(
        _worst_first(names, margins),
        _worst_first(pair_names, pairs[:, firsts, seconds]),
        distances.detection_area(ranks[0 if holdout is None else 2], ranks[1], is_level),
        (distances.copied_share(tables[1], tables[0]), distances.copied_share(fresh, tables[0])),
        near_copies,
        nearest,
        {schema.names[j]: share for j, share in identifiers.items()},
    )


def _opened(rows: Any, name: str, schema: Schema) -> Any:
    """Return a table with the real one's columns, in their order."""
    table = open_table(rows)
    labels = tuple(getattr(table, "columns", schema.names))
    is_named = bool(schema.library) and all(isinstance(label, str) for label in labels)
    if table.shape[1] != len(schema.names) or (is_named and set(labels) != set(schema.names)):
        raise ValueError(f"{name} must have the columns of real, {list(schema.names)}.")
    if len(table) < LEAST_ROWS:
        raise ValueError(f"{name} has {len(table)} rows, and a comparison needs {LEAST_ROWS}.")
    return table[list(schema.names)] if is_named and labels != schema.names else table


def _shuffled_codes(table: Any, schema: Schema) -> Array:
    # New levels are reported here, and need no warning.
    values = encode(table, replace(schema, identifiers=schema.names))
    return np.random.default_rng(len(values)).permutation(values.astype(float))


def _identifiers(schema: Schema, own: Schema, real: Array, synthetic: Array) -> dict[int, float]:
    """Find the identifiers, real or made up, and the share of rare real labels among each."""
    shares = {}
    for j in schema.categories:
        is_made_up = own.names[j] in own.identifiers and np.mean(synthetic[:, j] == UNSEEN) > 0.5
        if is_made_up or schema.names[j] in schema.identifiers:
            codes, counts = np.unique(real[:, j], return_counts=True)
            shares[j] = float(np.isin(synthetic[:, j], codes[counts < MANY_HOLDERS]).mean())
    return shares


def _beside_fresh(distance: Any, real: Array, synthetic: Array, is_level: Array) -> Array:
    """Return the synthetic rows' distance from the real ones, and that which chance would give."""
    rng, some = np.random.default_rng(0), real[:PAIR_ROWS]
    halves = (np.array_split(rng.permutation(some), 2) for _ in range(SPLITS))
    chance = np.mean([distance(*pair, is_level) for pair in halves], axis=0)
    # It falls with the root of the rows.
    scale = np.sqrt((1 / len(real) + 1 / len(synthetic)) * len(some) / 4)
    return np.array([distance(real, synthetic, is_level), scale * chance])


def _near_copies(
    ranks: list[Array], is_level: Array
) -> tuple[tuple[Array, Array], tuple[float, float]]:
    real, n = ranks[0], int(np.clip(DISTANCES // len(ranks[0]), *SEEKING_ROWS))
    # A real row is its own nearest, so it takes the next.
    own = distances.nearest_distances(real[:n], real, is_level, skip=1)
    synthetic, *holdout = (
        distances.nearest_distances(one[:n], real, is_level) for one in ranks[1:]
    )
    fresh, limit = holdout[0] if holdout else own, np.quantile(own, NEAR_SHARE, method="lower")
    return (synthetic, fresh), (float(np.mean(synthetic <= limit)), float(np.mean(fresh <= limit)))


def _worst_first(names: list[Any], figures: Array) -> dict[Any, tuple[float, float]]:
    order = np.argsort(figures[1] - figures[0], kind="stable")
    return {names[j]: (float(figures[0, j]), float(figures[1, j])) for j in order}
