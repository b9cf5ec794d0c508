"""What generates the data: the truths that are given, and the prior for every other parameter."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc import reach, syntax
from bayesc.errors import ImproperError, SpecError, listed, meant
from bayesc.expr import Node, elements_of, evaluate, gather, ops, substitute
from bayesc.expr.shapes import fits
from bayesc.families import Law, Plain
from bayesc.model import Quantity, check
from bayesc.plan.part import Conditional
from bayesc.queries.network import Network
from bayesc.workbench.design.study import Study

_MOST_TAKEN_APART = 16  # a vector's elements become separate variables, so that their independence shows
_TRIAL_DRAWS = 2000

Truths = Mapping[str, float | str]  # by key: a number, "~ D(...)" or "= expression"


class Truth(NamedTuple):
    """The study's statistics, and the variables behind them, under one truth."""

    network: Network
    replacements: dict[Node, Node]  # of the spec's parameters

    def law(self, law: Law) -> Law:
        return law.substituted(self.replacements)

    def node(self, node: Node) -> Node:
        return substitute(node, self.replacements)


def truth_of(study: Study, truths: Truths) -> Truth:
    network, definitions = study.before
    variables, elements = dict(network.variables), dict[str, list[Node]]()
    values, formulas = dict(definitions), []

    def put(quantity: Quantity, position: int | None, value: Node) -> None:
        shape = quantity.node.shape
        if position is None:
            if not fits(value.shape, shape):
                raise SpecError(f"the truth of {quantity.name} has the wrong shape", fix="give each element its own")
            values[quantity.node] = ops.broadcast(value, shape)
            elements.pop(quantity.name, None)
            return
        whole = values.get(quantity.node, quantity.node)
        parts = elements.setdefault(quantity.name, [gather(whole, i) for i in range(whole.size)])
        parts[position] = value
        values[quantity.node] = ops.reshape(ops.stack(parts), shape)

    def draw_from(quantity: Quantity, position: int | None, law: Law) -> None:
        node = ops.unknown(f"{quantity.name} {len(variables)}", quantity.node.shape if position is None else ())
        if position is None and _comes_apart(quantity, law):
            for i in range(node.size):
                draw_from(quantity, i, law.map(partial(elements_of, shape=node.shape, index=i)))
        else:
            variables[node.attr] = Conditional(node, law)
            put(quantity, position, node)

    for name in study.priors:
        quantity = study.graph.quantities[name]
        if name in network.variables and _comes_apart(quantity, network.variables[name].law):
            draw_from(quantity, None, network.variables[name].law)
    located = [(*_locate(study, key), given) for key, given in truths.items()]
    for quantity, position, given in sorted(located, key=lambda truth: truth[1] is not None):
        if not isinstance(given, str):
            put(quantity, position, ops.number(given))
        elif given.startswith("~"):
            draw_from(quantity, position, _law_in(study, given))
        else:
            formulas.append((quantity, position, study.graph.read(given.lstrip("= ")).node))
    needs = {i: [j for j, other in enumerate(formulas) if _needs(one, other, j < i)] for i, one in enumerate(formulas)}
    for i in _in_order(needs):
        quantity, position, formula = formulas[i]
        put(quantity, position, substitute(formula, values))
    laws = {name: Conditional(one.node, one.law.substituted(values)) for name, one in variables.items()}
    order = _in_order({name: sorted((one.law.unknowns & laws.keys()) - {name}) for name, one in laws.items()})
    truth = Truth(Network({name: laws[name] for name in order}, network.results), values)
    _check(study, truth, truths)
    return truth


def spelt(truths: Truths) -> str:
    return ", ".join(f"{key} {one}" if isinstance(one, str) else f"{key}={one:g}" for key, one in truths.items())


def _comes_apart(quantity: Quantity, law: Law) -> bool:
    of_numbers = not law.domain.rank and not any(rank for _, rank in law.ranked_nodes())
    small = bool(quantity.node.shape) and quantity.node.size <= _MOST_TAKEN_APART
    return small and of_numbers and quantity.name not in law.unknowns


