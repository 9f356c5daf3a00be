"""Density estimation by Stein's blockwise rule."""

from skstructest.density._estimator import BlockSteinDensity

__all__ = ["BlockSteinDensity"]
