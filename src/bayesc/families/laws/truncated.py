"""A law confined to an interval."""

from __future__ import annotations

from math import inf

from bayesc.expr import Array, Node, Operand
from bayesc.families.domains import Domain
from bayesc.families.laws.law import Drawing, Law, Mapper, narrowed, slacks
from bayesc.families.nodes import greater, is_infinite, lesser, node, rounded_down, rounded_up


class Truncated(Law):
    """Both bounds are included; one that is left out is infinite."""

    name = "Truncated"

    def __init__(self, base: Law, lower: Operand | None = None, upper: Operand | None = None) -> None:
        self.base, self.has_points = base, base.has_points
        self.lower, self.upper = node(-inf if lower is None else lower), node(inf if upper is None else upper)
        self.proper = base.proper or not any(map(is_infinite, self.bounds()))

    def __repr__(self) -> str:
        return f"Truncated({self.base}, lower={self.lower}, upper={self.upper})"

    @property
    def domain(self) -> Domain:
        return narrowed(self.base.domain, self.lower, self.upper)

    def log_density(self, x: Node) -> Node:
        density = self.base.log_density(x)
        return density - self.base.log_mass(self.lower, self.upper) if self.proper else density

    def bounds(self) -> tuple[Node, Node]:
        lower, upper = self.lower, self.upper
        if self.base.domain.discrete:
            lower, upper = rounded_up(lower), rounded_down(upper)
        least, most = self.base.bounds()
        return greater(least, lower), lesser(most, upper)

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        part = self.base.log_mass(greater(node(lower), self.lower), lesser(node(upper), self.upper))
        return part - self.base.log_mass(self.lower, self.upper)

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        return [*self.base.ranked_nodes(), (self.lower, 0), (self.upper, 0)]

    def map_ranked(self, function: Mapper) -> Truncated:
        lower, upper = (None if is_infinite(end) else function(end, 0) for end in (self.lower, self.upper))
        return Truncated(self.base.map_ranked(function), lower, upper)

    def support_constraints(self, x: Node) -> list[Node]:
        return [*self.base.support_constraints(x), *slacks(x, self.lower, self.upper)]

    def argument_constraints(self) -> list[Node]:
        return self.base.argument_constraints()

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        return self.base.draw_between(drawing, greater(lower, self.lower), lesser(upper, self.upper))
