"""Which numbers a picture shows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bayesc.errors import MethodError
from bayesc.fit.fitted import Fitted
from bayesc.marginals import Marginal
from bayesc.model.graph import Quantity

SHORT_VECTOR = 6  # a longer one goes in a forest plot, as its densities would hide each other
MOST_PANELS = 12


class Element(NamedTuple):
    key: str
    name: str  # of a variable, or the text of an expression
    position: int

    def marginal(self, posterior: Fitted) -> Marginal:
        return posterior.marginal_at(posterior.quantity(self.name), self.position)


def listed(names: Any) -> list[str]:
    names = list(names) if isinstance(names, list | tuple) else [] if names is None else [names]
    if not all(isinstance(name, str) for name in names):
        raise MethodError(f"cannot draw {names!r}", fix='give the names of variables, as in ["mu", "a[Aitkin]"]')
    return names


def variables(posterior: Fitted, role: str | None = None) -> list[Quantity]:
    """Parameters first."""
    shown = (posterior.graph.quantities[name] for name in posterior)
    return sorted((each for each in shown if role in (None, each.role)), key=lambda each: each.role != "parameter")


def elements(posterior: Fitted, names: Iterable[str], most: int = MOST_PANELS) -> list[Element]:
    """The first few of those named; by default, of the single numbers and short vectors if there are any."""
    every = variables(posterior)
    names = (
        list(names) or [each.name for each in every if each.node.size <= SHORT_VECTOR] or [each.name for each in every]
    )
    found: list[Element] = []
    for name in names:
        if name not in posterior.graph.quantities and (element := posterior.element(name)):
            found.append(Element(name, element[0].name, element[1]))
        else:
            found += [Element(key, name, i) for i, key in enumerate(posterior.quantity(name).keys()[:most])]
    if not found:
        raise MethodError("this model has no unknown to draw", fix="add a parameter or a prediction")
    return found[:most]


def of_parameters(posterior: Fitted) -> list[Element]:
    return elements(
        posterior, [each.name for each in sorted(variables(posterior, "parameter"), key=lambda q: q.node.size)]
    )


def across(fits: Mapping[str, Fitted], element: Element, like: Fitted) -> dict[str, Marginal]:
    """An element in each of the fits that has it: a level may be absent from some."""
    found = {}
    for label, fit in fits.items():
        quantity = fit.graph.quantities.get(element.name)
        if not quantity and element.name in like.graph.quantities:  # as the gaps of an outcome are, until one occurs
            continue
        keys = quantity.keys() if quantity else like.quantity(element.name).keys()
        if element.key in keys:
            found[label] = element._replace(position=keys.index(element.key)).marginal(fit)
    return found
