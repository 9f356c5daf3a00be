"""What the displays draw, against values computed another way."""

import io
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skstructest import BlockSteinDensity, MultiIndexLepskiRegressor, SingleIndexLepskiRegressor
from skstructest.oracles import compare_with_oracle
from skstructest.plotting import (
    CoefficientDisplay,
    DensityDisplay,
    DirectionDisplay,
    LinkDisplay,
    RiskDisplay,
    SpectrumDisplay,
    SurfaceDisplay,
)
from skstructest.plotting._histogram import histogram
from skstructest.plotting._view import view

# Each of these makes matplotlib raise if it is read as mathematics.
NAMES = [r"$\a_$", r"_cost_$^$", r"c\$ $\b$"]
RESPONSE = r"$\y^$"


def rng():
    return np.random.default_rng(0)


def normal(n_rows, n_columns=1):
    return rng().normal(size=(n_rows, n_columns))


def rendered_text(display):
    display.figure_.savefig(io.BytesIO(), format="png", dpi=30)
    return "\n".join(shown_as(text.get_text()) for text in display.figure_.findobj(Text))


def shown_as(text):
    """What matplotlib draws of text in which every dollar sign is escaped."""
    assert not re.search(r"(?<!\\)\$", text) or "mathdefault" in text
    return text.replace(r"\$", "$")


def remark(display):
    return "".join(text.get_text() for text in display.ax_.texts)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def single():
    X = pd.DataFrame(normal(500, 3), columns=NAMES)
    noise = 0.05 * np.random.default_rng(1).normal(size=500)
    y = (np.tanh(X @ [0.6, 0, 0.8]) + noise).rename(RESPONSE)
    return SingleIndexLepskiRegressor().fit(X, y), X, y


@pytest.fixture(scope="module")
def double():
    X = pd.DataFrame(rng().uniform(-2, 2, (500, 3)), columns=NAMES)
    y = (X[NAMES[0]] ** 2 + np.sin(2 * X[NAMES[1]])).rename(RESPONSE)
    return MultiIndexLepskiRegressor(2).fit(X, y), X, y


@pytest.fixture(scope="module")
def ring():
    points = rng().uniform(-2, 2, (1500, 2))
    X = pd.DataFrame(points * [1, 1000], columns=NAMES[:2])
    y = np.tanh(4 * (np.hypot(*points.T) - 1.2))
    return SingleIndexLepskiRegressor("pointwise").fit(X, y), X


def test_the_curve_is_the_density(ax):
    X = normal(200)
    shown = DensityDisplay.from_estimator(KernelDensity(bandwidth=0.4).fit(X), X, ax=ax, c="red")
    x, height = shown.line_.get_data()
    assert_allclose(height, stats.norm.pdf(x, X, 0.4).mean(axis=0), rtol=1e-6)
    assert x[0] < X.min() < X.max() < x[-1]
    assert (shown.ax_, shown.figure_, shown.line_.get_color()) == (ax, ax.figure, "red")
    assert (ax.get_xlabel(), remark(shown)) == ("x0", "")


def test_a_pipeline_is_drawn_in_the_units_of_the_data(ax):
    logs = 0.4 * normal(300)
    model = make_pipeline(FunctionTransformer(np.log), GaussianMixture()).fit(np.exp(logs))
    x, height = DensityDisplay.from_estimator(model, np.exp(logs), ax=ax).line_.get_data()
    assert_allclose(height, stats.lognorm.pdf(x, logs.std(), scale=np.exp(logs.mean())), atol=1e-4)


def test_bars_are_shares_of_all_the_weight(ax):
    X, weights = normal(300), rng().integers(0, 4, 300)
    model = GaussianMixture().fit(X)
    shown = DensityDisplay.from_estimator(model, X, sample_weight=weights, limits=(0, 9), ax=ax)
    heights, edges, _ = shown.histogram_.get_data()
    rows = X[:, 0].repeat(weights)
    assert_allclose(heights * np.diff(edges), np.histogram(rows[rows >= 0], edges)[0] / len(rows))


@pytest.mark.parametrize("step", [0.1, 1, 7])
def test_rounded_data_draw_no_comb(step):
    values = step * np.arange(600.0).repeat(3)
    _, heights, _ = histogram(values, np.full(1800, 1 / 1800), view(values))
    assert_allclose(heights[:-1], 1 / (600 * step))


@pytest.mark.parametrize("strays", [[1e9], [-1e6, 1e12], [-999] * 200])
def test_outliers_and_codes_are_left_out_and_counted(ax, strays):
    X = np.r_[normal(500)[:, 0], strays][:, None]
    shown = DensityDisplay.from_estimator(BlockSteinDensity().fit(X), X, ax=ax)
    assert 5 < np.ptp(ax.get_xlim()) < 9
    assert remark(shown) == f"{len(strays)} of {len(X)} rows out of view"


