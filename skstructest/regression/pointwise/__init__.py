"""The pointwise method: a direction and a bandwidth for each query."""
