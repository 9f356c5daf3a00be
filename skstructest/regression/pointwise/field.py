"""The practical pointwise rule: ridges in every direction, compared around each query."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from skstructest._parallel import map_chunks
from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.regression.index.design import Design
from skstructest.regression.index.inference.features import Features
from skstructest.regression.index.losses import SquaredError
from skstructest.regression.index.sample import Sample
from skstructest.regression.index.solver.search import fit_indices
from skstructest.regression.index.solver.starts import whitening
from skstructest.regression.index.terms.basis import Reader
from skstructest.regression.pointwise.frames import Frame, rotation
from skstructest.regression.pointwise.pairs import common_frame, direction_excess, gather_evidence
from skstructest.regression.pointwise.ridges import Ridge, fit_ridge

# Nodes across a direction. A window spans four, so the first is endless and the last is short.
NODES_ACROSS = (1, 6, 13, 28, 60)
# Each needs this many rows for the cube of its nodes. Used sooner, a short window would do the
# narrow one's work, and the chosen direction would come out turned by a right angle.
ROWS_PER_CUBE = 1 / 15
# Each of those nodes adds this to a ridge's risk: of two fits alike, the longer windows win.
NODE_COST = 0.5
# Nodes along a direction grow as the root of the rows, which resolves links of smoothness 1/2.
NODES_PER_ROOT_ROW, LEAST_NODES_ALONG, MOST_NODES_ALONG, MOST_NODES = 4, 8, 512, 8192
# Each degree of freedom adds this, as the note adds TH to the comparisons.
FREEDOM_COST = 2.0
# A ridge's weight falls by a factor e for each this many noise variances of risk.
TEMPERATURE = 1.0
# Rival directions are dealt into this many tasks, each of which returns a table of all ridges.
RIVAL_TASKS = 8
# Rows beyond this many standard deviations lose weight in the whitening, in each of a few rounds.
# The floor on the variance stops a heap of equal rows from shrinking the bulk to nothing.
BULK_RADIUS, BULK_ROUNDS, BULK_FLOOR = 3.0, 4, 0.02
# Queries in one task: its arrays, one value for each query and ridge, then take a few megabytes.
TASK_QUERIES = 16_384


@record("direction field")
@dataclass(frozen=True)
class FieldFit:
    """Ridges over the plane ``design.index(x, basis) - shift``, and each one's local risk."""

    design: Design
    basis: Array
    axes: Array  # the basis in the units of the features
    shift: Array
    offset: float
    scale: float
    ridges: tuple[Ridge, ...]
    frame: Frame
    risks: Array  # (nodes, ridges); a ridge's weight is proportional to exp(-risk)

    @property
    def task_size(self) -> int:
        """How many queries to take at a time."""
        return TASK_QUERIES

    def choose(self, queries: Array) -> tuple[Array, Array, Array]:
        """Return the prediction at each query, and the best ridge's direction and bandwidth."""
        points = self.design.index(Reader(self.design.scored(queries.T)), self.basis).T - self.shift
        shares = softmax(-(self.frame.interpolator(points) @ self.risks), axis=1)
        best = shares.argmax(axis=1)
        mean, width = np.zeros((2, len(points)))
        for number, ridge in enumerate(self.ridges):
            values, widths = (ridge.frame.interpolator(points) @ ridge.table).T
            mean += shares[:, number] * values
            np.copyto(width, widths, where=best == number)
        angles = np.array([ridge.frame.angle for ridge in self.ridges])
        directions = np.c_[np.cos(angles), np.sin(angles)] @ self.axes.T
        lengths = np.hypot.reduce(np.abs(directions), axis=1)  # squares overflow in extreme units
        directions /= lengths[:, None]
        return self.offset + self.scale * mean, directions[best], width / lengths[best]


