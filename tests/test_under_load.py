"""Memory maps, threads and nested parallel loops."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from skstructest import (
    AdditiveIndexLepskiRegressor,
    BlockSteinClassifier,
    BlockSteinDensity,
    BlockSteinImputer,
    BlockSteinOutlierDetector,
    MultiIndexLepskiRegressor,
    SingleIndexLepskiClassifier,
    SingleIndexLepskiRegressor,
)
from skstructest._parallel import map_chunks
from skstructest.datasets import make_single_index

X, y, _ = make_single_index(300, 2, random_state=0)
MODELS = {
    "global": (SingleIndexLepskiRegressor(), X),
    "pointwise": (SingleIndexLepskiRegressor("pointwise"), X),
    "note": (SingleIndexLepskiRegressor("pointwise", design_density=0.25, n_directions=4), X),
    "two indices": (MultiIndexLepskiRegressor(2), X),
    "density": (BlockSteinDensity(), X[:, :1]),
    "classic density": (BlockSteinDensity(method="classic"), X[:, :1]),
    "joint density": (BlockSteinDensity(), X),
    "additive": (AdditiveIndexLepskiRegressor(), X),
    "index classifier": (SingleIndexLepskiClassifier(), X),
    "density classifier": (BlockSteinClassifier(), X),
    "detector": (BlockSteinOutlierDetector(), X),
    "imputer": (BlockSteinImputer(), np.where(np.arange(600).reshape(-1, 2) % 7, X, np.nan)),
}


def target(model):
    return y > np.median(y) if is_classifier(model) else y


def answers(model, rows):
    methods = "predict_proba", "score_samples", "predict", "transform"
    return next(getattr(model, name) for name in methods if hasattr(model, name))(rows)


@pytest.mark.parametrize(("model", "rows"), MODELS.values(), ids=MODELS)
def test_read_only_memory_maps_work_as_input(model, rows, tmp_path):
    arrays = rows, target(model), np.linspace(1, 2, len(y))
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array)
    maps = [np.load(tmp_path / f"{number}.npy", mmap_mode="r") for number in range(3)]
    expected = answers(clone(model).fit(*arrays), rows)
    assert_allclose(answers(clone(model).fit(*maps), maps[0]), expected, atol=1e-9)


@pytest.mark.parametrize(("model", "rows"), MODELS.values(), ids=MODELS)
def test_threads_share_a_fitted_model(model, rows):
    model = clone(model).fit(rows, target(model))
    saved, batches = pickle.dumps(model), np.split(rows, 12)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda batch: answers(model, batch), batches))
    assert_array_equal(results, [answers(model, batch) for batch in batches])
    assert pickle.dumps(model) == saved


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("pointwise", "note")])
def test_results_do_not_depend_on_n_jobs(name):
    model, rows = MODELS[name]
    serial, parallel = (clone(model).set_params(n_jobs=n).fit(rows, target(model)) for n in (1, 2))
    assert_allclose(answers(parallel, rows), answers(serial, rows), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", ["pointwise", "note"])
def test_selections_do_not_depend_on_n_jobs(name):
    serial, parallel = (clone(MODELS[name][0]).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    for ours, theirs in zip(parallel.select(X), serial.select(X), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize(("model", "rows"), MODELS.values(), ids=MODELS)
def test_the_number_of_blas_threads_changes_only_rounding(model, rows):
    def answers_with(threads):
        with threadpool_limits(threads):
            return answers(clone(model).fit(rows, target(model)), rows)

    assert_allclose(answers_with(2), answers_with(1), rtol=1e-9, atol=1e-11)


def test_n_jobs_inside_a_parallel_search_changes_nothing():
    def scores(n_jobs):
        model = SingleIndexLepskiRegressor(n_jobs=n_jobs)
        search = GridSearchCV(model, {"method": ["global", "pointwise"]}, cv=2, n_jobs=n_jobs)
        return search.fit(X, y).cv_results_["mean_test_score"]

    assert_allclose(scores(2), scores(1))


@pytest.mark.parametrize("outer_jobs", [1, 2])
def test_only_the_outermost_parallel_loop_starts_workers(outer_jobs):
    def place(_):
        return os.getpid(), threading.get_ident()

    def stays_in_place():
        return set(map_chunks(place, range(8), n_jobs=2)) == {place(None)}

    stayed = Parallel(outer_jobs)(delayed(stays_in_place)() for _ in range(2))
    assert stayed == [outer_jobs > 1] * 2
