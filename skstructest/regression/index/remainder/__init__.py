"""Local smoothing, in a learnt metric, of what an additive index leaves."""