def fit_field(
    sample: Sample,
    features: Features,
    threshold: float,
    kernel_order: int,
    n_directions: int,
    rng: np.random.Generator,
) -> FieldFit:
    """Fit a ridge for each direction and length of window, and compare them around each node."""
    plane, units = find_plane(sample, rng), SquaredError.of(sample.y, sample.weights)
    workers = {**sample.workers._asdict(), "prefer": "threads"}
    points = sample.index(plane).T
    shift, sphering = whiten_bulk(points, sample.weights)
    points, basis = (points - shift) @ sphering, plane @ sphering
    axes = features.contrasts @ basis
    if not axes.any():  # constant columns alone: any direction will do
        axes = np.eye(max(len(axes), 1), 2)
    angles, nodes_across = np.zeros(1), [1]
    if plane[:, 1].any():
        angles = np.arange(n_directions) * np.pi / n_directions
        nodes_across += [
            nodes for nodes in NODES_ACROSS[1:] if ROWS_PER_CUBE * nodes**3 <= sample.size
        ]
    shapes = [(_nodes_along(sample.size, nodes), nodes) for nodes in nodes_across]
    # Local polynomials of degree 1, 2, 4, ... act as kernels of order 2, 4, 6, ...
    settings = shapes, max(1, kernel_order - 2), threshold
    rows = points, (sample.y - units.offset) / units.scale, sample.weights
    parts = map_chunks(_fit_direction, angles, *rows, *settings, **workers)
    ridges, binned = zip(*(candidate for part in parts for candidate in part), strict=True)

    frame = common_frame(points)
    evidence = gather_evidence(frame, np.array(binned), sample.size)
    rivals = np.array_split(angles, min(len(angles), RIVAL_TASKS))
    rule = evidence, nodes_across[-1], threshold
    excesses = map_chunks(direction_excess, rivals, *rule, **workers)
    risks = np.max([evidence.row_excess, *excesses], axis=0) + FREEDOM_COST * evidence.freedom
    risks += NODE_COST * np.array([ridge.frame.shape[1] for ridge in ridges])
    risks /= TEMPERATURE
    return FieldFit(
        sample.design,
        basis,
        axes,
        shift @ sphering,
        units.offset,
        units.scale,
        ridges,
        frame,
        risks,
    )


def find_plane(sample: Sample, rng: np.random.Generator) -> Array:
    """Return the two uncorrelated directions that matter, the second zero if only one does."""
    axes = whitening(sample)
    if (rank := axes.shape[1]) < 2:
        return axes @ np.eye(rank, 2)
    index = fit_indices(
        sample, [SquaredError.of(sample.y, sample.weights)], range(1, min(rank, 3)), rng
    ).index
    found = (sample.index(axes) * sample.weights) @ index.T
    if rank == 2:  # the search only turns the fan, so that it includes the best single index
        return axes @ rotation(np.arctan2(found[1, 0], found[0, 0])).T
    return axes @ np.linalg.qr(found)[0] @ np.eye(found.shape[1], 2)


def whiten_bulk(points: Array, weights: Array) -> tuple[Array, Array]:
    """Return a centre and a map that whiten the bulk of the points and keep their first axis.

    A heavy tail would otherwise set the scale, and leave most rows between two nodes.
    """
    centre, sphering = np.zeros(2), np.eye(2)
    for _ in range(BULK_ROUNDS):
        distances = np.sum(((points - centre) @ sphering) ** 2, axis=1)
        trust = weights / np.maximum(distances / BULK_RADIUS**2, 1)
        centre = trust @ points / trust.sum()
        white = (points - centre) @ sphering
        scatter = (white.T * trust) @ white / trust.sum() + BULK_FLOOR * np.eye(2)
        sphering = sphering @ np.linalg.inv(np.linalg.cholesky(scatter)).T
    return centre, sphering


def _nodes_along(size: float, nodes_across: int) -> int:
    rows_in_strip = size / max(1, nodes_across / 3)
    most = min(MOST_NODES_ALONG, MOST_NODES // nodes_across)
    return int(np.clip(NODES_PER_ROOT_ROW * np.sqrt(rows_in_strip), LEAST_NODES_ALONG, most))


def _fit_direction(
    angle: float,
    points: Array,
    response: Array,
    weights: Array,
    shapes: list[tuple[int, int]],
    degree: int,
    threshold: float,
) -> list[tuple[Ridge, Array]]:
    """Return each ridge of one direction, with its residuals binned on the common grid."""
    powers = weights[:, None] * np.c_[np.ones(len(response)), response, response**2]
    common = common_frame(points).interpolator(points).T
    candidates = []
    for shape in shapes:
        frame = Frame.around(points, angle, shape)
        reader = frame.interpolator(points)
        ridge, leverage = fit_ridge(frame, reader.T @ powers, degree, threshold)
        values = ridge.table[:, 0]
        values.clip(response.min(), response.max(), out=values)
        residuals = response - reader @ values
        freedom = np.minimum(weights * (reader @ leverage), 1)
        sums = np.c_[weights, weights * residuals, weights * residuals**2, freedom]
        candidates.append((ridge, common @ sums))
    return candidates
