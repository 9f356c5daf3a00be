"""Ridge regression that sets its own penalties, by MacKay's rule for the evidence."""

import numpy as np

from skstructest._typing import Array

# Penalties stay in this range, which keeps every system solvable.
PENALTY_RANGE = (1e-8, 1e8)


def ridge_step(
    curvature: Array, target: Array, penalties: Array, groups: Array
) -> tuple[Array, Array]:
    """Solve one penalised Newton system; return the coefficients and better penalties.

    The coefficients of a group share a penalty, and those of group 0 keep theirs.
    """
    # The relative term keeps the system regular when a fit is exact.
    system = curvature + np.diag(penalties + 1e-12 * np.diag(curvature))
    # Multiplying by the inverse would leave errors larger than the residuals of a close fit.
    solution = np.linalg.solve(system, np.c_[target, np.eye(len(target))])
    coefficients, covariance = solution[:, 0], solution[:, 1:]
    used = np.clip(1 - penalties * np.diag(covariance), 1e-12, 1)
    variances = np.bincount(groups, coefficients**2)[groups] / np.bincount(groups, used)[groups]
    updated = 1 / variances.clip(*PENALTY_RANGE)
    return coefficients, np.where(groups == 0, penalties, updated)
