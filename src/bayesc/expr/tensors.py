"""Operations that move or combine elements: gathers, reductions and matrix algebra."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from bayesc.expr.algebra import ONE, ZERO, as_node, broadcast, core, data, factors_of, joint_shape, log, mul
from bayesc.expr.dimension import Dimension
from bayesc.expr.node import Array, Node, Operand, Shape, intern

Axes = int | tuple[int, ...] | None


def positions(shape: Shape) -> Array:
    """Each element's position in the flattened array."""
    return np.arange(math.prod(shape)).reshape(shape)


def reshape(x: Operand, shape: Shape) -> Node:
    x = as_node(x)
    if x.op == "reshape":
        x = x.args[0]
    if x.shape == shape:
        return x
    if not core(x).shape:
        return broadcast(core(x), shape)
    scale, x = split_unknown_scalar(x)
    return intern("reshape", (x,), shape) if scale is ONE else mul(scale, reshape(x, shape))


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


def subscript(x: Node, key: object) -> Node:
    """`x[key]`, for any constant NumPy index."""
    at = positions(x.shape)[key]  # type: ignore[call-overload]
    stops = [part.stop for part in (key if isinstance(key, tuple) else (key,)) if isinstance(part, slice)]
    named = {int(length): length for length in (*x.shape, *stops) if isinstance(length, Dimension)}
    return take(x, data("", at, tuple(named.get(n, n) for n in at.shape)) if named and at.ndim else at)


def pick(table: Operand, index: Operand) -> Node:
    """`table[..., index]`, with the leading axes of the table broadcast against the index."""
    table = as_node(table)
    if table.ndim == 1:
        return take(table, index)
    return take(table, as_node(index) + positions(table.shape[:-1]) * table.shape[-1])


def segment_sum(values: Operand, index: Operand, shape: Shape) -> Node:
    """The sum of the values that fall on each position of an array of `shape`."""
    x, at = as_node(values), as_node(index)
    rows = joint_shape(x.shape, at.shape)
    scale, rest = split_unknown_scalar(x)
    return mul(scale, intern("segment_sum", (broadcast(rest, rows), broadcast(at, rows)), shape))


def split_unknown_scalar(x: Node) -> tuple[Node, Node]:
    """Taking it out of a sum often leaves a sum that is settled."""
    scalars = [factor for factor in factors_of(core(x)) if factor.unknowns and not factor.shape]
    if not scalars:
        return ONE, x
    return mul(*scalars), broadcast(mul(*(factor for factor in factors_of(core(x)) if factor not in scalars)), x.shape)


def reduce(op: str, x: Operand, axes: Axes = None) -> Node:
    """`sum`, `prod`, `max`, `min` or `logsumexp` over some axes; by default over all."""
    x = as_node(x)
    chosen = range(x.ndim) if axes is None else (axes,) if isinstance(axes, int) else axes
    over = tuple(sorted(axis % x.ndim for axis in chosen))
    if not over:
        return x
    shape = tuple(length for axis, length in enumerate(x.shape) if axis not in over)
    if op == "sum" and core(x) is ZERO:
        return broadcast(ZERO, shape)
    scale, x = split_unknown_scalar(x) if op == "sum" else (ONE, x)
    reduced = intern(op, (x,), shape, over)
    return reduced if scale is ONE else mul(scale, reduced)


def total(x: Operand, axes: Axes = None) -> Node:
    return reduce("sum", x, axes)


def total_last(x: Operand) -> Node:
    return reduce("sum", x, -1)


def total_to(x: Node, shape: Shape) -> Node:
    """The sum over the axes along which an array of `shape` was broadcast to the shape of `x`."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(total(x, tuple(axis for axis in range(x.ndim) if padded[axis] != x.shape[axis])), shape)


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


def matmul(left: Operand, right: Operand) -> Node:
    a, b = as_node(left), as_node(right)
    if not a.shape or not b.shape or int(a.shape[-1]) != int(b.shape[-min(2, b.ndim)]):
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    (first, a), (second, b) = split_unknown_scalar(a), split_unknown_scalar(b)
    product = intern("matmul", (a, b), joint_shape(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + columns)
    return product if first is second is ONE else mul(first, second, product)


def transpose(matrix: Operand) -> Node:
    x = as_node(matrix)
    return x.args[0] if x.op == "transpose" else intern("transpose", (x,), (*x.shape[:-2], x.shape[-1], x.shape[-2]))


def split_scalar(matrix: Operand) -> tuple[Node, Node]:
    """A matrix as one number times the rest."""
    x = as_node(matrix)
    scalars = [factor for factor in factors_of(x) if not factor.shape]
    return (mul(*scalars), mul(*(factor for factor in x.args if factor.shape))) if scalars else (ONE, x)


def inv(matrix: Operand) -> Node:
    scale, x = split_scalar(matrix)
    return (x.args[0] if x.op == "inv" else intern("inv", (x,), x.shape)) / scale


def logdet(matrix: Operand) -> Node:
    """Of a positive definite matrix; NaN for any other."""
    scale, x = split_scalar(matrix)
    plain = -logdet(x.args[0]) if x.op == "inv" else intern("logdet", (x,), x.shape[:-2])
    return plain + x.shape[-1] * log(scale)


def mahalanobis(deviation: Operand, covariance: Operand) -> Node:
    """deviation' covariance^-1 deviation."""
    d = as_node(deviation)
    scale, x = split_scalar(covariance)
    d = broadcast(d, x.shape[-1:])
    return intern("mahalanobis", (d, x), joint_shape(d.shape[:-1], x.shape[:-2])) / scale


def trace_product(left: Operand, right: Operand) -> Node:
    """The trace of the product of two symmetric matrices."""
    return total(mul(left, right), (-2, -1))


def cholesky(matrix: Operand) -> Node:
    x = as_node(matrix)
    return intern("cholesky", (x,), x.shape)


def triangle(matrix: Node) -> Node:
    """The square R of a QR factorisation, with a diagonal of either sign."""
    return intern("triangle", (matrix,), (*matrix.shape[:-2], matrix.shape[-1], matrix.shape[-1]))
