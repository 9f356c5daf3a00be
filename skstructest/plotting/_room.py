"""Ticks and notes that fit the room they have when drawn. It needs matplotlib: import it on use."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.text import Annotation

from skstructest._typing import Array

# The width of a digit and of a typical letter, and the space between labels, in font sizes.
DIGIT, LETTER, SPACE = 0.64, 0.58, 0.8
# Fewer ticks than this do not show whether a scale is even.
ENOUGH_TICKS = 3
# The most steps that are tried along an axis.
MOST_STEPS = 6


def length(axis: Any) -> float:
    """Return the present length of an axis, in points."""
    return float(72 * axis.axes.bbox.size[int(axis.axis_name == "y")] / axis.figure.dpi)


def font_size(axis: Any) -> float:
    """Return the size of an axis's tick labels, in points."""
    return float(axis.get_major_ticks(1)[0].label1.get_size())


class LinearTicks(ticker.AutoLocator):
    """matplotlib's own ticks, or fewer where long numbers would run together."""

    def __call__(self) -> Any:
        usual = super().__call__()
        return _roomy(self.axis, chain([usual], _even(self.axis, len(usual) - 2)))


class LogTicks(ticker.LogLocator):
    """As many round numbers as fit along a logarithmic axis, however short its range."""

    def __call__(self) -> Any:
        ends = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        locators = [ticker.LogLocator(subs=subs) for subs in ((1, 2, 5), (1, 3), (1,))]
        locators.append(ticker.LogLocator(numticks=ENOUGH_TICKS))
        rounds = (locator.tick_values(*ends) for locator in locators)
        return _roomy(self.axis, chain(rounds, _even(self.axis, MOST_STEPS)))


class Note(Annotation):
    """Small text up the outside of the right edge, in lines no longer than a share of that edge."""

    def __init__(self, text: str, share: float) -> None:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        super().__init__(text, (1, 1), (3, 0), rotation=90, va="top", size="x-small", **place)
        self.set(multialignment="right", clip_on=False)
        self.share = share

    def update_positions(self, renderer: Any) -> None:
        """Break the lines anew. matplotlib calls this before it measures or draws."""
        room = self.share * length(self.axes.yaxis)  # type: ignore[union-attr]
        letters = max(1, int(room / (LETTER * float(self.get_fontsize()))))
        self.set_text(fill(self.get_text(), letters, break_long_words=False))
        super().update_positions(renderer)


def _even(axis: Any, most: int) -> Iterator[Array]:
    """Yield ever fewer even ticks."""
    for count in range(min(most, MOST_STEPS), 0, -1):
        locator = ticker.MaxNLocator(count, steps=[1, 2, 5, 10])
        yield np.asarray(locator.tick_values(*axis.get_view_interval()))


def _roomy(axis: Any, choices: Iterable[Any]) -> Array:
    """Return the first ticks that are enough and stay apart, or else the nearest to that."""
    (low, high), tried = sorted(axis.get_view_interval()), []
    for ticks in map(np.asarray, choices):
        seen = ticks[(low <= ticks) & (ticks <= high)]
        count = len(seen) if _apart(axis, seen) else 0
        if count >= ENOUGH_TICKS:
            return ticks
        tried.append((count, ticks))
    return max(tried, key=lambda one: one[0])[1]


def _apart(axis: Any, ticks: Array) -> bool:
    scale, sizes = axis.get_transform().transform, np.ones(len(ticks))
    if axis.axis_name == "x":
        labels = axis.get_major_formatter().format_ticks(ticks)
        sizes = DIGIT * np.array([len(re.findall(r"[\d.,\u2212-]", label)) for label in labels])
    gaps = np.diff(scale(ticks)) / np.ptp(scale(axis.get_view_interval())) * length(axis)
    return bool(np.all(gaps >= font_size(axis) * ((sizes[1:] + sizes[:-1]) / 2 + SPACE)))
