"""The answer to a model with no data: each posterior in symbols, as the entries of `run --json`."""

from typing import Any

from bayesc.derive.posteriors import Posteriors
from bayesc.expr import Node
from bayesc.families import Law, Mixture, Plain, Point, Wrapper
from bayesc.model.graph import Graph, Quantity
from bayesc.notation.text import Notation, Unwritable, is_endless


def variables(graph: Graph) -> dict[str, dict[str, Any]]:
    """An entry that depends on other unknowns lists them as `given`; one with no formula has a `note` instead."""
    posteriors, entries = Posteriors(graph), {}
    text, defined = posteriors.text, set[Node]()
    for quantity in posteriors.graph.quantities.values():
        name = quantity.name
        if quantity.role == "parameter":
            law = posteriors.best(name)
        elif quantity.role == "query" or not (law := posteriors.marginal(quantity.node)):
            continue
        entry: dict[str, Any] = {"role": quantity.role, "method": "symbolic"}
        if law is None:
            entries[key_of(quantity)] = entry | {"note": _note(posteriors, name)}
            continue
        entry |= described(law, text)
        if law.unknowns:
            entry["given"] = [other for other in graph.quantities if other in law.unknowns]
        if where := {symbol: formula for symbol, formula in posteriors.where(law).items() if symbol not in defined}:
            entry["where"] = _definitions(where, text)
            defined.update(where)
        entries[posteriors.key(name, key_of(quantity))] = entry
    return entries


def obstacles(graph: Graph) -> dict[str, str]:
    """For each unknown that is not conjugate, the term that fits no kernel."""
    posteriors = Posteriors(graph)
    misses = {name: step.obstacle for name, step in posteriors.steps.items() if step.obstacle is not None}
    return {name: posteriors.text.or_ellipsis(posteriors.formula(term)) for name, term in misses.items()}


def key_of(quantity: Quantity) -> str:
    columns = [column for axis in quantity.axes for column in axis.columns]
    return f"{quantity.name}[{','.join(columns)}]" if columns else quantity.name


def described(law: Law, text: Notation) -> dict[str, Any]:
    """`family` and `params`, with a string for each number."""
    params: dict[str, Any]
    if isinstance(law, Plain):
        params = dict(zip(law.family.arguments, map(text, law.args), strict=True))
    elif isinstance(law, Mixture):
        params = {"weights": list(map(text, law.weights)), "components": [described(part, text) for part in law.parts]}
    elif isinstance(law, Point):
        params = {"value": text(law.value)}
    else:
        given = law.keywords() or dict(zip(("lower", "upper"), law.bounds(), strict=True))
        params = {"base": described(law.base, text)} if isinstance(law, Wrapper) else {}
        params |= {key: None if is_endless(node) else text(node) for key, node in given.items()}
    return {"family": law.name, "params": params}


def _definitions(symbols: dict[Node, Node], text: Notation) -> list[str]:
    try:
        return [f"{text(symbol)} = {text(formula)}" for symbol, formula in symbols.items()]
    except Unwritable:
        return [f"{', '.join(map(text, symbols))} are the Gaussian block's precision, shift, mean and sum of squares"]


def _note(posteriors: Posteriors, name: str) -> str:
    step = posteriors.steps.get(name)
    if step and step.rule:
        return f"exact by the {step.rule} kernel, in a formula too long to print; give data for its numbers"
    return "has no closed form; give data with --data or --set, and it is computed"
