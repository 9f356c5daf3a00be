"""Choose the directions: shortlist the first, add more while they pay, then refine them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skstructest._parallel import map_chunks
from skstructest._typing import Array
from skstructest.regression._lepski import LinkFit, fit_link
from skstructest.regression._refine import Refined, Weighting, agree, refine, step
from skstructest.regression._sample import Sample
from skstructest.regression._search import (
    WAVE_ROWS,
    curved_directions,
    distinct,
    linear_fit,
    wave_directions,
)
from skstructest.regression._sketch import Sketch, climb, held_out_residuals, unit

# Rows for the search, at least; it takes more while the signal is too faint to tell.
SEARCH_ROWS, MOST_SEARCH_ROWS, ROWS_PER_COLUMN = 4_000, 100_000, 20
# The search has rows enough once the signal is this many noise variances for each column.
CLEAR_SIGNAL = 15.0
# Each stage of the search or of refinement has this many times the rows of the one before.
GROWTH = 10
# With fewer rows than this for each column, a line may be all that the data can support.
SCARCE_ROWS = 4
# Starts of each kind, steps that every start takes, and steps for those that make the shortlist.
N_CURVED, N_WAVES, FIRST_STEPS, FURTHER_STEPS = 2, 4, 3, 12
SHORTLIST = 3
# A rival must beat the simpler choice by this many standard errors of the held-out loss.
RIVAL_EVIDENCE, INDEX_EVIDENCE = 1.0, 2.0
# Rounds of refinement for one, two and three indices; a link costs more with each.
ROUNDS = (6, 2, 1)


class Contestant(NamedTuple):
    """A shortlisted direction at its optimum, with its Lepski link."""

    directions: Array
    fit: LinkFit
    held_out: Array  # residuals that allow for the direction as well as the link
    cost: float  # of its sketch


def fit_directions(
    sample: Sample,
    n_indices: range,
    huber: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Refined:
    """Find and refine as many directions, within ``n_indices``, as the data support."""
    rank = sample.columns.shape[1]
    slopes, linear_residuals = linear_fit(sample)
    rows = max(SEARCH_ROWS, ROWS_PER_COLUMN * rank)
    while True:
        part = sample.thin(rows)
        directions, fit, held_out, _ = _first_direction(part, slopes, rng, n_jobs, verbose)
        signal = part.size / max(_loss(part, held_out), 1e-12) - part.size
        if signal > CLEAR_SIGNAL * rank or rows >= min(len(sample.response), MOST_SEARCH_ROWS):
            break
        rows *= GROWTH
    scarce = part is sample and sample.size < SCARCE_ROWS * (rank + 1) and n_indices[0] == 1
    if scarce and not (_can_search(sample) and _beats(sample, held_out, linear_residuals, 1.0)):
        return _line(sample, slopes, linear_residuals)

    for count in range(2, n_indices[-1] + 1):
        wider = _one_more_direction(part, directions, held_out, rng, n_jobs, verbose)
        residuals = held_out_residuals(part, wider)
        if count > n_indices[0] and not _beats(part, residuals, held_out, INDEX_EVIDENCE):
            break
        directions, held_out = wider.directions, residuals
    if directions.shape[1] > 1:
        index = part.columns @ directions
        fit = fit_link(index, part.response, part.weights, held_out, n_jobs=n_jobs)
    return _refine_in_stages(sample, part, directions, fit, huber, n_jobs)


def _first_direction(
    sample: Sample, slopes: Array, rng: np.random.Generator, n_jobs: int | None, verbose: int
) -> Contestant:
    """Give each shortlisted direction its Lepski link, and keep the one that predicts best."""
    starts = [unit(slopes)]
    if len(slopes) > 1 and _can_search(sample):
        starts += list(_starts(sample, sample.response - sample.columns @ slopes, rng))
    chunks = [start[:, None] for start in starts]
    linear, *others = map_chunks(_first_climb, chunks, sample, n_jobs=n_jobs, verbose=verbose)
    ranked = sorted([linear, *others], key=lambda sketch: sketch.cost)
    kept = distinct(np.array([sketch.directions[:, 0] for sketch in ranked]), 0.98)
    shortlist = [ranked[row].directions for row in kept[: SHORTLIST - 1]]
    # The least-squares start goes first: it was not picked from many, so it is not flattered.
    rivals = [d for d in shortlist if abs(d[:, 0] @ linear.directions[:, 0]) < 0.995]
    default, *contest = map_chunks(
        _contestant, [linear.directions, *rivals], sample, n_jobs=n_jobs, verbose=verbose
    )
    plausible = [entry for entry in contest if entry.cost < default.cost]
    best = min(plausible, key=lambda entry: _loss(sample, entry.held_out), default=default)
    return best if _beats(sample, best.held_out, default.held_out, RIVAL_EVIDENCE) else default


def _starts(sample: Sample, residuals: Array, rng: np.random.Generator) -> Array:
    few = replace(sample, response=residuals).thin(WAVE_ROWS)
    waves = wave_directions(few, few.response, N_WAVES, rng)
    return np.vstack([curved_directions(sample, residuals, N_CURVED), waves])


def _first_climb(directions: Array, sample: Sample) -> Sketch:
    return climb(sample, directions, FIRST_STEPS)


def _contestant(directions: Array, sample: Sample) -> Contestant:
    sketch = climb(sample, directions, FURTHER_STEPS)
    held_out = held_out_residuals(sample, sketch)
    fit = fit_link(sample.columns @ sketch.directions, sample.response, sample.weights, held_out)
    unspent = max(1 - (len(directions) - 1) / sample.size, 0.1)
    return Contestant(sketch.directions, fit, fit.held_out / unspent, sketch.cost)


def _one_more_direction(
    sample: Sample,
    directions: Array,
    residuals: Array,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Sketch:
    """Add each promising direction in turn, climb, and keep the best."""
    across = np.eye(len(directions)) - directions @ np.linalg.pinv(directions)
    # A direction that acts through products shows in the size of the residuals.
    starts = np.vstack(
        [
            _starts(sample, residuals, rng),
            curved_directions(sample, np.abs(residuals), 2),
            (sample.weights * np.abs(residuals)) @ sample.columns,
            across[across.diagonal().argmax()],
        ]
    )
    starts = starts @ across
    starts = unit(starts[np.linalg.norm(starts, axis=1) > 1e-6].T).T
    chunks = [np.column_stack([directions, starts[row]]) for row in distinct(starts, 0.9)]
    sketches = map_chunks(_first_climb, chunks, sample, n_jobs=n_jobs, verbose=verbose)
    best = min(sketches, key=lambda sketch: sketch.cost)
    return climb(sample, best.directions, 2 * FURTHER_STEPS)


def _refine_in_stages(
    sample: Sample, part: Sample, directions: Array, fit: LinkFit, huber: bool, n_jobs: int | None
) -> Refined:
    """Settle the weighting on the rows of the search, then take in all the others."""
    rounds, weighting = ROUNDS[directions.shape[1] - 1], Weighting()
    refined = refine(part, directions, fit.link, weighting, rounds, n_jobs)
    efficient = Weighting(by_noise=True, huber=huber)
    weighted = refine(part, refined.directions, refined.fit.link, efficient, rounds, n_jobs)
    if agree(refined, weighted):
        refined, weighting = weighted, efficient
    while len(part.response) < len(sample.response):
        part = sample.thin(2 * GROWTH * len(part.response))
        rounds = min(rounds, 3 if len(part.response) < MOST_SEARCH_ROWS else 1)
        refined = refine(part, refined.directions, refined.fit.link, weighting, rounds, n_jobs)
    return refined


def _line(sample: Sample, slopes: Array, held_out: Array) -> Refined:
    """Express ridge regression as a direction and a link."""
    directions = unit(slopes[:, None])
    fit = fit_link(sample.columns @ directions, sample.columns @ slopes, sample.weights, held_out)
    link = replace(fit.link, values=np.linalg.norm(slopes) * fit.link.knots[0])
    fit = replace(fit, link=link, fitted=sample.columns @ slopes, held_out=held_out)
    precision = step(sample, directions, link, Weighting())[2]
    return Refined(directions, fit, replace(precision, freedom=0.0))


def _can_search(sample: Sample) -> bool:
    """With about as many columns as rows, any link fits along some direction."""
    return sample.size > sample.columns.shape[1] + 5


def _loss(sample: Sample, residuals: Array) -> float:
    return float(sample.weights @ residuals**2 / sample.size)


def _beats(sample: Sample, rival: Array, incumbent: Array, standard_errors: float) -> bool:
    """Compare two sets of held-out residuals, row by row."""
    gains = sample.weights * (incumbent**2 - rival**2)
    # The small constant stops a choice between two fits that are both exact.
    return bool(gains.sum() > standard_errors * np.sqrt(gains @ gains) + 1e-7 * sample.size)
