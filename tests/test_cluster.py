"""Work on a real Dask cluster of worker processes equals the same work done serially."""

import multiprocessing.forkserver
import os
import time
from collections import Counter
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin, WorkerPlugin, get_task_stream
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from skstructest._parallel import map_chunks
from skstructest.datasets import make_multi_index, make_single_index
from skstructest.density import BlockSteinDensity
from skstructest.oracles import compare_with_oracle
from skstructest.regression import (
    AdditiveIndexLepskiClassifier,
    AdditiveIndexLepskiRegressor,
    MultiIndexLepskiRegressor,
    SingleIndexLepskiRegressor,
)

X, y, truth = make_single_index(300, 2, random_state=0)
CLUSTER_CONFIG = {
    "distributed.worker.multiprocessing-method": "forkserver",
    # A worker may be calling the one that died, and waits this long before it looks elsewhere.
    "distributed.comm.timeouts.connect": "10s",
    # Idle copies of data are dropped often, and no task moves to a worker that has just lost one.
    "distributed.scheduler.active-memory-manager.interval": "200ms",
    "distributed.scheduler.work-stealing": False,
}


@pytest.fixture(scope="module")
def cluster_client():
    # Workers fork from a process that has done the imports, so replacing one takes no time.
    multiprocessing.set_forkserver_preload(["distributed", "dask.array", "skstructest.oracles"])
    multiprocessing.forkserver.ensure_running()
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set(CLUSTER_CONFIG),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2, timeout=60)
    return cluster_client


@pytest.fixture
def crash(client, tmp_path):
    """End the first worker to start a second task, with whatever data it holds."""
    marker = tmp_path / "crashed"

    class Crash(WorkerPlugin):
        started = 0

        def transition(self, key, start, finish, **kwargs):
            self.started += finish == "executing"
            if self.started == 2:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    client.register_plugin(Crash(), name="crash")
    yield marker
    client.unregister_worker_plugin("crash")


def regress(**params):
    return SingleIndexLepskiRegressor(**params).fit(X, y).predict(X)


def two_indices():
    rows, response, _ = make_multi_index(300, 4, link="product", random_state=0)
    return MultiIndexLepskiRegressor(2).fit(rows, response).predict(rows)


def on_many_rows(kind):
    # An index model splits only long tables into tasks.
    return kind().fit(*truth.sample(70_000, 0)).predict(X)


def many_classes():
    rows, response = truth.sample(9_000, 0)
    classes = np.digitize(response, np.quantile(response, np.arange(1, 10) / 10))
    return AdditiveIndexLepskiClassifier().fit(rows, classes).predict_proba(X)


def joint_density():
    return BlockSteinDensity().fit(X).score_samples(X)


def simulate():
    estimators = {"global": SingleIndexLepskiRegressor()}
    rows = compare_with_oracle(estimators, truth, [100], n_repeats=6, verbose=0)
    return [row["risk"] for row in rows]


@pytest.mark.parametrize(
    "job",
    [
        partial(on_many_rows, SingleIndexLepskiRegressor),
        partial(regress, method="pointwise"),
        simulate,
    ],
    ids=["global", "pointwise", "simulation"],
)
def test_results_equal_the_serial_ones_when_a_worker_dies(job, crash):
    serial = job()
    assert not crash.exists()
    with parallel_config(backend="dask"):
        assert_allclose(job(), serial, rtol=1e-9, atol=1e-12)
    assert crash.exists()


@pytest.mark.parametrize(
    "job",
    [
        partial(regress, method="pointwise", design_density=0.25),
        two_indices,
        partial(on_many_rows, AdditiveIndexLepskiRegressor),
        many_classes,
        joint_density,
    ],
    ids=["note", "two indices", "additive", "classes", "joint density"],
)
def test_results_equal_the_serial_ones(job, client):
    with parallel_config(backend="dask"), get_task_stream(client) as stream:
        results = job()
    assert stream.data
    assert_allclose(results, job(), rtol=1e-9, atol=1e-12)


def test_shared_data_reaches_each_worker_once(client, tmp_path, capsys):
    log, queued = tmp_path / "arrivals", tmp_path / "queued"

    def arrive():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return Tracer()

    class Tracer:
        def __reduce__(self):
            return arrive, ()

    class Gate(SchedulerPlugin):
        submitted = 0

        def update_graph(self, scheduler, *, keys, **kwargs):
            self.submitted += len(keys)
            if self.submitted > 100:
                queued.touch()

    def work(row, rows, tracer):
        # On a busy machine, workers would outrun the client, fall idle and lose their copy.
        deadline = time.monotonic() + 60
        while not queued.exists():
            assert time.monotonic() < deadline, "Some tasks were held back."
            time.sleep(0.01)
        return os.getpid(), np.sin(np.arange(300_000.0)).max() * rows[row, 0]

    client.register_plugin(Gate())
    with parallel_config(backend="dask"):
        workers, _ = zip(*map_chunks(work, range(100), X, Tracer(), verbose=1), strict=True)
    arrivals = Counter(map(int, log.read_text().split()))
    assert os.getpid() not in workers
    assert {arrivals[worker] for worker in workers} == {1}
    assert "100 out of 100" in capsys.readouterr().err


def test_cross_validation_nests_on_the_cluster(client):
    model = SingleIndexLepskiRegressor("pointwise", n_directions=4, n_jobs=-1)
    with parallel_config(backend="sequential"):
        serial = cross_val_score(model, X, y, cv=3)
    with parallel_config(backend="dask"):
        assert_allclose(cross_val_score(model, X, y, cv=3), serial)


def test_a_density_is_fitted_to_a_dask_array_by_merging_its_blocks(crash):
    values = np.random.default_rng(0).gamma(3, size=(40_000, 1))

    def fit_block(block):
        return BlockSteinDensity().partial_fit(block)

    def merge_all(models):
        total, *others = models
        for model in others:
            total.merge(model)
        return total

    blocks = da.from_array(values, chunks=(5_000, 1)).to_delayed().ravel()
    merged = merge_all(dask.compute(*map(dask.delayed(fit_block), blocks)))
    assert crash.exists()
    serial, whole = merge_all(map(fit_block, np.split(values, 8))), BlockSteinDensity().fit(values)
    at = np.linspace(0.5, 8, 30)[:, None]
    assert_allclose(merged.score_samples(at), serial.score_samples(at))
    assert_allclose(merged.score_samples(at), whole.score_samples(at), atol=0.02)
