"""Positions, reshaping and scalar factors: what the builders of all structural operations share."""

import math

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
