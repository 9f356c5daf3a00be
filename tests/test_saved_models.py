"""Models pickled by a release must open whole in every later one."""

import gzip
import pickle
import runpy
import warnings
from dataclasses import is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_type_hints

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import DensityMixin
from sklearn.exceptions import InconsistentVersionWarning

import skstructest
from skstructest import _saved, oracles

# Each fixture, with the relative error allowed in its results.
TOLERANCES = {"format_1": 1e-6, "format_1_records": 1e-3, "format_2": 1e-6}
SAVED_FOLDER = Path(__file__).parent / "saved"
script = SimpleNamespace(**runpy.run_path(SAVED_FOLDER / "make_fixture.py"))


def load(fixture):
    """Map names to a model and its calls, each (method, arguments, [keywords,] result)."""
    with gzip.open(SAVED_FOLDER / f"{fixture}.pickle.gz") as file:
        return pickle.load(file)


with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
    SAVED = {
        (fixture, name): entry for fixture in TOLERANCES for name, entry in load(fixture).items()
    }


def cases(chosen=lambda model: True):
    keys = [key for key, (model, _) in SAVED.items() if chosen(model)]
    return pytest.mark.parametrize(("fixture", "name"), keys)


def copy_of(fixture, name):
    return pickle.loads(pickle.dumps(SAVED[fixture, name][0]))


def assert_same(actual, recorded, rtol, label):
    if isinstance(recorded, dict):
        columns = actual._asdict() if isinstance(actual, tuple) else actual
        for column, values in recorded.items():
            assert_same(columns[column], values, rtol, f"{label}: {column}")
    elif np.asarray(recorded).dtype.kind == "f":
        assert_allclose(actual, recorded, rtol=rtol, atol=1e-9, err_msg=label)
    else:
        assert_array_equal(actual, recorded, err_msg=label)


@cases()
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_saved_model_gives_its_recorded_results(fixture, name, saved_again):
    model, calls = SAVED[fixture, name]
    if saved_again:
        model = copy_of(fixture, name)
    assert calls
    for *call, result in calls:
        assert_same(script.replay(model, *call), result, TOLERANCES[fixture], call[0])


def test_a_saved_summary_is_whole():
    summary = copy_of("format_1", "single index").summary()
    assert np.isfinite(summary["z_value"]).all()
    assert "dose" in str(copy_of("format_1_records", "bent link, named columns").summary())


@cases(lambda model: isinstance(model, DensityMixin))
def test_a_saved_density_draws_rows_that_it_finds_likely(fixture, name):
    model, calls = SAVED[fixture, name]
    draws = model.sample(500, random_state=0)
    assert np.shape(draws) == (500, model.n_features_in_)
    scores = model.score_samples(script.as_fitted(model, np.asarray(draws)))
    recorded = next(call[-1] for call in calls if call[0] == "score_samples")
    assert np.isfinite(scores).all()
    assert np.median(scores) > np.quantile(recorded, 0.4, method="lower") - 1


@pytest.mark.parametrize(
    ("fixture", "name", "n_rows"),
    [
        ("format_1", "one column", 6000),
        ("format_1_records", "pooled stream", 120_000),
        ("format_1_records", "heaped, named column", 500),
    ],
)
def test_a_saved_stream_resumes(fixture, name, n_rows):
    model = copy_of(fixture, name)
    model.partial_fit(script.as_fitted(model, np.linspace(10_000, 10_001, n_rows)[:, None]))
    assert model.cdf(script.as_fitted(model, [[5000]])) == pytest.approx(0.5, abs=0.01)


def test_a_newer_format_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_saved, "FORMAT", _saved.FORMAT + 1)
        newer = pickle.dumps(SAVED["format_1", "one column"][0])
    with pytest.raises(ValueError, match=f"BlockSteinDensity .* format {_saved.FORMAT + 1}"):
        pickle.loads(newer)


def records_named_in(annotation):
    """Yield the package's records that a type allows, also as options and inside containers."""
    for part in annotation if isinstance(annotation, list) else get_args(annotation):
        yield from records_named_in(part)
    is_record = is_dataclass(annotation) or hasattr(annotation, "_fields")
    if is_record and annotation.__module__.startswith("skstructest"):
        yield annotation


def test_the_newest_fixture_reaches_every_estimator_and_record():
    with gzip.open(SAVED_FOLDER / f"format_{_saved.FORMAT}.pickle.gz") as file:
        reached = script.classes_in(file.read())
    public = [getattr(module, name) for module in (skstructest, oracles) for name in module.__all__]
    needed = {kind for kind in public if hasattr(kind, "fit")}
    for kind in reached:
        needed.update(records_named_in(list(get_type_hints(kind).values())))
    # What an older model becomes is saved in this format too.
    needed |= script.classes_in(pickle.dumps(SAVED))
    assert needed - reached == set()
