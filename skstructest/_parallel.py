"""The one place where work is handed to joblib."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, NamedTuple, TypeVar

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def map_chunks(
    function: Callable[..., Result],
    chunks: Iterable[Any],
    *shared: Any,
    n_jobs: int | None = None,
    verbose: int = 0,
    prefer: str | None = None,
) -> list[Result]:
    """Return ``function(chunk, *shared)`` for each chunk, in order.

    Pass large arrays in ``shared`` and not inside a closure or a chunk: processes then map them,
    and a Dask cluster sends them to each worker once. Inside another joblib loop, whose workers
    already fill the machine, the chunks run one after another. Work that spends its time in numpy
    should ``prefer`` "threads", which start at once.
    """
    chunks = list(chunks)
    backend, _ = get_active_backend()
    serial = len(chunks) < 2 or backend.nesting_level or effective_n_jobs(n_jobs) == 1
    if serial and not verbose:
        return [function(chunk, *shared) for chunk in chunks]
    # Dask drops a worker's copy of the data whenever no task waits for it, so all are queued.
    options = {"pre_dispatch": "all", "verbose": verbose, "prefer": prefer}
    run = Parallel(n_jobs=n_jobs, backend="sequential" if serial else None, **options)
    if serial or not hasattr(backend, "client"):
        return run(delayed(function)(chunk, *shared) for chunk in chunks)

    # joblib would scatter every array argument, and scattered data is lost with its worker. Inside
    # a partial it belongs to a task, which the scheduler keeps and can run again elsewhere.
    held = backend.client.submit(partial(tuple, shared), pure=False)
    return run(delayed(partial(_run_on_cluster, function, chunk))(held) for chunk in chunks)


def _run_on_cluster(function: Callable[..., Result], chunk: Any, shared: Any) -> Result:
    # If the cluster has just shrunk to one thread, joblib calls this at home, with the future.
    shared = shared if isinstance(shared, tuple) else shared.result()
    with parallel_config(backend="sequential"):
        return function(chunk, *shared)


class Workers(NamedTuple):
    """How an index model hands its work to joblib, which runs it in threads by default."""

    n_jobs: int | None = None
    verbose: int = 0

    def map(
        self,
        function: Callable[..., Result],
        chunks: Iterable[Any],
        *shared: Any,
        per_task: int = 1,
    ) -> list[Result]:
        """Return ``function(chunk, *shared)`` for each chunk, in order.

        A call of joblib takes ten milliseconds, so up to ``per_task`` light chunks go together.
        """
        if (count := ceil(len(listed := list(chunks)) / per_task)) < 2:
            return _task(function, listed, *shared)
        tasks = (listed[own] for own in gen_even_slices(len(listed), count))
        done = map_chunks(
            partial(_task, function), tasks, *shared, n_jobs=self.n_jobs, prefer="threads"
        )
        return list(chain.from_iterable(done))

    def report(self, message: str) -> None:
        """Show progress, if asked to."""
        if self.verbose:
            print(f"[skstructest] {message}", flush=True)


def _task(function: Callable[..., Result], chunks: Sequence[Any], *shared: Any) -> list[Result]:
    return [function(chunk, *shared) for chunk in chunks]
