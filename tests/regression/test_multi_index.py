import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles

from skstructest import MultiIndexLepskiRegressor, SingleIndexLepskiRegressor
from skstructest.datasets import make_multi_index, make_single_index


@pytest.mark.parametrize(("link", "count"), [("product", 2), ("ratio", 2), ("additive", 3)])
def test_finds_the_number_of_indices_their_span_and_the_link(link, count):
    X, y, truth = make_multi_index(800, 6, n_indices=count, link=link, random_state=0)
    model = MultiIndexLepskiRegressor().fit(X, y)
    fresh, _ = truth.sample(1000, 1)
    assert model.n_indices_ == count
    assert subspace_angles(model.indices_.T, truth.indices.T).max() < 0.05
    assert model.score(fresh, truth.predict(fresh)) > 0.97
    assert_allclose(np.linalg.norm(model.indices_, axis=1), 1)
    assert_allclose(model.link(model.transform(fresh)), model.predict(fresh), atol=1e-9)
    assert len(model.get_feature_names_out()) == count

    values, nudge = model.transform(fresh / 2), 1e-6 * np.eye(count)[1]
    differences = (model.link(values + nudge) - model.link(values - nudge)) / 2e-6
    assert_allclose(model.link_slope(values)[:, 1], differences, atol=1e-5)
    assert model.link_bandwidth(values).shape == (1000, count)


@pytest.mark.parametrize("link", ["step", "sine", lambda u: 0 * u], ids=["step", "sine", "noise"])
def test_one_index_is_the_single_index_estimator(link):
    X, y, _ = make_single_index(400, 6, link=link, random_state=0)
    multi, single = MultiIndexLepskiRegressor().fit(X, y), SingleIndexLepskiRegressor().fit(X, y)
    assert_array_equal(multi.indices_, [single.index_])
    assert_array_equal(multi.predict(X), single.predict(X))


def test_second_example_of_dalalyan_juditsky_and_spokoiny():
    rng = np.random.default_rng(0)
    X = rng.uniform(-40, 40, (300, 8))
    y = (X[:, 0] - X[:, 1] ** 3) * (X[:, 0] ** 3 + X[:, 1]) + 0.1 * rng.normal(size=300)
    found = MultiIndexLepskiRegressor(2).fit(X, y).indices_
    assert subspace_angles(found.T, np.eye(8, 2)).max() < 0.03


def test_corners_without_rows_stay_near_the_responses():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) ** 3  # long arms along the axes, and empty corners
    y = X[:, 0] * X[:, 1]
    corner = MultiIndexLepskiRegressor(2).fit(X, y).predict([X.max(axis=0)])
    assert y.max() < corner[0] <= y.max() + np.ptp(y) / 2


def test_workers_change_nothing_and_report_progress(capsys):
    X, y, _ = make_multi_index(400, 4, random_state=0)
    with parallel_config(backend="threading"):
        parallel = MultiIndexLepskiRegressor(2, n_jobs=2, verbose=1).fit(X, y)
    assert "direction 2" in capsys.readouterr().out
    assert_array_equal(parallel.predict(X), MultiIndexLepskiRegressor(2).fit(X, y).predict(X))


@pytest.mark.parametrize("n_indices", [0, 4, 2.0, True, "all", None])
def test_bad_count_is_refused(n_indices):
    with pytest.raises(ValueError, match="'auto', 1, 2 or 3"):
        MultiIndexLepskiRegressor(n_indices).fit(np.eye(5), np.arange(5))


def test_more_indices_than_independent_columns_are_refused():
    x = np.arange(30.0)
    with pytest.raises(ValueError, match="1 independent feature"):
        MultiIndexLepskiRegressor(2).fit(np.c_[x, 2 * x], x)
