"""The global method: one set of directions for all the data."""
