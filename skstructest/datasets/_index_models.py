"""Regression problems in which the response depends on a few directions."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state

from skstructest._typing import Array, Seed
from skstructest._validation import check_count, check_option

Link = Callable[..., Array]

# A link takes one array per index. The last three take any number of them.
LINKS: dict[str, Any] = {
    "linear": lambda u: u,
    "sine": lambda u: np.sin(2 * u),
    "square": lambda u: u**2,
    "sigmoid": lambda u: np.tanh(2 * u),
    "kink": lambda u: np.abs(u),
    "cusp": lambda u: np.sqrt(np.abs(u)),
    "step": lambda u: np.heaviside(u, 1),
    "additive": lambda u, *others: np.sin(2 * u) + sum(np.abs(v) for v in others),
    "product": lambda *indices: np.prod(indices, axis=0),
    "ratio": lambda u, *others: u / (0.5 + sum((v + 1) ** 2 for v in others)),
}
_MULTI_INDEX_LINKS = ("additive", "product", "ratio")


@dataclass(frozen=True, eq=False)
class IndexModel:
    """The truth behind ``y = link(X @ indices[0], X @ indices[1], ...) + noise``.

    Attributes
    ----------
    indices : ndarray of shape (n_indices, n_features)
        One direction per row.
    link : callable or str
        A function of one array per index, or the name of one in ``LINKS``.
    noise : float
        The standard deviation of the normal noise.
    design : {"uniform", "normal"}
        Columns are independent, and uniform on [-1.5, 1.5] or standard normal.
    """

    indices: Array
    link: Link | str
    noise: float = 0.1
    design: str = "uniform"

    def __post_init__(self) -> None:
        indices = check_array(np.atleast_2d(self.indices), dtype=float, input_name="indices")
        object.__setattr__(self, "indices", indices)
        if not callable(self.link):
            check_option("link", self.link, LINKS if len(indices) == 1 else _MULTI_INDEX_LINKS)
        if not (isinstance(self.noise, Real) and 0 <= float(self.noise) < np.inf):
            raise ValueError(f"noise must be a standard deviation, 0 or more; got {self.noise!r}.")
        check_option("design", self.design, ("uniform", "normal"))

    @property
    def index(self) -> Array:
        """The direction of a model with one index."""
        if len(self.indices) > 1:
            raise AttributeError("This model has several indices; read `indices`.")
        return self.indices[0]

    def predict(self, X: ArrayLike) -> Array:
        """Return the true regression function at each row."""
        link = LINKS[self.link] if isinstance(self.link, str) else self.link
        rows = check_array(X)
        if rows.shape[1] != self.indices.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} columns; pass {self.indices.shape[1]}.")
        return link(*self.indices @ rows.T)

    def sample(self, n: int, random_state: Seed = None) -> tuple[Array, Array]:
        """Draw ``X`` and ``y`` with ``n`` rows."""
        check_count("The number of rows", n)
        generator = check_random_state(random_state)
        shape = (n, self.indices.shape[1])
        if self.design == "uniform":
            X = generator.uniform(-1.5, 1.5, shape)
        else:
            X = generator.normal(size=shape)
        return X, self.predict(X) + self.noise * generator.normal(size=n)


def make_multi_index(
    n_samples: int = 500,
    n_features: int = 5,
    *,
    n_indices: int = 2,
    link: Link | str = "additive",
    noise: float = 0.1,
    design: str = "uniform",
    random_state: Seed = None,
) -> tuple[Array, Array, IndexModel]:
    """Draw a regression problem that depends on a few random orthonormal directions.

    Parameters
    ----------
    n_samples : int, default=500
        The number of rows.
    n_features : int, default=5
        The number of columns.
    n_indices : int, default=2
        The number of directions.
    link : {"additive", "product", "ratio"} or callable, default="additive"
        A callable takes one array per index.
    noise : float, default=0.1
        The standard deviation of the normal noise.
    design : {"uniform", "normal"}, default="uniform"
        Columns are independent, and uniform on [-1.5, 1.5] or standard normal.
    random_state : int, RandomState or None, default=None
        Seeds the directions and the rows. The directions do not depend on ``n_samples``.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows.
    y : ndarray of shape (n_samples,)
        The noisy responses.
    truth : IndexModel
        Has the ``indices``, the noiseless ``predict``, and ``sample`` for fresh rows.

    Examples
    --------
    >>> X, y, truth = make_multi_index(100, 6, link="product", random_state=0)
    >>> truth.indices.shape
    (2, 6)
    """
    check_count("n_indices", n_indices)
    check_count("n_features", n_features, least=n_indices)
    generator = check_random_state(random_state)
    directions = np.linalg.qr(generator.normal(size=(n_features, n_indices))).Q
    truth = IndexModel(directions.T, link, noise, design)
    return *truth.sample(n_samples, generator), truth


def make_single_index(
    n_samples: int = 500,
    n_features: int = 5,
    *,
    link: Link | str = "sine",
    noise: float = 0.1,
    design: str = "uniform",
    random_state: Seed = None,
) -> tuple[Array, Array, IndexModel]:
    """Draw a regression problem that depends on one random direction.

    Parameters
    ----------
    n_samples : int, default=500
        The number of rows.
    n_features : int, default=5
        The number of columns.
    link : str or callable, default="sine"
        ``"linear"``, ``"sine"``, ``"square"``, ``"sigmoid"``, ``"kink"``, ``"cusp"``, ``"step"``,
        or a function of the index values.
    noise : float, default=0.1
        The standard deviation of the normal noise.
    design : {"uniform", "normal"}, default="uniform"
        Columns are independent, and uniform on [-1.5, 1.5] or standard normal.
    random_state : int, RandomState or None, default=None
        Seeds the direction and the rows. The direction does not depend on ``n_samples``.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows.
    y : ndarray of shape (n_samples,)
        The noisy responses.
    truth : IndexModel
        Has the unit ``index``, the noiseless ``predict``, and ``sample`` for fresh rows.

    Examples
    --------
    >>> X, y, truth = make_single_index(100, 3, link="square", noise=0, random_state=0)
    >>> np.allclose(y, (X @ truth.index) ** 2)
    True
    """
    return make_multi_index(
        n_samples,
        n_features,
        n_indices=1,
        link=link,
        noise=noise,
        design=design,
        random_state=random_state,
    )
