"""Distributions of values as they were recorded, for one column or for each row."""
