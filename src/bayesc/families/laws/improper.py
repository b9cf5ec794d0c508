"""Priors that belong to no family, and may have infinite mass."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, Operand, ops
from bayesc.families.domains import REAL, Domain
from bayesc.families.laws.law import Drawing, Form, Law, Mapper, Requirement, has_room, narrowed, slacks
from bayesc.families.nodes import greater, is_infinite, lesser, node


class Bounded(Law):
    def __init__(self, lower: Operand | None, upper: Operand | None, domain: Domain) -> None:
        self.lower = node(domain.lower if lower is None else lower)
        self.upper = node(domain.upper if upper is None else upper)
        self._domain = domain

    @property
    def domain(self) -> Domain:
        return narrowed(self._domain, self.lower, self.upper)

    def bounds(self) -> tuple[Node, Node]:
        return self.lower, self.upper

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [(self.lower, 0), (self.upper, 0)]

    def support_constraints(self, x: Node) -> list[Node]:
        implied = [end.settled and end.size == 1 for end in self.bounds()]
        return slacks(x, node(-inf) if implied[0] else self.lower, node(inf) if implied[1] else self.upper)

    def _mapped_bounds(self, function: Mapper) -> list[Node]:
        return [end if is_infinite(end) else function(end, 0) for end in self.bounds()]


class Flat(Bounded):
    """A density of 1; between two finite bounds, the uniform one."""

    name = "Flat"
    form = Form("Flat() or Flat(lower=0)", {"lower": REAL, "upper": REAL})

    def __init__(self, lower: Operand | None = None, upper: Operand | None = None) -> None:
        super().__init__(lower, upper, REAL)
        self.proper = not any(map(is_infinite, self.bounds()))

    def requirements(self) -> list[Requirement]:
        return [has_room(self)]

    def log_density(self, x: Node) -> Node:
        return ops.broadcast(self._log_constant(), x.shape)

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        width = lesser(node(upper), self.upper) - greater(node(lower), self.lower)
        return ops.log(greater(width, node(0))) + self._log_constant()

    def _log_constant(self) -> Node:
        return -ops.log(self.upper - self.lower) if self.proper else node(0)

    def map_ranked(self, function: Mapper) -> Flat:
        return Flat(*self._mapped_bounds(function))

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        low, high = drawing.array(greater(lower, self.lower)), drawing.array(lesser(upper, self.upper))
        if not np.isfinite(high - low).all():
            return super().draw_between(drawing, lower, upper)
        return low + (high - low) * drawing.rng.random(drawing.size)


class Jeffreys(Bounded):
    """Stands for a prior that the planner derives from the likelihood."""

    name = "Jeffreys"
    form = Form("Jeffreys()", {})
    proper = False

    def __init__(self, domain: Domain = REAL) -> None:
        super().__init__(None, None, domain)

    def log_density(self, x: Node) -> Node:
        raise SpecError(
            "Jeffreys() has no density without a likelihood to derive it from",
            fix="use it as the whole prior of a parameter that observed data depend on",
        )

    def map_ranked(self, function: Mapper) -> Jeffreys:
        return self


class Derived(Bounded):
    """A law given by a function from `x` to its log density, which must be normalised if it is `proper`."""

    def __init__(
        self,
        log_density: Callable[[Node], Node],
        lower: Operand | None = None,
        upper: Operand | None = None,
        *,
        proper: bool = False,
        domain: Domain = REAL,
        name: str = "Jeffreys",
    ) -> None:
        super().__init__(lower, upper, domain)
        self._log_density, self.proper, self.name = log_density, proper, name

    def log_density(self, x: Node) -> Node:
        return self._log_density(x)

    def map_ranked(self, function: Mapper) -> Derived:
        lower, upper = self._mapped_bounds(function)
        return Derived(self._log_density, lower, upper, proper=self.proper, domain=self._domain, name=self.name)
