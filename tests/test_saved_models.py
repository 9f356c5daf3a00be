"""Models pickled by a release must open whole in every later one."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(scope="module")
def saved():
    """Map names to a model and its recorded calls, each (method, arguments, result)."""
    with gzip.open(Path(__file__).parent / "saved" / "format_1.pickle.gz") as file:
        return pickle.load(file)


@pytest.mark.parametrize(
    "name",
    [
        "one column",
        "classic",
        "several columns",
        "single index",
        "pointwise",
        "pointwise, as published",
        "several indices",
        "oracle density",
        "cross-validated density",
        "oracle regressor",
        "cross-validated regressor",
    ],
)
def test_a_saved_model_gives_its_recorded_results(saved, name):
    model, calls = saved[name]
    assert calls
    for method, arguments, result in calls:
        assert_allclose(getattr(model, method)(*arguments), result, rtol=1e-6, atol=1e-9)


def test_a_saved_summary_is_whole(saved):
    assert np.isfinite(saved["single index"][0].summary()["z_value"]).all()


def test_a_saved_stream_resumes(saved):
    model = pickle.loads(pickle.dumps(saved["one column"][0]))
    model.partial_fit(np.linspace(100, 101, 6000)[:, None])
    assert model.cdf([[50]]) == pytest.approx(0.5, abs=0.01)
