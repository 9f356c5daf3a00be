"""The density of a row's smooth values, given its levels."""
