"""Axes, labels and legends. matplotlib is imported only on use."""

from collections.abc import Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from skstructest._typing import Array
from skstructest.plotting._view import weighted_sample, within

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

# Names come from users' data, where these characters are no instructions to TeX.
TEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$"}
)
# Characters in a line of a label, and its lines: more would crowd out the picture.
LABEL_WIDTH, LABEL_LINES = 58, 2
# The inches of each of several panels.
PANEL_SIZE = 3.7, 2.8
# The gaps between panels, as shares of a panel, where no layout engine makes room for labels.
PANEL_GAPS = {"wspace": 0.45, "hspace": 0.55}
# One heavy row's dot must not cover the picture.
MAX_DOT_SIZE = 10
# Dots shrink and fade between these counts, so that few can be seen and many hide nothing.
DOT_COUNTS, DOT_AREAS, DOT_ALPHAS = (10, 300, 3000), (28, 10, 4), (0.6, 0.35, 0.18)
# The share of the height that a second quantity takes, beneath the first, and its colour.
STRIP, STRIP_COLOUR = 0.2, "C1"
# Marks the notes, strips and colour bars that the next display on the same axes replaces.
OURS = "skstructest"


def pyplot() -> Any:
    """Import matplotlib, or say how to install it."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which the 'plot' extra installs: "
            "pip install 'skstructest[plot]'."
        ) from error
    return matplotlib.pyplot


def axes(ax: Axes | None, least_height: float = 0) -> Axes:
    """Return the given axes, or those of a new figure that is at least so many inches high."""
    if ax is None:
        width, height = pyplot().rcParams["figure.figsize"]
        return pyplot().subplots(figsize=(width, max(height, least_height)), layout="constrained")[
            1
        ]
    if not isinstance(ax, pyplot().Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None; got a {type(ax).__name__}.")
    return ax


def panels(ax: Any, count: int, n_cols: int) -> Array:
    """Return so many axes: those given, the parts of the one given, or those of a new figure."""
    n_cols = min(n_cols, count)
    n_rows = -(-count // n_cols)
    if ax is None:
        size = PANEL_SIZE * np.array([n_cols, n_rows])
        figure = pyplot().figure(figsize=size, layout="constrained")
        grid = figure.add_gridspec(n_rows, n_cols)
    elif np.ndim(ax) == 0 and count > 1:
        figure, place = axes(ax).figure, ax.get_subplotspec()
        ax.set_axis_off()
        if place is None:  # axes that were put there by hand, and belong to no grid
            sides = zip(("left", "bottom", "right", "top"), ax.get_position().extents, strict=True)
            grid = pyplot().GridSpec(n_rows, n_cols, **dict(sides), **PANEL_GAPS)
            return np.array([figure.add_axes(grid[k].get_position(figure)) for k in range(count)])
        gaps = {} if figure.figure.get_layout_engine() else PANEL_GAPS
        grid = place.subgridspec(n_rows, n_cols, **gaps)
    elif np.size(ax) == count:
        return np.array([axes(one) for one in np.ravel(ax)])
    else:
        raise ValueError(f"ax must be one Axes, or {count}: one for each panel; got {np.size(ax)}.")
    return np.array([figure.add_subplot(grid[place]) for place in range(count)])


def ink() -> Any:
    """Return the colour of text, which shows on the background of any style."""
    return pyplot().rcParams["text.color"]


def shades(ax: Axes, colour: Any, strengths: Array) -> Array:
    """Return blends of the background with a colour."""
    background, full = pyplot().matplotlib.colors.to_rgba_array([ax.get_facecolor(), colour])[:, :3]
    return background + strengths[:, None] * (full - background)


def plain(text: str, width: int = LABEL_WIDTH, lines: int = LABEL_LINES) -> str:
    """Break a name into lines, and escape it so that it is never read as mathematics."""
    # A long one loses its middle, since names often differ at an end.
    if len(text) > width * lines:
        half = (width * lines - 1) // 2
        text = f"{text[:half]}…{text[-half:]}"
    text, settings = fill(text, width), pyplot().rcParams
    if settings["text.usetex"]:
        return text.translate(TEX_ESCAPES)
    return text.replace("$", r"\$") if settings["text.parse_math"] else text


def percent(share: float) -> str:
    """Write a share briefly, but never round it to none or all."""
    nearer = min(share, 1 - share)
    if 0 < nearer < 0.0005:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0 < nearer < 0.005 else f"{share:.0%}"


def frame(ax: Axes, limits: Array | Sequence[ArrayLike], names: Sequence[str]) -> Array:
    """Name both axes and set their limits, before drawing. Return the limits as set.

    They also hold what was in view before, here or on axes that share the scale.
    """
    earlier = np.array([ax.get_xlim(), ax.get_ylim()])
    if any(_ours(sibling.child_axes) for sibling in ax.get_shared_y_axes().get_siblings(ax)):
        earlier[1, 0] = _height(ax, STRIP)
    # Automatic limits are arbitrary along an axis with no data, as beside a vertical line.
    automatic = [ax.get_autoscalex_on(), ax.get_autoscaley_on()]
    earlier[automatic] = ax.dataLim.get_points().T[automatic] if ax.has_data() else np.nan
    held = np.ma.masked_invalid(np.c_[np.array(limits, dtype=float), earlier])
    box = np.c_[held.min(axis=1).data, held.max(axis=1).data]
    ax.set(xlim=box[0], ylim=box[1])
    label_axes(ax, *names)
    return box


def label_axes(ax: Axes, horizontal: str, vertical: str) -> None:
    """Name both axes in plain text, and keep the numbers along them apart."""
    from skstructest.plotting._room import LinearTicks

    for axis, name in (ax.xaxis, horizontal), (ax.yaxis, vertical):
        axis.set_label_text(plain(name), wrap=True)
        if type(axis.get_major_locator()) is pyplot().AutoLocator:
            axis.set_major_locator(LinearTicks())


def dots(ax: Axes, rows: Array, sizes: Array | float = 1) -> Any:
    """Draw rows of two columns, with areas in proportion to ``sizes``."""
    area, alpha = (
        float(np.interp(np.log(len(rows)), np.log(DOT_COUNTS), own))
        for own in (DOT_AREAS, DOT_ALPHAS)
    )
    return ax.scatter(rows[:, 0], rows[:, 1], area * sizes, color=ink(), alpha=alpha, linewidths=0)


def weighted_dots(ax: Axes, rows: Array, weights: Array) -> Any:
    """Draw no more rows than can be told apart, with areas in proportion to their weights."""
    some, shares = weighted_sample(rows, weights)
    return dots(ax, some, np.minimum(shares / shares.mean(), MAX_DOT_SIZE))


def legend(ax: Axes, **options: Any) -> None:
    """List the labelled artists in plain text, once for each label."""
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    box = ax.legend(entries.values(), map(plain, entries), fontsize="small", **options)
    # A legend wider than small axes would make the layout shrink them further.
    box.set_in_layout(False)


def legend_label(name: object) -> str:
    """Keep a name in the legend, which hides those that begin with an underscore."""
    return f" {name}" if str(name).startswith("_") else str(name)


def colour_bar(ax: Axes, artist: Any, label: str) -> Any:
    """Explain an artist's colours beside the axes."""
    for earlier in _ours(ax.collections):
        if earlier.colorbar:
            earlier.colorbar.remove()
    artist.set_gid(OURS)
    bar = ax.figure.colorbar(artist, ax=ax)
    bar.set_label(plain(label))
    return bar


