"""The link: a function of the indices, fitted to a weighted least-squares problem."""
