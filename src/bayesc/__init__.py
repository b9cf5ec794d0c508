"""A compiler for Bayesian models."""
