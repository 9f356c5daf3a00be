"""The fitted law of one column: a smooth curve, atoms, and the way values are recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import ndtri

from skstructest._saved.records import record
from skstructest._table.resolution import Atoms
from skstructest._typing import Array, Random
from skstructest.density.univariate.curve import Bounds, Curve, chunks, in_chunks
from skstructest.density.univariate.histogram import running_total
from skstructest.density.univariate.recording import Recording


def wrap(x: Array, period: float) -> Array:
    """Bring values into the cycle that starts at zero."""
    with np.errstate(invalid="ignore"):
        # A tiny negative number wraps to the period itself at first.
        return x.astype(float) % period % period


@record("column law")
@dataclass(frozen=True, eq=False)
class Column:
    """A mixture of a smooth law and atoms.

    Atoms are jumps of the distribution function. In the density, each is a narrow box.
    With a period, the curve covers one cycle from zero.
    """

    curve: Curve
    smooth_share: float = 1.0
    atoms: Atoms = field(default_factory=Atoms)
    recording: Recording = field(default_factory=Recording)
    period: float | None = None

    @property
    def bounds(self) -> Bounds:
        """The limits outside which there is no mass."""
        return self.curve.bounds

    def log_pdf(self, x: Array) -> Array:
        """Return the log density, which is finite everywhere within the bounds."""
        x = self.wrapped(x)
        scores = self.curve.log_pdf(x)
        if len(self.atoms.values):
            scores += np.log(self.smooth_share)
            lows, highs, heights = self.boxes()
            box = np.searchsorted(highs[:-1], x)
            inside = np.flatnonzero((lows[box] <= x) & (x <= highs[box]))
            scores[inside] = np.logaddexp(scores[inside], np.log(heights)[box[inside]])
        return scores

    def boxes(self) -> tuple[Array, Array, Array]:
        """Return the ends and the height of each atom's box."""
        values, masses, widths = self.atoms
        reach = np.maximum(widths / 2, np.spacing(np.abs(values)).clip(1e-300))
        lows, highs = values - reach, values + reach
        if self.period is None:
            lows, highs = lows.clip(*self.bounds), highs.clip(*self.bounds)
            return lows, highs, masses / (highs - lows)
        # A box that passes one end of the cycle comes back in at the other.
        heights, turns = masses / (highs - lows), self.period * np.arange(-1, 2)[:, None]
        lows, highs = (lows + turns).clip(*self.bounds), (highs + turns).clip(*self.bounds)
        return lows[lows < highs], highs[lows < highs], np.tile(heights, (3, 1))[lows < highs]

    def ppf(self, q: Array) -> Array:
        """Return the least value below which lies probability ``q``, before any rounding."""
        values, masses, _ = self.atoms
        if not len(values):
            return self.curve.ppf(q)
        totals = running_total(masses)
        ends = self.smooth_share * self.curve.cdf(values) + totals[1:]
        starts, fences = np.append(ends - masses, np.inf), np.r_[-np.inf, values, np.inf]

        def invert(q: Array) -> Array:
            passed = np.searchsorted(ends, q)
            smooth = self.curve.ppf(((q - totals[passed]) / self.smooth_share).clip(0, 1))
            following = fences[passed + 1]
            return np.where(q > starts[passed], following, smooth.clip(fences[passed], following))

        return in_chunks(invert, q)

    def isf(self, q: Array) -> Array:
        """Return the value above which lies probability ``q``."""
        x = self._mirror().ppf(q)
        return np.subtract(0.0, x, out=x)

    def cells(self, x: Array) -> tuple[Array, Array]:
        """Return the ends of the interval that each recorded value stands for."""
        return self.recording.cells(x)

    def to_normal(self, x: Array) -> Array:
        """Return the normal score at the middle of each recorded value's probability."""
        lows, highs = self.cells(x)
        below, above = self.curve.cdf(lows), self.curve.cdf(highs)
        levels = (self._with_atoms(below, x, "left") + self._with_atoms(above, x, "right")) / 2
        # Where levels round to 0 or 1, the curve's own scores carry on.
        far = np.abs(levels - 0.5) > 0.5 - 1e-10
        scores = ndtri(levels)
        if far.any():
            scores[far] = self.curve.to_normal(x[far])[0]
        return scores

    def spills(self) -> Iterator[tuple[Array, Array]]:
        """Yield each stretch past a limit that no row is at, and the stretch that takes its draws.

        That runs up to the last value, which may be one row's own and so must not take them all.
        """
        recording = self.recording
        reach = (recording.step or 10.0**-recording.decimals) / 2
        for side, limit, end in zip((-1, 1), recording.limits, recording.replacements, strict=True):
            if np.isfinite(limit) and np.ptp(self.curve.cdf(within := np.sort([limit, end]))) > 0:
                yield np.sort([limit + side * reach, side * np.inf]), within

    def record(self, x: Array, rng: Random) -> Array:
        """Round draws as the column's rows were rounded. Atoms stay as they are."""
        for (low, high), within in self.spills():
            if len(past := np.flatnonzero((low < x) & (x < high))):
                x = x.copy()
                x[past] = self.curve.ppf(
                    np.interp(rng.random(len(past)), [0, 1], self.curve.cdf(within))
                )
        recorded = self.recording.record(x, rng)
        if len(self.atoms.values):
            exact = self.atoms.values[np.searchsorted(self.atoms.values[:-1], x)] == x
            recorded[exact] = x[exact]
        return self.wrapped(recorded)

    def sample(self, n_samples: int, rng: Random) -> Array:
        """Draw values as the column would hold them."""
        return in_chunks(lambda x: self.record(x, rng), self.ppf(rng.random(n_samples)))

    def wrapped(self, x: Array) -> Array:
        """Bring values into the cycle, if there is a period."""
        return x if self.period is None else wrap(x, self.period)

    def _mirror(self) -> "Column":
        values, masses, widths = self.atoms
        atoms = Atoms(-values[::-1], masses[::-1], widths[::-1])
        return Column(self.curve.mirror, self.smooth_share, atoms)

    def _with_atoms(self, smooth: Array, x: Array, side: Literal["left", "right"]) -> Array:
        """Turn the curve's distribution function into the mixture's, in place."""
        if len(self.atoms.values):
            totals = running_total(self.atoms.masses)
            smooth *= self.smooth_share
            for run in chunks(len(x)):
                smooth[run] += totals[self.atoms.values.searchsorted(x[run], side)]
            smooth /= self.smooth_share + totals[-1]
        return smooth
