"""Several quick densities of a table, combined to rank outliers or to tell classes apart."""
