"""Look at a sample on a fine scale, before smoothing: how noisy it is, and what detail it holds."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from skstructest.density.univariate.histogram import Histogram, interpolate

# Fewer rows than the first show no detail that an axis would miss. The second bounds the cost.
FEWEST_ROWS, MOST_PROBES = 2**9, 2**13
# Detail is clear at this many times the energy of noise, and needs this many bins a half wave.
CLEAR_SIGNAL, BINS_PER_HALF_WAVE = 16, 6
# Rows in groups, or seen twice, are noisier at every frequency. Within these limits that is taken
# for noise: less is chance, and more is structure.
CHANCE_DISPERSION, MOST_DISPERSION = 1.25, 4


class Detail(NamedTuple):
    """The bins that the finest clear structure needs, and the noise over that of counting."""

    n_bins: int = 0
    dispersion: float = 1.0


def measure_detail(sample: Histogram) -> Detail:
    """Read both from the cosine spectrum of the sample's bulk."""
    if (size := sample.size) < FEWEST_ROWS - 0.5:
        return Detail()
    n_bins = min(2 ** int(np.log2(size + 0.5)), MOST_PROBES)
    # Bins of about equal mass, clear of the tails, leave out what a warped axis would resolve.
    levels = np.linspace(0.1, 0.9, 9)
    edges = interpolate(np.linspace(0.1, 0.9, n_bins + 1), levels, sample.quantiles(levels))
    masses, variances = np.diff(sample.below(edges))
    if not variances.any():
        return Detail()
    # No single peak may call for more bins everywhere.
    spectrum = dct(np.minimum(masses, 8 * masses.mean()), norm="ortho")
    energy = (spectrum**2).reshape(-1, 4).mean(axis=1) / variances.mean()
    highest = 4 * int(np.flatnonzero(energy > CLEAR_SIGNAL).max(initial=0))
    # Higher frequencies than these may have been blurred by pooling.
    top = min(len(energy), MOST_PROBES // 8) // 4
    band = np.sort(energy[top // 4 : top])
    # The median of a mean of four squared normals is 0.84.
    floor = band[len(band) // 2] / 0.84
    # Past the limit of chance it comes in gradually.
    floor = min(floor, 1 + 2 * (floor - CHANCE_DISPERSION))
    return Detail(BINS_PER_HALF_WAVE * highest, min(max(floor, 1), MOST_DISPERSION))
