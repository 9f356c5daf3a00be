"""Risk against the sample size, beside an oracle's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skstructest._pipelines import flattened
from skstructest.datasets import IndexModel, KnownDensity
from skstructest.oracles import compare_with_oracle
from skstructest.plotting._canvas import Axes, axes, ink, label_axes, legend, legend_label, pyplot
from skstructest.plotting._ticks import log_ticks

# Ratios that differ by more than this factor get a logarithmic axis, or those near 1 would merge.
LINEAR_RANGE = 10
# Sizes closer than this share of the axis have no room for a label each.
LABEL_GAP = 0.1


@dataclass(eq=False, repr=False)
class RiskDisplay:
    """Simulated risks against the sample size, with bars of one standard error each way.

    Create it with `from_estimator`, or from rows that you already have.

    Parameters
    ----------
    results : list of dict
        The rows of :func:`skstructest.oracles.compare_with_oracle`, stored as an attribute.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    lines_, bars_ : dict of matplotlib artists
        Each estimator's line and error bars, by name.
    """

    results: Sequence[Mapping[str, Any]]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        truth: KnownDensity | IndexModel | str,
        sample_sizes: Sequence[int] = (100, 300, 1000),
        *,
        ax: Axes | None = None,
        relative: bool = False,
        **simulation: Any,
    ) -> Self:
        """Simulate the risks of estimators and of an oracle, and draw them.

        Parameters
        ----------
        estimator : estimator, pipeline, or a dict of them by name
            They are cloned and fitted to each simulated sample.
        truth : KnownDensity, str or IndexModel
            A density, its name in ``datasets.DENSITIES``, or the truth of ``make_single_index``.
        sample_sizes : sequence of int, default=(100, 300, 1000)
            The numbers of training rows.
        ax, relative
            As in `plot`.
        **simulation
            Passed to :func:`skstructest.oracles.compare_with_oracle`, such as ``n_repeats``.

        Returns
        -------
        RiskDisplay
        """
        if isinstance(estimator, list | tuple):
            raise TypeError("Pass several estimators as a dict from their names, not as a list.")
        if not isinstance(estimator, Mapping):
            estimator = {type(flattened(estimator)[-1]).__name__: estimator}
        # Without matplotlib, fail before the simulation and not after it.
        pyplot()
        results = compare_with_oracle(estimator, truth, sample_sizes, **simulation)
        return cls(results).plot(ax, relative=relative)

    def plot(self, ax: Axes | None = None, *, relative: bool = False, **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        relative : bool, default=False
            Whether to divide each risk by the oracle's.
        **style
            Properties of every line, such as ``marker``.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        self.lines_, self.bars_ = {}, {}
        key = "ratio" if relative else "risk"
        for name in dict.fromkeys(row["estimator"] for row in self.results):
            own = [row for row in self.results if row["estimator"] == name]
            n, risk, error = np.transpose(sorted((r["n"], r[key], r[f"{key}_se"]) for r in own))
            look: dict[str, Any] = {"color": ink(), "linestyle": "--"} if name == "oracle" else {}
            (line,) = ax.plot(n, risk, marker="o", markersize=4, label=legend_label(name), **look)
            line.set(**style)
            self.lines_[name] = line
            self.bars_[name] = ax.vlines(n, risk - error, risk + error, line.get_color())
        heights = [row[key] for row in self.results]
        linear = relative and max(heights) < LINEAR_RANGE * min(heights)
        ax.set(xscale="log", yscale="linear" if linear else "log")
        if not linear:
            log_ticks(ax.yaxis)
        sizes = sorted({row["n"] for row in self.results})
        ax.set_xticks(sizes, _size_labels(sizes))
        ax.set_xticks([], minor=True)
        label_axes(ax, "training rows", "risk over the oracle's" if relative else "risk")
        legend(ax)
        return self


def _size_labels(sizes: list[int]) -> list[str]:
    """Write out those of the rising sizes that have room on a logarithmic axis."""
    labels, last = [], -np.inf
    for size in sizes:
        has_room = np.log(size) - last >= LABEL_GAP * np.log(sizes[-1] / sizes[0])
        labels.append(f"{size:,}" if has_room else "")
        last = np.log(size) if has_room else last
    return labels
