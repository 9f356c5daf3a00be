"""Real columns: the held-out log probability of each recorded value, beside other densities'."""

from contextlib import suppress

import numpy as np
from bench_density import fit_filtered
from KDEpy.bw_selection import improved_sheather_jones
from real_tables import TABLES, load
from scipy.special import ndtr
from sklearn.mixture import GaussianMixture

from skstructest import BlockSteinDensity
from skstructest.density.univariate.recorded import recorded_law

# So that one wide table does not outvote the others.
COLUMNS_PER_TABLE = 8
# A thin tail's verdict on one far value must not decide a column.
LEAST_PROBABILITY = 1e-9
# Leads smaller than this, in nats a value, count as level.
LEVEL = 0.02


def columns():
    """Yield the name, training values, held-out values and recording step of each column."""
    for table in TABLES:
        numbers = load(table).select_dtypes("number")
        for name in numbers.columns[numbers.nunique() >= 10][:COLUMNS_PER_TABLE]:
            x = numbers[name].dropna().to_numpy(float)
            test, train = np.split(x, [min(len(x) // 4, 500)])
            yield f"{table}: {name}", train, test, np.median(np.diff(np.unique(x)))


def score(cdf, x, step):
    """Scoring each value's cell, and not its point, gives spikes at rounded values no reward."""
    return np.log(np.maximum(cdf(x + step / 2) - cdf(x - step / 2), LEAST_PROBABILITY)).mean()


def kernel(x, bandwidth):
    values, counts = np.unique(x, return_counts=True)
    return lambda t: ndtr((t[:, None] - values) / bandwidth) @ counts / len(x)


def scott(x, step):
    return kernel(x, x.std() * len(x) ** -0.2)


def searched(x, step):
    folds = [(np.delete(x, slice(k, None, 3)), x[k::3]) for k in range(3)]

    def held_out(bandwidth):
        return sum(score(kernel(train, bandwidth), test, step) for train, test in folds)

    return kernel(x, max(x.std() * np.geomspace(0.003, 1, 16), key=held_out))


def sheather_jones(x, step):
    with suppress(ValueError):  # it can fail to converge
        return kernel(x, x.std() * improved_sheather_jones(x[:, None] / x.std()))
    return scott(x, step)


def mixture(x, step):
    # The floor on variances, that of rounding, keeps components from collapsing on tied values.
    options = {"reg_covar": step**2 / 12, "random_state": 0}
    fits = [GaussianMixture(k, **options).fit(x[:, None]) for k in range(1, 9)]
    best = min(fits, key=lambda fit: fit.bic(x[:, None]))
    means, scales = best.means_.ravel(), best.covariances_.ravel() ** 0.5
    return lambda t: ndtr((t[:, None] - means) / scales) @ best.weights_


PEERS = {
    "Kernel, Scott's rule": scott,
    "Kernel, cross-validated": searched,
    "Kernel, KDEpy's ISJ": sheather_jones,
    "Normal mixture, by BIC": mixture,
}


def peers():
    return {
        name: {label: score(fit(train, step), test, step) for label, fit in PEERS.items()}
        for name, train, test, step in columns()
    }


def measure(peers):
    ours = {
        name: score(BlockSteinDensity().fit(train[:, None]).cdf, test, step)
        for name, train, test, step in columns()
    }

    filtered = [
        score(recorded_law(fit_filtered(train)).cdf, test, step)
        for _, train, test, step in columns()
    ]

    def row(label, theirs):
        leads = np.subtract(list(ours.values()), theirs)
        return {
            "Peer": label,
            "Median lead": np.median(leads),
            "Mean lead": leads.mean(),
            "Ahead": int(np.sum(leads > LEVEL)),
            "Level": int(np.sum(abs(leads) <= LEVEL)),
            "Behind": int(np.sum(leads < -LEVEL)),
            "Worst column": f"{list(ours)[leads.argmin()]} ({leads.min():.2f})",
        }

    rows = [
        *(row(label, [peers[name][label] for name in ours]) for label in PEERS),
        row("The best of those on each column", [max(peers[name].values()) for name in ours]),
        row("Ours without Stein's rule", filtered),
    ]
    return {"columns": rows}