def test_a_small_second_mode_stays_in_view():
    values = normal(1000)[:, 0] + np.repeat([0, 20], [950, 50])
    low, high = view(values)
    assert low < values.min() < values.max() < high


@pytest.mark.parametrize(
    ("model", "said"), [(BlockSteinDensity(), "90%"), (GaussianMixture(2), "peaks cut off")]
)
def test_a_heap_does_not_flatten_the_rest(ax, model, said):
    X = np.r_[np.zeros(9000), rng().uniform(1, 2, 1000)][:, None]
    shown = DensityDisplay.from_estimator(model.fit(X), X, ax=ax)
    assert 0.1 < ax.get_ylim()[1] < 0.4
    assert ax.get_xlim()[1] > 2
    assert remark(shown) == said


@given(st.lists(st.integers(-(10**6), 10**6), min_size=1), st.sampled_from([1e-9, 1, 1e9]))
def test_any_column_gets_a_view_that_holds_its_bars(integers, unit):
    values = unit * np.array(integers, dtype=float)
    low, high = limits = view(values)
    edges, heights, _ = histogram(values, np.full(len(values), 1 / len(values)), limits)
    assert low < high
    assert len(heights) < 200
    assert_allclose(heights @ np.diff(edges), np.mean((values >= low) & (values <= high)))


def test_a_second_curve_leaves_the_first_in_view(ax):
    X = normal(300)
    first = DensityDisplay.from_estimator(KernelDensity(bandwidth=0.05).fit(X), X, ax=ax, name="a")
    second = DensityDisplay.from_estimator(KernelDensity().fit(X), X, ax=ax, name="b", data=False)
    assert ax.get_ylim()[1] > first.density.max()
    assert second.histogram_ is None
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]


def test_contours_enclose_their_shares_of_a_normal(ax):
    X = normal(3000, 2) * [1, 50]
    model = GaussianMixture().fit(X)
    shown = DensityDisplay.from_estimator(model, np.r_[X, [[1e7, 0]]], ax=ax)
    bar = shown.contours_.colorbar.ax
    assert [text.get_text() for text in bar.get_yticklabels()] == [
        "99%",
        "95%",
        "80%",
        "50%",
        "20%",
    ]
    for path, share in zip(shown.contours_.get_paths()[1:], [0.95, 0.8, 0.5, 0.2], strict=True):
        reach = np.sqrt(stats.chi2.ppf(share, 2))
        assert_allclose(path.vertices.max(axis=0), [reach, 50 * reach], rtol=0.12)
    assert ax.get_xlim()[1] < 5


def test_the_spectrum_is_in_the_units_of_the_data(ax):
    X, weights = 100 + 30 * normal(200), rng().integers(1, 4, 200)
    model = BlockSteinDensity(method="classic").fit(X, sample_weight=weights)
    shown = SpectrumDisplay.from_estimator(model, ax=ax)
    frequencies, power = shown.line_.get_data()
    waves = np.exp(1j * frequencies * X.repeat(weights, axis=0))
    assert_allclose(power, np.abs(waves.mean(axis=0)) ** 2, atol=1e-9)
    assert_allclose(shown.floor_.get_ydata(), 1 / weights.sum())
    heights, edges, _ = shown.weights_.get_data()
    assert_array_equal(heights, model.block_weights_)
    assert_array_equal(edges[1:], model.block_edges_[1:])
    assert_array_equal([line[0, 0] for line in shown.edges_.get_segments()], edges[1:])


def test_the_link_its_rows_and_its_band(ax, single):
    model, X, y = single
    shown = LinkDisplay.from_estimator(model, X, y, coverage=0.8, ax=ax)
    index, link = shown.line_.get_data()
    assert_allclose(link[abs(index) < 2], np.tanh(index[abs(index) < 2]), atol=0.05)
    dots = np.asarray(shown.scatter_.get_offsets())
    assert_allclose(dots, np.c_[X @ model.index_, y])
    assert shown.band_.get_paths()[0].contains_points(dots).mean() == pytest.approx(0.8, abs=0.06)
    assert shown_as(ax.get_xlabel()) == f"index: 0.8 {NAMES[2]} + 0.6 {NAMES[0]} + …"


def test_the_bandwidth_is_true_to_its_ticks_and_clear_of_the_rows(ax, single):
    model, X, y = single
    shown = LinkDisplay.from_estimator(model, X, y, ax=ax)
    strip, (index, height) = shown.bandwidth_ax_, shown.bandwidth_line_.get_data()
    assert_allclose(10**height, model.link_bandwidth(index))
    assert_allclose(
        10 ** strip.get_yticks(), [float(t.get_text()) for t in strip.get_yticklabels()]
    )
    top, bottom = strip.transData.transform([0, height.max()]), ax.transData.transform([0, y.min()])
    assert top[1] < bottom[1]
    bare = shown.plot(Figure().subplots(), bandwidth=False)
    assert (bare.figure_.axes, bare.ax_.child_axes) == ([bare.ax_], [])


