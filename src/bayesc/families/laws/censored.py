"""Observations of which some are known only to lie above, below or between values."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from bayesc.expr import Array, Node, Operand, ops
from bayesc.families.domains import FLAG, REAL, Domain
from bayesc.families.laws.law import Drawing, Form, Law, Requirement, Wrapper
from bayesc.families.nodes import choose, interior, is_never, node, rounded_down


class Censored(Wrapper):
    """Where `right` is 1 the truth is above the value, and where `left` is 1 it is at or below it.

    Elsewhere it lies from the value to `upper`: both included: exactly there if the two are equal, and anywhere
    from the value up if `upper` is infinite or nan. Draws are of the truth.
    """

    name = "Censored"
    form = Form(
        "Censored(D, right=flag), or with left=flag, event=flag or upper=bound",
        {"D": REAL, "right": FLAG, "left": FLAG, "event": FLAG, "upper": REAL},
        required=1,
        least=2,
        positional=1,
    )

    def __init__(
        self, base: Law, right: Operand | None = None, left: Operand | None = None, upper: Operand | None = None
    ) -> None:
        self.base, self.has_points, self.proper = base, base.has_points, base.proper
        self.right, self.left, self.upper = (None if part is None else node(part) for part in (right, left, upper))
        if self.upper is not None and self.upper.settled and np.isnan(self.upper.value).any():
            self.upper = node(np.where(np.isnan(self.upper.value), inf, self.upper.value))

    @classmethod
    def from_call(cls, parts: Sequence[Law], given: dict[str, Node]) -> Censored:
        right = 1 - given["event"] if "event" in given else given.get("right")
        return cls(parts[0], right, given.get("left"), given.get("upper"))

    def requirements(self) -> list[Requirement]:
        if self.right is None or self.left is None:
            return []
        return [Requirement(1 - self.right - self.left, False, "a value cannot be censored both right and left")]

    @property
    def domain(self) -> Domain:
        """A bound may lie on the edge of the base's support, or beyond it: the density decides."""
        return Domain(kind=self.base.domain.kind)

    def open_below(self, flag: Node) -> Censored:
        """Left-censored where `flag` is 1, too."""
        return Censored(self.base, self.right, flag if self.left is None else ops.maximum(self.left, flag), self.upper)

    def cases(self, x: Node) -> dict[str, Node]:
        """The flags of `exact`, `right`, `left` and `between`, of which each value has one; only those that occur."""
        right, left = (node(0) if flag is None else flag for flag in (self.right, self.left))
        rest = (1 - right) * (1 - left)
        flags = {"exact": rest, "right": right, "left": left}
        if self.upper is not None:
            exact, open_ended = ops.equal(x, self.upper), ops.equal(self.upper, inf)
            flags |= {"exact": rest * exact, "right": right + rest * open_ended}
            flags["between"] = rest * (1 - exact) * (1 - open_ended)
        return {case: flag for case, flag in flags.items() if not is_never(flag)}

    def log_density(self, x: Node) -> Node:
        """A sum of each case's flag times its term, so that a kernel can be read off it."""
        lower, upper = self.bounds()
        filler = interior(lower, upper, self.base.domain.discrete)
        total = node(0)
        for case, flag in self.cases(x).items():
            total = total + ops.weigh(flag, self._term(case, flag, x, filler))
        shape = np.broadcast_shapes(total.shape, x.shape)
        return total if total.shape == shape else ops.broadcast(total, shape)

    def _term(self, case: str, flag: Node, x: Node, filler: Node) -> Node:
        """Rows of the other cases are given values at which this term is finite."""
        base = self.base
        if case == "exact":
            return base.log_density_anywhere(choose(flag, x, filler))
        if case == "left":
            return base.log_mass(-inf, choose(flag, x, filler))
        if case == "between":
            assert self.upper is not None
            return base.log_mass(choose(flag, x, filler), choose(flag, self.upper, inf))
        return base.log_mass(choose(flag, self.least_above(x), filler), inf)

    def least_above(self, x: Node) -> Node:
        """The least truth of a row that is open above. `right` excludes the value, and an interval holds it."""
        if self.right is None:
            return x
        above = x
        if self.base.domain.discrete:
            above = rounded_down(x) + 1
        elif self.base.has_points and x.settled:
            above = node(np.nextafter(x.value, inf))
        return above if self.upper is None else choose(self.right, above, x)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        return self.base.draw_between(drawing, lower, upper)
