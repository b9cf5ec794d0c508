"""A compiler for Bayesian models: closed forms where they exist, and a grid or MCMC for the rest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesc.errors import BayesError, DataError, ImproperError, MethodError, PluginError, SpecError, StateError

if TYPE_CHECKING:
    from bayesc.api.model import Model, compile, load
    from bayesc.api.posterior import Posterior

# Each is imported when first named, so that a command loads only what it uses.
_HOMES = {
    "api.model": ("Model", "compile", "load"),
    "api.posterior": ("Posterior",),
    "api.learning": ("restore",),
    "api.lookup": ("lookup",),
    "conjugacy.kernels": ("Kernel",),
    "conjugacy.plugins": ("register",),
}

__all__ = [
    "BayesError", "DataError", "ImproperError", "MethodError", "Model", "PluginError", "Posterior", "SpecError",
    "StateError", "compile", "load",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bayesc.{home}"), name)
    raise AttributeError(f"module 'bayesc' has no attribute {name!r}")
