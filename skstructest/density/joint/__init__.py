"""The density of several columns."""
