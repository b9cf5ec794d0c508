"""A compiler for Bayesian models: closed forms where they exist, and a grid or MCMC for the rest."""

from typing import TYPE_CHECKING

from bayesc.errors import BayesError, DataError, ImproperError, MethodError, PluginError, SpecError, StateError
from bayesc.lazy import on_demand

if TYPE_CHECKING:
    from bayesc.api.model import Model, compile, load, restore
    from bayesc.api.posterior import Posterior
    from bayesc.conjugacy.kernels.plugins import register
    from bayesc.conjugacy.kernels.table import Kernel
    from bayesc.derive.cached_lookup import lookup
    from bayesc.workbench.design.scenarios import design

_HOMES = {
    "api.model": ["Model", "compile", "load", "restore"],
    "api.posterior": ["Posterior"],
    "conjugacy.kernels.plugins": ["register"],
    "conjugacy.kernels.table": ["Kernel"],
    "derive.cached_lookup": ["lookup"],
    "priors": [],
    "workbench.design.scenarios": ["design"],
}
__getattr__ = on_demand(globals(), __name__, _HOMES)

__all__ = [
    "BayesError", "DataError", "ImproperError", "Kernel", "MethodError", "Model", "PluginError", "Posterior",
    "SpecError", "StateError", "compile", "design", "load", "lookup", "register", "restore",
]  # fmt: skip


def __dir__() -> list[str]:
    return [*__all__, "priors"]
