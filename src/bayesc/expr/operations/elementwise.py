"""The builders of element-wise functions, and the one record that they share. `functions` has what differs."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from bayesc.expr.algebra import (
    INFINITY,
    ONE,
    ZERO,
    add,
    apply,
    as_node,
    broadcast,
    core,
    div,
    exp,
    joint_shape,
    log,
    mul,
    number,
    power,
    raw,
    split_power,
    weigh,
)
from bayesc.expr.functions import CONDITIONS, ELEMENTWISE, FUNCTIONS
from bayesc.expr.node import Array, Callback, Node, Operand
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.record import Operation, Step, operation

_POWERS: dict[float, Callable[..., Array]] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, -2: lambda x: 1 / (x * x)}


def _invertible(op: str, operand: Operand) -> Node:
    x = as_node(operand)
    return broadcast(core(x).args[0], x.shape) if core(x).op == FUNCTIONS[op].inverse else apply(op, x)


logistic, logit, Phi, probit = (partial(_invertible, op) for op in ("logistic", "logit", "Phi", "probit"))
expm1, log1mexp, softplus, log_Phi = (partial(apply, op) for op in ("expm1", "log1mexp", "softplus", "log_Phi"))
lgamma, digamma, trigamma, lpoch = (partial(apply, op) for op in ("lgamma", "digamma", "trigamma", "lpoch"))
log_i0, bessel_ratio, abs, sign, floor = (
    partial(apply, op) for op in ("log_i0", "bessel_ratio", "abs", "sign", "floor")
)
sin, cos, atan, atan2, logaddexp = (partial(apply, op) for op in ("sin", "cos", "atan", "atan2", "logaddexp"))
less, less_equal, equal = (partial(apply, op) for op in ("less", "less_equal", "equal"))
logical_and, logical_or, logical_not = (partial(apply, op) for op in ("and", "or", "not"))


def sqrt(x: Operand) -> Node:
    return power(x, 0.5)


def log1p(operand: Operand) -> Node:
    x = as_node(operand)
    return log(1 + x) if x.unknowns else apply("log1p", x)


def xlogy(x: Operand, y: Operand) -> Node:
    return weigh(x, log(y))


def xlog1py(x: Operand, y: Operand) -> Node:
    return weigh(x, log1p(y))


def _extreme(op: str, neutral: Node, first: Operand, second: Operand) -> Node:
    x, y = as_node(first), as_node(second)
    if core(x) is neutral or core(y) is neutral or x is y:
        return broadcast(y if core(x) is neutral else x, joint_shape(x.shape, y.shape))
    return apply(op, x, y)


maximum, minimum = partial(_extreme, "maximum", number(-INFINITY.attr)), partial(_extreme, "minimum", INFINITY)


def where(condition: Operand, then: Operand, otherwise: Operand) -> Node:
    test, x, y = as_node(condition), as_node(then), as_node(otherwise)
    shape = joint_shape(test.shape, joint_shape(x.shape, y.shape))
    if core(test).op == "number" or x is y:
        return broadcast(y if core(test) is ZERO else x, shape)
    return broadcast(test, shape) if (x, y) == (ONE, ZERO) and test.op in CONDITIONS else apply("where", test, x, y)


def call(callback: Callback, *operands: Operand) -> Node:
    return apply("call", *operands, attr=callback)


_BUILDERS: dict[str, Callable[..., Node]] = {
    **{op: partial(apply, op) for op in FUNCTIONS},
    **{op: partial(_invertible, op) for op in ("logistic", "logit", "Phi", "probit")},
    **{build.__name__: build for build in (add, mul, div, exp, log, log1p, weigh, where)},
    "pow": power,
    "maximum": maximum,
    "minimum": minimum,
}


def build(op: str, *operands: Operand) -> Node:
    """The element-wise function of that name."""
    return _BUILDERS[op](*operands)


def with_rows(node: Node) -> list[int]:
    """The positions of the arguments that are not broadcast along the node's first axis."""
    return [i for i, arg in enumerate(node.args) if arg.ndim == node.ndim and arg.shape[:1] == node.shape[:1]]


@operation(*ELEMENTWISE - {"call"})
class Elementwise(Operation):
    expensive = False

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return _BUILDERS[node.op](*args)

    def step(self, node: Node) -> Step:
        op, args = node.op, node.args
        if op in ("add", "mul"):
            operation, operands = np.add if op == "add" else np.multiply, _in_cheap_order(node)
            return operation if len(operands) == 2 else partial(_chain, operation), operands
        if op == "pow" and split_power(node)[1] in _POWERS:
            return _POWERS[split_power(node)[1]], args[:1]
        if op == "weigh" and args[0].settled and args[0].value.all():
            return np.multiply, args
        return FUNCTIONS[op].compute, args

    def rows_from(self, node: Node) -> Sequence[int]:
        return with_rows(node)

    def batched(self, node: Node, batch: Batch) -> Node:
        return self.rebuild(node, [batch.lifted(arg, node.ndim) for arg in node.args])


@operation("call")
class Call(Elementwise):
    expensive = True

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return call(node.attr, *args)

    def step(self, node: Node) -> Step:
        return node.attr.function, node.args


def _in_cheap_order(node: Node) -> Sequence[Node]:
    """The operands of a sum or product, with the settled ones joined and the small ones first."""
    if node.settled or len(node.args) == 2:
        return node.args
    settled = [arg for arg in node.args if arg.settled]
    joined = [raw(node.op, *settled)] if len(settled) > 1 else settled
    return sorted(joined + [arg for arg in node.args if not arg.settled], key=attrgetter("size"))


def _chain(operation: np.ufunc, first: Array, second: Array, *others: Array) -> Array:
    result = operation(first, second)
    for other in others:
        result = operation(result, other, result) if other.shape == result.shape else operation(result, other)
    return result
