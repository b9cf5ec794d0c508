"""Pictures of marginals: beside their priors, in a forest, or across separate fits."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from matplotlib.figure import Figure

from bayesc import marginals
from bayesc.errors import BayesError
from bayesc.expr import Array, evaluate, ops
from bayesc.fit.fitted import Fitted
from bayesc.fit.groups import FittedGroups
from bayesc.fit.stages import Timings
from bayesc.marginals import Marginal
from bayesc.plan import prior_law
from bayesc.report import plots
from bayesc.workbench.pictures.choosing import MOST_PANELS, SHORT_VECTOR, Element, across, elements, variables
from bayesc.workbench.prior_predictive import prior_curves
from bayesc.workbench.replicates import is_periodic, on_turn


def updates(posterior: Fitted, names: list[str]) -> dict[str, plots.Updating | dict[str, Marginal]]:
    """A panel for each variable. Several of its elements share one axis, so that they can be compared."""
    by_variable: dict[str, list[Element]] = {}
    for each in elements(posterior, names, MOST_PANELS * SHORT_VECTOR):
        by_variable.setdefault(each.name, []).append(each)
    # It is fitted only if need be, since most priors can be read off their laws.
    before = cache(lambda: posterior.model.fit_dataset(posterior.dataset, posterior.options, Timings(), mode="prior"))
    panels: dict[str, plots.Updating | dict[str, Marginal]] = {}
    for name, own in list(by_variable.items())[:MOST_PANELS]:
        quantity = posterior.quantity(name)
        if len(own) > 1:
            start = len(quantity.shown or quantity.name) + 1
            panels[name] = {each.key[start:-1]: each.marginal(posterior) for each in own[:MOST_PANELS]}
        else:
            prior, log_prior = _prior(posterior, before, own[0])
            is_parameter = quantity.role == "parameter"
            panels[own[0].key] = plots.Updating(own[0].marginal(posterior), prior, log_prior, is_parameter)
    return panels


def _prior(
    posterior: Fitted, before: Callable[[], Fitted], element: Element
) -> tuple[Marginal | None, Callable[[Array], Array] | None]:
    """As a marginal, and as a log density if it is improper or periodic. A prediction is drawn without one."""
    graph = posterior.graph
    quantity = graph.quantities.get(element.name)
    if quantity is None or quantity.role == "prediction" or not graph.observations:
        return None, None
    shape = quantity.node.shape
    index = np.unravel_index(element.position, shape)
    law = quantity.law and prior_law(quantity, graph.having("parameter"), graph.observations)
    if law is None or law.unknowns:
        try:
            return element.marginal(before()), None
        except BayesError:  # an improper prior above it leaves it with none of its own
            return None, None
    if law.proper:
        prior = marginals.of_law(law, shape)[index]
        return prior, (lambda x: prior.log_density(on_turn(x, prior.median()))) if is_periodic(law) else None
    if law.domain.rank:
        return None, None
    density = law.log_density_anywhere(ops.unknown("the value", shape))

    def log_density(x: Array) -> Array:
        logs = evaluate(density, {"the value": np.broadcast_to(x, shape + x.shape)})
        return np.broadcast_to(logs, shape + x.shape)[index]

    return None, log_density


def updating(posterior: Fitted, names: list[str]) -> Figure:
    sizes = [1 if posterior.element(name) else posterior.quantity(name).node.size for name in names]
    sizes = sizes or [each.node.size for each in variables(posterior)]
    if sizes and min(sizes) > (MOST_PANELS if names else SHORT_VECTOR):
        return forest(posterior, names)
    return plots.updating(updates(posterior, names), posterior.options.level)


def prior(before: Fitted, names: list[str]) -> Figure:
    """A regression's curves, or else each variable's density."""
    if not names and (curves := prior_curves(before)):
        return plots.curves(curves)
    chosen = elements(before, names or [before.labels(name)[0] for name in before])
    return plots.overlay({each.key: {"prior": each.marginal(before)} for each in chosen})


def forest(posterior: Fitted, names: list[str]) -> Figure:
    names = names or [each.name for each in variables(posterior) if each.node.size > 1][:3]
    panels: dict[str, tuple[Sequence[str], Marginal]] = {}
    for name in names:
        if (quantity := posterior.quantity(name)).node.size > 1:
            start = len(quantity.shown or quantity.name) + 1
            panels[name] = [key[start:-1] for key in quantity.keys()], posterior[name]  # noqa: SIM118
    if len(singles := [name for name in names if name not in panels]) or not panels:
        chosen = elements(posterior, singles, 120)
        panels[""] = [each.key for each in chosen], marginals.stack([each.marginal(posterior) for each in chosen])
    return plots.forest(panels, posterior.options.level)


def _by_group(groups: FittedGroups, names: list[str], most: int) -> dict[str, dict[str, Marginal]]:
    first = next(iter(groups.values()))
    return {each.key: across(groups, each, first) for each in elements(first, names, most)}


def overlay_of_groups(groups: FittedGroups, names: list[str]) -> Figure:
    return plots.overlay(_by_group(groups, names, MOST_PANELS)) if len(groups) < 8 else forest_of_groups(groups, names)


def forest_of_groups(groups: FittedGroups, names: list[str]) -> Figure:
    panels = {
        key: (list(fits), marginals.stack(list(fits.values()))) for key, fits in _by_group(groups, names, 3).items()
    }
    return plots.forest(panels, next(iter(groups.values())).options.level)
