"""Families of scipy.stats whose characteristic function has a closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from skstructest._typing import Array, Seed
from skstructest._validation import check_count, check_option

# Beyond this many degrees of freedom, the Bessel function in Student's transform overflows.
MOST_FREEDOM = 100


def _sinc(t: Array) -> Array:
    return np.sinc(t / np.pi)


def _triangular(t: Array, peak: float) -> Array:
    # The density's slope is two boxes. Their transforms cancel near zero, where the mean serves.
    rise, fall = (np.exp(0.5j * t * (peak + end)) * _sinc(t * (peak - end) / 2) for end in (0, 1))
    small = np.abs(t) < 1e-5
    return np.where(small, np.exp(1j * t * (1 + peak) / 3), 2j * (rise - fall) / (t + small))


def _student(t: Array, freedom: float) -> Array:
    z, half = np.clip(freedom**0.5 * np.abs(t), 1e-300, 1e4), freedom / 2
    logs = np.log(2 * special.kve(half, z)) - z + half * np.log(z / 2) - special.gammaln(half)
    return np.exp(np.minimum(logs, 0))


def _gamma_norm(shape: float) -> float:
    return special.beta(shape - 0.5, 0.5) / (2 * np.pi) if shape > 0.5 else np.inf


def _student_norm(freedom: float) -> float:
    return float(
        special.beta(0.5, freedom + 0.5) / special.beta(0.5, freedom / 2) ** 2 / freedom**0.5
    )


class _Family(NamedTuple):
    """Functions of the shape parameters, at location zero and scale one."""

    transform: Callable[..., Array]
    squared_norm: Callable[..., float]


_FAMILIES = {
    "norm": _Family(lambda t: np.exp(-(t**2) / 2), lambda: 0.5 / np.pi**0.5),
    "expon": _Family(lambda t: 1 / (1 - 1j * t), lambda: 1 / 2),
    "uniform": _Family(lambda t: np.exp(0.5j * t) * _sinc(t / 2), lambda: 1),
    "laplace": _Family(lambda t: 1 / (1 + t**2), lambda: 1 / 4),
    "cauchy": _Family(lambda t: np.exp(-abs(t)), lambda: 1 / (2 * np.pi)),
    "logistic": _Family(lambda t: np.exp(2 * special.loggamma(1 + 1j * t).real), lambda: 1 / 6),
    "triang": _Family(_triangular, lambda peak: 4 / 3),
    "gamma": _Family(lambda t, shape: np.exp(-shape * np.log(1 - 1j * t)), _gamma_norm),
    "chi2": _Family(
        lambda t, freedom: np.exp(-freedom / 2 * np.log(1 - 2j * t)),
        lambda freedom: _gamma_norm(freedom / 2) / 2,
    ),
    "t": _Family(_student, _student_norm),
}


@dataclass(frozen=True)
class StandardDensity:
    """A textbook distribution of ``scipy.stats``, as a :class:`KnownDensity`.

    The oracles make one from a frozen distribution, such as ``scipy.stats.gamma(2, scale=3)``.

    Parameters
    ----------
    family : str
        ``"norm"``, ``"expon"``, ``"uniform"``, ``"laplace"``, ``"cauchy"``, ``"logistic"``,
        ``"triang"``, ``"gamma"``, ``"chi2"``, or ``"t"`` with up to 100 degrees of freedom.
    shapes : tuple of float, default=()
        The family's shape parameters.
    loc : float, default=0.0
        Its location.
    scale : float, default=1.0
        Its scale.

    Examples
    --------
    >>> StandardDensity("uniform", scale=4).squared_norm
    0.25
    """

    family: str
    shapes: tuple[float, ...] = ()
    loc: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        check_option("The oracles need a closed-form spectrum, so family", self.family, _FAMILIES)
        too_free = self.family == "t" and max(self.shapes, default=0) > MOST_FREEDOM
        if too_free or not np.isfinite(self._frozen.median() + self.squared_norm):
            raise ValueError(
                f"{self} needs valid parameters, a square-integrable density, and for Student's "
                f"t at most {MOST_FREEDOM} degrees of freedom."
            )

    @classmethod
    def from_scipy(cls, frozen: Any) -> Self:
        """Read the family and the parameters of a frozen distribution."""
        names = (frozen.dist.shapes or "").replace(",", " ").split()
        given = dict(zip([*names, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
        shapes = tuple(given.pop(name) for name in names)
        return cls(frozen.dist.name, shapes, **given)

    @property
    def _frozen(self) -> Any:
        return getattr(stats, self.family)(*self.shapes, self.loc, self.scale)

    @property
    def squared_norm(self) -> float:
        """The integral of the squared density."""
        return float(_FAMILIES[self.family].squared_norm(*self.shapes) / self.scale)

    def pdf(self, x: ArrayLike) -> Array:
        """Return the density at each value, in the shape of ``x``."""
        return self._frozen.pdf(x)

    def cdf(self, x: ArrayLike) -> Array:
        """Return the probability below each value, in the shape of ``x``."""
        return self._frozen.cdf(x)

    def characteristic_function(self, frequencies: ArrayLike) -> Array:
        """Return the mean of ``exp(1j * frequency * X)`` at each frequency."""
        t, transform = np.asarray(frequencies, float), _FAMILIES[self.family].transform
        return np.exp(1j * t * self.loc) * transform(t * self.scale, *self.shapes)

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """Draw an array of shape (n, 1)."""
        check_count("n", n)
        return self._frozen.rvs((n, 1), random_state=random_state)
