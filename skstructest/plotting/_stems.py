"""Atoms as stems, each labelled with its probability where there is room."""

from typing import Any

import numpy as np

from skstructest._typing import Array
from skstructest.plotting._canvas import Axes, percent, plain

# The tallest stem takes at most this share of the height, which leaves room for its label.
TALLEST = 0.88
# Only this many of the largest atoms are labelled, or the labels would hide the curve.
MOST_LABELS = 6
# A label claims this multiple of its size, since the layout may yet shrink the axes.
CLEARANCE = 1.25
# Points between the top of a stem and its label.
LIFT = 4


def stems(ax: Axes, places: Array, masses: Array, heights: Array, colour: Any) -> Any:
    """Draw stems to these heights, all shortened alike if the tallest would leave the axes."""
    heights = heights / max(1, heights.max(initial=0) / (TALLEST * ax.get_ylim()[1]))
    ax.plot(places, heights, "o", markersize=4, color=colour)
    _label(ax, np.c_[places, heights], masses, colour)
    return ax.vlines(places, 0, heights, colour)


def _label(ax: Axes, tips: Array, masses: Array, colour: Any) -> None:
    """Label the largest atoms, except where a label would cover another or a taller stem."""
    look: dict[str, Any] = {
        "textcoords": "offset points",
        "bbox": {"color": ax.get_facecolor(), "alpha": 0.8, "linewidth": 0, "pad": 0.5},
        "color": colour,
        "size": "small",
        "va": "bottom",
    }
    x, y = ax.transData.transform(tips).T
    for j in np.argsort(-masses, kind="stable")[:MOST_LABELS]:
        taken = [text.get_window_extent() for text in ax.texts]
        label = ax.annotate(plain(percent(masses[j])), tips[j], (0, LIFT), **look)
        for side in ("center", "left", "right"):
            label.set_horizontalalignment(side)
            box = label.get_window_extent()
            clear = box.expanded(CLEARANCE, 1)
            crossed = (clear.x0 < x) & (x < clear.x1) & (y > clear.y0)
            is_inside = ax.bbox.x0 <= box.x0 and box.x1 <= ax.bbox.x1
            if is_inside and not crossed.any() and not clear.count_overlaps(taken):
                break
        else:
            label.remove()
