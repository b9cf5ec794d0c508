"""A gather: the elements of a flattened source at an index, which may be random."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesc.expr.algebra import as_node, broadcast, core, data
from bayesc.expr.dimension import Dimension
from bayesc.expr.node import Array, Node, Operand, Shape, intern
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.elementwise import maximum, minimum
from bayesc.expr.operations.matmul import matmul
from bayesc.expr.operations.moves import concatenate
from bayesc.expr.operations.record import Link, Move, Step, link_to_all, operation
from bayesc.expr.shapes import integers, positions, reshape


def take(source: Operand, index: Operand) -> Node:
    """The elements of the flattened `source` at `index`, in the shape of the index."""
    x, at = as_node(source), as_node(int(index) if isinstance(index, int) else index)  # a Dimension too is a position
    if not core(x).shape:
        return broadcast(core(x), at.shape)
    if x.op == "reshape":
        return take(x.args[0], at)
    if x.op == "take":
        return take(x.args[0], take(x.args[1], at))
    if x.op == "broadcast":
        return take(x.args[0], take(np.broadcast_to(positions(x.args[0].shape), x.shape), at))
    if at.op == "broadcast":
        return broadcast(take(x, at.args[0]), at.shape)
    if x.op == "matmul" and at.settled and at.ndim == 1 and at.size < x.size and x.ndim == x.args[1].ndim == 1:
        matrix, vector = x.args
        if matrix.settled:
            return matmul(matrix.value[at.value.astype(np.intp)], vector)
    if at.settled and not at.shape:
        at = as_node(int(at.value))  # so that every mention of one element is one node
        if x.op == "concatenate" and x.attr == 0:
            offset = int(at.attr)
            for part in x.args:
                if offset < part.size:
                    return take(part, offset)
                offset -= part.size
    return intern("take", (x, at), at.shape)


def pick(table: Operand, index: Operand) -> Node:
    """`table[..., index]`, with the leading axes of the table broadcast against the index."""
    table = as_node(table)
    if table.ndim == 1:
        return take(table, index)
    return take(table, as_node(index) + positions(table.shape[:-1]) * table.shape[-1])


def subscript(x: Node, key: Any) -> Node:
    """`x[key]`, for any constant NumPy index."""
    at = positions(x.shape)[key]
    shape = _named_lengths(x.shape, key if isinstance(key, tuple) else (key,), at.shape)
    return take(x, data("", at, shape) if shape else at)


def _named_lengths(source: Shape, key: tuple[Any, ...], plain: Shape) -> Shape:
    """The shape of `source[key]`, in which a slice along a `Dimension`, or up to one, has its length by name."""
    stops = [part.stop for part in key if isinstance(part, slice)]
    if not any(isinstance(length, Dimension) for length in (*source, *stops)):
        return plain
    parts: list[Any] = list(key) if any(part is ... for part in key) else [*key, ...]
    spans = [np.ndim(part) if np.asarray(part).dtype == bool else int(part is not None) for part in parts]
    rest = next(i for i, part in enumerate(parts) if part is ...)
    skipped = len(source) - sum(spans) + 1
    parts[rest : rest + 1], spans[rest : rest + 1] = [slice(None)] * skipped, [1] * skipped
    shape = list(plain)
    for i, part in enumerate(parts):
        if isinstance(part, slice) and part.step is None:
            # NumPy knows where the axis goes: it is the one that an empty slice empties.
            emptied = np.broadcast_to(0, source)[(*parts[:i], slice(0), *parts[i + 1 :])].shape
            axis = int(np.argmax(np.not_equal(emptied, plain)))
            length = (source[sum(spans[:i])] if part.stop is None else part.stop) - (part.start or 0)
            if int(length) == plain[axis]:
                shape[axis] = length
    return tuple(shape)


@operation("take")
class Take(Move):
    indexed = True
    builder = staticmethod(take)

    def step(self, node: Node) -> Step:
        source, index = node.args
        return (partial(_take, integers(index)), [source]) if index.settled else (_take_random, node.args)

    def origins(self, node: Node) -> Array:
        return integers(node.args[1])

    def reads(self, node: Node) -> list[Link]:
        by_index = Link(positions(node.shape), {1: positions(node.shape)}, node.size)
        return [*(super().reads(node) if node.args[1].settled else [link_to_all(0)]), by_index]

    def rows_from(self, node: Node) -> Sequence[int]:
        return [1]

    def batched(self, node: Node, batch: Batch) -> Node:
        source, index = node.args
        if source in batch:
            return take(batch[source], batch.shifted(index, source.size, node.shape))
        # A value that is out of range has density 0 by another term.
        return take(source, minimum(maximum(batch[index], 0), source.size - 1))


def _take(index: Array, x: Array) -> Array:
    return x.reshape(-1, x.shape[-1]).take(index, axis=0)


def _take_random(x: Array, index: Array) -> Array:
    flat = x.reshape(-1, x.shape[-1])
    inside = (index >= 0) & (index < len(flat))
    chosen = flat[np.where(inside, index, 0).astype(np.intp), np.arange(flat.shape[-1])]
    return np.where(inside, chosen, np.nan)


def assembled(parts: Sequence[Node], places: Sequence[Array], shape: Shape) -> Node:
    """The array that has each part at its flat positions, against which that part broadcasts."""
    flat = [reshape(broadcast(part, at.shape), (at.size,)) for part, at in zip(parts, places, strict=True)]
    whole = flat[0] if len(flat) == 1 else concatenate(flat)
    order = np.argsort(np.concatenate([at.ravel() for at in places]))
    return reshape(whole, shape) if (order == np.arange(len(order))).all() else take(whole, order.reshape(shape))
