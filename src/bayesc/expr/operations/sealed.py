"""A smooth function of some unknowns whose formula is hidden, since its guards and scalings would pass for kinks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bayesc.expr.node import Array, Interval, Node
from bayesc.expr.operations.record import Operation, Step, operation


class Seal(NamedTuple):
    """The `attr` of such a node."""

    step: Callable[..., Array]  # of its arguments, for a batch of points
    bounds: Interval
    work: int  # for each point


@operation("sealed")
class Sealed(Operation):
    def step(self, node: Node) -> Step:
        return node.attr.step, node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return super().cost(node, args)[0], node.attr.work

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return node.attr.bounds
