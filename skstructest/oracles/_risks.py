"""Exact mean integrated squared errors of linear estimators: equation 3 of Rigollet (2005)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation
from scipy.optimize import brentq, isotonic_regression, minimize_scalar

from skstructest._typing import Array
from skstructest._validation import check_option, check_positive
from skstructest.datasets import DENSITIES, KnownDensity, StandardDensity
from skstructest.oracles._kernels import named_kernel

# The first quadrature cells, in units of the density's typical height. They are narrow enough to
# follow any kernel, and go on far enough for the slow spectra of unbounded densities.
CELLS = np.r_[0, np.geomspace(1e-6, 1e6, 3000), np.geomspace(1.1e6, 1e30, 300)]
NODES, SHARES = np.polynomial.legendre.leggauss(4)
# A cell's mean power may be off by this share of the noise floor 1/n, and so may a risk.
PRECISION = 1e-4
# The share of the squared norm that the quadrature may miss.
TOLERANCE = 1e-3
# Halving stops at this many cells, which take some tens of megabytes.
MAX_CELLS = 2**19


class _Spectrum(NamedTuple):
    """The squared modulus of a characteristic function, at rising quadrature nodes above zero.

    ``missed`` is the part of its integral that the nodes miss, in ripples far below the noise.
    """

    frequencies: Array
    widths: Array
    power: Array
    missed: float

    def risk(self, weights: Array, n: float) -> float:
        errors = (1 - weights) ** 2 * self.power + weights**2 * (1 - self.power) / n
        # A dot product rounds differently with each number of BLAS threads, and would move the
        # flat minimum that gives the oracle its bandwidth.
        return float((np.sum(errors * self.widths) + self.missed) / np.pi)

    def curvature(self, n: float) -> Array:
        """Return the cost per squared distance from the best weight at each node."""
        return (self.power + (1 - self.power) / n) * self.widths


def known_density(truth: KnownDensity | str | None) -> KnownDensity:
    """Resolve a name or a scipy distribution, and refuse a density with no known spectrum."""
    if isinstance(truth, str):
        check_option("truth", truth, DENSITIES)
        return DENSITIES[truth]
    if hasattr(truth, "dist"):
        return StandardDensity.from_scipy(truth)
    if not isinstance(truth, KnownDensity):
        raise TypeError(
            "truth must be a name in datasets.DENSITIES, a frozen distribution such as "
            f"scipy.stats.norm(), or a datasets.KnownDensity such as NormalMixture; got {truth!r}."
        )
    return truth


def _spectrum(truth: KnownDensity | str, n: float, breaks: ArrayLike = ()) -> _Spectrum:
    density, breaks = known_density(truth), np.asarray(breaks, dtype=float)
    check_positive("n", n)
    if not (np.isfinite(breaks) & (breaks >= 0)).all():
        raise ValueError("Block edges and breaks must be finite frequencies, 0 or more.")
    edges, error = _resolving_edges(density, n, np.union1d(CELLS * density.squared_norm, breaks))
    frequencies, widths, power = map(np.ravel, _nodes(density, edges[:-1], edges[1:]))
    missed = np.pi * density.squared_norm - np.sum(power * widths)
    if not abs(missed) < TOLERANCE * np.pi * density.squared_norm:
        raise ValueError(
            "The characteristic function does not integrate to the density's squared_norm. "
            "Check both; or, if the modes are millions of widths apart, bring them closer."
        )
    # Anything beyond the quadrature's own error is an inexact squared_norm.
    return _Spectrum(frequencies, widths, power, float(np.clip(missed, -error, error)))


def _nodes(density: KnownDensity, lows: Array, highs: Array) -> tuple[Array, Array, Array]:
    """Return the frequencies, widths and powers of each cell's Gauss-Legendre nodes."""
    halves = (highs - lows)[:, None] / 2
    frequencies = lows[:, None] + halves * (1 + NODES)
    power = np.abs(density.characteristic_function(frequencies.ravel())) ** 2
    return frequencies, halves * SHARES, power.reshape(frequencies.shape)


def _resolving_edges(density: KnownDensity, n: float, edges: Array) -> tuple[Array, float]:
    """Halve cells until they follow each ripple that shows beside the noise; bound their error."""

    def energies(lows: Array, highs: Array) -> Array:
        _, widths, power = _nodes(density, lows, highs)
        return np.sum(widths * power, axis=1)

    lows, highs, error = edges[:-1], edges[1:], 0.0
    while len(lows):
        middles = (lows + highs) / 2
        changes = np.abs(energies(lows, middles) + energies(middles, highs) - energies(lows, highs))
        # A cell can agree with its halves by chance, but hardly its neighbours too.
        rough = binary_dilation(changes > PRECISION * (highs - lows) / n, iterations=2)
        edges = np.union1d(edges, middles)
        rough &= len(edges) + 2 * rough.sum() <= MAX_CELLS
        error += changes[~rough].sum()
        lows, highs = np.c_[lows, middles][rough].ravel(), np.c_[middles, highs][rough].ravel()
    return edges, error


