"""Least-squares cross-validation of a density kernel's bandwidth, on data that may be tied."""

import numpy as np

from skstructest._typing import Array
from skstructest.density.classic.multipole import energies
from skstructest.oracles._kernels import KERNELS, Kernel
from skstructest.oracles._rounding import read_ties

# The next three are for a Gaussian kernel. The widest bandwidth, in spreads:
WIDEST = 3
# The narrowest, in median gaps times the root of n. A jump asks for several times as much.
NARROWEST = 0.05
# The narrowest in rounding cells, where the comb of the rounded values is down to 0.2%.
PER_CELL = 0.6
# The spectrum is summed over bands of this logarithmic width, each averaged at a few points.
BAND, POINTS_PER_BAND = 0.125, 8


def cross_validated_bandwidth(sample: Array, kernel: Kernel) -> float:
    """Minimise the leave-one-out estimate of the squared error on a standardised sample."""
    points, masses, cell = _untie(sample)
    gap = np.median(np.diff(np.unique(points)))
    narrowest = max(gap * max(1, NARROWEST * len(points) ** 0.5), PER_CELL * cell)
    narrowest = np.clip(narrowest, 1e-9, WIDEST / 2)
    # The bands span all frequencies at which those bandwidths' weights change.
    edges = np.exp(np.arange(np.log(0.1 / WIDEST), np.log(6 / narrowest), BAND))
    lengths, noise = np.diff(edges, prepend=0), masses @ masses
    energy = np.diff(energies(points, masses, edges), prepend=0)
    signal = (energy - 2 * lengths * noise) / (1 - noise)
    frequencies = edges - np.outer(np.arange(0.5, POINTS_PER_BAND) / POINTS_PER_BAND, lengths)

    # Kernels of equal variance at a point smooth about equally.
    bandwidths = np.geomspace(narrowest, WIDEST, 500)
    bandwidths *= kernel.squared_norm / KERNELS["gaussian"].squared_norm
    weights = kernel.transform(np.multiply.outer(bandwidths, frequencies))
    gains = (2 * weights - (1 - noise) * weights**2).mean(axis=1) @ signal / (2 * np.pi)
    return float(bandwidths[np.argmin(noise * kernel.squared_norm / bandwidths - gains)])


def _untie(sample: Array) -> tuple[Array, Array, float]:
    """Return independent points, their masses, and the typical width of a rounding cell.

    Rounded values are scattered over their cells. Copies of a row become one heavier point, so
    that they are left out together. An atom has no best bandwidth, and counts once.
    """
    reading = read_ties(sample)[0]
    atoms = reading.atoms.values
    parts = [np.c_[atoms, np.zeros(len(atoms)), np.full(len(atoms), 1 / len(sample))]]
    for layer in reading.layers + reading.heaps:
        copies = np.maximum(np.round(layer.counts), 1).astype(np.intp)
        parts.append(np.c_[layer.values, layer.steps, layer.masses / copies].repeat(copies, axis=0))
    values, widths, masses = np.vstack(parts).T
    scatter = np.random.default_rng(0).uniform(-0.5, 0.5, len(widths))
    return values + widths * scatter, masses / masses.sum(), float(np.quantile(widths, 0.75))
