"""Standard errors, marginal effects and tests."""
