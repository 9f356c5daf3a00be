"""That ticks, names, labels and notes stay apart and in their place, as measured when drawn."""

import pickle
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.mixture import GaussianMixture

from skstructest import BlockSteinDensity
from skstructest.plotting import CoefficientDisplay, DensityDisplay
from skstructest.plotting._canvas import percent

rng = np.random.default_rng(0)
EVEN = np.linspace(0, 1, 200)[:, None]


def small(model, X, **options):
    figure = Figure(figsize=(3.4, 2.4), layout="constrained")
    shown = DensityDisplay.from_estimator(model.fit(X), X, ax=figure.gca(), **options)
    figure.draw_without_rendering()
    return shown


def seen_ticks(ax):
    low, high = ax.get_xlim()
    labels = ax.get_xticklabels(which="both")
    return [one for one in labels if one.get_text() and low <= one.get_position()[0] <= high]


def apart(texts):
    boxes = [text.get_window_extent() for text in texts]
    return not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("low", "high", "log_scale"),
    [
        (2e5, 3.3e5, False),
        (-93.69, -93.57, False),
        (0.2, 3, True),
        (4, 6.4, True),
        (3e4, 7e5, True),
    ],
)
def test_numbers_along_an_axis_stay_apart(low, high, log_scale):
    shown = small(GaussianMixture(), low + (high - low) * EVEN, log_scale=log_scale)
    labels = seen_ticks(pickle.loads(pickle.dumps(shown.ax_)))
    assert len(labels) >= 2
    assert apart(labels)
    for label in labels:
        written = float(label.get_text().replace(",", "").replace("\N{MINUS SIGN}", "-"))
        assert written == pytest.approx(label.get_position()[0])


def test_whole_numbers_have_whole_ticks():
    shown = small(GaussianMixture(), np.round(3 * EVEN))
    assert [label.get_text() for label in seen_ticks(shown.ax_)] == ["0", "1", "2", "3"]


def test_many_long_levels_stay_apart_and_distinct():
    X = pd.DataFrame({"kind": [f"One_Story_{k % 28:02}_and_Newer" for k in range(280)]})
    labels = seen_ticks(small(BlockSteinDensity(), X).ax_)
    assert len({label.get_text() for label in labels}) == 28
    assert apart(labels)


def test_turned_names_do_not_squash_a_new_figure():
    heights = []
    for name in "{}", "a long and tiresome {} name for a level":
        X = pd.DataFrame({"kind": [name.format(k % 10) for k in range(100)]})
        shown = DensityDisplay.from_estimator(BlockSteinDensity().fit(X), X)
        shown.figure_.draw_without_rendering()
        heights.append(shown.ax_.bbox.height)
        plt.close(shown.figure_)
    assert heights[1] == pytest.approx(heights[0], rel=0.1)


def test_labels_of_close_atoms_stay_apart_and_inside():
    X = np.r_[rng.uniform(0, 100, 600), np.repeat([0, 50.1, 51.2, 52.3, 100], 100)][:, None]
    ax = small(BlockSteinDensity(), X).ax_
    assert len(ax.texts) >= 3
    assert apart(ax.texts)
    for text in ax.texts:
        assert all(ax.bbox.contains(*corner) for corner in text.get_window_extent().corners())


@pytest.mark.parametrize("n_columns", [1, 2])
def test_a_long_note_is_as_short_as_its_axes_and_covers_nothing(n_columns):
    X = rng.normal(size=(1200, n_columns))
    X[:20], X[20:140] = 1e6, np.nan
    shown = small(BlockSteinDensity(), X)
    (note,) = shown.ax_.texts
    box = note.get_window_extent()
    assert note.get_text().replace("\n", " ") == "20 of 1,200 rows out of view, 120 with gaps"
    assert shown.ax_.bbox.y0 <= box.y0 < box.y1 <= shown.ax_.bbox.y1 + 1
    assert box.x1 <= shown.figure_.bbox.x1
    assert not any(box.overlaps(ax.bbox) for ax in shown.figure_.axes)


def test_a_long_label_stays_in_the_figure():
    figure, values = Figure(figsize=(4, 3), layout="constrained"), np.ones(1)
    shown = CoefficientDisplay(coefficients=values, errors=values, feature_names=["long " * 4])
    label = shown.plot(figure.gca()).ax_.xaxis.label
    figure.draw_without_rendering()
    assert label.get_window_extent().x1 <= figure.bbox.x1


def test_a_share_is_never_rounded_to_none_or_all():
    shares = [0, 1e-5, 0.003, 0.069, 0.6, 0.996, 0.99999, 1]
    written = ["0%", "<0.1%", "0.3%", "6.9%", "60%", "99.6%", ">99.9%", "100%"]
    assert list(map(percent, shares)) == written
