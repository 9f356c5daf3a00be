"""What each departure from the note gains, and how often the intervals cover."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from bench_single_index import PROBLEMS, mean_error

from skstructest import SingleIndexLepskiRegressor

ROWS = 1000


def constant_noise(grid, residuals, weights):
    return np.full(np.prod(grid.shape), np.average(residuals**2, weights=weights))


# Departure, what stands in for it, and the names to patch within the global method.
DEPARTURES = [
    (
        "Starts from waves and curvature",
        "The least-squares start alone",
        {"shortlist.N_WAVES": 0, "shortlist.N_CURVED": 0},
    ),
    ("Refining on the Lepski link", "No refinement", {"refine.is_spread": lambda _: False}),
    (
        "Local quadratic fits",
        "Local linear fits",
        {"smoothers.LOCAL_DEGREE": 1, "smoothers.GLOBAL_DEGREES": (1, 0)},
    ),
    ("Global polynomials of degree 0 to 3", "Degree 2 alone", {"smoothers.GLOBAL_DEGREES": (2,)}),
    (
        "A small threshold",
        "2 ln n variances",
        {"lepski.THRESHOLD": 2 * np.log(ROWS), "lepski.MULTIPLICITY": 0},
    ),
    ("Pooled differences", "A tenth of the window", {"lepski.POOLING": 0.15}),
    ("Soft acceptance", "One winner", {"lepski._soft_step": lambda ratio: 1.0 * (ratio > 1)}),
    ("Noise that follows the index", "One variance", {"lepski.noise_variance": constant_noise}),
    (
        "Care with large residuals",
        "All rows trusted alike",
        {"noise.CLIPS": (), "lepski.SURPRISE": np.inf},
    ),
    (
        "Caution with bends",
        "One threshold",
        {"directions.CAUTION": 1, "refine.CAUTIOUS_COLUMNS": np.inf},
    ),
    (
        "A trend beyond the data",
        "A constant",
        {"link.REACH_SHARE": 1e-9, "link.STRAIGHT_REACH": 1e-9},
    ),
]


def errors(patches):
    with ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(patch(f"skstructest.regression.index.{name}", value))
        problems = PROBLEMS.values()
        return np.array([mean_error(SingleIndexLepskiRegressor, p, ROWS, 6) for p in problems])


def ablation():
    full = errors({})
    for departure, stand_in, patches in DEPARTURES:
        ratios = errors(patches) / full
        yield {
            "Departure": departure,
            "Replaced by": stand_in,
            "Error ratio, geometric mean": float(np.exp(np.log(ratios).mean())),
            "Largest": float(ratios.max()),
            "Where": list(PROBLEMS)[ratios.argmax()],
        }


def coverage():
    def share(limits, targets):
        return np.mean((limits[:, 0] <= targets) & (targets <= limits[:, 1]))

    for name, problem in PROBLEMS.items():
        runs = []
        for replicate in range(100, 140):
            train, (X, mean, y), direction = problem.draw(ROWS, replicate)
            model = SingleIndexLepskiRegressor().fit(*train)
            missed_by = np.abs(model.index_ - direction * np.sign(model.index_ @ direction))
            runs.append(
                [
                    share(model.predict_interval(X), y),
                    share(model.predict_interval(X, kind="mean"), mean),
                    np.mean(missed_by < 1.96 * np.sqrt(model.index_covariance_.diagonal())),
                ]
            )
        headings = "Responses, %", "Mean, %", "Coefficients, %"
        shares = (100 * np.mean(runs, axis=0)).tolist()
        yield {"Problem": name} | dict(zip(headings, shares, strict=True))


def measure():
    return {"index_ablation": list(ablation()), "index_coverage": list(coverage())}