def test_wild_rows_leave_the_link_readable(ax, single):
    model, X, y = single
    X, y = X.copy(), y.copy()
    X.iloc[0, 1], y.iloc[1] = 1e12, -1e9
    shown = LinkDisplay.from_estimator(model, X, y, ax=ax)
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 5
    assert remark(shown) == "2 of 500 rows out of view"
    assert shown_as(ax.get_xlabel()).startswith(f"index: 0.8 {NAMES[2]}")


def test_sparse_rows_draw_as_dense_ones(ax, single):
    X, y = single[1].to_numpy(), single[2].to_list()
    model = SingleIndexLepskiRegressor().fit(X, y)
    shown = LinkDisplay.from_estimator(model, sparse.csr_array(X), y, ax=ax)
    assert_allclose(shown.scatter_.get_offsets()[:, 0], X @ model.index_)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("index: 0.8 x2 + 0.6 x0 + …", "y")


def test_coefficients_are_sorted_with_normal_intervals(ax, single):
    table = pd.DataFrame(single[0].summary()).iloc[[2, 0]]
    shown = CoefficientDisplay.from_estimator(single[0], ax=ax, coverage=0.9, max_features=2)
    assert [shown_as(text.get_text()) for text in ax.get_yticklabels()] == [NAMES[2], NAMES[0]]
    assert_allclose(shown.points_.get_xdata(), table["coefficient"])
    ends = stats.norm.interval(0.9, table["coefficient"], table["coefficient_error"])
    assert_allclose(np.array(shown.bars_.get_segments())[..., 0].T, ends)
    assert remark(shown) == "the largest 2 of 3"


def test_names_pass_through_a_searched_pipeline(ax):
    X = pd.DataFrame({"size": normal(200)[:, 0], "kind": ["a", "b"] * 100})
    y = 3 * X["size"] + (X["kind"] == "a") + 0.1 * np.cos(np.arange(200))
    columns = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(columns, "passthrough", StandardScaler(), SingleIndexLepskiRegressor())
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    CoefficientDisplay.from_estimator(search, ax=ax)
    labels = sorted(text.get_text() for text in ax.get_yticklabels())
    assert labels == ["kind_a (not identified)", "kind_b (not identified)", "size"]
    shown = LinkDisplay.from_estimator(search, X, y, ax=Figure().subplots())
    drawn = np.interp(shown.scatter_.get_offsets()[:, 0], *shown.line_.get_data())
    assert_allclose(drawn, search.predict(X), atol=0.01)


@pytest.mark.parametrize("features", [None, (NAMES[1], 0)])
def test_strokes_cross_a_ring_in_any_units(ax, ring, features):
    shown = DirectionDisplay.from_estimator(*ring, features=features, ax=ax)
    units = [1, 1000] if features is None else [1000, 1]
    starts, ends, _ = np.swapaxes(shown.strokes_.get_xydata().reshape(-1, 3, 2) / units, 0, 1)
    middles, steps = (starts + ends) / 2, ends - starts
    radii, lengths = np.hypot(*middles.T), np.hypot(*steps.T)
    cosines, steep = abs((middles * steps).sum(axis=1)) / radii / lengths, abs(radii - 1.2) < 0.2
    assert np.median(cosines[steep]) > 0.95
    assert np.median(lengths[radii > 2]) < np.median(lengths[steep]) / 2


def test_other_columns_are_held_at_their_medians(ax, double):
    _, X, y = double
    model = make_pipeline(StandardScaler(), SingleIndexLepskiRegressor("pointwise")).fit(X, y)
    shown = DirectionDisplay.from_estimator(model, X, features=(0, 2), ax=ax)
    (first, third), second = shown.grid[30, 20], np.median(model[0].transform(X)[:, 1])
    assert_allclose(shown.prediction[30, 20], model[-1].predict([[first, second, third]])[0])
    assert (shown_as(ax.get_xlabel()), shown_as(ax.get_ylabel())) == (NAMES[0], NAMES[2])
    for features in (None, (0, 0), (0, 3), "ab", ("no", 1)):
        with pytest.raises(ValueError, match="features must be"):
            DirectionDisplay.from_estimator(model, X, features=features)


