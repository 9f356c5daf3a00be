"""Projection on a cone."""

import numpy as np
from scipy.optimize import nnls

from skstructest._typing import Array


def nearest_in_cone(point: Array, normals: Array) -> Array:
    """Return the nearest point whose products with the rows of ``normals`` are not negative."""
    normals = normals.T / (np.linalg.norm(normals, axis=1) + np.finfo(float).tiny)
    # It is what the projection on the polar cone leaves.
    return point + normals @ nnls(normals, -point, maxiter=30 * normals.shape[1])[0]
