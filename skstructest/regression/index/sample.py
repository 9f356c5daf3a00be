"""Turn rows as users hold them into the standard form that the global method fits."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from skstructest._typing import Array
from skstructest.regression.index.wild import are_alike, are_on_line, hold_records, stray_sides

# Rows handled at a time, so that temporaries stay small beside the input.
BATCH_ROWS = 16_384
# With many heavy-tailed columns most rows are extreme somewhere: past this share none stands out.
MOST_WILD = 0.2
# Whole-number weights are expanded into at most this many rows, or as many as were given.
MAX_EXPANDED_ROWS = 1_000_000
# A row is a crowd of observations if it outweighs the median row this many times and sets the
# effective size, unless crowds outweigh all other rows so far that those are meant to vanish.
CROWD, OVERWHELMING = 20, 100
# A spread this small beside the values themselves is rounding error.
ROUNDING = 1e-13
# Far above rounding error, yet below the gaps between the sort keys of different rows.
SYMMETRY_BREAK = 1e-10
# Principal components with less than this share of the top variance are exact collinearity.
COLLINEAR = 1e-11


@dataclass(frozen=True)
class Sample:
    """Whitened rows, sorted by a standardised response."""

    columns: Array  # (rows, rank), uncorrelated and of unit variance
    response: Array
    weights: Array  # scaled to sum to the effective number of rows
    column_cost: Array  # squared length of the standardised coefficients behind each column

    @property
    def size(self) -> float:
        """The effective number of rows."""
        return float(self.weights.sum())

    def thin(self, most_rows: int) -> "Sample":
        """Keep rows evenly spaced in the response, whatever order they came in."""
        if len(self.response) <= most_rows:
            return self
        rows = spaced_rows(len(self.response), most_rows)
        weights = effective(self.weights[rows])
        return replace(
            self, columns=self.columns[rows], response=self.response[rows], weights=weights
        )


@dataclass(frozen=True)
class Units:
    """The way back from a `Sample` to the user's rows and units."""

    rows: Array  # where each row of the sample came from
    wild: Array  # one flag for each of the user's rows
    centre: Array
    spread: Array  # zero for a constant column
    whitening: Array  # (features, rank): columns = (X - centre) @ whitening
    identified: Array  # whether a feature is free of exact collinearity
    response_centre: float
    response_spread: float
    response_range: tuple[float, float]


def spaced_rows(n_rows: int, most_rows: int) -> Array:
    """Return the positions of at most ``most_rows`` evenly spaced rows."""
    count = min(n_rows, most_rows)
    return ((np.arange(count) + 0.5) * (n_rows / count)).astype(np.intp)


def effective(weights: Array) -> Array:
    """Scale weights so that their sum is Kish's effective number of rows."""
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def standardise(X: Array, y: Array, weights: Array | None) -> tuple[Sample, Units]:
    """Merge copies, set wild rows aside, whiten the columns and scale the response."""
    rows, totals = _merge_copies(X, y, np.ones(len(y)) if weights is None else weights)
    wild = _wild_rows(X, y, rows, totals)
    rows, totals = _split_crowds(rows, totals)
    sample, units = _whiten(X, y, rows, totals, wild)
    if (pardoned := _on_the_line(X, y, sample, units)).size:
        wild[pardoned] = False
        return _whiten(X, y, rows, totals, wild)
    return sample, units


def _whiten(X: Array, y: Array, rows: Array, totals: Array, wild: Array) -> tuple[Sample, Units]:
    tame = ~wild[rows]
    rows, totals = rows[tame], effective(totals[tame])
    shares = totals / totals.sum()
    columns, response = X.take(rows, axis=0), y[rows, None]
    centre, spread = _scale_in_place(columns, shares)
    response_centre, response_spread = _scale_in_place(response, shares)
    if np.any(response[1:] == response[:-1]):
        order = np.lexsort((_tie_keys(columns, response[:, 0], shares), response[:, 0]))
        rows, totals, shares, columns = rows[order], totals[order], shares[order], columns[order]

    variances, axes = _principal_axes(columns, shares)
    rotation = axes / np.sqrt(variances)
    for batch in gen_batches(len(rows), BATCH_ROWS):
        columns[batch, : len(variances)] = columns[batch] @ rotation
    sample = Sample(columns[:, : len(variances)], response[:, 0], totals, 1 / variances)
    return sample, Units(
        rows=rows,
        wild=wild,
        centre=centre,
        spread=spread,
        whitening=rotation / np.where(spread > 0, spread, np.inf)[:, None],
        identified=(spread > 0) & (np.sum(axes**2, axis=1) > 1 - 1e-6),
        response_centre=float(response_centre[0]),
        response_spread=float(response_spread[0]),
        response_range=(float(y[rows[0]]), float(y[rows[-1]])),
    )


def _tie_keys(columns: Array, response: Array, shares: Array) -> Array:
    """Return keys that order rows of equal response whatever the columns' units or order.

    Rows of a balanced design share their distance from the centre, so their place along the
    response's trend is added. Only an exact symmetry leaves it to the order of the columns.
    """
    trend = (shares * response) @ columns
    last_resort = SYMMETRY_BREAK * np.sin(np.arange(columns.shape[1]) + 1)
    return np.einsum("ij,ij->i", columns, columns) + columns @ (trend + last_resort)