def linear_risk(
    truth: KnownDensity | str,
    n: int,
    weight_function: Callable[[Array], Array],
    *,
    breaks: ArrayLike = (),
) -> float:
    """Return the mean integrated squared error of a filtered empirical characteristic function.

    Parameters
    ----------
    truth : KnownDensity or str
        The density, its name in ``datasets.DENSITIES``, or a frozen scipy distribution.
    n : int
        The sample size.
    weight_function : callable
        Maps an array of positive frequencies to real weights. It is taken to be even.
    breaks : array-like, default=()
        Frequencies at which the weights jump. An unlisted jump is placed to within 0.1%.

    Returns
    -------
    float
        The risk.

    Examples
    --------
    >>> round(linear_risk("laplace", 100, lambda frequency: frequency < 2, breaks=[2]), 4)
    0.0141
    """
    spectrum = _spectrum(truth, n, breaks)
    with np.errstate(over="ignore"):  # the frequencies go far enough for powers to overflow
        weights = np.asarray(weight_function(spectrum.frequencies), dtype=float)
    if weights.shape != spectrum.frequencies.shape or not np.isfinite(weights).all():
        raise ValueError("weight_function must return one finite weight for each frequency.")
    return spectrum.risk(weights, n)


def kernel_risk(
    truth: KnownDensity | str, n: int, bandwidth: float, kernel: str = "gaussian"
) -> float:
    """Return the mean integrated squared error of a kernel estimate from ``n`` values.

    The kernels are those of :class:`KernelOracleDensity`.
    """
    transform = named_kernel(kernel).transform
    check_positive("bandwidth", bandwidth)
    return linear_risk(truth, n, lambda t: transform(bandwidth * t), breaks=[1 / bandwidth])


def kernel_oracle_bandwidth(truth: KnownDensity | str, n: int, kernel: str = "gaussian") -> float:
    """Return the bandwidth that minimises :func:`kernel_risk`.

    Examples
    --------
    >>> round(kernel_oracle_bandwidth("gaussian", 100), 3)
    0.445
    """
    shape, spectrum, density = named_kernel(kernel), _spectrum(truth, n), known_density(truth)
    if kernel == "sinc":
        return 1 / _best_cutoff(density, spectrum, n)

    def risk(log_bandwidth: float) -> float:
        return spectrum.risk(shape.transform(np.exp(log_bandwidth) * spectrum.frequencies), n)

    # The risk may have several minima. Below this range its variance term alone is too large.
    widest = np.log(shape.squared_norm / density.squared_norm)
    grid = np.arange(widest - np.log(n + 1), widest + 3, 0.1)
    risks = np.r_[np.inf, [risk(point) for point in grid], np.inf]
    dips = grid[(risks[1:-1] < risks[:-2]) & (risks[1:-1] <= risks[2:])]
    minima = [minimize_scalar(risk, bounds=(dip - 0.1, dip + 0.1)) for dip in dips]
    return float(np.exp(min(minima, key=lambda minimum: minimum.fun).x))


def _best_cutoff(density: KnownDensity, spectrum: _Spectrum, n: float) -> float:
    """Return the sinc kernel's best cut-off. Its risk has a minimum at each ripple of the power.

    Passing a frequency pays where the power is above 1 / (n + 1), so a running sum finds the
    best of them, at a place where the power falls through that level.
    """

    def surplus(frequency: float) -> float:
        return abs(density.characteristic_function(np.array([frequency]))[0]) ** 2 - 1 / (n + 1)

    last = np.cumsum((spectrum.power - 1 / (n + 1)) * spectrum.widths).argmax()
    return float(brentq(surplus, *spectrum.frequencies[last : last + 2], xtol=np.finfo(float).tiny))


def kernel_oracle_risk(truth: KnownDensity | str, n: int, kernel: str = "gaussian") -> float:
    """Return :func:`kernel_risk` at the best bandwidth."""
    return kernel_risk(truth, n, kernel_oracle_bandwidth(truth, n, kernel), kernel)


def block_oracle_risk(truth: KnownDensity | str, n: int, block_edges: ArrayLike) -> float:
    """Return the least risk of weights that are constant on each block and zero beyond.

    ``block_edges`` are increasing frequencies, such as the classic estimator's ``block_edges_``.
    The first block starts at zero.
    """
    edges = np.asarray(block_edges, dtype=float)
    if edges.ndim != 1 or not len(edges) or (np.diff(edges) <= 0).any():
        raise ValueError("block_edges must be a list of increasing frequencies.")
    spectrum = _spectrum(truth, n, edges)
    blocks = np.searchsorted(edges, spectrum.frequencies)
    signal = np.bincount(blocks, spectrum.power * spectrum.widths)[blocks]
    weights = signal / np.bincount(blocks, spectrum.curvature(n))[blocks]
    return spectrum.risk(weights * (blocks < len(edges)), n)


def monotone_oracle_risk(truth: KnownDensity | str, n: int) -> float:
    """Return the least risk of weights that never rise with the frequency."""
    spectrum = _spectrum(truth, n)
    curvature = spectrum.curvature(n)
    free = spectrum.power * spectrum.widths / curvature
    return spectrum.risk(isotonic_regression(free, weights=curvature, increasing=False).x, n)


def linear_oracle_risk(truth: KnownDensity | str, n: int) -> float:
    """Return the least risk of any weights, which no kernel estimate can beat."""
    spectrum = _spectrum(truth, n)
    return spectrum.risk(spectrum.power * spectrum.widths / spectrum.curvature(n), n)


def sobolev_radius(truth: KnownDensity | str, smoothness: float) -> float:
    """Return the least ``radius`` of :func:`pinsker_risk` whose class holds the density.

    That is infinite for a density that is not so smooth, or within about 0.05 of its limit.
    """
    check_positive("smoothness", smoothness)
    frequencies, widths, power, _ = _spectrum(truth, 1)
    with np.errstate(divide="ignore", over="ignore"):
        terms = 2 * widths * np.exp(np.log(power) + 2 * smoothness * np.log(frequencies))
    converged = terms[frequencies > frequencies[-1] / 10].sum() <= TOLERANCE * terms.sum()
    return float(terms.sum()) if converged else np.inf
