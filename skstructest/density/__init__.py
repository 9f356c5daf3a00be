"""Density estimation by Stein's blockwise rule."""
