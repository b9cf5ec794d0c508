"""A scatter: values are added up at an index of their own shape, which holds positions in the flattened result."""

from collections.abc import Collection, Sequence

import numpy as np

from bayesc.expr.algebra import add, as_node, broadcast, joint_shape, mul
from bayesc.expr.node import Array, Interval, Node, Operand, Shape, intern
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.record import Link, Operation, Step, Terms, link_to_all, operation
from bayesc.expr.shapes import integers, positions, split_unknown_scalar


def segment_sum(values: Operand, index: Operand, shape: Shape) -> Node:
    """The sum of the values that fall on each position of an array of `shape`."""
    x, at = as_node(values), as_node(index)
    rows = joint_shape(x.shape, at.shape)
    scale, rest = split_unknown_scalar(x)
    return mul(scale, intern("segment_sum", (broadcast(rest, rows), broadcast(at, rows)), shape))


@operation("segment_sum")
class SegmentSum(Operation):
    """It has no `coefficients`, which would be as many as the rows times the unknowns."""

    indexed = keeps_integers = True
    degree = 1

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return segment_sum(args[0], args[1], node.shape)

    def step(self, node: Node) -> Step:
        index = integers(node.args[1]).ravel()

        def summed(x: Array) -> Array:
            count = x.shape[-1]
            if count == 1:  # four times as quick as bincount on a long column, which that would copy
                np.add.at(totals := np.zeros(node.size), index, x.ravel().astype(float, copy=False))
                return totals.reshape(*node.shape, 1)
            cells = (index.astype(np.intp)[:, None] * count + np.arange(count)).ravel()
            return np.bincount(cells, x.ravel(), node.size * count).reshape(*node.shape, count)

        return summed, node.args[:1]

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return 0 if operands[0][0] >= 0 else -np.inf, 0 if operands[0][1] <= 0 else np.inf

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int] | None:
        return None if 1 in varying else [0]

    def reads(self, node: Node) -> list[Link]:
        if not node.args[1].settled:
            return super().reads(node)
        return [Link(positions(node.shape), {0: integers(node.args[1])}, node.size), link_to_all(1)]

    def combine(self, node: Node, terms: Terms) -> Node:
        return add(*terms(0))

    def batched(self, node: Node, batch: Batch) -> Node:
        values, index = node.args
        return segment_sum(batch.full(values), batch.shifted(index, node.size, index.shape), (batch.count, *node.shape))
