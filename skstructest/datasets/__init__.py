"""Test densities and index models whose truth is known."""

from skstructest.datasets._densities import DENSITIES, MARRON_WAND, KnownDensity, NormalMixture
from skstructest.datasets._families import StandardDensity
from skstructest.datasets._index_models import (
    LINKS,
    IndexModel,
    make_multi_index,
    make_single_index,
)

__all__ = [
    "DENSITIES",
    "LINKS",
    "MARRON_WAND",
    "IndexModel",
    "KnownDensity",
    "NormalMixture",
    "StandardDensity",
    "make_multi_index",
    "make_single_index",
]
