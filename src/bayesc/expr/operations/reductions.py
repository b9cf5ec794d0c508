"""`sum`, `prod`, `max`, `min` and `logsumexp`. `attr` holds the axes that are reduced."""

import functools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from bayesc.expr.algebra import ONE, ZERO, add, apply, as_node, broadcast, core, exp, log, mul, split_number
from bayesc.expr.node import Array, Interval, Node, Operand, Shape, intern
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.elementwise import equal, maximum, minimum
from bayesc.expr.operations.record import Link, Operation, Step, Terms, operation, product_bounds
from bayesc.expr.shapes import positions, reshape, split_unknown_scalar

Axes = int | tuple[int, ...] | None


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


def trace_product(left: Operand, right: Operand) -> Node:
    """The trace of the product of two symmetric matrices."""
    return total(mul(left, right), (-2, -1))


def softmax(operand: Operand) -> Node:
    """Over the last axis."""
    x = as_node(operand)
    return apply("exp", x - reshape(reduce("logsumexp", x, -1), (*x.shape[:-1], 1)))


def _logsumexp(x: Array, axis: tuple[int, ...]) -> Array:
    peak = np.max(x, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return np.log(np.exp(x - peak).sum(axis=axis)) + peak.squeeze(axis)


_REDUCERS: dict[str, Callable[..., Array]] = {
    "sum": np.add.reduce,
    "prod": np.multiply.reduce,
    "max": functools.partial(np.maximum.reduce, initial=-np.inf),
    "min": functools.partial(np.minimum.reduce, initial=np.inf),
    "logsumexp": _logsumexp,
}
REDUCTIONS = frozenset(_REDUCERS)


class Reduction(Operation):
    expensive = False

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return reduce(node.op, args[0], node.attr)

    def step(self, node: Node) -> Step:
        return functools.partial(_REDUCERS[node.op], axis=node.attr), node.args

    def reads(self, node: Node) -> list[Link]:
        places = positions(node.shape)
        return [Link(places, {0: np.expand_dims(places, node.attr)}, node.size)]

    def rows_from(self, node: Node) -> Sequence[int] | None:
        return None if 0 in node.attr else [0]

    def batched(self, node: Node, batch: Batch) -> Node:
        return reduce(node.op, batch[node.args[0]], tuple(axis + 1 for axis in node.attr))


@operation("sum")
class Sum(Reduction):
    keeps_integers, degree = True, 1

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        count = node.args[0].size // max(node.size, 1)
        return product_bounds(operands[0], (count, count))

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int]:
        return [0]

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node:
        return self.rebuild(node, args)

    def combine(self, node: Node, terms: Terms) -> Node:
        return add(*terms(0))


@operation("prod")
class Product(Reduction):
    keeps_integers = True

    def combine(self, node: Node, terms: Terms) -> Node:
        return mul(*terms(0))


@operation("max", "min")
class Extreme(Reduction):
    keeps_values = keeps_integers = True
    degree = 1

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return operands[0]

    def combine(self, node: Node, terms: Terms) -> Node:
        return functools.reduce(maximum if node.op == "max" else minimum, terms(0))

    def switch(self, node: Node) -> Node | None:
        return None if node.shape else equal(node.args[0], node)


@operation("logsumexp")
class LogSumExp(Reduction):
    def combine(self, node: Node, terms: Terms) -> Node:
        return log(add(*map(exp, terms(0))))


def term_by_term(node: Node) -> Node:
    """sum(1 - 2 * y) as n - 2 * sum(y). Anything but the total of a sum of terms stays as it is."""
    if node.op != "sum" or (inner := node.args[0]).op != "add":
        return node
    return add(*(scale * total(broadcast(x, inner.shape), node.attr) for scale, x in map(split_number, inner.args)))
