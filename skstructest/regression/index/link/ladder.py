"""The ladder of fits that Lepski's rule chooses from: local quadratics, then polynomials.

Rows enter through their moments in each cell of the grid. Only the kernel's weight is rounded
to the cell, so the fits reproduce polynomials exactly, and cost little more for many rows.
"""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from sklearn.utils import gen_batches

from skstructest._numerics.polynomials import exponents, monomials, product_table, solve_positive
from skstructest._parallel import Workers
from skstructest._typing import Array
from skstructest.regression.index.link.grid import Grid

LOCAL_DEGREE = 2
GLOBAL_DEGREES = (3, 2, 1)
# Ratio of neighbouring bandwidths, for one, two and three indices.
BANDWIDTH_RATIO = (2**0.5, 2.0, 2.5)
# The narrowest kernel, in cells, and the widest finite one, as a share of the axis.
NARROWEST, WIDEST = 0.8, 0.3
# Keeps the normal equations solvable where a window holds too few distinct rows. A window's fourth
# moment shrinks with its width, so the finest grids need the least.
JITTER, LEAST_JITTER = 1e-2, 1e-13
# Nodes times bandwidths, or rows, in one parallel task.
TASK_SIZE = 2**15


@dataclass(frozen=True, eq=False)
class Ladder:
    """Fits at every node, one row for each rung, from the stiffest rung to the most flexible."""

    grid: Grid
    mass: Array  # the total weight at each node
    widths: Array  # (rungs, indices), in cells; infinite for a global polynomial
    values: Array
    variances: Array
    leverages: Array  # the pull of a row of unit weight on the fit at its own place
    dof: Array  # degrees of freedom of each rung
    means: Array | None = None  # of the response at each node
    # The rung that is the highest global polynomial, and every rung's fit to its residuals.
    highest: int = -1
    departures: Array | None = None


def fit_ladder(
    grid: Grid,
    nodes: Array,
    index: Array,
    response: Array,
    weights: Array,
    noise: Array,
    workers: Workers,
) -> Ladder:
    """Fit every rung, given each row's weight and the variance of its response."""
    n_indices, rows = len(index), (grid, nodes, index, response, weights, noise)
    parts = workers.map(_cell_moments, gen_batches(len(response), TASK_SIZE), *rows)
    design, scatter, target = (np.sum(moment, axis=0) for moment in zip(*parts, strict=True))
    moments = design, scatter, np.stack([target, _detrended(grid, design, target)], axis=1)
    ratio = BANDWIDTH_RATIO[n_indices - 1]
    counts = [max(np.log(WIDEST * size / NARROWEST) / np.log(ratio), 1) for size in grid.lengths]
    steps = [[*NARROWEST * ratio ** np.arange(count), np.inf] for count in counts]
    local = np.array(list(product(*steps))[:-1])
    tasks = np.array_split(local, min(len(local), len(local) * prod(grid.shape) // TASK_SIZE + 1))
    fits = workers.map(_local_fits, tasks, grid, *moments)

    totals = [moment.sum(axis=-1)[..., None, None] for moment in moments]
    fits += [_polynomial_fits(grid, degree, *totals) for degree in GLOBAL_DEGREES]
    fields = np.concatenate(fits, axis=1)
    widths = np.vstack([local, np.full((len(GLOBAL_DEGREES), n_indices), np.inf)])
    mass, leverages = design[0], fields[-1]
    dof = np.minimum(leverages * mass, 1).sum(axis=1)
    dof[len(local) :] = [len(exponents(n_indices, degree)) for degree in GLOBAL_DEGREES]
    # A local quadratic is never stiffer than the global one, even on a few distinct values.
    least = len(exponents(n_indices, LOCAL_DEGREE)) + np.sum(1 / local, axis=1)
    dof[: len(local)] = np.maximum(dof[: len(local)], least)
    order = np.argsort(dof.round(6), kind="stable")
    highest = order.tolist().index(len(local))
    values, departures, variances, leverages = fields[:, order]
    means = target[0] / np.where(mass > 0, mass, 1)
    rungs = widths[order], values, variances, leverages, dof[order]
    return Ladder(grid, mass, *rungs, means, highest, departures)


def _cell_moments(
    batch: slice,
    grid: Grid,
    nodes: Array,
    index: Array,
    response: Array,
    weights: Array,
    noise: Array,
) -> list[Array]:
    """Sum monomials in each cell, under the weights for the design, its noise and the response."""
    degree = GLOBAL_DEGREES[0]
    terms = monomials(index[:, batch], 2 * degree) * weights[batch]
    lower = terms[: len(exponents(len(index), degree))]
    parts = terms, terms * (weights[batch] * noise[batch]), lower * response[batch]
    return [np.array([grid.total(nodes[batch], term) for term in part]) for part in parts]


def _detrended(grid: Grid, design: Array, target: Array) -> Array:
    """Take the highest global polynomial out of the response's moments."""
    products = product_table(len(grid.knots), GLOBAL_DEGREES[0])
    normal, _ = _normal_equations(grid, products, design.sum(axis=1))
    coefficients = solve_positive(normal, target.sum(axis=1))
    return target - np.einsum("abn,b->an", design[products], coefficients)


def _local_fits(widths: Array, grid: Grid, design: Array, scatter: Array, targets: Array) -> Array:
    n_terms, n_products = (len(exponents(len(grid.knots), k * LOCAL_DEGREE)) for k in (1, 2))
    fields = np.vstack([design[:n_products], *targets[:n_terms]])
    sums = np.stack(list(grid.smooth_each(fields, widths)), axis=1)
    # Variances need the squared kernel, which is a narrower Gaussian.
    noise = np.stack(list(grid.smooth_each(scatter[:n_products], widths / 2**0.5)), axis=1)
    responses = sums[n_products:].reshape(n_terms, -1, *sums.shape[1:])
    return _polynomial_fits(grid, LOCAL_DEGREE, sums[:n_products], noise, responses)


def _normal_equations(grid: Grid, products: Array, design: Array) -> tuple[Array, Array]:
    normal, diagonal = design[products], np.arange(len(products))
    share = max(JITTER / grid.lengths.max() ** 4, LEAST_JITTER)
    jitter = share * (normal[diagonal, diagonal] + 1e-3 * design[0])
    normal[diagonal, diagonal] += jitter
    return normal, jitter


def _polynomial_fits(
    grid: Grid, degree: int, design: Array, scatter: Array, targets: Array
) -> Array:
    """Fit polynomials at the nodes; return a value for each target, the variance and leverage."""
    products = product_table(len(grid.knots), degree)
    at_nodes = monomials(grid.nodes, degree)[:, None, :]
    normal, jitter = _normal_equations(grid, products, design)
    kernel = solve_positive(normal, at_nodes)
    values = np.sum(kernel[:, None] * targets[: len(products)], axis=0)
    leverages = np.sum(kernel * at_nodes, axis=0)
    variances = np.sum(kernel * np.sum(scatter[products] * kernel, axis=1), axis=0)
    # What only the jitter determines is unknown, not known to be zero.
    unknown = np.sum(jitter * kernel**2, axis=0) * scatter[0] / design[0]
    return np.array([*values, np.abs(variances) + unknown, np.abs(leverages)])
