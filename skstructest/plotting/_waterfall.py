"""One row's prediction, as the sum of its terms."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_scalar

from skstructest._pipelines import in_units_of_y, output_names
from skstructest._table.read import open_table, read_queries
from skstructest._typing import Array
from skstructest._validation import check_count
from skstructest.plotting._canvas import Axes, axes, ink, label_axes, plain
from skstructest.plotting._inputs import class_position, final_model, final_names, final_rows, steps

# Characters in a line of a label. More would leave no room for the bars.
NAME_WIDTH = 34
# Inches that a bar needs in a new figure, so that labels of two lines do not touch.
ROW_HEIGHT = 0.4
# The figures beside the bars need this share of the bars' range on each side.
MARGIN = 0.2
NEEDED = "an additive model, or a single-index one with the global method"


@dataclass(eq=False, repr=False, kw_only=True)
class WaterfallDisplay:
    """One row's terms, from the largest, as steps from the baseline to the row's own index.

    Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    baseline : float
        The index of a row whose terms are all at their average.
    contributions : ndarray of shape (n_terms,)
        What each term adds to it.
    labels : list of str
        Each term's name, with the row's values.
    index_name, outcome : str
        The label of the axis, and the prediction in words.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    bars_ : matplotlib BarContainer
        The steps, from the top.
    """

    baseline: float
    contributions: Array
    labels: list[str]
    index_name: str
    outcome: str

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, row: int | None = None, target: Any = None, **options: Any
    ) -> Self:
        """Draw how a fitted model comes to its prediction for one row.

        Parameters
        ----------
        estimator : fitted additive or single-index model, or a pipeline or search of it
            In a pipeline, the terms are of the transformed columns. Those that keep their names
            are labelled with their values in X.
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The row, or a table that holds it.
        row : int, optional
            The row's position, needed if X has several.
        target : class label, optional
            The class to explain: by default the last of two, or the likeliest of more. An additive
            model sets it against the likeliest other class.
        **options
            Passed to `plot`, such as ``ax`` and ``max_terms``.

        Returns
        -------
        WaterfallDisplay
        """
        model = final_model(estimator, "intercept_", NEEDED)
        final_model(estimator, "explain", NEEDED)
        X = _one_row(X, row)
        rows = final_rows(estimator, X)
        terms = np.concatenate([[model.intercept_], model.explain(rows)[0]])
        # The prediction for the row, and then for the baseline.
        means = model.link(np.array([terms.sum(axis=0), terms[0]]))
        if is_classifier(model):
            terms, index_name, outcome = _of_class(model, terms, means, target)
        else:
            terms, index_name = _rising(terms, means, "index")
            outcome = _outcome(*in_units_of_y(estimator, means))
        return cls(
            baseline=float(terms[0]),
            contributions=terms[1:],
            labels=_labels(estimator, X, rows),
            index_name=index_name,
            outcome=outcome,
        ).plot(**options)

    def plot(self, ax: Axes | None = None, *, max_terms: int = 10, **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        max_terms : int, default=10
            The most bars. If there are more terms, the last bar is the sum of the smallest.
        **style
            Properties of the bars, such as ``color``.

        Returns
        -------
        self
        """
        check_count("max_terms", max_terms)
        order = np.argsort(-np.abs(self.contributions), kind="stable")
        sizes = np.add.reduceat(self.contributions[order], np.arange(min(max_terms, len(order))))
        labels = [self.labels[term] for term in order[:max_terms]]
        if len(order) > max_terms:
            labels[-1] = f"{len(order) - max_terms + 1:,} other terms"
        totals, places = self.baseline + np.append(0, sizes.cumsum()), np.arange(len(sizes) + 2)

        self.ax_ = ax = axes(ax, ROW_HEIGHT * (len(places) + 2))
        self.figure_ = ax.figure
        look = {"color": np.where(sizes < 0, "C0", "C3").tolist(), "height": 0.7} | style
        self.bars_ = ax.barh(places[1:-1], sizes, left=totals[:-1], **look)
        ax.vlines(totals, places[:-1], places[1:], "0.6", linewidth=0.8, zorder=0)
        ax.plot(totals[[0, -1]], places[[0, -1]], "o", color=ink())
        # All figures have the decimals that give the largest three digits.
        decimals = 2 - int(np.floor(np.log10(np.abs(sizes).max() or 1)))
        figures = [f"{round(size, decimals):+z,.7g}" for size in sizes]
        ax.bar_label(self.bars_, figures, padding=3, size="small")
        names = ["baseline", *labels, "this row"]
        ax.set_yticks(places, [plain(name, NAME_WIDTH) for name in names])
        room = MARGIN * (np.ptp(totals) or 1)
        ax.set(xlim=(totals.min() - room, totals.max() + room), ylim=(places[-1] + 0.6, -0.6))
        label_axes(ax, self.index_name, "")
        ax.set_title(plain(self.outcome))
        return self


