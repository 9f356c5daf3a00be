"""Models pickled by a release must open whole in every later one."""

import gzip
import io
import pickle
import runpy
import warnings
from dataclasses import is_dataclass
from functools import cache
from inspect import isabstract
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_type_hints

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import DensityMixin
from sklearn.exceptions import InconsistentVersionWarning

import skstructest
from skstructest import _saved, oracles
from skstructest._saved import format_2, old_classes, records
from skstructest.regression.index.terms.base import Tabulated
from skstructest.regression.index.terms.levels import Indicators

# Each fixture, with the relative error allowed in its results.
TOLERANCES = {
    "format_1": 1e-6,
    "format_1_records": 1e-3,
    "format_2": 1e-6,
    "format_2_records": 1e-6,
    "format_3": 1e-6,
}
BASES = Tabulated, Indicators
SAVED_FOLDER = Path(__file__).parent / "saved"
script = SimpleNamespace(**runpy.run_path(SAVED_FOLDER / "make_fixture.py"))


def raw(fixture):
    return gzip.decompress((SAVED_FOLDER / f"{fixture}.pickle.gz").read_bytes())


def load(fixture):
    """Map names to a model and its calls, each (method, arguments, [keywords,] result)."""
    return pickle.loads(raw(fixture))


with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
    SAVED = {
        (fixture, name): entry for fixture in TOLERANCES for name, entry in load(fixture).items()
    }


def cases(chosen=lambda model: True):
    keys = [key for key, (model, _) in SAVED.items() if chosen(model)]
    return pytest.mark.parametrize(("fixture", "name"), keys)


def copy_of(fixture, name):
    return through_pickle(SAVED[fixture, name][0])


def assert_same(actual, recorded, rtol, label):
    if isinstance(recorded, dict):
        columns = actual._asdict() if isinstance(actual, tuple) else actual
        for column, values in recorded.items():
            assert_same(columns[column], values, rtol, f"{label}: {column}")
    elif np.asarray(recorded).dtype.kind == "f":
        assert_allclose(actual, recorded, rtol=rtol, atol=1e-9, err_msg=label)
    else:
        assert_array_equal(actual, recorded, err_msg=label)


def assert_replays(model, calls, fixture):
    assert calls
    for *call, result in calls:
        if fixture < "format_3" and call[0] in ("cdf", "ppf") and (curve := rounded_curve(model)):
            # Up to format 2, these two described the curve and not the recorded values.
            found = getattr(curve, call[0])(np.ravel(call[1][0]).astype(float))
        else:
            found = script.replay(model, *call)
        assert_same(found, result, TOLERANCES[fixture], call[0])


def rounded_curve(model):
    column = model.density_
    return column.curve if column.recording.step and not len(column.atoms.values) else None


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


def through_skops(model):
    saved = skops.io.dumps(model)
    return skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))


@cases()
@pytest.mark.parametrize("again", [lambda model: model, through_pickle], ids=["opened", "resaved"])
def test_a_saved_model_gives_its_recorded_results(fixture, name, again):
    model, calls = SAVED[fixture, name]
    assert_replays(again(model), calls, fixture)


@pytest.mark.parametrize(("fixture", "name"), [key for key in SAVED if key[0] >= "format_2"])
def test_a_model_survives_skops(fixture, name):
    model, calls = SAVED[fixture, name]
    assert_replays(through_skops(model), calls, fixture)


@pytest.mark.parametrize("fixture", ["format_2", "format_2_records"])
def test_format_2_opens_when_none_of_its_classes_is_left(fixture):
    stand_in = cache(old_classes.stand_in)

    class Forgetful(pickle.Unpickler):
        def find_class(self, module, name):
            path = f"{module}.{name}"
            is_record = path in old_classes.CLASSES
            return stand_in(path) if is_record else super().find_class(module, name)

    for model, calls in Forgetful(io.BytesIO(raw(fixture))).load().values():
        assert_replays(model, calls, fixture)
    assert stand_in.cache_info().currsize > 20


def test_a_column_may_be_called_what_the_format_calls_its_own():
    model = skstructest.BlockSteinDensity(bounds={"record": "curve"})
    assert through_pickle(model).get_params() == model.get_params()


def test_old_models_answer_new_questions_or_say_why_not():
    density = copy_of("format_2", "chained columns")
    assert density.conditional({0: 1}).mean() == pytest.approx(1, abs=0.15)
    with pytest.raises(ValueError, match=r"release 0\.2\.0 or later"):
        copy_of("format_1", "several columns").conditional({0: 1})
    detector, calls = SAVED["format_2", "detector"]
    with pytest.raises(ValueError, match="fit again"):
        detector.suggest(*calls[0][1])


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


@pytest.mark.parametrize("library", [pickle, skops.io])
def test_a_newer_format_is_refused_by_name(monkeypatch, library):
    with monkeypatch.context() as patch:
        patch.setattr(_saved, "FORMAT", _saved.FORMAT + 1)
        newer = library.dumps(SAVED["format_1", "one column"][0])
    options = {} if library is pickle else {"trusted": skops.io.get_untrusted_types(data=newer)}
    with pytest.raises(ValueError, match=f"BlockSteinDensity .* format {_saved.FORMAT + 1}"):
        library.loads(newer, **options)


def records_named_in(annotation):
    """Yield the package's records that a type allows, also as options and inside containers."""
    for part in annotation if isinstance(annotation, list) else get_args(annotation):
        yield from records_named_in(part)
    is_record = is_dataclass(annotation) or hasattr(annotation, "_fields")
    if is_record and annotation.__module__.startswith("skstructest"):
        yield annotation


def test_the_fixtures_of_format_2_reach_all_its_classes():
    reached = script.classes_in(raw("format_2")) | script.classes_in(raw("format_2_records"))
    paths = {f"{kind.__module__}.{kind.__name__}" for kind in reached}
    assert {f"skstructest.{path}" for path in format_2.CLASSES} <= paths


def test_the_newest_fixture_reaches_every_estimator_and_record():
    models = [model for model, _ in load(f"format_{_saved.FORMAT}").values()]
    public = [getattr(module, name) for module in (skstructest, oracles) for name in module.__all__]
    assert {kind for kind in public if hasattr(kind, "fit")} == set(map(type, models))
    assert script.records_in(models) == set(records.BUILDERS)


def test_a_pickle_names_only_public_classes():
    modules = skstructest, oracles, skstructest.datasets
    public = {id(getattr(module, name)) for module in modules for name in module.__all__}
    assert [kind for kind in script.classes_in(pickle.dumps(SAVED)) if id(kind) not in public] == []


def test_every_part_of_a_record_has_a_name_of_its_own():
    parts = [part for kind in records.NAMES for part in get_type_hints(kind).values()]
    named = set(records_named_in(parts))
    # Any kind of an abstract part may be saved in its place.
    while abstract := {kind for kind in named if isabstract(kind) or kind in BASES}:
        named = named - abstract | {one for kind in abstract for one in kind.__subclasses__()}
    own = {kind for kind in named if kind.__module__.startswith("skstructest")}
    assert own <= set(records.NAMES)
    assert len(set(records.NAMES.values())) == len(records.NAMES)