def _merge_copies(X: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """Return one row for each independent observation, sorted by response, and its weight.

    Equal rows are copies of one observation, as after a bootstrap, and become one heavier
    row. But where both X and y are discrete, rows coincide by chance and each one counts.
    """
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(y[rows])]
    new_response = np.r_[True, y[rows[1:]] != y[rows[:-1]]]
    if new_response.all():
        return rows, weights[rows]

    keys = _row_hashes(X)
    rows = rows[np.lexsort((keys[rows], y[rows]))]
    firsts = np.flatnonzero(new_response | np.r_[True, keys[rows[1:]] != keys[rows[:-1]]])
    rows, totals = rows[firsts], np.add.reduceat(weights[rows], firsts)
    n_places = 1 + np.count_nonzero(np.diff(np.sort(keys[rows])))
    discrete = new_response.sum() <= len(rows) / 2 and n_places <= 0.9 * len(rows)
    if not discrete or np.any(weights % 1):
        return rows, totals
    return _split(rows, totals, totals, max(MAX_EXPANDED_ROWS, len(y)))


def _split_crowds(rows: Array, totals: Array) -> tuple[Array, Array]:
    """Split a few very heavy rows, such as one for all idle customers, into ordinary ones.

    Whole, they would bring the effective number of rows down to a handful.
    """
    heavy = totals > totals.sum() / np.sqrt(len(totals))
    if not heavy.any():
        return rows, totals
    heavy &= totals / CROWD > np.median(totals)
    if totals[heavy].sum() / OVERWHELMING > totals[~heavy].sum():
        return rows, totals
    counts = np.where(heavy, totals / totals[~heavy].mean(), 1)
    return _split(rows, totals, counts, max(MAX_EXPANDED_ROWS, len(rows)))


def _split(rows: Array, totals: Array, counts: Array, most_rows: int) -> tuple[Array, Array]:
    """Share each row's weight among copies: ``counts`` of them, or fewer if that is too many."""
    repeats = np.ceil(counts * min(1.0, most_rows / counts.sum()) - 1e-9).clip(1).astype(np.intp)
    return np.repeat(rows, repeats), np.repeat(totals / repeats, repeats)


def _row_hashes(X: Array) -> Array:
    hashes = np.zeros(len(X), dtype=np.uint64)
    for batch in gen_batches(len(X), BATCH_ROWS):
        mixed = hashes[batch]
        for bits in (X[batch] + 0.0).view(np.uint64).T:  # adding zero turns -0.0 into 0.0
            mixed ^= bits ^ (bits >> np.uint64(32))
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
    return hashes


def _wild_rows(X: Array, y: Array, rows: Array, totals: Array) -> Array:
    """Flag the rows with a stray value, except where columns and response bear each other out."""
    wild = np.zeros(len(y), dtype=bool)
    # Picking out rows is slow, and needless when each is used once.
    used = slice(None) if np.all(np.bincount(rows, minlength=len(y)) == 1) else rows
    sides = stray_sides(y, used)
    for column in X.T:
        stray = stray_sides(column, used) != 0
        if stray.any() and not hold_records(stray[rows], y[rows], sides[rows] == 0):
            wild |= stray
    if wild[rows].mean() > MOST_WILD:
        wild[:] = False
    if np.count_nonzero(sides[rows]) > 1:
        sample, units = _whiten(X, y, rows, totals, wild)
        for side in (-1, 1):
            if are_alike(sample.columns[sides[units.rows] == side]):
                sides[sides == side] = 0
    return wild | (sides != 0)


def _on_the_line(X: Array, y: Array, sample: Sample, units: Units) -> Array:
    """List the wild rows whose extreme response is what the other rows lead one to expect."""
    wild = np.flatnonzero(units.wild)
    if not wild.size:
        return wild
    slopes = units.whitening @ ((sample.weights * sample.response) @ sample.columns / sample.size)
    with np.errstate(all="ignore"):
        responses = (y[wild] - units.response_centre) / units.response_spread
        return wild[are_on_line(responses, (X[wild] - units.centre) @ slopes, sample.response)]


def _scale_in_place(columns: Array, shares: Array) -> tuple[Array, Array]:
    """Give each column zero mean and unit variance, or zero it if constant."""
    # numpy reduces a narrow table many times faster if its columns are contiguous.
    batches = gen_batches(len(columns), BATCH_ROWS)
    size = np.max([np.abs(columns[batch], order="F").max(axis=0) for batch in batches], axis=0)
    size[size == 0] = 1
    origin = columns[len(columns) // 2] / size
    columns /= size
    columns -= origin  # makes a constant column exactly zero
    mean = shares @ columns
    columns -= mean
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, columns, columns))
    spread[spread < ROUNDING] = 0
    columns /= np.where(spread > 0, spread, np.inf)
    return (origin + mean) * size, spread * size


def _principal_axes(columns: Array, shares: Array) -> tuple[Array, Array]:
    if len(columns) < columns.shape[1]:
        _, singular, axes = np.linalg.svd(columns * np.sqrt(shares)[:, None], full_matrices=False)
        variances, axes = singular**2, axes.T
    else:
        batches = gen_batches(len(columns), BATCH_ROWS)
        variances, axes = np.linalg.eigh(sum(gram(columns[b], shares[b]) for b in batches))
    if variances.max() == 0:  # constant columns alone: keep one, so that an index exists
        return np.ones(1), np.eye(columns.shape[1], 1)
    kept = variances > COLLINEAR * variances.max()
    return variances[kept], axes[:, kept]


def gram(design: Array, weights: Array) -> Array:
    """Return the weighted sums of products of a design's columns."""
    scaled = design * np.sqrt(weights)[:, None]
    return scaled.T @ scaled
