"""Atoms and a rounded smooth law, under the names of a frozen scipy distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skstructest._laws.lattice import Lattice
from skstructest._numerics.search import count_below
from skstructest._typing import Array, Seed

# Queries are answered in runs whose temporaries fit in the processor's cache.
RUN = 2**14
# A level this near to the top of an atom, as a share of itself, differs only by rounding error.
LEVEL_ERROR = 1e-12


class Smooth(Protocol):
    """A law without atoms for each row. Each query comes with the number of its row."""

    def tail(self, x: Array, rows: Array, is_upper: bool) -> Array:
        """Return the probability below x, or above it."""

    def quantile(self, q: Array, rows: Array, is_upper: bool) -> Array:
        """Invert `tail`."""


@dataclass(frozen=True, eq=False, repr=False)
class Law:
    """One law, or an array of them. Arguments broadcast against that array, and NaN gives NaN."""

    _smooth: Smooth
    _lattice: Lattice
    _atoms: Array  # in increasing order
    _chances: Array  # (rows, atoms + 1), with the smooth law last
    _rows: Array  # of the law at each place in the array

    def cdf(self, x: ArrayLike) -> Array:
        """Return the probability of a value at most x."""
        return self._at(partial(self._tail, is_upper=False), x)

    def sf(self, x: ArrayLike) -> Array:
        """Return the probability of a value above x, accurate far into the tail."""
        return self._at(partial(self._tail, is_upper=True), x)

    def pmf(self, x: ArrayLike) -> Array:
        """Return the probability of exactly x. Only atoms and rounded values have any."""
        return self._at(self._mass, x)

    def ppf(self, q: ArrayLike) -> Array:
        """Return the least value at which `cdf` reaches q."""
        return self._at(partial(self._quantile, is_upper=False), _levels(q))

    def isf(self, q: ArrayLike) -> Array:
        """Return the least value at which `sf` falls to q."""
        return self._at(partial(self._quantile, is_upper=True), _levels(q))

    def median(self) -> Array:
        """Return the median."""
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """Return the lower and the upper limit that leave equal probabilities outside."""
        outside = (1 - _levels(confidence, "confidence")) / 2
        return self.ppf(outside), self.isf(outside)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Array:
        """Draw one value from each law, or an array of shape ``size``, whose last axis is rows."""
        rng = random_state
        if not isinstance(rng, np.random.Generator):
            rng = check_random_state(rng)
        levels = np.asarray(rng.random(self._rows.shape if size is None else size))
        if levels.shape[levels.ndim - self._rows.ndim :] != self._rows.shape:
            raise ValueError(f"size must end in the shape of the rows, {self._rows.shape}.")
        return self.ppf(levels)

    def _at(self, function: Callable[[Array, Array], Array], x: ArrayLike) -> Array:
        """Apply a function of flat values and their rows."""
        flags: Any = ["buffered", "external_loop", "refs_ok", "zerosize_ok"]
        types = [float, np.intp, float]
        with np.nditer(
            [x, self._rows, None], flags, None, types, "C", "unsafe", buffersize=RUN
        ) as runs:
            for values, rows, results in runs:
                gaps = np.isnan(values)
                results[:] = function(np.where(gaps, 0.5, values), rows)
                results[gaps] = np.nan
            return runs.operands[2][()]

    def _atom_totals(self, rows: Array, is_upper: bool) -> Callable[[Array], Array]:
        """Return a function that gives the chance of the first so many atoms, or of the others."""
        own, places = np.unique(rows, return_inverse=True) if len(self._chances) > 1 else (0, 0)
        chances = np.atleast_2d(self._chances[own])[:, :-1]
        totals = np.pad(chances[:, :: -1 if is_upper else 1].cumsum(axis=1), ((0, 0), (1, 0)))
        return lambda count: totals[places, -1 - count if is_upper else count]

    def _tail(self, x: Array, rows: Array, is_upper: bool, is_strict: bool = False) -> Array:
        """Return the probability up to x or, if strict, short of it; or else that of the rest."""
        x = x + self._lattice.tolerance(x, rows) * (-1 if is_strict else 1)
        edges = self._lattice.edge(x, rows, is_strict=is_strict)
        chances = self._chances[rows, -1] * self._smooth.tail(edges, rows, is_upper)
        if len(self._atoms):
            passed = self._atoms.searchsorted(x, "left" if is_strict else "right")
            chances += self._atom_totals(rows, is_upper)(passed)
        return np.where(chances > 1 - 1e-15, 1.0, chances)

    def _mass(self, x: Array, rows: Array) -> Array:
        below, above = (self._tail(x, rows, is_upper, True) for is_upper in (False, True))
        # The smaller tail has the smaller rounding error.
        lower, upper = self._tail(x, rows, False) - below, above - self._tail(x, rows, True)
        return np.maximum(np.where(below < above, lower, upper), 0)

    def _quantile(self, q: Array, rows: Array, is_upper: bool) -> Array:
        if not len(self._atoms):
            return self._lattice.record(self._smooth.quantile(q, rows, is_upper), rows)
        own, places = np.unique(rows, return_inverse=True)
        tops = self._tail(np.tile(self._atoms, len(own)), own.repeat(len(self._atoms)), is_upper)
        tops, sign = tops.reshape(len(own), -1), -1 if is_upper else 1
        bars = sign * q - LEVEL_ERROR * q
        passed = count_below(lambda k: sign * tops[places, k] < bars, len(self._atoms), len(q))
        left, share = q - self._atom_totals(rows, is_upper)(passed), self._chances[rows, -1]
        levels = np.where(q < 1, left.clip(0, share) / np.where(share > 0, share, 1), 1)
        values = self._lattice.record(self._smooth.quantile(levels, rows, is_upper), rows)
        # Where the smooth law has run out, the next atom follows.
        is_spent = (-left if is_upper else left - share) > LEVEL_ERROR * q
        values[is_spent | (share == 0)] = np.inf
        fences = np.r_[-np.inf, self._atoms, np.inf]
        return values.clip(fences[passed], fences[passed + 1])


def _levels(q: ArrayLike, name: str = "q") -> Array:
    q = np.asarray(q)
    q = q if q.dtype.kind == "f" else q.astype(float)
    if ((q < 0) | (q > 1)).any():
        raise ValueError(f"{name} must hold probabilities, from 0 to 1.")
    return q
