"""Minimax risks and rates over smoothness classes."""

from collections.abc import Sequence

import numpy as np

from skstructest._validation import check_count, check_positive


def pinsker_risk(n: int, smoothness: float, radius: float) -> float:
    r"""Return the asymptotic minimax mean integrated squared error on a Sobolev class.

    Parameters
    ----------
    n : int
        The sample size.
    smoothness : float
        :math:`\beta`, above 1/2.
    radius : float
        :math:`Q`. The class holds the densities whose characteristic function has
        :math:`\int |\varphi(\omega)|^2 |\omega|^{2\beta} d\omega \le Q`.

    Returns
    -------
    float
        The risk, with Pinsker's constant.

    Examples
    --------
    >>> round(pinsker_risk(1000, smoothness=2, radius=1), 5)
    0.0011
    """
    check_positive("n", n)
    check_positive("smoothness", smoothness)
    check_positive("radius", radius)
    if smoothness <= 0.5:
        raise ValueError(f"Pinsker's bound needs a smoothness above 1/2; got {smoothness!r}.")
    # The minimax weights are 1 - (frequency / cutoff) ** smoothness, down to zero.
    share, order = smoothness / (smoothness + 1), 2 * smoothness + 1
    cutoff = (n * radius * order / (2 * share)) ** (1 / order)
    return float(share * cutoff / (np.pi * n))


def index_rate(
    n: int,
    smoothness: float | Sequence[float],
    n_features: int | None = None,
    *,
    lipschitz: float = 1.0,
) -> float:
    """Return the pointwise minimax rate of an index model: Theorems 1 to 3 of Serdyukova's note.

    The rate bounds the root mean squared error at a point, up to an unknown constant.

    Parameters
    ----------
    n : int
        The sample size, at least 2.
    smoothness : float or sequence of float
        The link's Hölder exponent along each index. One number means a single index.
    n_features : int, optional
        The number of columns. Required for several indices, whose conditions depend on it.
    lipschitz : float, default=1.0
        The constant L of the Hölder class.

    Returns
    -------
    float
        ``L ** (1 / (2 g + 1)) * (log(n) / n) ** (g / (2 g + 1))``, where ``1 / g`` is the sum of
        the exponents' reciprocals.

    Raises
    ------
    ValueError
        Where the note's conditions fail.

    Examples
    --------
    >>> round(index_rate(1000, 2), 3), round(index_rate(1000, [1, 2], n_features=10), 3)
    (0.137, 0.241)
    """
    check_positive("n", n)
    if n < 2:
        raise ValueError(f"n must be at least 2; got {n!r}.")
    check_positive("lipschitz", lipschitz)
    exponents = np.ravel(smoothness).tolist()
    check_count("The number of smoothness exponents", len(exponents))
    for exponent in exponents:
        check_positive("smoothness", exponent)
    if n_features is None and len(exponents) > 1:
        raise ValueError("Theorem 3's conditions depend on the dimension; pass n_features.")
    roughness = sorted((1 / exponent for exponent in exponents), reverse=True)
    if n_features is not None:
        check_count("n_features", n_features, least=max(2, len(exponents)))
        _check_theorem_3(roughness, n_features)
    effective = 1 / sum(roughness)
    return float((lipschitz * (np.log(n) / n) ** effective) ** (1 / (2 * effective + 1)))


def _check_theorem_3(roughness: list[float], n_features: int) -> None:
    """Check the reciprocals of the exponents, largest first, against the theorem's conditions."""
    n_indices, half, odd = len(roughness), n_features // 2, n_features % 2
    if n_indices == half + odd > half and roughness[0] > roughness[-1]:
        raise ValueError(
            f"Theorem 3 does not cover an anisotropic link with {n_indices} indices in "
            f"{n_features} columns. It needs at most {half} indices, or more than {half + odd}."
        )
    # If any choice of directions meets Assumption 2, the roughest ones do.
    if sum(roughness[:half]) <= sum(roughness[half + odd :]):
        raise ValueError(
            "Assumption 2 fails: an isotropic link needs fewer indices than columns. With as many "
            "there is no structure, and the rate is n ** -(beta / (2 beta + n_features))."
        )
