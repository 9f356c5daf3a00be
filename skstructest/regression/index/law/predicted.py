"""The distribution that a regressor returns."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, softmax
from sklearn.utils import gen_batches

from skstructest._laws.law import RUN, Law, Smooth
from skstructest._typing import Array

# The normal scores over which a variance is summed. Power tails have hardly any beyond them.
SCORES = np.linspace(-7, 7, 560)


class SmoothPart(Smooth, Protocol):
    """What is left of each row's law without its atoms."""

    @property
    def spreads(self) -> Array:
        """A scale for each row."""

    def log_density(self, x: Array, rows: Array) -> Array:
        """Return the log density."""


@dataclass(frozen=True, eq=False, repr=False)
class PredictedDistribution(Law):
    """The distribution of y at each of some rows, as `predict_distribution` returns it.

    It behaves like a frozen scipy distribution with an array of parameters. Arguments broadcast
    against the rows, so ``ppf([[0.1], [0.9]])`` has shape ``(2, n_rows)``, and NaN gives NaN.
    Indexing picks rows. All but `pdf` and `logpdf` describe y as it was recorded: counts are
    whole, a floor holds, and an atom has a probability of its own.

    Examples
    --------
    >>> import numpy as np
    >>> from skstructest import SingleIndexLepskiRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 2, size=(3000, 1))
    >>> model = SingleIndexLepskiRegressor().fit(X, rng.poisson(1 + 3 * X[:, 0]))
    >>> law = model.predict_distribution([[0.2], [1.0]])
    >>> law.median()
    array([1., 4.])
    >>> float(law[1].sf(5).round(1))
    0.2
    """

    _smooth: SmoothPart
    _smooth_means: Array
    _atom_widths: Array

    def __repr__(self) -> str:
        return f"<PredictedDistribution of shape {self._rows.shape}>"

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, _rows=np.asarray(self._rows[rows]))

    def logpdf(self, x: ArrayLike) -> Array:
        """Return the log of `pdf`."""
        return self._at(self._log_density, x)

    def pdf(self, x: ArrayLike) -> Array:
        """Return the density of y before rounding. In it, an atom is a narrow box."""
        return np.exp(self.logpdf(x))

    def mean(self) -> Array:
        """Return the mean: the prediction, except under Huber's loss or hard by an end of y."""
        return self._at(lambda _, rows: self._mean(rows), 0.0)

    def std(self) -> Array:
        """Return the standard deviation."""
        return self._at(lambda _, rows: self._deviation(rows), 0.0)

    def var(self) -> Array:
        """Return the variance."""
        return self.std() ** 2

    def _log_density(self, x: Array, rows: Array) -> Array:
        chances = self._chances[rows]
        boxes = (np.abs(x[:, None] - self._atoms) <= self._atom_widths / 2) / self._atom_widths
        with np.errstate(divide="ignore"):
            smooth = np.log(chances[:, -1]) + self._smooth.log_density(x, rows)
            return np.logaddexp(smooth, np.log(np.vecdot(chances[:, :-1], boxes)))

    def _mean(self, rows: Array) -> Array:
        chances = self._chances[rows]
        return np.vecdot(chances[:, :-1], self._atoms) + chances[:, -1] * self._smooth_means[rows]

    def _deviation(self, rows: Array) -> Array:
        means, chances, units = self._mean(rows), self._chances[rows], self._smooth.spreads[rows]
        squares, masses = np.empty(len(rows)), softmax(-(SCORES**2) / 2)
        for batch in gen_batches(len(rows), RUN // len(SCORES)):
            own = rows[batch].repeat(len(SCORES))
            values = self._smooth.quantile(np.resize(ndtr(SCORES), len(own)), own, False)
            offsets = self._lattice.record(values, own).reshape(-1, len(SCORES)).T - means[batch]
            squares[batch] = masses @ (offsets / units[batch]) ** 2
        parts = np.c_[self._atoms - means[:, None], units * np.sqrt(squares)]
        return np.hypot.reduce(np.abs(parts) * np.sqrt(chances), axis=1)
