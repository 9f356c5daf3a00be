"""The default density for one column."""
