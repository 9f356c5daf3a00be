"""The ladder of fits that Lepski's rule chooses from: local quadratics, then polynomials.

Rows enter through their moments in each cell of the grid. Only the kernel's weight is rounded
to the cell, so the fits reproduce polynomials exactly, and cost little more for many rows.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._typing import Array
from skstructest.regression.index.grid import Grid

LOCAL_DEGREE = 2
GLOBAL_DEGREES = (3, 2, 1, 0)
# Ratio of neighbouring bandwidths, for one, two and three indices.
BANDWIDTH_RATIO = (2**0.5, 2.0, 2.2)
# The narrowest kernel, in nodes, and the widest finite one, as a share of the axis.
NARROWEST, WIDEST = 0.8, 0.3
# Keeps the normal equations solvable where a window holds too few distinct rows.
JITTER = 1e-12
# The least size of a moment, beside the total weight, that the jitter is scaled to.
EMPTY = 1e-3
# Nodes times bandwidths in one parallel task, which bounds its memory.
TASK_NODES = 20_000


@dataclass(frozen=True)
class Ladder:
    """Fits at every node, one row for each rung, from the stiffest rung to the most flexible."""

    widths: Array  # (rungs, indices), in nodes; infinite for a global polynomial
    values: Array
    departures: Array  # the same fits to the residuals of the highest global polynomial
    variances: Array
    leverages: Array  # the pull of a row of unit weight on the fit at its own place
    freedom: Array  # degrees of freedom of each rung
    highest: int  # the rung that is that polynomial


@cache
def exponents(n_indices: int, degree: int) -> tuple[tuple[int, ...], ...]:
    """List the exponents of all monomials up to a total degree, the lowest first."""
    every = product(range(degree + 1), repeat=n_indices)
    return tuple(sorted((powers for powers in every if sum(powers) <= degree), key=sum))


def monomials(points: Array, degree: int) -> Array:
    """Evaluate those monomials at points of shape (indices, points), one to a row."""
    listed = exponents(len(points), degree)
    terms = np.ones((len(listed), points.shape[1]))
    for row, powers in enumerate(listed[1:], start=1):
        axis = powers.index(max(powers))
        lower = (*powers[:axis], powers[axis] - 1, *powers[axis + 1 :])
        np.multiply(terms[listed.index(lower)], points[axis], out=terms[row])
    return terms


def fit_ladder(
    grid: Grid,
    index: Array,
    response: Array,
    weights: Array,
    noise: Array,
    n_jobs: int | None = None,
) -> Ladder:
    """Fit every rung, given each row's weight and noise variance."""
    n_indices, size = grid.knots.shape
    design, scatter, target = _cell_moments(grid, index, response, weights, noise)
    moments = design, scatter, np.stack([target, _detrended(n_indices, design, target)], axis=1)
    ratio = BANDWIDTH_RATIO[n_indices - 1]
    steps = NARROWEST * ratio ** np.arange(np.log(WIDEST * size / NARROWEST) / np.log(ratio))
    local = np.array(list(product([*steps, np.inf], repeat=n_indices))[:-1])
    n_tasks = min(len(local), -(-len(local) * size**n_indices // TASK_NODES))
    bare_grid = Grid(grid.knots, grid.cells[:0])  # workers need the nodes, not the rows
    tasks = np.array_split(local, n_tasks)
    fits = map_chunks(_local_fits, tasks, bare_grid, *moments, n_jobs=n_jobs)

    totals = [moment.sum(axis=-1)[..., None, None] for moment in moments]
    fits += [_polynomial_fits(grid.nodes, degree, *totals) for degree in GLOBAL_DEGREES]
    fields = np.concatenate(fits, axis=1)
    widths = np.vstack([local, np.full((len(GLOBAL_DEGREES), n_indices), np.inf)])
    mass, leverages = design[0], fields[-1]
    freedom = np.minimum(leverages * mass, np.bincount(grid.cells, minlength=len(mass))).sum(axis=1)
    freedom[len(local) :] = [len(exponents(n_indices, degree)) for degree in GLOBAL_DEGREES]
    # A local quadratic is never stiffer than the global one, even on a few distinct values.
    least = len(exponents(n_indices, LOCAL_DEGREE)) + np.sum(1 / local, axis=1)
    freedom[: len(local)] = np.maximum(freedom[: len(local)], least)
    order = np.argsort(freedom, kind="stable")
    values, departures, variances, leverages = fields[:, order]
    highest = order.tolist().index(len(local))
    return Ladder(widths[order], values, departures, variances, leverages, freedom[order], highest)


def _cell_moments(
    grid: Grid, index: Array, response: Array, weights: Array, noise: Array
) -> tuple[Array, Array, Array]:
    """Sum monomials in each cell, under the weights for the design, its noise and the response."""
    n_indices, degree = index.shape[1], max(GLOBAL_DEGREES)
    n_nodes, n_terms = int(np.prod(grid.shape)), len(exponents(n_indices, 2 * degree))
    design, scatter = np.zeros((2, n_terms, n_nodes))
    target = np.zeros((len(exponents(n_indices, degree)), n_nodes))
    for start in range(0, len(index), 32_768):
        batch = slice(start, start + 32_768)
        terms = monomials(index[batch].T, 2 * degree) * weights[batch]
        factors = 1.0, weights[batch] * noise[batch], response[batch]
        for sums, factor in zip((design, scatter, target), factors, strict=True):
            for row, term in enumerate(terms[: len(sums)] * factor):
                sums[row] += np.bincount(grid.cells[batch], term, minlength=n_nodes)
    return design, scatter, target


def _detrended(n_indices: int, design: Array, target: Array) -> Array:
    """Take the highest global polynomial out of the response's moments."""
    products = _product_table(n_indices, GLOBAL_DEGREES[0])
    normal = design.sum(axis=1)[products]
    normal += JITTER * np.diag(normal.diagonal() + EMPTY * normal[0, 0])
    coefficients = _solve_positive(normal, target.sum(axis=1))
    return target - np.einsum("abn,b->an", design[products], coefficients)


def _local_fits(widths: Array, grid: Grid, design: Array, scatter: Array, targets: Array) -> Array:
    n_terms, n_products = (len(exponents(len(grid.knots), k * LOCAL_DEGREE)) for k in (1, 2))
    fields = np.vstack([design[:n_products], *targets[:n_terms]])
    sums = np.stack([grid.smooth(fields, width) for width in widths], axis=1)
    # Variances need the squared kernel, which is a narrower Gaussian.
    noise = np.stack([grid.smooth(scatter[:n_products], width / 2**0.5) for width in widths], 1)
    responses = sums[n_products:].reshape(n_terms, -1, *sums.shape[1:])
    return _polynomial_fits(grid.nodes, LOCAL_DEGREE, sums[:n_products], noise, responses)


def _polynomial_fits(
    nodes: Array, degree: int, design: Array, scatter: Array, targets: Array
) -> Array:
    """Fit polynomials at the nodes; return a value for each target, the variance and leverage."""
    products = _product_table(len(nodes), degree)
    at_nodes = monomials(nodes, degree)[:, None, :]
    diagonal = np.arange(len(products))
    normal = design[products]
    jitter = JITTER * (normal[diagonal, diagonal] + EMPTY * design[0])
    normal[diagonal, diagonal] += jitter
    kernel = _solve_positive(normal, at_nodes)
    values = np.sum(kernel[:, None] * targets[: len(products)], axis=0)
    leverages = np.sum(kernel * at_nodes, axis=0)
    variances = np.sum(kernel * np.sum(scatter[products] * kernel, axis=1), axis=0)
    # What only the jitter determines is unknown, not known to be zero.
    unknown = np.sum(jitter * kernel**2, axis=0) * scatter[0] / design[0]
    return np.array([*values, np.abs(variances) + unknown, np.abs(leverages)])


@cache
def _product_table(n_indices: int, degree: int) -> Array:
    """Locate the product of each pair of monomials among those of twice the degree."""
    terms, products = np.array(exponents(n_indices, degree)), exponents(n_indices, 2 * degree)
    return np.array([[products.index(tuple(a + b)) for a in terms] for b in terms])


def _solve_positive(matrices: Array, right: Array) -> Array:
    """Eliminate along the leading axes: for tiny systems, many times faster than LAPACK."""
    solution = right + np.zeros_like(matrices[0])
    for pivot in range(len(matrices) - 1):
        factors = matrices[pivot, pivot + 1 :] / matrices[pivot, pivot]
        solution[pivot + 1 :] -= factors * solution[pivot]
        for row, factor in enumerate(factors, start=pivot + 1):
            matrices[row, row:] -= factor * matrices[pivot, row:]
    for pivot in reversed(range(len(matrices))):
        solution[pivot] -= np.sum(matrices[pivot, pivot + 1 :] * solution[pivot + 1 :], axis=0)
        solution[pivot] /= matrices[pivot, pivot]
    return solution
