"""A law confined to an interval."""

from __future__ import annotations

from math import inf

from bayesc.expr import Array, Node, Operand
from bayesc.families.domains import REAL, Domain
from bayesc.families.laws.law import Drawing, Form, Law, Mapper, Requirement, Wrapper, has_room, narrowed, slacks
from bayesc.families.nodes import greater, is_infinite, lesser, node, rounded_down, rounded_up


class Truncated(Wrapper):
    """Both bounds are included; one that is left out is infinite."""

    name = "Truncated"
    form = Form("Truncated(D, lower=, upper=)", {"D": REAL, "lower": REAL, "upper": REAL}, required=1, least=2)

    def __init__(self, base: Law, lower: Operand | None = None, upper: Operand | None = None) -> None:
        self.base, self.has_points = base, base.has_points
        self.lower, self.upper = node(-inf if lower is None else lower), node(inf if upper is None else upper)
        self.proper = base.proper or not any(map(is_infinite, self.bounds()))

    @property
    def domain(self) -> Domain:
        return narrowed(self.base.domain, self.lower, self.upper)

    def requirements(self) -> list[Requirement]:
        return [has_room(self)]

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

    def map_ranked(self, function: Mapper) -> Truncated:
        lower, upper = (None if is_infinite(end) else function(end, 0) for end in (self.lower, self.upper))
        return Truncated(self.base.map_ranked(function), lower, upper)

    def support_constraints(self, x: Node) -> list[Node]:
        return [*self.base.support_constraints(x), *slacks(x, self.lower, self.upper)]

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        return self.base.draw_between(drawing, greater(lower, self.lower), lesser(upper, self.upper))
