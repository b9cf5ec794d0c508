"""The arguments of an operation while a new first axis is being added to an expression."""

import numpy as np

from bayesc.expr.algebra import broadcast, core
from bayesc.expr.node import Node, Shape
from bayesc.expr.shapes import reshape


class Batch(dict[Node, Node]):
    """For each node that varies along the new axis, its form with that axis."""

    def __init__(self, count: int) -> None:
        self.count = count

    def full(self, node: Node) -> Node:
        """With the new axis, whether or not it varies along it."""
        return self[node] if node in self else broadcast(node, (self.count, *node.shape))

    def lifted(self, node: Node, rank: int) -> Node:
        """With the new axis in front of `rank` others, if it has that axis."""
        if node not in self:
            return node
        short = core(self[node])  # the values stay a short column for as long as they can
        shape = (1,) * (node.ndim + 1 - short.ndim) + short.shape
        return reshape(short, (shape[0], *(1,) * (rank - node.ndim), *shape[1:]))

    def shifted(self, index: Node, size: int, shape: Shape) -> Node:
        """An index into an array of `size`, as one into a batch of such arrays."""
        starts = size * np.arange(self.count).reshape(-1, *(1,) * len(shape))
        return broadcast(self.lifted(index, len(shape)) + starts, (self.count, *shape))