def _needs(one: tuple[Quantity, int | None, Node], other: tuple[Quantity, int | None, Node], earlier: bool) -> bool:
    """Formulas for elements of one vector go in the order given."""
    return other[0].name in one[2].unknowns and (other[0] is not one[0] or earlier or one[1] is None)


def _in_order(needs: Mapping) -> list:
    try:
        return reach.in_order(needs, needs.__getitem__)
    except reach.Cycle:
        raise SpecError("the truths depend on one another in a circle", fix="give one of them a value") from None


def _locate(study: Study, key: str) -> tuple[Quantity, int | None]:
    """The parameter that a truth names, and the flat position of the element if it names one."""
    parameters = [study.graph.quantities[name] for name in study.priors]
    plain = re.sub(r"""\s*["'`]\s*|(?<=[\[,])\s+|\s+(?=[\],])""", "", key)
    for one in parameters:
        columns = ",".join(column for axis in one.axes for column in axis.columns)
        if plain.startswith(f"{one.name}[") and plain in (keys := one.keys()):
            return one, keys.index(plain)
        if plain in (one.name, f"{one.name}[{columns}]"):
            return one, None
    known = [key for one in parameters for key in dict.fromkeys([one.name, *one.keys()[:200]])]
    if key in study.protocol.program.variables or key in study.protocol.program.free:
        fix = f"give the truth of {listed(known)}; constants take --set or --vary"
        raise SpecError(f"--truth names {key}, which is not a parameter", fix=fix)
    fix = meant(plain, known, f"choose among {listed(known)}")
    raise SpecError(f"--truth names {key}, and the spec has no such parameter", fix=fix)


def _law_in(study: Study, text: str) -> Law:
    """The distribution that a truth spells, in the spec's own names."""
    protocol, name = study.protocol, "the truth"
    spec, statements = protocol.program.spec, syntax.parse(f"`{name}` {text}", "--truth").statements
    program = check(spec._replace(statements=(*spec.statements, *statements)))
    law = protocol.graph(study.constants, program).quantities[name].law
    assert law is not None
    return law


def _check(study: Study, truth: Truth, truths: Truths) -> None:
    """That the data can be drawn."""
    nodes = [statistic.node for statistic in study.statistics]
    behind = truth.network.conditionals(*nodes)
    for name in (one.node.attr.split(" ")[0] for one in behind if not one.law.proper):
        span = quantity.span if (quantity := study.graph.quantities.get(name)) else None
        fix = f'say what generates the data: --truth {name}=VALUE, or --truth "{name} ~ Distribution(...)"'
        raise ImproperError(f"{name} has an improper prior, from which no data can be drawn", span, fix)
    count = max(8, min(_TRIAL_DRAWS, (1 << 20) // sum(one.node.size for one in behind)))
    drawn = truth.network.draw(nodes, count, np.random.default_rng(0), {})
    for variable in (one for one in behind if np.isnan(drawn[one.node.attr]).any()):
        names = [statistic.outcome for statistic in study.statistics if statistic.node is variable.node]
        outcomes = [one for one in study.outcomes if one.name in names]
        name, law = (outcomes[0].name, outcomes[0].law) if outcomes else (variable.node.attr, variable.law)
        under = f"the truth {spelt(truths)}" if truths else "the prior"
        cause = f"under {under}, {name} cannot be drawn"
        if outcomes and isinstance(law, Plain):
            cause += _fault_of(law, truth, drawn)
        fix = "give a truth that keeps every argument in its domain"
        raise SpecError(cause, outcomes[0].span if outcomes else None, fix)


def _fault_of(law: Plain, truth: Truth, drawn: dict) -> str:
    for keyword, argument in law.written.items():
        domain, argument = law.family.keywords[keyword], truth.node(argument)
        values = argument.value if argument.settled else evaluate(argument, drawn)
        if not domain.rank and (outside := np.asarray(values)[~domain.contains(values)]).size:
            value = "undefined" if math.isnan(outside[0]) else f"{outside[0]:g}"
            return f": the {keyword} of its {law.name} is {value}, outside its domain, as it must be {domain.words}"
    return ""
