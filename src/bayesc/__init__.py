"""A compiler for Bayesian models: closed forms where they exist, and a grid or MCMC for the rest."""

import gc
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from bayesc.errors import BayesError, DataError, ImproperError, MethodError, PluginError, SpecError, StateError

if TYPE_CHECKING:
    from bayesc.api.model import Model, compile, load, restore
    from bayesc.api.posterior import Posterior
    from bayesc.conjugacy.kernels.plugins import register
    from bayesc.conjugacy.kernels.table import Kernel
    from bayesc.derive.cached_lookup import lookup
    from bayesc.workbench.design.scenarios import design

# Each is imported when first named, so that a command loads only what it uses.
_HOMES = {
    "Kernel": "conjugacy.kernels.table",
    "Model": "api.model",
    "Posterior": "api.posterior",
    "compile": "api.model",
    "design": "workbench.design.scenarios",
    "load": "api.model",
    "lookup": "derive.cached_lookup",
    "register": "conjugacy.kernels.plugins",
    "restore": "api.model",
}

__all__ = [
    "BayesError", "DataError", "ImproperError", "Kernel", "MethodError", "Model", "PluginError", "Posterior",
    "SpecError", "StateError", "compile", "design", "load", "lookup", "register", "restore",
]  # fmt: skip


def __dir__() -> list[str]:
    return [*__all__, "priors"]


def __getattr__(name: str) -> Any:
    if name == "priors":
        return import_module("bayesc.priors")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesc' has no attribute {name!r}")
    return getattr(_imported(f"bayesc.{_HOMES[name]}"), name)


def _imported(module: str) -> ModuleType:
    """Imports make many objects and little garbage, so the collector is paused meanwhile."""
    if not gc.isenabled():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.enable()
