"""A synthetic table beside what fresh real rows would show."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skstructest.oracles import TableComparison, compare_tables
from skstructest.plotting._canvas import Axes, ink, legend, note, panels, plain, pyplot
from skstructest.plotting._ticks import percent_ticks

# The bars in a panel, and the characters in a column's name.
MOST_BARS, NAME_WIDTH = 8, 24


@dataclass(eq=False, repr=False)
class ComparisonDisplay:
    """The worst margins and pairs of a synthetic table, and how near its rows lie to real ones.

    Create it with `from_tables`, or from a comparison that you already have.

    Parameters
    ----------
    comparison : TableComparison
        The result of :func:`skstructest.oracles.compare_tables`, stored as an attribute.

    Attributes
    ----------
    axes_, figure_ : ndarray of three matplotlib Axes, and their Figure
        Where it was drawn.
    bars_, lines_ : list of matplotlib artists
        The bars of the margins and of the pairs; the curves of synthetic and of fresh rows.
    """

    comparison: TableComparison

    @classmethod
    def from_tables(
        cls,
        real: Any,
        synthetic: Any,
        holdout: Any = None,
        *,
        categorical_features: Any = None,
        ax: Any = None,
    ) -> Self:
        """Compare the tables, and draw the result.

        Parameters
        ----------
        real, synthetic, holdout, categorical_features
            As in :func:`skstructest.oracles.compare_tables`.
        ax
            As in `plot`.

        Returns
        -------
        ComparisonDisplay
        """
        pyplot()  # without matplotlib, fail before the work
        options = {"categorical_features": categorical_features}
        return cls(compare_tables(real, synthetic, holdout, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes or three of them, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        self
        """
        self.axes_, report = panels(ax, 3, 3), self.comparison
        (margins, pairs, rows), self.figure_ = self.axes_, self.axes_[0].figure
        self.bars_ = [
            _bars(margins, {(name,): figures for name, figures in report.margins.items()}),
            _bars(pairs, report.pairs),
        ]
        margins.set(title="Worst margins", xlabel="distance from the real column")
        pairs.set(title="Worst pairs", xlabel="distance from the real dependence")
        self.lines_ = [
            rows.ecdf(report.nearest[0], label="synthetic rows", color="C0"),
            rows.ecdf(report.nearest[1], label="fresh rows", color=ink(), linestyle="--"),
        ]
        rows.set(xlabel="distance to the nearest real row", ylabel="share of rows")
        rows.set(title=f"Detection {report.detection:.2f}, copies {report.copies[0]:.0%}")
        rows.set_xlim(left=0)
        legend(rows, loc="lower right")
        return self


def _label(names: tuple[str, ...]) -> str:
    joint = ", " if len("".join(names)) < NAME_WIDTH else ",\n"
    return joint.join(plain(name, NAME_WIDTH, 1) for name in names)


def _bars(ax: Axes, distances: dict[Any, tuple[float, float]]) -> Any:
    """Draw the synthetic rows' distances as bars, and mark those of fresh rows."""
    names = list(distances)[:MOST_BARS]
    synthetic, fresh = np.reshape([distances[one] for one in names], (-1, 2)).T
    places = np.arange(len(names))
    bars = ax.barh(places, synthetic, color="C0")
    ax.vlines(fresh, places - 0.4, places + 0.4, ink())
    note(ax, "marks: fresh rows")
    labels = [_label(one) for one in names]
    ax.set_yticks(places, labels, fontsize="x-small")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    percent_ticks(ax.xaxis)
    return bars
