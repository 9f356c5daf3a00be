"""Monomials in a few variables, and the many small least-squares systems that local fits need."""

from functools import cache
from itertools import product

import numpy as np

from skstructest._typing import Array


@cache
def exponents(n_variables: int, degree: int) -> tuple[tuple[int, ...], ...]:
    """List the exponents of all monomials up to a total degree, the lowest first."""
    every = product(range(degree + 1), repeat=n_variables)
    return tuple(sorted((powers for powers in every if sum(powers) <= degree), key=sum))


def monomials(points: Array, degree: int) -> Array:
    """Evaluate those monomials at points of shape (variables, points), one to a row."""
    listed = exponents(len(points), degree)
    terms = np.ones((len(listed), points.shape[1]))
    for row, powers in enumerate(listed[1:], start=1):
        axis = powers.index(max(powers))
        lower = (*powers[:axis], powers[axis] - 1, *powers[axis + 1 :])
        np.multiply(terms[listed.index(lower)], points[axis], out=terms[row])
    return terms


@cache
def product_table(n_variables: int, degree: int) -> Array:
    """Locate the product of each pair of monomials among those of twice the degree."""
    terms, products = np.array(exponents(n_variables, degree)), exponents(n_variables, 2 * degree)
    return np.array([[products.index(tuple(a + b)) for a in terms] for b in terms])


def solve_positive(matrices: Array, right: Array) -> Array:
    """Solve along the leading axes, in place: for tiny systems, many times faster than LAPACK."""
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
