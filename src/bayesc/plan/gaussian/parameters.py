"""The coefficients of a sparse Gaussian, each as a fixed number times one of the few numbers that vary."""

import numpy as np

from bayesc.expr import Node, Shape, gather, ops
from bayesc.expr.dependence import alike_elements
from bayesc.numerics.rotations import Scaled


class Parameters:
    """Each distinct number once, after a first 1."""

    def __init__(self) -> None:
        self.starts: dict[Node, int] = {ops.ONE: 0}  # of each node's elements
        self.size = 1

    def vector(self) -> Node:
        return ops.concatenate([ops.reshape(node, (node.size,)) for node in self.starts])

    def start_of(self, node: Node) -> int:
        if node not in self.starts:
            self.starts[node] = self.size
            self.size += node.size
        return self.starts[node]

    def scaled(self, node: Node, shape: Shape) -> Scaled:
        """The flattened elements of a node that is broadcast to `shape`."""
        factors = ops.factors_of(ops.core(node))
        fixed, varying = (ops.mul(*(x for x in factors if x.settled is settled)) for settled in (True, False))
        kinds = np.zeros((), np.int32)
        if varying.shape:  # an sd by group stands for all of its rows
            firsts, kinds = alike_elements([varying], varying.shape)
            kinds, varying = kinds.reshape(varying.shape), gather(varying, firsts)
        values, slots = np.asarray(fixed.value, float), np.asarray(self.start_of(varying) + kinds, np.int32)
        return Scaled(np.broadcast_to(values, shape).reshape(-1), np.broadcast_to(slots, shape).reshape(-1))
