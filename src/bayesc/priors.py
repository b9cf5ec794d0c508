"""The prior workbench: where a prior comes from, whether it matters, and how the model holds up.

    elicit("Beta", quantiles={0.5: 0.65, 0.9: 0.85})        a prior from what an expert believes
    meta_analytic("Beta", "earlier.csv", vague=0.2)         a prior from earlier studies
    prior(model, data), prior_curves(that)                  the prior and prior predictive
    sensitivity(model, data, vary={"a": [1, 2, 5]})         a fit for each alternative
    power_scaling(posterior)                                whether the prior dominates or conflicts with the data
    compare([model, rival], data), leave_one_out(posterior)
    classical(posterior)                                    maximum likelihood beside the posterior
    check(posterior)                                        a posterior predictive check

Each result prints as its command does, and `to_dict()` is what `--json` prints.
"""

from importlib import import_module
from typing import Any

# Each is imported when it is first named, so that a command loads only what it uses.
_HOMES = {
    "elicit": "elicitation",
    "meta_analytic": "meta_analysis",
    "prior": "prior_predictive",
    "prior_curves": "prior_predictive",
    "sensitivity": "sensitivity",
    "power_scaling": "power_scaling",
    "compare": "comparison",
    "leave_one_out": "loo",
    "classical": "likelihood",
    "check": "predictive_check",
}
__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"bayesc.workbench.{_HOMES[name]}"), name)
