"""The empirical spectrum, and what Stein's rule keeps of it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skstructest._typing import Array
from skstructest.plotting._canvas import STRIP_COLOUR, Axes, axes, frame, ink, legend, strip
from skstructest.plotting._inputs import final_model, final_names

FREQUENCIES = 400
# The first block starts at zero, which a logarithmic axis lacks: show this share of it onwards.
FIRST_SHARE = 0.25
# Noise dips without limit; the axis ends at this share of its mean.
DEPTH = 0.01


@dataclass(eq=False, repr=False, kw_only=True)
class SpectrumDisplay:
    """The squared empirical characteristic function, with its noise floor, blocks and weights.

    A block's weight is near 1 where the spectrum stands far above the floor, and 0 where its mean
    is below it. Create it with `from_estimator`. The parameters are stored as attributes.

    Parameters
    ----------
    frequencies, power : ndarray of shape (n_points,)
        Frequencies in radians per unit of the data, and the squared modulus at each.
    noise_floor : float
        The mean power of pure noise, 1 / n.
    block_edges, block_weights : ndarray
        The frequencies between blocks, and Stein's weight for each block.
    feature_name : str
        The name of the column.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    weights_ax_ : matplotlib Axes
        The strip that holds the weights.
    line_, floor_, edges_, weights_ : matplotlib artists
        The spectrum, the noise floor, the block edges and the weights.
    """

    frequencies: Array
    power: Array
    noise_floor: float
    block_edges: Array
    block_weights: Array
    feature_name: str

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Draw the spectrum of the sample that a classic density estimator was fitted to.

        Parameters
        ----------
        estimator : fitted BlockSteinDensity(method="classic"), or a pipeline or search of it
            The default method averages many spectra, so it has no one set of weights to draw.
        **options
            Passed to `plot`, such as ``ax``.

        Returns
        -------
        SpectrumDisplay
        """
        model = final_model(estimator, "classic_", "BlockSteinDensity(method='classic')")
        fit, edges = model.classic_, model.block_edges_
        frequencies = np.geomspace(FIRST_SHARE * edges[1], edges[-1], FREQUENCIES)
        transform = [fit.masses @ np.exp(1j * own * fit.sample) for own in frequencies * fit.spread]
        return cls(
            frequencies=frequencies,
            power=np.abs(transform) ** 2,
            noise_floor=1 / fit.sample_size,
            block_edges=edges,
            block_weights=model.block_weights_,
            feature_name=final_names(estimator)[0],
        ).plot(**options)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        **style
            Properties of the spectrum's line, such as ``color``.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        ax.set(xscale="log", yscale="log")
        names = f"frequency, in radians per unit of {self.feature_name}", "squared modulus"
        frame(ax, [self.frequencies[[0, -1]], (DEPTH * self.noise_floor, 2)], names)
        (self.line_,) = ax.plot(self.frequencies, self.power, linewidth=1, label="spectrum")
        self.line_.set(**style)
        self.floor_ = ax.axhline(
            self.noise_floor, color=ink(), linestyle="--", linewidth=1, label="noise floor, 1/n"
        )
        self.edges_ = ax.vlines(
            self.block_edges[1:],
            0,
            1,
            transform=ax.get_xaxis_transform(),
            color="0.5",
            alpha=0.25,
            linewidth=0.8,
            zorder=0,
            label="block edges",
        )
        legend(ax, loc="upper right")
        ticks = {0: "0", 0.5: "0.5", 1: "1"}
        self.weights_ax_ = strip(ax, (0, 1.1), ticks, "Stein weight")
        edges = np.maximum(self.block_edges, self.frequencies[0])
        self.weights_ = self.weights_ax_.stairs(
            self.block_weights, edges, fill=True, color=STRIP_COLOUR
        )
        return self
