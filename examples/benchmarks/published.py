"""Negative log likelihood on the splits that papers use: ``python published.py FILE ...``.

Each file holds a table of numbers, with y in its last column. The tables are not ours to ship.
"""

import sys

import numpy as np
from scipy.stats import sem

from skstructest import AdditiveIndexLepskiRegressor


def losses(rows):
    # The customary twenty splits come from this generator and seed.
    rng = np.random.RandomState(1)
    for _ in range(20):
        train, test = np.split(rows[rng.permutation(len(rows))], [round(0.9 * len(rows))])
        model = AdditiveIndexLepskiRegressor().fit(train[:, :-1], train[:, -1])
        yield -model.predict_distribution(test[:, :-1]).logpdf(test[:, -1]).mean()


if __name__ == "__main__":
    for path in sys.argv[1:]:
        found = list(losses(np.loadtxt(path)))
        print(f"{path}: {np.mean(found):.2f} ± {sem(found):.2f}", flush=True)
