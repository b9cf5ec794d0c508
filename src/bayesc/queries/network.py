"""The posterior as a network of random variables, each with its law given those before it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeGuard

import numpy as np

from bayesc import expr, families, marginals
from bayesc.engines.result import Result
from bayesc.expr import Array, Interval, Node, Shape, ops
from bayesc.families import Domain, Law
from bayesc.families.laws.law import Drawing, Mapper
from bayesc.marginals import Marginal
from bayesc.plan.part import Conditional

PILOT_DRAWS = 256


class Intractable(Exception):
    """No quadrature serves, or none at a bearable cost: the answer must come from draws."""


class Network:
    """`variables` are in order. `results` holds an engine's answer under the name of each of its free unknowns.

    Any other unknown is a constant here. `typical` holds some likely values of those.
    """

    def __init__(
        self,
        variables: Mapping[str, Conditional],
        results: Mapping[str, Result],
        typical: Mapping[str, Array] | None = None,
        outer: Network | None = None,
    ) -> None:
        self.variables, self.results, self.typical, self._outer = variables, results, typical or {}, outer

    def ancestors(self, *roots: Node | Law) -> set[str]:
        """The random variables that the roots depend on. The free unknowns of one part go together."""
        found: set[str] = set()
        pending = set().union(*[root.unknowns for root in roots])
        while pending:
            for name in self.results.keys() & pending:
                found.update(self.results[name].values)
            fresh = (self.variables.keys() & pending) - found
            found |= fresh
            pending = set().union(*[self.variables[name].law.unknowns for name in fresh])
        return found

    def is_random(self, root: Node) -> bool:
        """Whether it has any ancestors."""
        return self.hides(root) or not self.results.keys().isdisjoint(root.unknowns)

    def conditionals(self, *roots: Node | Law) -> list[Conditional]:
        """The ancestors that have a law, in order."""
        names = self.ancestors(*roots) - self.results.keys()
        if len(names) < 2:
            return [self.variables[name] for name in names]
        return [variable for name, variable in self.variables.items() if name in names]

    def engines(self, *roots: Node | Law) -> list[Result]:
        """The results that the roots depend on."""
        names = sorted(self.ancestors(*roots) & self.results.keys())
        return list({id(self.results[name]): self.results[name] for name in names}.values())

    def hides(self, root: Node | Law) -> bool:
        """Whether it holds a variable that has a law."""
        return not self.variables.keys().isdisjoint(root.unknowns)

    def law(self, node: Node) -> Law | None:
        """Of a node that is a variable."""
        return self.variables[node.attr].law if node.op == "unknown" and node.attr in self.variables else None

    def holding(self, variables: Iterable[Conditional]) -> Network:
        return Network({variable.node.attr: variable for variable in variables}, self.results, self.typical, self)

    def adding(self, *variables: Conditional) -> Network:
        """With more variables, or with other laws for some."""
        return self.holding([*self.variables.values(), *variables])

    def fixing(self, typical: Mapping[str, Array]) -> Network:
        """With more constants, of which these are some likely values."""
        return Network(self.variables, self.results, {**self.typical, **typical}, self)

    def is_closed(self, root: Node) -> bool:
        """Whether no constant that is still unknown lies behind the root."""
        return root.unknowns | self.mentioned(root) <= self.ancestors(root)

    def given(self, *roots: Node) -> Network:
        """With the roots, and all that they depend on, held constant."""
        names = self.ancestors(*roots)
        if self.variables.keys().isdisjoint(names):
            return self
        return self.holding(variable for name, variable in self.variables.items() if name not in names)

    def fresh(self, shape: Shape) -> Node:
        """An unknown that no network around this one has."""
        depth, network = 0, self._outer
        while network:
            depth, network = depth + 1, network._outer
        return ops.unknown(f"\n{depth}", shape)

    def mentioned(self, root: Node) -> frozenset[str]:
        """Every unknown in the laws behind the root, constants included."""
        return frozenset().union(*(variable.law.unknowns for variable in self.conditionals(root)))

    def domain(self, name: str) -> Domain:
        if name in self.variables:
            return self.variables[name].law.domain
        if name in self.results:
            return next(free.domain for free in self.results[name].part.free if free.name == name)
        return self._outer.domain(name) if self._outer else families.REAL

    def interval(self, node: Node) -> Interval:
        """Bounds, perhaps loose, on every element."""
        return expr.interval(node, {name: self.domain(name)[:2] for name in node.unknowns})

    def draw(
        self, roots: Iterable[Node | Law], count: int, rng: np.random.Generator, start: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Joint draws of all that the roots depend on. `start` holds those that are drawn already."""
        roots, values = list(roots), dict(start)
        for result in self.engines(*roots):
            if result.values.keys().isdisjoint(values):
                values |= result.draw(count, rng)
        for variable in self.conditionals(*roots):
            if variable.node.attr not in values:
                values[variable.node.attr] = variable.law.draw(values, variable.node.shape, count, rng)
        return values

    def pilot(self, *roots: Node, count: int = PILOT_DRAWS) -> dict[str, Array]:
        """Draws that steer a quadrature. They are the same under every seed."""
        start = {name: x.take(np.arange(count), axis=-1, mode="wrap") for name, x in self.typical.items()}
        return self.draw(roots, count, np.random.default_rng(0), start)


class Known(Law):
    """The law of the elements, at `index`, of a marginal that has been worked out."""

    name = "Known"

    def __init__(self, marginal: Marginal, index: Node, discrete: bool) -> None:
        self.marginal, self.index, self._discrete = marginal, index, discrete

    @property
    def domain(self) -> Domain:
        lower, upper = self.marginal.support()
        return Domain(float(np.min(lower)), float(np.max(upper)), True, True, "integer" if self._discrete else "real")

    def log_density(self, x: Node) -> Node:
        return ops.call(expr.Callback(self.name, lambda x, index: self.at(index).log_density(x)), x, self.index)

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(self.index, 0)]

    def map_ranked(self, function: Mapper) -> Known:
        return Known(self.marginal, function(self.index, 0), self._discrete)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        return self.at(drawing.array(self.index)).quantile(drawing.rng.random(drawing.size))

    def at(self, index: Array) -> Marginal:
        return self.marginal.reshape((self.marginal.size,))[np.asarray(index, dtype=np.intp)]


def distribution(law: Law, shape: Shape) -> Marginal:
    """Of a law whose arguments are settled."""
    if isinstance(law, Known):
        return law.at(np.broadcast_to(law.index.value, shape))
    return marginals.of_law(law, shape)


def is_family(law: Law | None, *names: str) -> TypeGuard[families.Plain]:
    return isinstance(law, families.Plain) and law.name in names
