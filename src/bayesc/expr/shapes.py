"""Positions, reshaping and scalar factors: what the builders of all structural operations share."""

import math
from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from bayesc.expr.algebra import ONE, as_node, broadcast, core, factors_of, mul
from bayesc.expr.node import Array, Node, Operand, Shape, intern


def positions(shape: Shape) -> Array:
    """Each element's position in the flattened array."""
    return np.arange(math.prod(shape)).reshape(shape)


def integers(index: Node) -> Array:
    """The value of a settled index."""
    return index.value if index.value.dtype.kind in "iu" else index.value.astype(np.intp)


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


def split_unknown_scalar(x: Node) -> tuple[Node, Node]:
    """Taking it out of a sum often leaves a sum that is settled."""
    scalars = [factor for factor in factors_of(core(x)) if factor.unknowns and not factor.shape]
    if not scalars:
        return ONE, x
    return mul(*scalars), broadcast(mul(*(factor for factor in factors_of(core(x)) if factor not in scalars)), x.shape)


def split_scalar(matrix: Operand) -> tuple[Node, Node]:
    """A matrix as one number times the rest."""
    x = as_node(matrix)
    scalars = [factor for factor in factors_of(x) if not factor.shape]
    return (mul(*scalars), mul(*(factor for factor in x.args if factor.shape))) if scalars else (ONE, x)


def read_from(part: Shape, whole: Shape, index: Array) -> Array:
    """The flat positions in an array of shape `part` that broadcast to `index` in the whole."""
    return index if part == whole else np.broadcast_to(positions(part), whole).flat[index]


def offsets(nodes: Iterable[Node]) -> list[int]:
    """Where each starts when they are flattened and laid end to end; and last, where they end."""
    return list(accumulate((node.size for node in nodes), initial=0))


def values_of(unknowns: Iterable[Node], rows: Array) -> dict[str, Array]:
    """The values that a `Program` takes, from a row for each element of the unknowns in turn."""
    values, start = {}, 0
    for x in unknowns:
        values[x.attr] = rows[start : start + x.size].reshape(*x.shape, rows.shape[-1])
        start += x.size
    return values


def fits(shape: Shape, whole: Shape) -> bool:
    """Whether an array of this shape broadcasts to the whole."""
    return len(shape) <= len(whole) and all(a in (1, b) for a, b in zip(shape[::-1], whole[::-1], strict=False))
