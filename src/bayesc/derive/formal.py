"""A model with a symbol in place of each piece of data, so that its plan holds formulas and not numbers."""

from collections.abc import Set
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayesc.expr import Array, Node, ops, substitute, walk
from bayesc.expr.intervals import without_abs
from bayesc.families import Derived, Law
from bayesc.model.graph import Graph, Observation, Quantity
from bayesc.notation.counts import RowMark, is_rows
from bayesc.plan import plan
from bayesc.plan.part import Conditional, Part, Step
from bayesc.plan.planner import prior_law
from bayesc.queries.closed.laws import law_of
from bayesc.queries.network import Network


class Formal:
    def __init__(self, graph: Graph) -> None:
        self._symbols: dict[Node, Node] = {}
        self.values: dict[Node, Node] = {}  # of each symbol, where the model has data
        laws = [quantity.law for quantity in graph.quantities.values() if quantity.law]
        self._name([node for law in [*laws, *(one.law for one in graph.observations)] for node in law.nodes()])
        observations = tuple(map(self._observation, graph.observations))
        quantities = {
            name: replace(quantity, law=quantity.law and quantity.law.map(self._in_symbols))
            for name, quantity in graph.quantities.items()
        }
        self.graph = replace(graph, quantities=quantities, observations=observations)
        if graph.symbolic:  # its rows are stand-ins
            self.values = {
                symbol: value for symbol, value in self.values.items() if not (is_rows(symbol) and symbol.shape)
            }

    def _name(self, roots: list[Node]) -> None:
        """Makes a symbol for each named array. An index keeps its values, which the planner reads."""
        nodes = list(walk(roots))
        indexes = set(walk(node.args[1] for node in nodes if node.op == "take"))
        for node in nodes:
            if node.op == "data" and node.attr and node.settled and node not in indexes and node not in self._symbols:
                self._symbols[node] = self._symbol(node.attr, node)

    def _symbol(self, name: str, value: Node) -> Node:
        symbol = ops.data(name, None, value.shape)
        self.values[symbol] = value
        return symbol

    def _in_symbols(self, node: Node) -> Node:
        return substitute(node, self._symbols) if self._symbols else node

    def _observation(self, one: Observation) -> Observation:
        value, weight = one.value, ops.ONE if one.weight is None else one.weight
        self._name([weight])
        rows = one.outer_shape
        if one.summary:  # its rows are not known, only their number
            value, rows = ops.data(one.name, None, (2,)), (2,)
        elif value.settled:
            value = self._symbol(one.name, value)
        ones = self._symbol(RowMark(one.name), ops.broadcast(one.summary.n / 2 if one.summary else 1, rows))
        law = one.law.map(self._in_symbols)
        return replace(one, law=law, value=value, weight=ones * self._in_symbols(weight), summary=None)

    @cached_property
    def parts(self) -> list[Part]:
        return plan(self.graph)

    @cached_property
    def conditionals(self) -> list[Conditional]:
        return [variable for part in self.parts for variable in part.conditionals]

    @cached_property
    def definitions(self) -> dict[Node, Node]:
        quantities = self.graph.quantities
        found = [(name, node) for part in self.parts for name, node in part.definitions.items() if name in quantities]
        return {quantities[name].node: node for name, node in found}

    def prior(self, name: str) -> Law:
        """With Jeffreys' worked out."""
        return prior_law(self.graph.quantities[name], self.graph.having("parameter"), self.graph.observations)

    def given(self, step: Step, unknowns: Set[str]) -> list[str]:
        """What a posterior of the step's variables is conditional on: these unknowns, and the outcomes behind it."""
        sources = {source for factor in step.factors for source in factor.sources}
        seen = dict.fromkeys(one.name for one in self.graph.observations if one.name in sources)
        return [*sorted(unknowns), *seen]

    @cached_property
    def _known(self) -> dict[Node, Node]:
        """A symbol for each parameter, to hold it fixed."""
        return {q.node: ops.data(q.name, None, q.node.shape) for q in self.graph.having("parameter")}

    @cached_property
    def _unknown(self) -> dict[Node, Node]:
        return {symbol: node for node, symbol in self._known.items()}

    @cached_property
    def _children(self) -> dict[str, list[Observation]]:
        """What depends on each parameter directly, with other parameters as if observed."""
        parameters = self.graph.having("parameter")
        latent = [Observation(q.name, q.law, self._known[q.node], q.span, _rows_of(q)) for q in parameters if q.law]
        found: dict[str, list[Observation]] = {}
        for one in (*latent, *self.graph.observations):
            for name in one.law.unknowns:
                found.setdefault(name, []).append(one)
        return found

    def conditional(self, name: str) -> Law | None:
        """The law of one parameter given the data and all the others, which are symbols in it."""
        children = self._children.get(name, [])
        own = self.graph.quantities[name]
        prior = self.prior(name)
        if isinstance(prior, Derived) and prior.log_density(own.node).unknowns != {name}:
            return None
        beside = prior.unknowns.union(*(one.law.unknowns for one in children)) - {name}
        others = {x: self._known[x] for x in (self.graph.quantities[other].node for other in beside)}
        given = partial(substitute, replacements=others)
        observations = tuple(replace(one, law=one.law.map(given)) for one in children)
        quantities = {name: replace(own, law=prior.map(given))}
        part, *more = plan(replace(self.graph, quantities=quantities, observations=observations))
        if [one.node for one in part.conditionals] != [own.node] or part.free or more:
            return None
        back = partial(substitute, replacements=self._unknown)
        return part.conditionals[0].law.map(back)

    def value(self, node: Node) -> Array | None:
        """Of a formula, with the data put back."""
        known = substitute(node, self.values)
        return known.value if known.settled else None


def _rows_of(quantity: Quantity) -> Node:
    assert quantity.law is not None
    return ops.data(RowMark(quantity.name), None, quantity.node.shape[: quantity.node.ndim - quantity.law.domain.rank])


def marginal(node: Node, variables: list[Conditional]) -> Law | None:
    """Closed forms ask the signs of their scales, so each stretch of symbols has a positive stand-in meanwhile."""
    stand_ins = {}
    roots = [node, *(part for variable in variables for part in variable.law.nodes())]
    for part in walk(roots, _is_opened):
        if not (part.settled or part.unknowns or _is_opened(part)):
            square = part.ndim == 2 and part.shape[0] == part.shape[1]
            stand_ins[part] = ops.data("", 50 * (np.eye(part.shape[0]) if square else np.ones(part.shape)), part.shape)
    known = [Conditional(one.node, one.law.map(lambda part: substitute(part, stand_ins))) for one in variables]
    law = law_of(substitute(node, stand_ins), Network({one.node.attr: one for one in known}, {}))
    back = {stand_in: part for part, stand_in in stand_ins.items()}
    return law and law.map(lambda part: substitute(without_abs(part, {}), back))


def _is_opened(node: Node) -> bool:
    return bool(node.unknowns) or node.op == "broadcast" or (ops.split_number(node)[0] < 0 and node.ndim < 2)
