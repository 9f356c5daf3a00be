"""The whole distribution of y around the prediction."""
