"""Axes, labels and legends. Nothing else imports matplotlib, and this does so only on use."""

from textwrap import fill
from typing import TYPE_CHECKING, Any

from skstructest._typing import Array
from skstructest.plotting._view import within

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

# Names come from users' data, where dollars, underscores and backslashes are not mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
DOTS: dict[str, Any] = {"s": 9, "color": "0.25", "alpha": 0.4, "linewidths": 0}
# The share of the height that a second quantity takes, beneath the first.
STRIP = 0.2
# Characters in one line of an axis label.
LABEL_WIDTH = 60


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


def axes(ax: Axes | None) -> Axes:
    """Return the given axes, or those of a new figure."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def label_axes(ax: Axes, horizontal: str, vertical: str) -> None:
    """Name both axes in plain text."""
    ax.set_xlabel(fill(horizontal, LABEL_WIDTH), **PLAIN)
    ax.set_ylabel(fill(vertical, LABEL_WIDTH), **PLAIN)


def legend(ax: Axes, **options: Any) -> None:
    """List the labelled artists in plain text."""
    box = ax.legend(fontsize="small", **options)
    # A legend wider than small axes would make the layout shrink them further.
    box.set_in_layout(False)
    for text in box.get_texts():
        text.set(**PLAIN)


def legend_label(name: object) -> str:
    """Keep a name in the legend, which hides those that begin with an underscore."""
    return f" {name}" if str(name).startswith("_") else str(name)


def colour_bar(ax: Axes, artist: Any, label: str, **options: Any) -> Any:
    """Explain an artist's colours beside the axes."""
    bar = ax.figure.colorbar(artist, ax=ax, **options)
    bar.set_label(label, **PLAIN)
    return bar


def strip(ax: Axes, limits: Array, ticks: dict[float, str], label: str, colour: str) -> Axes:
    """Free the bottom of the axes for a second quantity, with its scale on the right."""
    scale, (low, high) = ax.yaxis.get_transform(), ax.get_ylim()
    bottom, top = scale.transform([low, high])
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_yticks([], minor=True)
    ax.set_ylim(scale.inverted().transform([top - (top - bottom) / (1 - STRIP)])[0], high)
    twin = ax.twinx()
    twin.axhspan(*limits, color=ax.get_facecolor(), zorder=0)
    twin.axhline(limits[1], color="0.6", linewidth=0.6)
    twin.set_ylim(limits[0], limits[0] + (limits[1] - limits[0]) / STRIP)
    twin.set_yticks(list(ticks), list(ticks.values()), color=colour)
    twin.set_ylabel(label, color=colour, loc="bottom")
    return twin


def note(ax: Axes, text: str) -> None:
    """Say what the picture leaves out, along its right edge, in place of any earlier note."""
    for earlier in [own for own in ax.texts if own.get_gid() == "note"]:
        earlier.remove()
    if text:
        place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "center"}
        ax.text(0.995, 0.5, text, rotation=90, size="x-small", color="0.35", gid="note", **place)


def hidden_rows(rows: Array, limits: Array) -> str:
    """Describe the rows that lie outside the limits, if any do."""
    count = int((~within(rows, limits)).sum())
    return f"{count:,} of {len(rows):,} rows out of view" if count else ""
