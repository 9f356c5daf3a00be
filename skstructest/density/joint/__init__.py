"""The density of several columns, built on the one for a single column."""