def strip(ax: Axes, limits: ArrayLike, ticks: dict[float, str], label: str) -> Axes:
    """Free the bottom of the axes for a second quantity, with its scale on the right."""
    for earlier in _ours(ax.child_axes):
        earlier.remove()
    # Setting the scale brings back the automatic ticks, which an earlier strip replaced.
    ax.set_yscale(ax.get_yscale())
    low, high = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_yticks([], minor=True)
    ax.set_ylim(_height(ax, -STRIP / (1 - STRIP)), high)
    inset = ax.inset_axes((0, 0, 1, STRIP), sharex=ax, gid=OURS, ylim=limits)
    inset.xaxis.set_visible(False)
    inset.spines["top"].set(color="0.6", linewidth=0.6, visible=True)
    inset.yaxis.set(ticks_position="right", label_position="right")
    inset.set_yticks(list(ticks), list(ticks.values()), color=STRIP_COLOUR)
    inset.set_ylabel(label, color=STRIP_COLOUR, loc="bottom")
    return inset


def note(ax: Axes, *remarks: str) -> None:
    """Say what the picture leaves out, if anything, beside its right edge."""
    from skstructest.plotting._room import Note

    if text := "; ".join(filter(None, remarks)):
        for earlier in _ours(ax.texts):
            earlier.remove()
        # A strip has its own ticks along the bottom of that edge.
        ax.add_artist(Note(text, 1 - STRIP * bool(_ours(ax.child_axes)))).set_gid(OURS)


def hidden_rows(rows: Array, limits: Array, noun: str = "rows") -> str:
    """Count the rows that are not drawn, by cause. A level that is left out is infinite."""
    gaps = np.isnan(rows).any(axis=1)
    rare = np.isinf(rows).any(axis=1) & ~gaps
    far = ~within(rows, limits) & ~gaps & ~rare
    causes = {"out of view": far, "in rarer levels": rare, "with gaps": gaps}
    said = ", ".join(f"{own.sum():,} {why}" for why, own in causes.items() if own.any())
    return said.replace(" ", f" of {len(rows):,} {noun} ", 1)


def _ours(artists: Any) -> list[Any]:
    return [artist for artist in artists if artist.get_gid() == OURS]


def _height(ax: Axes, share: float) -> float:
    """Return the value that lies a share of the way up the axes, on any scale."""
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(ax.get_ylim())
    return scale.inverted().transform([bottom + share * (top - bottom)])[0]
