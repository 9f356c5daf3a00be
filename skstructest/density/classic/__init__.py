"""Rigollet's estimator as published."""
