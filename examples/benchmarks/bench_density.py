"""One column, simulated: squared error beside the best Gaussian kernel's, and Stein's gain."""

import numpy as np
from scipy.fft import dct, idct
from scipy.stats import gmean
from sklearn.base import BaseEstimator

from skstructest import BlockSteinDensity
from skstructest.datasets import DENSITIES
from skstructest.density.univariate.fit import fit_column
from skstructest.oracles import compare_with_oracle, kernel_oracle_risk

SIZES, REPEATS, SEED = (200, 2000, 20_000), 20, 4100
# The error at the unbounded density's pole depends on how closely a quadrature approaches it.
NAMES = [name for name in DENSITIES if name != "unbounded"]


def gaussian_filter(masses, variances):
    """Smooth bins with the Gaussian kernel whose estimated risk is least."""
    spectrum, bins = dct(masses, norm="ortho"), masses.shape[-1]
    noise = np.broadcast_to(variances, masses.shape).mean(axis=-1, keepdims=True)
    widths = np.geomspace(0.3, bins, 40)
    weights = np.exp(-(np.outer(widths, np.pi * np.arange(bins) / bins) ** 2) / 2)
    risks = spectrum**2 @ ((1 - weights) ** 2).T + 2 * noise * weights.sum(axis=1)
    return idct(spectrum * weights[risks.argmin(axis=-1)], norm="ortho")


def fit_filtered(x):
    """The default fit in all but Stein's rule."""
    return fit_column(x, rule=gaussian_filter)


class Filtered(BaseEstimator):
    def fit(self, X, y=None):
        self.column_ = fit_filtered(X[:, 0])
        return self

    def score_samples(self, X):
        return self.column_.log_pdf(X[:, 0])


def risks(name, n):
    options = {"n_repeats": REPEATS, "random_state": SEED + NAMES.index(name), "verbose": 0}
    rows = compare_with_oracle({"": Filtered()}, name, [n], oracle=BlockSteinDensity(), **options)
    return [*(row["risk"] for row in rows), kernel_oracle_risk(name, n)]


def measure():
    rows = []
    for n in SIZES:
        filtered, ours, kernel = np.transpose([risks(name, n) for name in NAMES])
        ratios = ours / kernel
        rows.append(
            {
                "Rows": n,
                "Ours over the best kernel's": gmean(ratios),
                "Densities where we lose": int(np.sum(ratios > 1)),
                "The worst": f"{NAMES[ratios.argmax()]} ({ratios.max():.2f})",
                "Without Stein's rule, over ours": gmean(filtered / ours),
            }
        )
    return {"density_accuracy": rows}
