"""The five density kernels, their Fourier transforms, and their sums over a sample."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import spherical_jn

from skstructest._typing import Array
from skstructest._validation import check_option
from skstructest.density.classic.multipole import inverse_power_sums, sinc_sums

# Lattice points per bandwidth when a sample is binned. A power of two, so that sums are exact.
BINS = 64
# Kernel values held in memory at once.
CHUNK = 2**18


class Kernel(NamedTuple):
    """A kernel at unit bandwidth. It is negligible past ``reach``."""

    shape: Callable[[Array], Array]
    transform: Callable[[Array], Array]
    squared_norm: float
    reach: float
    signed: bool


KERNELS = {
    "gaussian": Kernel(
        lambda u: np.exp(-(u**2) / 2) / (2 * np.pi) ** 0.5,
        lambda t: np.exp(-(t**2) / 2),
        squared_norm=0.5 / np.pi**0.5,
        reach=8,
        signed=False,
    ),
    "epanechnikov": Kernel(
        lambda u: 0.75 * np.maximum(1 - u**2, 0),
        lambda t: spherical_jn(0, t) + spherical_jn(2, t),
        squared_norm=0.6,
        reach=1,
        signed=False,
    ),
    "fejer": Kernel(
        lambda u: np.sinc(u / (2 * np.pi)) ** 2 / (2 * np.pi),
        lambda t: np.maximum(1 - t, 0),
        squared_norm=1 / (3 * np.pi),
        reach=np.inf,
        signed=False,
    ),
    "silverman": Kernel(
        lambda u: np.exp(-abs(u) / 2**0.5) * np.sin(abs(u) / 2**0.5 + np.pi / 4) / 2,
        lambda t: 1 / (1 + t**4),
        squared_norm=3 / (8 * 2**0.5),
        reach=24,
        signed=True,
    ),
    "sinc": Kernel(
        lambda u: np.sinc(u / np.pi) / np.pi,
        lambda t: np.heaviside(1 - t, 1),
        squared_norm=1 / np.pi,
        reach=np.inf,
        signed=True,
    ),
}


def named_kernel(name: str) -> Kernel:
    """Look a kernel up, refusing unknown names."""
    check_option("kernel", name, KERNELS)
    return KERNELS[name]


def direct_sums(name: str, x: Array, sample: Array, masses: Array) -> Array:
    """Return the kernel estimate at unit bandwidth, term by term. The sample is increasing."""
    kernel, order, sums = KERNELS[name], np.argsort(x), np.empty(len(x))
    for rows in np.array_split(order, min(len(x), 1 + len(x) * len(sample) // CHUNK)):
        first = np.searchsorted(sample, x[rows[0]] - kernel.reach)
        last = np.searchsorted(sample, x[rows[-1]] + kernel.reach, side="right")
        sums[rows] = kernel.shape(x[rows, None] - sample[first:last]) @ masses[first:last]
    return sums


def binned_sums(name: str, sample: Array, x: Array) -> Array:
    """Return the same to about four digits, in linear time, at multiples of ``1 / BINS``."""
    cells, shares = np.divmod(sample * BINS, 1)
    lattice, places = np.unique(np.r_[cells, cells + 1] / BINS, return_inverse=True)
    masses = np.bincount(places, np.r_[1 - shares, shares]) / len(sample)
    if name == "sinc":
        return sinc_sums(x, lattice, masses, np.ones(1), np.ones(1) / np.pi)
    if name == "fejer":
        return _fejer_sums(x, lattice, masses)
    return direct_sums(name, x, lattice, masses)


def _fejer_sums(x: Array, lattice: Array, masses: Array) -> Array:
    # The kernel is (1 - cos d) / (pi d²), and the cosine splits into waves at the two points.
    points, places = np.unique(np.r_[(x * BINS).round() / BINS, lattice], return_inverse=True)
    masses = np.bincount(places, np.r_[np.zeros(len(x)), masses])
    waves = np.c_[np.ones(len(points)), np.cos(points), np.sin(points)]
    sums = inverse_power_sums(points, waves * masses[:, None], 2)
    return ((waves * sums) @ [1, -1, -1] + masses / 2)[places[: len(x)]] / np.pi
