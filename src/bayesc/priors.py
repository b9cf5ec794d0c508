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

from bayesc.lazy import on_demand

_HOMES = {
    "comparison": ["compare"],
    "elicitation": ["elicit"],
    "likelihood": ["classical"],
    "loo": ["leave_one_out"],
    "meta_analysis": ["meta_analytic"],
    "power_scaling": ["power_scaling"],
    "predictive_check": ["check"],
    "prior_predictive": ["prior", "prior_curves"],
    "sensitivity": ["sensitivity"],
}
__getattr__ = on_demand(globals(), "bayesc.workbench", _HOMES)
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __dir__() -> list[str]:
    return __all__
