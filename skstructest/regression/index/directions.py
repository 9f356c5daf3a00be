"""The global method from end to end: search, add directions while they pay, then refine."""

from dataclasses import replace

import numpy as np

from skstructest._typing import Array
from skstructest.regression.index.hedge import lean_towards_line, straight_link
from skstructest.regression.index.lepski import fit_link
from skstructest.regression.index.refine import (
    Refined,
    Weighting,
    agree,
    is_setback,
    refine,
    step,
    variance_left,
)
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.search import linear_fit
from skstructest.regression.index.shortlist import Candidate, Search
from skstructest.regression.index.sketch import unit

# The search starts on this many rows, or this many for each column...
SEARCH_ROWS, ROWS_PER_COLUMN = 4_000, 20
# ...and grows until the signal is this many noise variances for each column.
GROWTH, CLEAR_SIGNAL = 12, 15.0
# Past this many rows the search grows no more, and one more step refines enough.
MANY_ROWS = 30_000
# The link is clearly curved if it beats a line by this many standard errors of the held-out
# loss, or leaves only this share of it: on a steep link a few rows hold the whole gain.
CURVE_EVIDENCE, CURVE_LOSS = 1.5, 0.5
# Otherwise a free direction would line up noise into bends, so they must show this much more.
CAUTION = 10.0
# Below this many standard errors there is not even a hint, and the search is disregarded.
HINT_EVIDENCE = 0.5
# With fewer rows than this for each column, and no clear curve, ridge regression is final.
SCARCE_ROWS = 4
# One more index must lower the held-out loss by this many standard errors.
INDEX_EVIDENCE = 2.0
# Rounds of refinement for one, two and three indices; a link costs more with each.
ROUNDS = (6, 2, 1)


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
    slopes, line_residuals = linear_fit(sample)
    search = Search(sample.thin(max(SEARCH_ROWS, ROWS_PER_COLUMN * rank)), rng, n_jobs, verbose)
    best, curved = _line_or_curve(search, slopes)
    while _needs_rows(search, best, len(sample.response)):
        search = replace(search, sample=sample.thin(GROWTH * len(search.sample.response)))
        best, curved = _line_or_curve(search, slopes)

    part, directions, held_out = search.sample, best.directions, best.held_out
    for count in range(2, n_indices[-1] + 1):
        if count > n_indices[0] and not search.has_rows_for(count):
            break
        wider, residuals = search.one_more_direction(directions, held_out)
        if count > n_indices[0] and not search.beats(residuals, held_out, INDEX_EVIDENCE):
            break
        directions, held_out = wider, residuals
    if directions.shape[1] > 1:
        index = part.columns @ directions
        fit = fit_link(index, part.response, part.weights, held_out, n_jobs=n_jobs)
        best, curved = Candidate(directions, held_out, fit.link), True

    if not curved and sample.size < SCARCE_ROWS * (rank + 1):
        directions, fit = unit(slopes[:, None]), straight_link(sample, slopes, line_residuals)
        precision = step(sample, directions, fit.link, Weighting()).precision
        # Ridge regression has shrunk the slope already, so the direction is charged nothing.
        return Refined(directions, fit, replace(precision, freedom=0.0))
    refined, left = _refine_in_stages(sample, part, best, 1.0 if curved else CAUTION, huber, n_jobs)
    if curved:
        return refined
    # Squared error is too noisy to see what weighting the rows gained, so that gain is protected.
    return lean_towards_line(sample, refined, slopes, line_residuals, most=left**2)


def _line_or_curve(search: Search, slopes: Array) -> tuple[Candidate, bool]:
    """Return the best direction, or ridge regression's, and whether a curve is clear."""
    _, straight = linear_fit(search.sample)
    if search.has_rows_for(1):
        best = search.first_direction(slopes)
        large_gain = search.loss(best.held_out) < CURVE_LOSS * search.loss(straight)
        if large_gain or search.beats(best.held_out, straight, CURVE_EVIDENCE):
            return best, True
        if search.beats(best.held_out, straight, HINT_EVIDENCE):
            return best, False
    link = straight_link(search.sample, slopes, straight).link
    return Candidate(unit(slopes[:, None]), straight, link), False


def _needs_rows(search: Search, best: Candidate, n_rows: int) -> bool:
    (used, rank), loss = search.sample.columns.shape, search.loss(best.held_out)
    signal = search.sample.size * (search.loss(search.sample.response) - loss)
    return used < min(n_rows, MANY_ROWS) and signal < CLEAR_SIGNAL * rank * loss


def _refine_in_stages(
    sample: Sample, part: Sample, start: Candidate, caution: float, huber: bool, n_jobs: int | None
) -> tuple[Refined, float]:
    """Settle the weighting on the rows of the search, then take in all the others.

    Also return the share of the directions' variance that the weighting left.
    """
    rounds = ROUNDS[start.directions.shape[1] - 1]
    weighting, efficient = Weighting(), Weighting(by_noise=True, huber=huber)
    best = refine(part, start.directions, start.link, weighting, caution, rounds, n_jobs)
    weighted = refine(part, best.directions, best.fit.link, efficient, caution, rounds, n_jobs)
    left = 1.0
    if agree(best, weighted) and not is_setback(part, best, weighted):
        best, weighting, left = weighted, efficient, variance_left(best, weighted)
    while (used := len(part.response)) < len(sample.response):
        part = sample.thin(2 * GROWTH * used)
        # Fresh rows do not repeat the noise that was lined up.
        caution = max(caution * used / len(part.response), 1.0)
        rounds = min(rounds, 3 if used < MANY_ROWS else 1)
        best = refine(part, best.directions, best.fit.link, weighting, caution, rounds, n_jobs)
    return best, left
