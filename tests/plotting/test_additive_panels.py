"""What the panels of an additive model leave out, their scales, and their places."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skstructest import AdditiveIndexLepskiRegressor, SingleIndexLepskiClassifier
from skstructest.plotting import AdditiveDisplay, LinkDisplay, _additive

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(-1, 1, (600, 3)), columns=["big", "small", "$idle$"])
X["flag"] = rng.integers(2, size=600)
y = 50 * X.big + X.small + 30 * X.flag + 0.1 * rng.normal(size=600)


@pytest.fixture(scope="module")
def model():
    return AdditiveIndexLepskiRegressor(interactions=0, remainder=False).fit(X, y)


def draw(model, rows=X, y=None, **options):
    return AdditiveDisplay.from_estimator(model, rows, y, **{"ax": Figure().gca()} | options)


def remarks(ax):
    return "".join(text.get_text() for text in ax.texts)


def test_terms_that_are_left_out_are_mentioned(model):
    shown = draw(model, terms=2, ax=None)
    plt.close(shown.figure_)
    assert shown.figure_.get_supxlabel() == r"2 smaller terms not drawn: small, \$idle\$"
    assert remarks(shown.plot(Figure().gca()).axes_[1]) == "2 smaller terms not drawn"
    assert not remarks(draw(model, terms=["big"]).axes_[0])


def test_a_flat_term_is_enlarged_and_says_so(model):
    shown = draw(model, terms=["big", "flag", "small"], link=False)
    big, flag, small = (np.ptp(ax.get_ylim()) for ax in shown.axes_)
    assert big == flag
    assert np.ptp(shown.lines_["small"].get_ydata()) > small / 2
    assert float(remarks(shown.axes_[2]).split()[1]) == pytest.approx(big / small, rel=0.05)
    for ax, enlarge in (Figure().gca(), False), (Figure().subplots(3, sharey=True), True):
        assert np.ptp(shown.plot(ax, enlarge=enlarge).axes_[2].get_ylim()) == big


def test_a_column_of_two_values_has_two_ticks(model):
    (ax,) = draw(model, terms=["flag"], link=False).axes_
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]
    assert ax.get_xlim() == (-0.5, 1.5)


@pytest.mark.parametrize("by_hand", [False, True])
def test_one_axes_is_divided_into_panels_that_stay_apart(model, by_hand):
    figure = Figure(figsize=(12, 7))
    ax = figure.add_axes((0.1, 0.2, 0.8, 0.7)) if by_hand else figure.gca()
    panels = draw(model, ax=ax).axes_
    assert all(ax.bbox.padded(1).count_contains(one.bbox.corners()) == 4 for one in panels)
    boxes = [one.get_tightbbox() for one in panels]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_weights_choose_the_rows_and_the_order(model):
    kept = X.big.abs() < 0.3
    weighted, cut = draw(model, X, y, sample_weight=1.0 * kept), draw(model, X[kept], y[kept])
    assert_allclose(weighted.lines_["big"].get_xydata(), cut.lines_["big"].get_xydata())
    assert_allclose(weighted.link.scatter_.get_offsets(), cut.link.scatter_.get_offsets())
    assert draw(model, terms=1).terms[0].name == "big"
    assert draw(model, terms=1, sample_weight=kept + 1e-3).terms[0].name == "flag"


def test_the_means_under_a_link_are_weighted():
    labels, model = rng.random(600) < 0.5, SingleIndexLepskiClassifier()
    options = {"sample_weight": 1 + 8 * labels, "ax": Figure().gca()}
    shown = LinkDisplay.from_estimator(model.fit(X, labels), X, labels, **options)
    assert_allclose(shown.means_.get_ydata(), 0.9, atol=0.06)


def test_the_link_reads_a_sample_of_the_rows_or_none(model, monkeypatch):
    counts, transform = [], model.transform
    monkeypatch.setattr(_additive, "LINK_ROWS", 100)
    monkeypatch.setattr(
        model, "transform", lambda rows: counts.append(len(rows)) or transform(rows)
    )
    draw(model, X, y, link=False)
    link = draw(model, X, y).link
    assert counts == [100]
    assert_allclose(np.interp(link.index, link.grid, link.link), link.y, atol=1)
