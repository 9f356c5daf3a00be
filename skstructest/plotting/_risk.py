"""Risk against the sample size, beside an oracle's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skstructest.datasets import IndexModel, KnownDensity
from skstructest.oracles import compare_with_oracle
from skstructest.plotting._canvas import Axes, axes, label_axes, legend, legend_label, pyplot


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
        if not isinstance(estimator, Mapping):
            estimator = {type(estimator).__name__: estimator}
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
            look: dict[str, Any] = {"color": "black", "linestyle": "--"} if name == "oracle" else {}
            (line,) = ax.plot(n, risk, marker="o", label=legend_label(name), **look)
            line.set(markersize=4)
            line.set(**style)
            self.lines_[name] = line
            self.bars_[name] = ax.vlines(n, risk - error, risk + error, line.get_color())
        ax.set(xscale="log", yscale="linear" if relative else "log")
        sizes = sorted({row["n"] for row in self.results})
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
        label_axes(ax, "training rows", "risk over the oracle's" if relative else "risk")
        legend(ax)
        return self
