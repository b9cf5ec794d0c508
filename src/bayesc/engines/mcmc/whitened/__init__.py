"""Samples a latent Gaussian field in the coordinates that the factor of its Gaussian approximation whitens."""
