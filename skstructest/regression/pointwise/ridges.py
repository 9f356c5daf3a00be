"""One direction's fit, with Lepski's comparisons choosing the bandwidth at each node of a frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from skstructest._parallel import Workers
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.link.grid import Grid
from skstructest.regression.index.link.ladder import Ladder
from skstructest.regression.index.link.lepski import lepski_shares
from skstructest.regression.pointwise.frames import Frame
from skstructest.regression.pointwise.kernels import kernel

# The narrowest window, in nodes. Any narrower would hold too few for a quadratic.
NARROWEST = 4
# The ladder starts with polynomials of these degrees, for links that are nearly flat or straight.
STIFF_DEGREES = (0, 1)
# The sum of squared weights of Epanechnikov's kernel, over its weight at the centre.
ROUGHNESS = 0.6
# A window's noise level leans on the overall level as much as on this many rows of its own.
NOISE_PRIOR = 10.0
# The standard deviation of that kernel, over its full width.
DEVIATION = 20**-0.5
# The threshold at which a ridge compares its bandwidths exactly as a global link does.
UNIT_THRESHOLD = 1.1
# Rows' worth of shrinkage on each power, which settles windows with too few distinct values.
DAMPING = 1e-3
# Stands in for zero in a divisor. Responses are standardised and weights count rows.
TINY = 1e-12


@record("ridge")
@dataclass(frozen=True)
class Ridge:
    """A fit that varies freely along one direction, and slowly across it."""

    frame: Frame
    table: Array  # at each node, the fitted value and the width of its window


class LocalFits(NamedTuple):
    """What a weighted polynomial fit around each node leaves."""

    value: Array
    leverage: Array  # the weight of one row lying at the node
    residual: Array  # weighted sum of squares
    mass: Array


def node_kernel(n_nodes: int, width: float) -> Array:
    """Return the weights between evenly spaced nodes, one at the centre of a window."""
    weights = kernel(np.arange(n_nodes) / width)
    return np.asarray(toeplitz(weights / weights[0]))


def local_polynomial(sums: Array, offsets: Array, width: float, degree: int) -> LocalFits:
    """Fit a polynomial along the frame at each node, from binned sums of 1, y and y²."""
    window = node_kernel(len(offsets), width)
    gaps = offsets - offsets[:, None]
    gaps /= np.sqrt((window * gaps**2).sum(axis=1) / window.sum(axis=1))[:, None]
    residual = window @ sums[2]
    moments, products = [], []
    for power in range(2 * degree + 1):
        moments.append(window @ sums[0])
        if power <= degree:
            products.append(window @ sums[1])
        window *= gaps
    # Eliminating the powers from the top leaves the intercept, many times faster than LAPACK.
    normal = [moments[row : 2 * row + 1] for row in range(degree + 1)]
    for top in reversed(range(degree + 1)):
        pivot = normal[top][top] + (DAMPING if top else DAMPING**2)
        value = products[top] / pivot
        residual -= value * products[top]
        for row in range(top):
            ratio = normal[top][row] / pivot
            products[row] = products[row] - ratio * products[top]
            normal[row] = [own - ratio * normal[top][at] for at, own in enumerate(normal[row])]
    return LocalFits(value, 1 / np.maximum(pivot, TINY), residual.clip(0), moments[0])


def noise_levels(fits: LocalFits, mass: Array, degree: int) -> Array:
    """Estimate the noise variance in each window from its residuals."""
    freedom = np.maximum(fits.mass - ROUGHNESS * (degree + 1), 0)
    share = mass / (fits.mass + TINY)
    squares, counts = (fits.residual * share).sum(axis=(1, 2)), (freedom * share).sum(axis=(1, 2))
    # One row at the level of the wide windows keeps an interpolating fit from claiming no noise.
    wide = np.min(((squares + 0.1) / (counts + 0.1))[: len(STIFF_DEGREES) + 1])
    overall = np.min((squares + wide) / (counts + 1))
    return np.asarray((fits.residual + NOISE_PRIOR * overall) / (freedom + NOISE_PRIOR))


def bandwidth_shares(
    fits: LocalFits, noise: Array, widths: Array, mass: Array, threshold: float
) -> Array:
    """Share each node among the rungs, widest first, by the global method's Lepski rule."""
    places = tuple(map(np.arange, mass.shape))
    values, leverages = (field.reshape(len(widths), -1) for field in (fits.value, fits.leverage))
    # No window reaches across the frame, since the sums have been smoothed that way already.
    kernels = np.c_[DEVIATION * widths, np.full(len(widths), 0.1)]
    variances = (
        (threshold / UNIT_THRESHOLD) ** 2 * ROUGHNESS * leverages * noise.reshape(values.shape)
    )
    dof = np.maximum(leverages @ mass.ravel() / mass.shape[1], 2)
    ladder = Ladder(
        Grid(places, places), mass.ravel() + TINY, kernels, values, variances, leverages, dof
    )
    return lepski_shares(ladder, Workers()).reshape(fits.value.shape)


def fit_ridge(frame: Frame, binned: Array, degree: int, threshold: float) -> tuple[Ridge, Array]:
    """Return the ridge and each node's leverage, given the nodes' sums of 1, y and y²."""
    n_along, n_across = frame.shape
    sums = binned.T.reshape(3, n_along, n_across) @ node_kernel(n_across, NARROWEST)
    offsets = frame.offsets_along()
    # The widest window covers the whole frame, even from one end.
    widths = NARROWEST * 2.0 ** np.arange(int(np.log2(4 * n_along / NARROWEST)), -1, -1)
    rungs = [(widths[0], lower) for lower in range(degree) if lower in STIFF_DEGREES]
    rungs += [(width, degree) for width in widths]
    widths = np.array(rungs)[:, 0]
    ladder = [local_polynomial(sums, offsets, *rung) for rung in rungs]
    fits = LocalFits(*map(np.array, zip(*ladder, strict=True)))
    shares = bandwidth_shares(fits, noise_levels(fits, sums[0], degree), widths, sums[0], threshold)
    width = np.exp(np.tensordot(np.log(widths), shares, 1)) * np.gradient(offsets)[:, None]
    value, leverage = (shares * fits.value).sum(axis=0), (shares * fits.leverage).sum(axis=0)
    return Ridge(frame, np.c_[value.ravel(), width.ravel()]), leverage.ravel()
