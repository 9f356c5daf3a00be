"""Risks of estimators beside an oracle's, by simulation."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from skstructest._parallel import map_chunks
from skstructest._typing import Array, Seed
from skstructest._validation import check_count
from skstructest.datasets import IndexModel, KnownDensity
from skstructest.oracles._kernel_density import KernelOracleDensity
from skstructest.oracles._kernel_regression import KernelOracleRegressor
from skstructest.oracles._risks import known_density
from skstructest.oracles._units import log_density

# A regressor's error is the mean over this many fresh rows.
TEST_ROWS = 1000
# A density's error is summed over this many cells of each of three kinds.
CELLS = 1500
# Those cells cover all but this much probability at each end.
UNCOVERED = 1e-7
MAX_SEED = 2**31 - 1


def compare_with_oracle(
    estimators: Mapping[str, Any],
    truth: KnownDensity | IndexModel | str,
    sample_sizes: Sequence[int] = (100, 1000),
    *,
    oracle: Any = None,
    n_repeats: int = 20,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: int = 1,
) -> list[dict[str, Any]]:
    """Measure the risks of estimators, and their ratios to an oracle's, on simulated samples.

    A density's risk is its mean integrated squared error. A regressor's is its mean squared
    distance from the true function at fresh rows. All estimators see the same samples.

    Parameters
    ----------
    estimators : dict
        Unfitted estimators or pipelines, by name. Any ``random_state`` left as None is seeded,
        also in a search's splitter and candidates.
    truth : KnownDensity, str or IndexModel
        A density, its name in ``datasets.DENSITIES``, a frozen scipy distribution, or the truth
        of ``make_single_index``.
    sample_sizes : sequence of int, default=(100, 1000)
        The numbers of training rows.
    oracle : estimator, optional
        The reference. By default the Gaussian kernel oracle for ``truth``. A model with several
        indices has no default.
    n_repeats : int, default=20
        Samples of each size, at least 2.
    random_state : int, RandomState or None, default=0
        Seeds the samples. Results do not depend on ``n_jobs`` or on joblib's backend.
    n_jobs : int, optional
        Samples to run at once.
    verbose : int, default=1
        How often joblib reports progress; 0 is silent.

    Returns
    -------
    list of dict
        One row for each size and estimator, the ``"oracle"`` among them, ready for
        ``pandas.DataFrame``. The keys are ``estimator``, ``n``, ``risk``, ``risk_se``, ``ratio``
        and ``ratio_se``, where ``se`` is a standard error.

    Examples
    --------
    >>> from sklearn.neighbors import KernelDensity
    >>> rows = compare_with_oracle({"unit": KernelDensity()}, "claw", [300], n_repeats=3, verbose=0)
    >>> [(row["estimator"], round(row["ratio"])) for row in rows]
    [('unit', 5), ('oracle', 1)]
    """
    if not isinstance(estimators, Mapping) or "oracle" in estimators:
        raise ValueError("estimators must be a dict from names other than 'oracle' to estimators.")
    if np.ndim(sample_sizes) != 1 or not len(sample_sizes):
        raise ValueError(f"sample_sizes must be a list of sizes; got {sample_sizes!r}.")
    for size in sample_sizes:
        check_count("Each sample size", size)
    check_count("n_repeats", n_repeats, least=2)
    model = truth if isinstance(truth, IndexModel) else known_density(truth)
    everyone = {**estimators, "oracle": _default_oracle(model) if oracle is None else oracle}
    needed = "predict" if isinstance(model, IndexModel) else "score_samples"
    for name, estimator in everyone.items():
        if not hasattr(estimator, needed):
            raise TypeError(
                f"The estimator {name!r} has no {needed}. Pair density estimators with a density "
                "as the truth, and regressors with an IndexModel."
            )
    seeds = check_random_state(random_state).randint(MAX_SEED, size=n_repeats).tolist()
    losses = map_chunks(
        _losses,
        [(int(size), seed) for size in sample_sizes for seed in seeds],
        [clone(estimator) for estimator in everyone.values()],
        model,
        None if isinstance(model, IndexModel) else _cell_edges(model),
        n_jobs=n_jobs,
        verbose=verbose,
    )
    tables = np.reshape(losses, (len(sample_sizes), n_repeats, len(everyone)))
    return [
        {"estimator": name, "n": int(size), **_summary(own, table[:, -1])}
        for size, table in zip(sample_sizes, tables, strict=True)
        for name, own in zip(everyone, table.T, strict=True)
    ]


def _default_oracle(truth: KnownDensity | IndexModel) -> Any:
    if not isinstance(truth, IndexModel):
        return KernelOracleDensity(truth)
    if len(truth.indices) > 1:
        raise ValueError("A model with several indices has no kernel oracle; pass `oracle`.")
    return KernelOracleRegressor(truth.index, truth.link)


def _losses(task: tuple[int, int], estimators: list[Any], truth: Any, edges: Array) -> list[float]:
    """Fit every estimator to one sample."""
    size, seed = task
    generator = np.random.RandomState([size, seed])
    models = [_seeded(estimator, seed) for estimator in estimators]
    if isinstance(truth, IndexModel):
        (X, y), (fresh, _) = truth.sample(size, generator), truth.sample(TEST_ROWS, generator)
        fits = (np.ravel(model.fit(X.copy(), y.copy()).predict(fresh.copy())) for model in models)
        return [float(np.mean((fit - truth.predict(fresh)) ** 2)) for fit in fits]
    X, middles = truth.sample(size, generator), (edges[1:] + edges[:-1]) / 2
    scores = (log_density(model.fit(X.copy()), X)[1](middles[:, None]) for model in models)
    heights, widths = truth.pdf(middles), np.diff(edges)
    return [float(np.sum((np.exp(own) - heights) ** 2 * widths)) for own in scores]


def _seeded(estimator: Any, seed: int) -> Any:
    """Return a copy in which every estimator and splitter, however nested, has a seed."""

    def visit(part: Any) -> None:
        if isinstance(part, Mapping | list | tuple):
            for item in part.values() if isinstance(part, Mapping) else part:
                visit(item)
        elif hasattr(part, "get_params") or hasattr(part, "get_n_splits"):
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
            visit(vars(part))

    # A clone would share a frozen estimator with the caller.
    visit(copy := deepcopy(estimator))
    return copy


def _cell_edges(truth: KnownDensity) -> Array:
    """Return cells that are narrow where the mass is, at edges and poles, and just past them."""
    ends = np.geomspace(UNCOVERED, 0.05, CELLS // 2)
    levels = np.r_[ends, np.linspace(0.05, 0.95, CELLS), 1 - ends]
    # Bisection on a logarithmic scale finds the quantiles in any units.
    position = np.zeros(len(levels))
    for step in 128 / 2.0 ** np.arange(64):
        position += np.where(
            truth.cdf(np.sinh(position) / truth.squared_norm) < levels, step, -step
        )
    quantiles = np.sort(np.sinh(position)) / truth.squared_norm
    outside = np.geomspace(1e-5, 1e2, CELLS // 4) / truth.squared_norm
    even = np.linspace(quantiles[CELLS // 2], quantiles[-CELLS // 2], CELLS)
    return np.unique(np.r_[quantiles[0] - outside, quantiles, even, quantiles[-1] + outside])


def _summary(losses: Array, reference: Array) -> dict[str, float]:
    ratio, root = losses.mean() / reference.mean(), len(losses) ** 0.5
    return {
        "risk": float(losses.mean()),
        "risk_se": float(losses.std(ddof=1) / root),
        "ratio": float(ratio),
        # The delta method, on paired samples.
        "ratio_se": float((losses - ratio * reference).std(ddof=1) / root / reference.mean()),
    }
