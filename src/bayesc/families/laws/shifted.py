"""A law moved along the line."""

from __future__ import annotations

from collections.abc import Sequence

from bayesc.expr import Array, Node, Operand, ops
from bayesc.families.domains import REAL, Domain
from bayesc.families.laws.law import Drawing, Form, Law, Requirement, Wrapper, slacks
from bayesc.families.laws.mixture import Point
from bayesc.families.nodes import is_infinite, node


class Shifted(Wrapper):
    name = "Shifted"
    form = Form("Shifted(D, by=c)", {"D": REAL, "by": REAL}, required=2)

    def __init__(self, base: Law, by: Operand) -> None:
        self.base, self.has_points, self.proper = base, base.has_points, base.proper
        self.by = self.shift = node(by)

    @classmethod
    def from_call(cls, parts: Sequence[Law], given: dict[str, Node]) -> Law:
        (base,) = parts
        return Point(base.value + given["by"]) if isinstance(base, Point) else cls(base, given["by"])

    def requirements(self) -> list[Requirement]:
        cause = f"{self.base.name} takes whole numbers, so it can be shifted only by a whole number"
        return [Requirement(ops.floor(self.by) - self.by, False, cause)] if self.base.domain.discrete else []

    @property
    def domain(self) -> Domain:
        own = self.base.domain
        if not self.by.settled or not self.by.size:
            return Domain(kind=own.kind)
        return own._replace(lower=own.lower + float(self.by.value.min()), upper=own.upper + float(self.by.value.max()))

    def bounds(self) -> tuple[Node, Node]:
        lower, upper = self.base.bounds()
        return _moved(lower, self.by), _moved(upper, self.by)

    def log_density(self, x: Node) -> Node:
        return self.base.log_density(x - self.by)

    def log_mass(self, lower: Operand, upper: Operand) -> Node:
        return self.base.log_mass(_moved(node(lower), -self.by), _moved(node(upper), -self.by))

    def support_constraints(self, x: Node) -> list[Node]:
        """These are what bound an unknown shift by the data."""
        own, implied = self.base.domain, self.by.settled and self.by.size == 1
        ends = [] if implied else slacks(x - self.by, node(own.lower), node(own.upper))
        return [*self.base.support_constraints(x - self.by), *ends]

    def allows(self, x: Node) -> Node:
        return self.base.allows(x - self.by)

    def log_density_anywhere(self, x: Node) -> Node:
        return self.base.log_density_anywhere(x - self.by)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        unmoved = self.base.draw_between(drawing, _moved(lower, -self.by), _moved(upper, -self.by))
        return unmoved + drawing.array(self.by)


def _moved(end: Node, by: Node) -> Node:
    return end if is_infinite(end) else end + by