def test_the_surface_shares_its_colours_with_the_rows(ax, double):
    model, X, y = double
    shown = SurfaceDisplay.from_estimator(model, X, y, ax=ax)
    dots, contours = np.asarray(shown.scatter_.get_offsets()), shown.contours_
    assert_allclose(dots, X @ model.indices_.T)
    assert_allclose(shown.scatter_.get_array(), y)
    assert shown.scatter_.norm is contours.norm
    # A band's outline runs along its two levels, or else along the edge of the surface.
    outline = contours.get_paths()[5].vertices
    first, second, _ = np.linalg.pinv(model.indices_) @ outline.T
    misses = abs(first**2 + np.sin(2 * second) - contours.levels[4:6, None]).min(axis=0)
    assert np.median(misses) < 0.08
    assert SurfaceDisplay.from_estimator(model, X, ax=ax).scatter_.get_array() is None


@pytest.mark.parametrize(("relative", "key"), [(False, "risk"), (True, "ratio")])
def test_risks_are_those_of_the_simulation(ax, relative, key):
    problem, options = ("gaussian", [60, 30]), {"n_repeats": 2, "verbose": 0}
    shown = RiskDisplay.from_estimator(
        GaussianMixture(), *problem, ax=ax, relative=relative, **options
    )
    table = pd.DataFrame(
        compare_with_oracle({"GaussianMixture": GaussianMixture()}, *problem, **options)
    )
    for name, rows in table.sort_values("n").groupby("estimator"):
        assert_allclose(shown.lines_[name].get_xydata(), rows[["n", key]])
        bars = np.array(shown.bars_[name].get_segments())[..., 1]
        assert_allclose(np.ptp(bars, axis=1), 2 * rows[f"{key}_se"])


def test_names_are_plain_text_in_every_display(single, double, ring):
    one, two = single[1][NAMES[:1]], single[1][NAMES[:2]]
    row = {"estimator": NAMES[1], "n": 10, "risk": 1, "risk_se": 0.1}
    cases = [
        (DensityDisplay.from_estimator(KernelDensity().fit(one), one, name=NAMES[1]), NAMES[:2]),
        (DensityDisplay.from_estimator(GaussianMixture().fit(two), two, name=NAMES[2]), NAMES),
        (SpectrumDisplay.from_estimator(BlockSteinDensity(method="classic").fit(one)), NAMES[:1]),
        (LinkDisplay.from_estimator(*single), [NAMES[2], RESPONSE]),
        (CoefficientDisplay.from_estimator(single[0]), NAMES),
        (DirectionDisplay.from_estimator(*ring), NAMES[:2]),
        (SurfaceDisplay.from_estimator(*double), [*NAMES[:2], RESPONSE]),
        (RiskDisplay([row]).plot(), [NAMES[1]]),
    ]
    plt.close("all")
    for shown, names in cases:
        text = rendered_text(shown)
        assert [name for name in names if name not in text] == []


def test_refusals_name_the_remedy_and_open_no_figure(single, double, ring):
    model, X, y = single
    column = normal(50)
    density, line = BlockSteinDensity().fit(column), LinearRegression().fit(X, y)
    one_index = MultiIndexLepskiRegressor(1).fit(X, y)
    cases = [
        (DensityDisplay, (BlockSteinDensity(), column), {}, NotFittedError, "fit"),
        (DensityDisplay, (line, X), {}, TypeError, "a density estimator"),
        (DensityDisplay, (KernelDensity().fit(X), X), {}, ValueError, "one or two columns"),
        (DensityDisplay, (density, column * np.nan), {}, ValueError, "NaN"),
        (DensityDisplay, (density, column), {"limits": (1, 0)}, ValueError, "low < high"),
        (DensityDisplay, (density, column), {"grid_resolution": 1}, ValueError, "must be >= 2"),
        (SpectrumDisplay, (density,), {}, TypeError, "method='classic'"),
        (LinkDisplay, (ring[0], X, y), {}, TypeError, "global"),
        (LinkDisplay, double, {}, ValueError, "SurfaceDisplay"),
        (LinkDisplay, (model, X, y[1:]), {}, ValueError, "inconsistent"),
        (LinkDisplay, (model, X, y), {"kind": "other"}, ValueError, "kind must be"),
        (CoefficientDisplay, (double[0],), {}, TypeError, "SingleIndex"),
        (CoefficientDisplay, (model,), {"coverage": 95}, ValueError, "must be < 1"),
        (DirectionDisplay, (model, X), {}, TypeError, "pointwise"),
        (SurfaceDisplay, (model, X), {}, TypeError, "MultiIndex"),
        (SurfaceDisplay, (one_index, X), {}, ValueError, "n_indices=2"),
    ]
    before = plt.get_fignums()
    for display, arguments, options, error, message in cases:
        with pytest.raises(error, match=message):
            display.from_estimator(*arguments, **options)
    assert plt.get_fignums() == before


def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from skstructest.plotting import RiskDisplay\n"
        "RiskDisplay([]).plot()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'skstructest[plot]'" in run.stderr.splitlines()[-1]
