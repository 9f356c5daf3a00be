"""One objective, the steps that minimise it, and one criterion for finished fits."""
