"""Conjugacy: kernels, their registry, and the algebra that finds them in a log density."""