def _one_row(X: Any, row: int | None) -> Any:
    table = open_table(X, accept_sparse=True)
    if (n_rows := table.shape[0]) > 1 and row is None:
        raise ValueError(
            f"X has {n_rows:,} rows. Pass a position as row, or a table such as X.iloc[[0]]."
        )
    check_scalar(row or 0, "row", (int, np.integer), min_val=-n_rows, max_val=n_rows - 1)
    return nw.to_native(table[[int(row or 0) % n_rows]], pass_through=True)


def _of_class(model: Any, terms: Array, means: Array, target: Any) -> tuple[Array, str, str]:
    """Return the terms that speak for one class, the name of their sum, and the class's chances."""
    classes = model.classes_
    chances = np.c_[1 - means, means] if len(classes) == 2 else means / means.sum(axis=1)[:, None]
    is_likeliest = target is None and len(classes) > 2
    place = int(chances[0].argmax()) if is_likeliest else class_position(model, target)
    rival = np.where(np.arange(len(classes)) == place, -1, chances[0]).argmax()
    name = f"index of {classes[place]} against "
    if len(classes) == 2:
        terms, name = _rising(
            terms if place else -terms, chances[:, place], f"{name}{classes[rival]}"
        )
    elif getattr(model, "is_multinomial_", False):
        terms, name = terms[:, place] - terms[:, rival], f"{name}{classes[rival]}"
    else:
        terms, name = _rising(terms[:, place], means[:, place], f"{name}the rest")
    # More digits near one, where rounding would claim certainty.
    own, usual = (_written(p, max(2, 1 + int(-np.log10(1 - p + 1e-12)))) for p in chances[:, place])
    return terms, name, f"probability of {classes[place]}: {own}, from {usual} at the baseline"


def _rising(terms: Array, means: Array, name: str) -> tuple[Array, str]:
    """Negate an index whose link falls from the baseline, so that bars point as the prediction."""
    falls = np.sign(means[0] - means[1]) * terms[1:].sum() < 0
    return (-terms, f"minus the {name}") if falls else (terms, name)


def _outcome(own: float, usual: float) -> str:
    """Write two predictions with four digits, or with enough to tell them apart."""
    digits = next((n for n in range(4, 12) if _written(own, n) != _written(usual, n)), 4)
    return f"prediction: {_written(own, digits)}, from {_written(usual, digits)} at the baseline"


def _labels(estimator: Any, X: Any, rows: Any) -> list[str]:
    """Name each term, with the row's values in the one or two columns that it reads."""
    *transformers, model = steps(estimator)
    names, gaps = (
        final_names(estimator, X),
        np.isnan(_cells(read_queries(model, rows, accept_sparse=True))),
    )
    cells = ["missing" if gap else cell for cell, gap in zip(_cells(rows), gaps, strict=True)]
    if transformers and output_names(transformers) is not None:
        given = dict(
            zip(getattr(open_table(X, accept_sparse=True), "columns", ()), _cells(X), strict=False)
        )
        # A ColumnTransformer puts the name of its step first.
        cells = [
            given.get(name, given.get(name.split("__", 1)[-1], cell))
            for name, cell in zip(names, cells, strict=True)
        ]
    pairs = zip(model._names(tuple(names)), model._sources, strict=True)
    held = [f"{name} = {_written(cells[source])}" for name, source in pairs]
    return [" & ".join(held[j] for j in term) or "remainder" for term in model._terms]


def _cells(row: Any) -> list[Any]:
    table = open_table(row.toarray() if sparse.issparse(row) else row)
    if not isinstance(table, nw.DataFrame):
        return list(table[0])
    return [None if column.is_null().item() else column.item() for column in table.iter_columns()]


def _written(cell: Any, digits: int = 6) -> str:
    """Write a cell as a reader would, with so many significant digits or as a whole number."""
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, float | np.floating):
        is_long = 10**digits / 2 <= abs(float(cell)) < 1e15
        return f"{cell:,.0f}" if is_long else f"{cell:z.{digits}g}"
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
