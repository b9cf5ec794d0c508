"""The same elements in another shape: `broadcast`, `reshape`, `transpose` (the last two axes) and `concatenate`."""

import functools
from collections.abc import Sequence

import numpy as np

from bayesc.expr.algebra import as_node, broadcast, joint_shape
from bayesc.expr.node import Array, Node, Operand, Shape, intern
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.elementwise import with_rows
from bayesc.expr.operations.record import Link, Move, Step, operation
from bayesc.expr.shapes import positions, reshape


@operation("broadcast")
class Broadcast(Move):
    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return broadcast(args[0], node.shape)

    def step(self, node: Node) -> Step:
        if node.size == node.args[0].size == 1:
            return lambda x: x.reshape(*node.shape, x.shape[-1]), node.args
        return lambda x: np.broadcast_to(x, (*node.shape, x.shape[-1])), node.args

    def rows_from(self, node: Node) -> Sequence[int]:
        return with_rows(node)

    def batched(self, node: Node, batch: Batch) -> Node:
        return batch.lifted(node.args[0], node.ndim)


@operation("reshape")
class Reshape(Move):
    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return reshape(args[0], node.shape)

    def step(self, node: Node) -> Step:
        return lambda x: x.reshape(*node.shape, x.shape[-1]), node.args

    def rows_from(self, node: Node) -> Sequence[int] | None:
        return [0] if node.args[0].shape[:1] == node.shape[:1] else None

    def batched(self, node: Node, batch: Batch) -> Node:
        return reshape(batch[node.args[0]], (batch.count, *node.shape))


def transpose(matrix: Operand) -> Node:
    x = as_node(matrix)
    return x.args[0] if x.op == "transpose" else intern("transpose", (x,), (*x.shape[:-2], x.shape[-1], x.shape[-2]))


@operation("transpose")
class Transpose(Move):
    builder = staticmethod(transpose)

    def step(self, node: Node) -> Step:
        return lambda x: x.swapaxes(-2, -3), node.args

    def batched(self, node: Node, batch: Batch) -> Node:
        return transpose(batch[node.args[0]])


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Node:
    nodes = tuple(as_node(part) for part in parts)
    if len(nodes) == 1:
        return nodes[0]
    shape, axis = list(nodes[0].shape), axis % nodes[0].ndim
    shape[axis] = sum(node.shape[axis] for node in nodes)
    return intern("concatenate", nodes, tuple(shape), axis)


def stack(parts: Sequence[Operand], axis: int = 0) -> Node:
    """The parts, broadcast together, along a new axis."""
    nodes = [as_node(part) for part in parts]
    shape = functools.reduce(joint_shape, {node.shape for node in nodes})
    axis %= len(shape) + 1
    return concatenate([reshape(broadcast(node, shape), (*shape[:axis], 1, *shape[axis:])) for node in nodes], axis)


@operation("concatenate")
class Concatenate(Move):
    """`attr` is the axis."""

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return concatenate(args, node.attr)

    def step(self, node: Node) -> Step:
        return functools.partial(_concatenate, node.shape, node.attr), node.args

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node:
        return self.rebuild(node, args)

    def reads(self, node: Node) -> list[Link]:
        places = positions(node.shape)
        parts = np.split(places, np.cumsum([arg.shape[node.attr] for arg in node.args[:-1]]), node.attr)
        return [Link(places, dict(enumerate(parts)), node.size)]

    def rows_from(self, node: Node) -> Sequence[int] | None:
        return range(len(node.args)) if node.attr else None

    def batched(self, node: Node, batch: Batch) -> Node:
        return concatenate([batch.full(arg) for arg in node.args], node.attr + 1)


def _concatenate(shape: Shape, axis: int, *parts: Array) -> Array:
    joined, start = np.empty((*shape, max([part.shape[-1] for part in parts])), np.result_type(*parts)), 0
    for part in parts:
        joined.swapaxes(0, axis)[start : (start := start + part.shape[axis])] = part.swapaxes(0, axis)
    return joined
