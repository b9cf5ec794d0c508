"""Gaussian processes at given points, seen through independent Gaussian noise."""
