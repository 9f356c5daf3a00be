"""The joint density of some cells of a row, given the others."""
