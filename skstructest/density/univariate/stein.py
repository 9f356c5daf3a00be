"""Stein's blockwise rule on the cosine spectrum of evenly binned masses.

Each function smooths every row of ``masses``, given the sampling variance of each bin.
"""

from functools import cache

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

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
# A local block spans about this many independent coefficients.
LOCAL_BLOCK = 4


def shrink(masses: Array, variances: Array) -> Array:
    """Shrink each block of frequencies alike over the whole axis."""
    spectrum = dct(masses, norm="ortho")
    weights = block_weights(spectrum**2 / variances.mean(axis=-1, keepdims=True))
    return idct(spectrum * weights, norm="ortho")


def block_weights(energy: Array) -> Array:
    """Return penalised Stein weights, for squared coefficients in units of their noise."""
    starts, members, noise = _blocks(energy.shape[-1])
    weights = _stein(noise, np.add.reduceat(energy, starts, axis=-1) @ members)
    weights = weights @ members.T / BLOCK_SYSTEMS
    # The constant holds the total mass, and belongs to no block.
    weights[..., 0] = 1
    return weights.repeat(np.diff(starts, append=energy.shape[-1]), axis=-1)


def shrink_locally(masses: Array, variances: Array) -> Array:
    """Shrink blocks of frequency and position, so that detail is kept only where it is real."""
    n_bins = masses.shape[-1]
    spectrum = dct(masses, norm="ortho")
    lowest, bands = _octaves(n_bins)
    smooth = idct(spectrum * lowest, norm="ortho")
    both = np.concatenate([masses, variances[-1:]])
    totals = variances.sum(axis=-1, keepdims=True)
    for band, window, gain, floor in bands:
        detail = idct(spectrum * band, norm="ortho")
        np.square(detail, out=both[:-1])
        local = uniform_filter1d(uniform_filter1d(both, window), window)
        noise = totals * (gain * (local[-1] / totals[-1] + floor * totals[-1]))
        smooth += detail * _stein(noise, local[:-1])
    return smooth


def _stein(noise: Array, energy: Array) -> Array:
    """Return the positive part of ``1 - noise / energy``."""
    return 1 - noise / np.maximum(energy, noise)


@cache
def _blocks(n_bins: int) -> tuple[Array, Array, Array]:
    """Cut the frequencies at the edges of every system of blocks.

    Return where the pieces start, which blocks each belongs to, and each block's penalised noise.
    """
    doublings = np.arange(n_bins.bit_length()) + np.arange(BLOCK_SYSTEMS)[:, None] / BLOCK_SYSTEMS
    edges = np.minimum(np.round(1 + FIRST_BLOCK * (2**doublings - 1)).astype(int), n_bins)
    systems = [np.union1d([1, n_bins], system) for system in edges]
    firsts, stops, ranks = np.hstack([[e[:-1], e[1:], np.arange(len(e) - 1)] for e in systems])
    penalties = PENALTY * np.sqrt(2 * np.log(ranks + 2) / (stops - firsts))
    starts = np.union1d(0, firsts)
    members = (firsts <= starts[:, None]) & (starts[:, None] < stops)
    return starts, 1.0 * members, (stops - firsts) * (1 + np.maximum(penalties, LEAST_PENALTY))


@cache
def _octaves(n_bins: int) -> tuple[Array, list[tuple[Array, int, float, float]]]:
    """Return overlapping bands of frequency that add up to one: the lowest, and the others.

    Each of those comes with its window, its penalised share of the noise, and a floor for it.
    """
    octave = np.log2(1 + np.arange(n_bins) / 2)
    lowest, *others = np.maximum(1 - np.abs(octave - np.arange(int(octave[-1]) + 1)[:, None]), 0)
    bands = []
    for band in others:
        width = band.sum()
        # Two passes of a box make a triangle, so each is a quarter shorter than the block.
        window = int(0.75 * LOCAL_BLOCK * n_bins / width) | 1
        penalty = 1 + PENALTY * np.sqrt(2 * np.log(width + 1) / min(LOCAL_BLOCK, width))
        # An empty stretch is not free of noise: it could have held an observation.
        bands.append((band, window, penalty * (band @ band) / n_bins, width / n_bins**2))
    return lowest, bands
