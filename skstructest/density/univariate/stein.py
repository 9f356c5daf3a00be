"""Stein's blockwise rule on the cosine spectrum of evenly binned masses.

Each function smooths every row of ``masses``, given the sampling variance of each bin. The local
rule takes the rows for parts of the last one, and reads from that where the noise lies.
"""

from functools import cache

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

from skstructest._typing import Array

# Blocks start this long and double. Several staggered systems are averaged, so that no block
# edge shows in the result.
FIRST_BLOCK = 2
BLOCK_SYSTEMS = 4
# A block's noise is multiplied by this. Without it nearly half of the blocks of pure noise survive.
PENALTY = 1.5
# The multiple grows by this much for each unit of frequency squared over the sample size. Few rows
# seldom show a fine ripple that is real, and a false one spoils a curve's looks.
FINE_PENALTY = 0.5
# A cycle's few coefficients would be lost in a long block, so each is also a block of its own.
# Noise passes this bar once in 25 million.
LINE_PENALTY = 30
# Local blocks are many and short, so more of them pass by chance.
LOCAL_PENALTY = 2.4
# A local block spans about this many independent coefficients.
LOCAL_BLOCK = 4


def shrink(masses: Array, variances: Array) -> Array:
    """Shrink each block of frequencies alike over the whole axis."""
    spectrum, total = dct(masses, norm="ortho"), variances.sum(axis=-1, keepdims=True)
    energy = spectrum**2 * (masses.shape[-1] / total)
    weights = np.maximum(block_weights(energy, 1 / total), _stein(LINE_PENALTY, energy))
    return idct(spectrum * weights, norm="ortho")


def block_weights(energy: Array, size: Array | float) -> Array:
    """Return penalised Stein weights, for squared coefficients in units of their noise."""
    starts, members, firsts, lengths = _blocks(energy.shape[-1])
    noise = lengths * (PENALTY + FINE_PENALTY * firsts**2 / size)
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


def _stein(noise: Array | float, energy: Array) -> Array:
    """Return the positive part of ``1 - noise / energy``."""
    return 1 - noise / np.maximum(energy, noise)


@cache
def _blocks(n_bins: int) -> tuple[Array, ...]:
    """Cut the frequencies at the edges of every system of blocks.

    Return where the pieces start, which blocks each belongs to, and each block's start and length.
    """
    doublings = np.arange(n_bins.bit_length()) + np.arange(BLOCK_SYSTEMS)[:, None] / BLOCK_SYSTEMS
    edges = np.minimum(np.round(1 + FIRST_BLOCK * (2**doublings - 1)).astype(int), n_bins)
    systems = [np.union1d([1, n_bins], system) for system in edges]
    firsts, stops = np.hstack([[system[:-1], system[1:]] for system in systems])
    starts = np.union1d(0, firsts)
    members = (firsts <= starts[:, None]) & (starts[:, None] < stops)
    return starts, 1.0 * members, firsts, stops - firsts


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
        # An empty stretch is not free of noise: it could have held an observation.
        bands.append((band, window, LOCAL_PENALTY * (band @ band) / n_bins, width / n_bins**2))
    return lowest, bands
