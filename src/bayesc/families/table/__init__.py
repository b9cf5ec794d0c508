"""The built-in families, one to a module: `inverse_gamma.py` holds `INVERSE_GAMMA`, named InverseGamma."""
