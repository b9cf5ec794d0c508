"""Every way to build a node. Pass this module as a density's `m` to trace it into the graph."""

from collections.abc import Callable, Sequence
from functools import partial

from bayesc.expr.algebra import (
    INFINITY,
    ONE,
    ZERO,
    add,
    apply,
    as_node,
    broadcast,
    core,
    data,
    div,
    exp,
    factors_of,
    joint_shape,
    log,
    mul,
    number,
    power,
    split_number,
    split_power,
    terms_of,
    unknown,
    weigh,
)
from bayesc.expr.functions import CONDITIONS, FUNCTIONS
from bayesc.expr.node import Callback, Node, Operand, Query, intern
from bayesc.expr.tensors import (
    cholesky,
    concatenate,
    inv,
    logdet,
    mahalanobis,
    matmul,
    pick,
    positions,
    reduce,
    reshape,
    segment_sum,
    split_scalar,
    split_unknown_scalar,
    stack,
    subscript,
    take,
    total,
    total_last,
    total_to,
    trace_product,
    transpose,
    triangle,
)

REDUCTIONS = frozenset({"sum", "prod", "max", "min", "logsumexp"})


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


def softmax(operand: Operand) -> Node:
    """Over the last axis."""
    x = as_node(operand)
    return apply("exp", x - reshape(reduce("logsumexp", x, -1), (*x.shape[:-1], 1)))


def call(callback: Callback, *operands: Operand) -> Node:
    return apply("call", *operands, attr=callback)


def query(kind: str, body: Node, event: Node = ONE, probability: Node = ZERO, given: tuple[str, ...] = ()) -> Node:
    shape = joint_shape(body.shape, joint_shape(event.shape, probability.shape))
    return intern("query", (body, event, probability), shape, Query(kind, given))


_BY_ARGUMENTS: dict[str, Callable[..., Node]] = {
    **{op: partial(apply, op) for op in FUNCTIONS},
    **{op: partial(_invertible, op) for op in ("logistic", "logit", "Phi", "probit")},
    **{build.__name__: build for build in (add, mul, div, exp, log, log1p, weigh, where, take, matmul, transpose)},
    **{build.__name__: build for build in (inv, logdet, mahalanobis, cholesky, triangle)},
    "pow": power,
    "maximum": maximum,
    "minimum": minimum,
}


def build(op: str, *operands: Operand) -> Node:
    """The operation of that name, for one that takes nothing but its operands."""
    return _BY_ARGUMENTS[op](*operands)


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments."""
    op = node.op
    if op in _BY_ARGUMENTS:
        return _BY_ARGUMENTS[op](*args)
    if op in REDUCTIONS:
        return reduce(op, args[0], node.attr)
    if op in ("broadcast", "reshape"):
        return (broadcast if op == "broadcast" else reshape)(args[0], node.shape)
    if op == "segment_sum":
        return segment_sum(args[0], args[1], node.shape)
    if op == "concatenate":
        return concatenate(args, node.attr)
    if op == "query":
        return query(node.attr.kind, args[0], args[1], args[2], node.attr.given)
    return call(node.attr, *args)
