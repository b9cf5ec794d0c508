"""A vector whose elements have densities of their own, given that they increase."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, ops
from bayesc.families.domains import REAL, Domain
from bayesc.families.domains.increasing import INCREASING
from bayesc.families.laws.law import Drawing, Form, Law, Wrapper

_MOST_NUMBERS = 200_000_000  # drawn in search of increasing vectors: a few seconds


class Ordered(Wrapper):
    """The last axis of the base's arguments runs over the elements. If all have one law, they are order statistics."""

    name = "Ordered"
    form = Form("Ordered(D, size=K)", {"D": REAL}, required=1, rank=1)

    def __init__(self, base: Law) -> None:
        self.base, self.proper = base, base.proper
        self._exchangeable = all(_is_alike(part, rank) for part, rank in base.ranked_nodes())
        self.normalised = base.normalised and self._exchangeable

    @classmethod
    def from_call(cls, parts: Sequence[Law], given: dict[str, Node]) -> Ordered:
        if parts[0].domain.discrete or parts[0].has_points:
            cause = f"Ordered needs a continuous distribution, and under {parts[0].name} two elements may be equal"
            raise SpecError(cause, fix="draw them without an order, and use sort(x)")
        return cls(parts[0])

    @property
    def domain(self) -> Domain:
        return self.base.domain._replace(kind=INCREASING.kind, rank=1)

    def support_constraints(self, x: Node) -> list[Node]:
        return self.base.support_constraints(x)

    def log_density(self, x: Node) -> Node:
        orders = math.lgamma(x.shape[-1] + 1) if self.proper and self._exchangeable else 0
        return ops.total_last(self.base.log_density(x)) + orders

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        each = Drawing(drawing.values, drawing.size + drawing.value_shape, drawing.rng)
        drawn = np.full(each.size, self.base.draw_between(each, lower, upper), float)
        if self._exchangeable:
            return np.sort(drawn)
        for _ in range(_MOST_NUMBERS // max(drawn.size, 10_000)):
            if not (rejected := (np.diff(drawn) <= 0).any(axis=-1)).any():
                return drawn
            drawn[rejected] = np.broadcast_to(self.base.draw_between(each, lower, upper), each.size)[rejected]
        raise SpecError(
            "nothing can be drawn from this Ordered, as its elements so seldom increase by chance",
            fix="give them one distribution, or arguments that rise",
        )


def _is_alike(argument: Node, rank: int) -> bool:
    """Whether it is the same for every element."""
    argument = ops.core(argument)
    if argument.ndim <= rank or argument.shape[-1 - rank] == 1:
        return True
    values = argument.value if argument.settled else argument.args[1].value if _is_gathered(argument) else None
    return values is not None and bool((values == np.take(values, [0], axis=-1 - rank)).all())


def _is_gathered(argument: Node) -> bool:
    return argument.op == "take" and argument.args[1].settled
