"""Stein's blockwise rule on the cosine spectrum of evenly binned masses.

Each function smooths every row of ``masses``, given the sampling variance of each bin.
"""

from functools import cache

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from skstructest._typing import Array

# Blocks start this long and double. Several staggered systems are averaged, so that no block
# edge shows in the result.
FIRST_BLOCK = 3
BLOCK_SYSTEMS = 4
# Standard deviations added to a block's noise. Without them nearly half of the blocks of pure
# noise survive.
PENALTY = 1.7
# The least penalty, as a share of the noise. Neighbouring coefficients are correlated, so long
# blocks vary more than their length says, and would leave a fine ripple on one fit in three.
LEAST_PENALTY = 1.0
# Monotone filters are weighted by exp(-risk / TEMPERATURE), with risk in units of the noise.
# Leung and Barron (2006) prove an oracle inequality for 4; accuracy is flat around it.
TEMPERATURE = 4
# A local block spans about this many independent coefficients.
LOCAL_BLOCK = 4


def shrink(masses: Array, variances: Array) -> Array:
    """Shrink each block of frequencies alike over the whole axis."""
    spectrum = dct(masses, norm="ortho")
    energy = spectrum**2 / variances.mean(axis=-1, keepdims=True)
    weights = (block_weights(energy) + monotone_weights(energy)) / 2
    weights[:, 0] = 1
    return idct(spectrum * weights, norm="ortho")


def block_weights(energy: Array) -> Array:
    """Return penalised Stein weights, for squared coefficients in units of their noise."""
    weights = np.zeros_like(energy)
    for edges in _block_systems(energy.shape[-1]):
        sizes = np.diff(edges)
        penalties = PENALTY * np.sqrt(2 * np.log(np.arange(len(sizes)) + 2) / sizes)
        noise = sizes * (1 + np.maximum(penalties, LEAST_PENALTY))
        weights[:, 1:] += _stein(noise, np.add.reduceat(energy, edges[:-1], -1)).repeat(sizes, -1)
    return weights / BLOCK_SYSTEMS


def monotone_weights(energy: Array) -> Array:
    """Average low-pass filters, favouring those of least unbiased risk (Stein's estimate)."""
    filters, gains, freedoms = _low_pass_filters(energy.shape[-1])
    risks = 2 * freedoms - energy[:, 1:] @ gains[:, 1:].T
    return softmax(-risks / TEMPERATURE, axis=-1) @ filters


def shrink_locally(masses: Array, variances: Array) -> Array:
    """Shrink blocks of frequency and position, so that detail is kept only where it is real."""
    n_bins = masses.shape[-1]
    spectrum = dct(masses, norm="ortho")
    lowest, *bands = _octaves(n_bins)
    smooth = idct(spectrum * lowest, norm="ortho")
    for band in bands:
        detail, width = idct(spectrum * band, norm="ortho"), band.sum()
        # Two passes of a box make a triangle, so each is a quarter shorter than the block.
        window = int(0.75 * LOCAL_BLOCK * n_bins / width) | 1
        both = np.array([detail**2, variances])
        energy, noise = uniform_filter1d(uniform_filter1d(both, window), window)
        # An empty stretch is not free of noise: it could have held an observation.
        noise += variances.sum(axis=-1, keepdims=True) ** 2 * width / n_bins**2
        penalty = 1 + PENALTY * np.sqrt(2 * np.log(width + 1) / min(LOCAL_BLOCK, width))
        smooth += detail * _stein(noise * (penalty * (band @ band) / n_bins), energy)
    return smooth


def _stein(noise: Array, energy: Array) -> Array:
    """Return the positive part of ``1 - noise / energy``."""
    return 1 - noise / np.maximum(energy, noise)


@cache
def _block_systems(n_bins: int) -> list[Array]:
    doublings = np.arange(n_bins.bit_length()) + np.arange(BLOCK_SYSTEMS)[:, None] / BLOCK_SYSTEMS
    edges = np.minimum(np.round(1 + FIRST_BLOCK * (2**doublings - 1)).astype(int), n_bins)
    return [np.union1d([1, n_bins], system) for system in edges]


@cache
def _low_pass_filters(n_bins: int) -> tuple[Array, Array, Array]:
    """Return gentle and sharp filters at four cut-offs an octave.

    Also return the energy that each keeps, and its degrees of freedom.
    """
    cutoffs = np.geomspace(0.4, n_bins / 2, 4 * n_bins.bit_length())
    ratios = np.arange(n_bins) / cutoffs[:, None]
    filters = 1 / (1 + np.r_[ratios**4, ratios**8])
    return filters, filters * (2 - filters), filters.sum(axis=1)


@cache
def _octaves(n_bins: int) -> Array:
    """Return overlapping bands of frequency that add up to one."""
    octave = np.log2(1 + np.arange(n_bins) / 2)
    return np.maximum(1 - np.abs(octave - np.arange(int(octave[-1]) + 1)[:, None]), 0)
