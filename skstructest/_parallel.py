"""The one place where work is handed to joblib."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def map_chunks(
    function: Callable[..., Result],
    chunks: Iterable[Any],
    *shared: Any,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> list[Result]:
    """Return ``function(chunk, *shared)`` for each chunk, in order.

    Pass large arrays in ``shared`` and not inside a closure or a chunk: backends recognise
    them there, and map or send them once per worker.
    """
    run = Parallel(n_jobs=n_jobs, verbose=verbose)
    return run(delayed(function)(chunk, *shared) for chunk in chunks)
