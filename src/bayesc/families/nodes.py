"""Helpers on nodes that are often known and often infinite, so that only the cases that occur are traced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesc.expr import Array, Callback, Node, Operand, ops
from bayesc.expr.reuse import reused

node = ops.as_node


def opaque(function: Callable[..., Array]) -> Callable[..., Any]:
    """Makes an element-wise NumPy function a formula, `f(m, *args)`, which the graph holds as a callback."""

    @np.errstate(all="ignore")
    def compute(*args: Any) -> Array:
        return function(*(np.asarray(arg, float) for arg in args))

    callback = Callback(function.__name__.lstrip("_"), compute)
    return lambda m, *args: ops.call(callback, *args) if m is ops else compute(*args)


@reused
def is_infinite(bound: Node) -> bool:
    return bound.settled and bool(np.isinf(bound.value).all())


@reused
def is_always(flag: Node) -> bool:
    return flag.settled and bool(flag.value.all())


@reused
def is_never(flag: Node) -> bool:
    return flag.settled and not flag.value.any()


def rounded_down(x: Node) -> Node:
    return x if x.settled and (x.value == np.floor(x.value)).all() else ops.floor(x)


def rounded_up(x: Node) -> Node:
    return -rounded_down(-x)


def greater(a: Node, b: Node) -> Node:
    """The element-wise maximum: one of the two itself, where that is known."""
    if is_always(a >= b) or _is_all(b, -np.inf):
        return a
    return b if is_always(b >= a) or _is_all(a, -np.inf) else ops.maximum(a, b)


def lesser(a: Node, b: Node) -> Node:
    if is_always(a <= b) or _is_all(b, np.inf):
        return a
    return b if is_always(b <= a) or _is_all(a, np.inf) else ops.minimum(a, b)


def choose(flag: Node, chosen: Operand, otherwise: Operand) -> Node:
    """`where`, which leaves out a case that never occurs."""
    if is_always(flag):
        return node(chosen)
    return node(otherwise) if is_never(flag) else ops.where(flag, chosen, otherwise)


def interior(lower: Node, upper: Node, discrete: bool) -> Node:
    """Some value well inside a support."""
    if is_infinite(lower):
        return lesser(upper - 1, node(0))
    if discrete:
        return lower
    return lower + 1 if is_infinite(upper) else (lower + upper) / 2


def _is_all(bound: Node, value: float) -> bool:
    return bound.settled and bool((bound.value == value).all())
