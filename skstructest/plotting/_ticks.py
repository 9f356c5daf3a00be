"""Ticks for levels, whole numbers, shares and logarithmic axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skstructest._typing import Array
from skstructest.plotting._canvas import plain, pyplot

# A level's name is cut to the first of these lengths that keeps the names distinct.
LEVEL_WIDTHS = 16, 24, 32
# A layout that is yet to run may leave an axis only this share of its length.
SHRINKAGE = 0.8
# The angle of slanted names, and the room that each then needs along the axis, in font sizes.
SLANT, SLANTED_ROOM = 45, 1.5
# Steps along an axis of shares, which lies beside long names.
PERCENT_STEPS = 4
# From this ratio between an axis's ends, matplotlib's powers of ten are enough and shorter.
MANY_DECADES = 1e4


def level_names(levels: Sequence[str]) -> list[str]:
    """Shorten names to fit beside a panel."""
    choices = ([plain(level, width, 1) for level in levels] for width in LEVEL_WIDTHS)
    return max(choices, key=lambda names: len(set(names)))


def level_ticks(axis: Any, levels: Sequence[str]) -> None:
    """Name the places 0, 1, ... along an axis, turned and shrunk as far as they must be to fit."""
    from skstructest.plotting._room import DIGIT, SPACE, font_size, length

    names, size = level_names(levels), font_size(axis)
    small = size * pyplot().matplotlib.font_manager.font_scalings["small"]
    room, letters = SHRINKAGE * length(axis) / len(names), np.array([0, *map(len, names)])
    # The greatest size at which the names stay apart when they lie flat.
    flat = room / (DIGIT * np.max(letters[1:] + letters[:-1]) / 2 + SPACE)
    look: dict[str, Any] = {"size": min(size, room)}
    if axis.axis_name == "x" and flat >= small:
        look = {"size": min(size, flat)}
    elif axis.axis_name == "x" and room >= SLANTED_ROOM * small:
        look = {"size": small, "rotation": SLANT, "ha": "right", "rotation_mode": "anchor"}
    elif axis.axis_name == "x":
        look = {"size": min(small, room), "rotation": 90}
    axis.set_ticks(range(len(names)), names, **look)


def make_room(panels: Array, n_cols: int) -> None:
    """Heighten a figure of ours by the depth of its turned names, so that no panel is squashed."""
    figure = panels[0].figure
    turned = [[text for text in ax.get_xticklabels() if text.get_rotation()] for ax in panels]
    depths = [max((text.get_window_extent().height for text in own), default=0) for own in turned]
    rows = np.maximum.reduceat(depths, range(0, len(depths), n_cols))
    figure.set_figheight(figure.get_figheight() + rows.sum() / figure.dpi)


def percent_ticks(axis: Any) -> None:
    """Mark a few shares along an axis."""
    axis.set_major_locator(pyplot().MaxNLocator(PERCENT_STEPS, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(pyplot().FuncFormatter(_percent))


def value_ticks(axis: Any, values: Array) -> None:
    """Keep the ticks of a column of whole numbers whole, and at its values if it has only two."""
    values = values[np.isfinite(values)]
    locator = axis.get_major_locator()
    if isinstance(locator, pyplot().MaxNLocator) and len(values) and not np.any(values % 1):
        locator.set_params(integer=True)
        if np.isin(values, ends := [values.min(), values.max()]).all():
            axis.set_ticks(np.unique(ends))


def log_ticks(axis: Any) -> None:
    """Write plain numbers along a logarithmic axis of a few decades, once it has its data."""
    from skstructest.plotting._room import LogTicks

    low, high = sorted(axis.get_view_interval())
    if high < MANY_DECADES * low:
        axis.set_major_locator(LogTicks())
        axis.set_major_formatter("{x:,.12g}")
        axis.set_minor_formatter("")


def _percent(share: float, _: int) -> str:
    return plain(f"{100 * share:.3g}%")
