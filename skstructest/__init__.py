"""Estimators that adapt to unknown smoothness and structure, with nothing to tune."""

__version__ = "0.1.0"
