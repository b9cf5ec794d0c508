"""The Python interface: a compiled `Model`, its `Posterior`, and saved state."""
