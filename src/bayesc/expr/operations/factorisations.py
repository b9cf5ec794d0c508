"""Cholesky and QR factors of the matrices in the last two axes, and what is computed from them."""

import math
from collections.abc import Sequence
from functools import partial

from bayesc.expr import batched_linalg, numeric
from bayesc.expr.algebra import as_node, broadcast, joint_shape, log
from bayesc.expr.batched_linalg import NARROW, by_lapack
from bayesc.expr.node import Interval, Node, Operand, intern
from bayesc.expr.operations.record import Stacked, Step, operation
from bayesc.expr.shapes import split_scalar


def inv(matrix: Operand) -> Node:
    scale, x = split_scalar(matrix)
    return (x.args[0] if x.op == "inv" else intern("inv", (x,), x.shape)) / scale


@operation("inv")
class Inverse(Stacked):
    degree = -1
    builder = staticmethod(inv)

    def step(self, node: Node) -> Step:
        if node.ndim == 2 and node.shape[0] <= NARROW and node.unknowns:
            return batched_linalg.gauss_jordan, node.args
        return partial(by_lapack, batched_linalg.inverse, [node.ndim]), node.args


def logdet(matrix: Operand) -> Node:
    """Of a positive definite matrix; NaN for any other."""
    scale, x = split_scalar(matrix)
    plain = -logdet(x.args[0]) if x.op == "inv" else intern("logdet", (x,), x.shape[:-2])
    return plain + x.shape[-1] * log(scale)


@operation("logdet")
class LogDeterminant(Stacked):
    builder = staticmethod(logdet)

    def step(self, node: Node) -> Step:
        return partial(by_lapack, numeric.logdet, [node.ndim + 2]), node.args


def mahalanobis(deviation: Operand, covariance: Operand) -> Node:
    """deviation' covariance^-1 deviation."""
    d = as_node(deviation)
    scale, x = split_scalar(covariance)
    d = broadcast(d, x.shape[-1:])
    return intern("mahalanobis", (d, x), joint_shape(d.shape[:-1], x.shape[:-2])) / scale


@operation("mahalanobis")
class Mahalanobis(Stacked):
    ranks = (1, 2)
    builder = staticmethod(mahalanobis)

    def step(self, node: Node) -> Step:
        return partial(by_lapack, numeric.mahalanobis, [node.ndim + 1, node.ndim + 2]), node.args

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return 0, math.inf


def cholesky(matrix: Operand) -> Node:
    x = as_node(matrix)
    return intern("cholesky", (x,), x.shape)


@operation("cholesky")
class Cholesky(Stacked):
    degree = 0.5
    builder = staticmethod(cholesky)

    def step(self, node: Node) -> Step:
        return partial(by_lapack, numeric.cholesky, [node.ndim]), node.args


def triangle(matrix: Node) -> Node:
    """The square R of a QR factorisation, with a diagonal of either sign."""
    return intern("triangle", (matrix,), (*matrix.shape[:-2], matrix.shape[-1], matrix.shape[-1]))


@operation("triangle")
class Triangle(Stacked):
    builder = staticmethod(triangle)

    def step(self, node: Node) -> Step:
        if node.ndim == 2 and node.shape[0] <= NARROW:
            return batched_linalg.gram_schmidt, node.args
        if node.ndim == 2 and node.unknowns:
            return batched_linalg.wide_triangle, node.args
        return partial(by_lapack, numeric.triangle, [node.ndim]), node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return super().cost(node, args)[0], args[0].size * node.shape[-1] // 16
