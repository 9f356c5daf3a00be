"""Univariate kernel density estimators whose bandwidth comes from the truth or from the data."""

import warnings
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import ks_1samp
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skstructest._saved import Saved
from skstructest._typing import Array, Seed
from skstructest._validation import all_or_nothing, check_count
from skstructest.datasets import KnownDensity
from skstructest.density.classic.fit import tail_weight
from skstructest.density.classic.signed import centre_and_spread, proper_curve, standardise
from skstructest.oracles._cross_validation import cross_validated_bandwidth
from skstructest.oracles._inputs import read_numbers
from skstructest.oracles._kernels import binned_sums, direct_sums, named_kernel
from skstructest.oracles._risks import kernel_oracle_bandwidth, kernel_risk, known_density

KNOTS_PER_BANDWIDTH = 32
# Data are not from the truth if their distribution function is this far off, beyond chance.
MISMATCH, MISMATCH_LEVEL = 0.05, 1e-9


class _KernelDensity(DensityMixin, Saved):
    """What the two estimators share once the bandwidth is chosen."""

    kernel: str

    def _column(self, X: ArrayLike, reset: bool = False) -> Array:
        rows = read_numbers(self, X, reset=reset)
        if rows.shape[1] != 1:
            raise ValueError(
                f"{type(self).__name__} takes one column; got {rows.shape[1]}. "
                "Select one, or use BlockSteinDensity for a joint density."
            )
        return rows[:, 0]

    def _smooth(self, x: Array, bandwidth: float, spread: float) -> Self:
        self.bandwidth_, self.centre_ = bandwidth, float(np.quantile(x, 0.5, method="lower"))
        self.sample_ = np.sort(standardise(x, self.centre_, bandwidth))
        # A power of two keeps the curve's knots on the lattice of the binned sums.
        ratio = 2.0 ** max(0, round(np.log2(spread / bandwidth)))
        estimate = partial(binned_sums, self.kernel, self.sample_)
        self.curve_ = proper_curve(
            lambda z: ratio * estimate(ratio * z),
            self.sample_ / ratio,
            self.centre_,
            ratio * bandwidth,
            step=1 / (ratio * KNOTS_PER_BANDWIDTH),
            # An estimate that is a density already gives up only about one row's mass.
            tail_weight=tail_weight(len(x) if named_kernel(self.kernel).signed else len(x) ** 2),
        )
        return self

    def signed_density(self, X: ArrayLike) -> Array:
        """Return the plain kernel estimate at each row, which some kernels make negative."""
        check_is_fitted(self)
        x = standardise(self._column(X), self.centre_, self.bandwidth_)
        masses = np.full(len(self.sample_), 1 / len(self.sample_))
        return direct_sums(self.kernel, x, self.sample_, masses) / self.bandwidth_

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log density at each row, from the estimate made positive and normalised."""
        check_is_fitted(self)
        return self.curve_.log_pdf(self._column(X))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the total log density of the rows, as ``KernelDensity`` does."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw an array of shape (n_samples, 1) from the density that is scored."""
        check_is_fitted(self)
        check_count("n_samples", n_samples, least=0)
        return self.curve_.ppf(check_random_state(random_state).uniform(size=n_samples))[:, None]


class KernelOracleDensity(_KernelDensity):
    """A kernel estimate of one column, with the bandwidth that is best for the true density.

    The bandwidth minimises the exact mean integrated squared error at the sample's size.

    Parameters
    ----------
    truth : KnownDensity or str
        The density of the data as they reach this estimator, its name in
        ``datasets.DENSITIES``, or a frozen scipy distribution (see ``datasets.StandardDensity``).
    kernel : {"gaussian", "epanechnikov", "fejer", "silverman", "sinc"}, default="gaussian"
        The last two take negative values.

    Attributes
    ----------
    bandwidth_ : float
        The best bandwidth.
    risk_ : float
        The mean integrated squared error of ``signed_density``.

    Examples
    --------
    >>> from skstructest.datasets import DENSITIES
    >>> oracle = KernelOracleDensity("claw").fit(DENSITIES["claw"].sample(1000, 0))
    >>> round(oracle.bandwidth_, 3)
    0.052
    """

    def __init__(self, truth: KnownDensity | str | None = None, *, kernel: str = "gaussian"):
        self.truth = truth
        self.kernel = kernel

    @all_or_nothing
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to ``X``, of shape (n_samples, 1)."""
        truth, x = known_density(self.truth), self._column(X, reset=True)
        mismatch = ks_1samp(x, truth.cdf, method="asymp")
        if mismatch.statistic > MISMATCH and mismatch.pvalue < MISMATCH_LEVEL:
            warnings.warn(
                "The data do not follow `truth`, so this bandwidth is no oracle's. "
                "Check `truth`, and remove any scaler before this estimator.",
                stacklevel=3,
            )
        bandwidth = kernel_oracle_bandwidth(truth, len(x), self.kernel)
        self.risk_ = kernel_risk(truth, len(x), bandwidth, self.kernel)
        # A normal density of this standard deviation has the truth's squared norm.
        return self._smooth(x, bandwidth, spread=0.5 / np.pi**0.5 / truth.squared_norm)


class CrossValidatedKernelDensity(_KernelDensity):
    """A kernel estimate of one column, with the bandwidth from least-squares cross-validation.

    Rounded values, copied rows and point masses do not drive the bandwidth to zero.

    Parameters
    ----------
    kernel : {"gaussian", "epanechnikov", "fejer", "silverman", "sinc"}, default="gaussian"
        The last two take negative values.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth with the least leave-one-out estimate of the integrated squared error.

    Examples
    --------
    >>> from skstructest.datasets import DENSITIES
    >>> X = DENSITIES["claw"].sample(1000, 0)
    >>> round(CrossValidatedKernelDensity().fit(X).bandwidth_, 2)
    0.05
    """

    def __init__(self, *, kernel: str = "gaussian"):
        self.kernel = kernel

    @all_or_nothing
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to ``X``, of shape (n_samples, 1)."""
        kernel, x = named_kernel(self.kernel), self._column(X, reset=True)
        centre, spread = centre_and_spread(x, np.ones(len(x)))
        bandwidth = cross_validated_bandwidth(standardise(x, centre, spread), kernel)
        return self._smooth(x, spread * bandwidth, spread)
